"""Running a model on a graph, from Python or the command line."""

from lightning_gdyn.runs.api import evaluate, fit
from lightning_gdyn.runs.result import Result

__all__ = ["Result", "evaluate", "fit"]
