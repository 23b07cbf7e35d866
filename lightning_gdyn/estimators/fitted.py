"""What a fit gives."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from lightning_gdyn.errors import GdynError
from lightning_gdyn.graph import Graph, View
from lightning_gdyn.graph.graph import HostFeatures
from lightning_gdyn.graph.growth import Growth
from lightning_gdyn.runtime.isolation import full_precision
from lightning_gdyn.settings import describe
from lightning_gdyn.sources import Problem
from lightning_gdyn.tasks import Task

if TYPE_CHECKING:
    from lightning_gdyn.estimators.estimator import Estimator

State = dict[str, Any]


class Contributions(NamedTuple):
    """One score, on the scale of the targets, as a `start` plus one of the `terms` [m] for each training node."""

    terms: Tensor
    start: float


class NewScores(NamedTuple):
    """New nodes' scores [k, c] on the scale of the targets, and a mask [k] of those that nothing reaches."""

    scores: Tensor
    unreached: Tensor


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

    def __init__(self, estimator: Estimator, problem: Problem, step: int = 1) -> None:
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

    def checkpoint(self) -> State:
        """What `Estimator.from_checkpoint` needs. A file also names the estimator and the data."""
        return checkpoint_of_step(self, self.task, self.estimator.remember(self.problem), self.seconds)

    @property
    def replays(self) -> bool:
        """Whether new nodes are scored from what their neighbours sent, and so cost only as much as their own edges.

        Otherwise the model is run on the graph with them in it.
        """
        return False

    def predict_new(
        self,
        features: HostFeatures | None,
        pairs: ArrayLike,
        weights: ArrayLike | None = None,
        relations: ArrayLike | None = None,
        count: int | None = None,
    ) -> NewScores:
        """Score k nodes that were not in the training graph. Nothing is refitted, and nothing is kept of them.

        Args:
            features: Their columns [k, d], as those of that graph; `None` if the model reads none.
            pairs: Their edges as (source, target) [2, e]. Known nodes have their numbers 0 to n − 1 in that graph, and
                the new ones n to n + k − 1. Edges between two known nodes change nothing.
            weights: Each edge's weight, in the unit of the data.
            relations: The name of each edge's type.
            count: k, if there are no features.
        """
        graph = self.problem.train.graph
        columns = graph.host_features().shape[1] if graph.has_features and "features" in self.estimator.reads else 0
        shape, unit = (graph.num_nodes, columns), self.problem.weight_unit
        with torch.no_grad(), full_precision():
            return self.score_new(
                Growth.from_pairs(lambda: graph, shape, unit, features, pairs, weights, relations, count)
            )

    def score_new(self, growth: Growth) -> NewScores:
        """What `predict_new` gives. By default it predicts the grown graph."""
        earlier, view = self.unreached, growth.view
        scores, unreached = self.predict(view.graph)[view.index], self.unreached
        self.unreached = earlier
        return NewScores(
            scores, scores.new_zeros(len(view), dtype=torch.bool) if unreached is None else unreached[view.index]
        )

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


def checkpoint_of_step(kept: Any, task: Task, provenance: State, seconds: float) -> State:
    """The part of a checkpoint that holds a fit. `kept` has its `step` and gives its `state()`."""
    header = {"task": describe(task), "provenance": provenance, "step": kept.step, "seconds": seconds}
    return {"state_dict": kept.state(), "gdyn": header}
