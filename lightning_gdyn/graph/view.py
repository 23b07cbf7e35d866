"""What one stage of a run may see."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from torch import Tensor

from lightning_gdyn.errors import GdynError
from lightning_gdyn.graph.graph import Graph
from lightning_gdyn.graph.placement import Placement
from lightning_gdyn.runtime.cache import Cache


class NoLabelsError(GdynError, AttributeError):
    """Labels were asked of nodes that are shown none."""


class View:
    """Some rows of a graph, with the labels of those rows and no others.

    Inductive runs, perturbed graphs and training without edges are all views, so no model knows of them.

    Args:
        graph: The nodes and edges that this stage sees.
        rows: The nodes that it fits or scores, by their numbers in `graph`; by default all.
        labels: One for each row.
    """

    def __init__(self, graph: Graph, rows: np.ndarray | None = None, labels: Tensor | None = None) -> None:
        self.graph = graph
        self.rows = np.arange(graph.num_nodes) if rows is None else rows
        self._labels = labels
        self.cache = Cache()

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def labels(self) -> Tensor:
        if self._labels is None:
            raise NoLabelsError("This view holds no labels.")
        return self._labels

    @property
    def ids(self) -> np.ndarray:
        """The rows' numbers in the whole graph."""
        return self.graph.ids[self.rows]

    @cached_property
    def index(self) -> Tensor | slice:
        """What picks the rows from a tensor on the graph's device."""
        return self.graph.placement.tensor(self.rows)

    def to(self, placement: Placement) -> View:
        def move() -> View:
            labels = None if self._labels is None else self._labels.to(placement.device)
            return View(self.graph.to(placement), self.rows, labels)

        return self if placement == self.graph.placement else self.cache.get(placement, move)

    def alone(self) -> View:
        """The same rows (ascending) and labels, with no edge and no other node."""

        def isolate() -> View:
            return View(self.graph.without_edges().subgraph(self.rows), labels=self._labels)

        return self.cache.get("alone", isolate)


class SampledView(View):
    """A batch of rows, which see only some of their neighbours.

    Args:
        neighbors: The most neighbours that a node hears from, by its distance from the rows; −1 for all.
        seed: Fixes which.
    """

    def __init__(
        self, graph: Graph, rows: np.ndarray, labels: Tensor | None, neighbors: Sequence[int], seed: int
    ) -> None:
        super().__init__(graph, rows, labels)
        self.neighbors, self.seed = neighbors, seed

    def to(self, placement: Placement) -> SampledView:
        return SampledView(
            self.graph.to(placement), self.rows, super().to(placement)._labels, self.neighbors, self.seed
        )

    def alone(self) -> SampledView:
        return SampledView(self.graph.without_edges(), self.rows, self._labels, self.neighbors, self.seed)
