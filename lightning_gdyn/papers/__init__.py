"""The papers' tables, with our numbers beside theirs."""

from lightning_gdyn.papers.api import command, reproduce

__all__ = ["command", "reproduce"]
