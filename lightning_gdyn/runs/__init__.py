"""Running a model on a graph, from Python or the command line."""

from lightning_gdyn.runs.api import evaluate, fit
from lightning_gdyn.runs.result import Result
from lightning_gdyn.runs.strategy import GraphStrategy

__all__ = ["GraphStrategy", "Result", "evaluate", "fit"]
