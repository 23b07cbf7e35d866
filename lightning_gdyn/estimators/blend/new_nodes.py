"""The scope of nodes that a blend was not fitted on."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from lightning_gdyn.estimators.blend.scope import BOTH, TYPED, Memory, Normalization, Scope, adjacency_of, way_back
from lightning_gdyn.graph import Edges, Placement, SparseMatrix
from lightning_gdyn.graph.graph import HostFeatures


class NewNodes(Scope):
    """New nodes, which hear from each other and from the stored states of known ones. No work grows with the graph.

    Args:
        memory: The constants and states of the fitted blend.
        placement: Where those are.
        features: The new nodes' features.
        neighbors: The known nodes that they link to, by their numbers in the fitted graph.
        edges: The edges among `neighbors` and the new nodes, which are numbered in that order.
        relations: Those of them of each type.
        width: The number of columns of targets.

    Attributes:
        used: The names of the states that have been read.
    """

    def __init__(
        self,
        memory: Memory,
        placement: Placement,
        features: HostFeatures | None,
        neighbors: np.ndarray,
        edges: Edges,
        relations: Mapping[str, Edges],
        width: int,
    ) -> None:
        super().__init__(memory, placement, features)
        self.size, self.used = edges.num_nodes - len(neighbors), set[str]()
        self.labels = placement.tensor(torch.zeros(self.size, width + 1))
        self.neighbors, self.edges, self._relations = placement.tensor(neighbors).long(), edges, relations

    def matrix(self, way: str, normalization: Normalization) -> SparseMatrix:
        def build() -> SparseMatrix:
            links, degrees = self._links(way), self.degrees(way).cpu().numpy()
            if normalization == "row":
                return self._scaled(links, 1 / np.where(degrees > 0, degrees, 1)[:, 0], np.ones(links.shape[1]))
            nodes = np.arange(self.size + 1)
            loops = csr_array((np.ones(self.size), nodes[:-1] + len(self.neighbors), nodes), links.shape)
            sending = self.senders(f"degrees {way_back(way)}", self.degrees(way_back(way))).cpu().numpy()
            return self._scaled(links + loops, (degrees[:, 0] + 1) ** -0.5, (sending[:, 0] + 1) ** -0.5)

        return self.kept(("matrix", way, normalization), build)

    def senders(self, name: str, x: Tensor) -> Tensor:
        return torch.cat([self._stored(name), x])

    def degrees(self, way: str) -> Tensor:
        return self.kept(("degrees", way), lambda: self.placement.tensor(self._links(way).sum(1))[:, None])

    def state(self, name: str, compute: Callable[[Any], Tensor], fill: float | None = None) -> Tensor:
        def mean_of_known() -> SparseMatrix:
            links = self._links(BOTH)[:, : len(self.neighbors)]
            own, theirs = (each[:, 0].cpu().numpy() + 1 for each in (self.degrees(BOTH), self._stored("degrees both")))
            return self._scaled(links, own**0.5 / links.sum(1).clip(min=1e-30), theirs**-0.5)

        stored = self._stored(name)
        if fill is not None:
            return stored.new_full((self.size, stored.shape[1]), fill)
        return self.kept("mean of known", mean_of_known).multiply(stored)

    def echo(self, x: Tensor) -> Tensor:
        return torch.zeros_like(x)  # It only ever multiplies a node's own label, and these have none.

    def _stored(self, name: str) -> Tensor:
        self.used.add(name)
        return self.memory.states[name][self.neighbors]

    def _links(self, way: str) -> csr_array:
        """The weights of the edges that the new nodes hear from along `way`: [size, neighbors + size]."""

        def cut() -> csr_array:
            edges = self._relations.get(way.removeprefix(TYPED)) if way.startswith(TYPED) else self.edges
            if edges is None:
                return csr_array((self.size, self.edges.num_nodes))
            links = adjacency_of(way).links(edges.in_unit(self.memory.weight_unit))
            return links[len(self.neighbors) :].astype(np.float64)

        return self.kept(("links", way), cut)

    def _scaled(self, links: csr_array, rows: np.ndarray, columns: np.ndarray) -> SparseMatrix:
        values = links.data * np.repeat(rows, np.diff(links.indptr)) * columns[links.indices]
        return self.placement.sparse(csr_array((values, links.indices, links.indptr), links.shape))
