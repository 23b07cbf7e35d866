"""Labelling a user's own graph: tables in, predictions out."""

from lightning_gdyn.workflows.label.api import label
from lightning_gdyn.workflows.label.cli import command

__all__ = ["command", "label"]
