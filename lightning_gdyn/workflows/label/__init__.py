"""Labelling a user's own graph: tables in, predictions out."""

from lightning_gdyn.workflows.label.api import command, label

__all__ = ["command", "label"]
