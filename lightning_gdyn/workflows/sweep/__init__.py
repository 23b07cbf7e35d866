"""Choosing among settings on validation, over seeds and splits."""

from lightning_gdyn.workflows.sweep.api import sweep
from lightning_gdyn.workflows.sweep.cli import command
from lightning_gdyn.workflows.sweep.result import SweepResult

__all__ = ["SweepResult", "command", "sweep"]
