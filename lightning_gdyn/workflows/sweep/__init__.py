"""Choosing among settings on validation, over seeds and splits.

Runs are ordered by graph, kernel and split, whatever the grid's order, so that they share work:

- Those on one graph share its files, normalised adjacency and features; with the same γ, a feature kernel's matrix too.
- Those with one kernel and split share the work of RP's `Spectral` or `Lanczos` solver, and go to the same worker. It
  is held for one split at a time, so memory does not grow with the sweep.
- Those on one split share a network's receptive fields and propagated features.
"""

from lightning_gdyn.workflows.sweep.api import sweep
from lightning_gdyn.workflows.sweep.cli import command
from lightning_gdyn.workflows.sweep.result import SweepResult

__all__ = ["SweepResult", "command", "sweep"]
