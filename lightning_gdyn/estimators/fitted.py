"""What a fit gives."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from lightning_gdyn.errors import GdynError
from lightning_gdyn.graph import Graph, View
from lightning_gdyn.runtime.isolation import full_precision
from lightning_gdyn.sources import Problem

if TYPE_CHECKING:
    from lightning_gdyn.estimators.estimator import Estimator

State = dict[str, Any]


class Contributions(NamedTuple):
    """One score, on the scale of the targets, as a `start` plus one of the `terms` [m] for each training node."""

    terms: Tensor
    start: float


class Fitted(ABC):
    """An estimator at one step of its fit. It predicts on the problem's device.

    Attributes:
        estimator: The settings.
        problem: What it was fitted on.
        step: The number of steps taken.
        curve: The validation score of each step of the fit that was scored.
        seconds: The length of the fit.
        unreached: A mask [n] of the nodes that no label reached in the graph that was last predicted, if known.
    """

    def __init__(self, estimator: "Estimator", problem: Problem, step: int = 1) -> None:
        self.estimator, self.problem, self.task, self.step = estimator, problem, problem.task, step
        self.curve: dict[int, float] = {}
        self.seconds = 0.0
        self.unreached: Tensor | None = None
        self._scores: dict[Graph, Tensor] = {}

    @abstractmethod
    def predict(self, graph: Graph) -> Tensor:
        """Scores [n, c] on the scale of the targets, for every node of one of the problem's graphs."""

    @abstractmethod
    def state(self) -> State:
        """What `Estimator.restore` needs, as tensors and plain values."""

    def explain(self, node: int, column: int) -> Contributions:
        """How the training nodes add up to a node's score in one column, before any link such as a softmax."""
        raise GdynError(
            "This model's prediction is not a sum over labelled nodes, as those of RP and unclipped LP are. "
            "Fit one of them, as gdyn label --methods RP does."
        )

    def scores(self, view: View) -> Tensor:
        """Scores [rows, c] on the scale of the targets. Those of a graph are worked out once for all its views."""
        graph = view.graph.origin
        if graph not in self._scores:
            with torch.no_grad(), full_precision():
                self._scores[graph] = self.predict(graph.to(self.problem.placement))
        return self._scores[graph][view.rows]

    def validation_scores(self) -> Tensor:
        """The scores [v, c] of the validation nodes, which a fit under way has at hand."""
        return self.scores(self.problem.val)

    def score(self, view: View) -> float | None:
        """The task's metric on the labels of `view`, or `None` if it has no nodes."""
        return self.task.score(self.scores(view), view.labels) if len(view) else None
