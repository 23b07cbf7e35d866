"""Nodes that a model was not fitted on."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from lightning_gdyn.graph.adjacency import Adjacency
from lightning_gdyn.graph.graph import Graph, HostFeatures
from lightning_gdyn.graph.growth import Growth
from lightning_gdyn.graph.nodes import ALL_EDGES, Nodes
from lightning_gdyn.graph.placement import Placement
from lightning_gdyn.graph.recording import Key, Recording
from lightning_gdyn.graph.sparse import SparseMatrix


class NewNodes(Nodes):
    """New nodes, which hear from each other and from what the known ones recorded. No work grows with the graph.

    Args:
        growth: The nodes and their edges.
        recording: What the known nodes sent.
        placement: Where that is.
        width: The number of columns of targets.

    Attributes:
        used: The keys of all that has been read from the recording.
    """

    def __init__(self, growth: Growth, recording: Recording, placement: Placement, width: int = 0) -> None:
        super().__init__(len(growth), recording, placement)
        self.growth, self.used, self._width = growth, set[Key](), width
        self._neighbors = placement.tensor(growth.neighbors)

    @property
    def graph(self) -> Graph:
        return self.growth.view.graph

    @property
    def rows(self) -> np.ndarray:
        return self.growth.view.rows

    @property
    def features(self) -> HostFeatures:
        assert self.growth.features is not None
        return self.growth.features

    @property
    def labels(self) -> Tensor:
        return torch.zeros(self.size, self._width + 1, dtype=self.placement.dtype, device=self.placement.device)

    def matrix(self, adjacency: Adjacency) -> SparseMatrix:
        def build() -> SparseMatrix:
            links, back = self._links(adjacency), adjacency.reversed
            heard, sent = links.sum(1), np.ones(links.shape[1])
            if adjacency.normalization in ("symmetric", "column"):
                sent = np.r_[self._known_degrees(back), self._links(back).sum(1)]
            scales = adjacency.scales_of(heard + adjacency.self_loops, sent + adjacency.self_loops, np.float64)
            return self.placement.sparse(adjacency.normalized(links, len(self._neighbors), *scales))

        return self.kept((adjacency, "matrix"), build)

    def senders(self, key: Key, x: Tensor) -> Tensor:
        return torch.cat([self._sent(key), x])

    def degrees(self, adjacency: Adjacency) -> Tensor:
        return self.kept(
            (adjacency.mean, "degrees"), lambda: self.placement.tensor(self._links(adjacency).sum(1))[:, None]
        )

    def statistic[T](self, key: Key, learn: Callable[[Any], T]) -> T:
        self.used.add(key)
        return self.recording.statistics[key]

    def recorded(self, key: Key, compute: Callable[[Any], Tensor] | None = None) -> Tensor:
        self.used.add(key)
        value = self.recording.message(key)
        assert value is not None, f"The known nodes have not recorded {key}."
        return value

    def state(
        self, key: Key, compute: Callable[[Any], Tensor], fill: float | None = None, original: bool = False
    ) -> Tensor:
        def mean_of_known() -> SparseMatrix:
            everyone = self._links(ALL_EDGES)
            links = everyone[:, : len(self._neighbors)]
            own = np.repeat((everyone.sum(1) + 1) ** 0.5 / links.sum(1).clip(min=1e-30), np.diff(links.indptr))
            values = links.data * own * (self._known_degrees(ALL_EDGES) + 1)[links.indices] ** -0.5
            return self.placement.sparse(csr_array((values, links.indices, links.indptr), links.shape))

        sent = self._sent(key)
        if fill is not None:
            return sent.new_full((self.size, sent.shape[1]), fill)
        return self.kept("mean of known", mean_of_known).multiply(sent)

    def self_influence(self, x: Tensor, relation: Adjacency = ALL_EDGES) -> Tensor:
        return torch.zeros_like(x)  # It only ever multiplies a node's own label, and these have none.

    def _sent(self, key: Key) -> Tensor:
        return self.recorded(key)[self._neighbors].to(self.placement.dtype)

    def _known_degrees(self, adjacency: Adjacency) -> np.ndarray:
        return self._sent((adjacency.mean, "degrees"))[:, 0].numpy(force=True)

    def _links(self, adjacency: Adjacency) -> csr_array:
        """The weights of the edges that the new nodes hear from: [size, neighbors + size]."""
        return self.kept(
            (adjacency.mean, "links"),
            lambda: adjacency.links(self.growth.edges)[len(self._neighbors) :].astype(np.float64),
        )
