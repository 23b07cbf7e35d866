"""Kernels on node features, between hops (algorithm 2)."""

import weakref
from abc import abstractmethod

import numpy as np

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Adjacency, Graph, SparseMatrix, View
from lightning_gdyn.graph.graph import HostFeatures
from lightning_gdyn.graph.receptive import hop_matrices, receptive_field
from lightning_gdyn.kernels.kernel import Kernel
from lightning_gdyn.kernels.operators import Chain, Operator, Sparse
from lightning_gdyn.settings import Configurable, cache_key


class NodeFeatures(Configurable):
    """What a feature kernel sees of each node: here, its features as they are given."""

    def of(self, graph: Graph, fitted: Graph) -> HostFeatures:
        """Features [n, d] for the nodes of `graph`. Any statistic must come from `fitted`, the training graph."""
        return graph.host_features()

    def on(self, graph: Graph, train: View) -> Graph:
        """`graph` with these features, and a cache for what is made of them. Features that use labels override this."""

        def derive() -> Graph:
            return graph.with_features(self.of(graph, train.graph))

        return graph.cache.get("kernel features", derive, (cache_key(self), weakref.ref(train.graph)))


class FeatureKernel(Kernel):
    """S = Aᴷ · K(X, X) · (Aᴷ)ᵀ (eq. 106 and 107). Between two graphs, each side hops on its own.

    Args:
        hops: K, on either side.
        adjacency: How A is normalised.
        features: X.
    """

    def __init__(
        self, hops: int = 2, adjacency: Adjacency = Adjacency(), features: NodeFeatures = NodeFeatures()
    ) -> None:
        require(hops >= 0, f"hops cannot be negative, and is {hops}.")
        self.hops, self.adjacency, self.features = hops, adjacency, features

    @property
    def symmetric(self) -> bool:
        return True

    @abstractmethod
    def between(self, rows: View, columns: View) -> Operator:
        """K(X[rows], X[columns]), with no hop. Any statistic must come from the graph of `columns`."""

    def bind(self, rows: View, columns: View) -> Operator:
        (receivers, received), (senders, sent) = self._hops_to(rows), self._hops_to(columns)
        graph, fitted = (self.features.on(view.graph, columns) for view in (rows, columns))
        middle = self.between(View(graph, receivers), View(fitted, senders))
        return Chain([*(Sparse(hop.T) for hop in reversed(sent)), middle, *map(Sparse, received)])

    def _hops_to(self, view: View) -> tuple[np.ndarray, list[SparseMatrix]]:
        """The nodes within K hops of `view`, and the factors of Aᴷ[view, those nodes]."""
        if not self.hops:
            return view.rows, []
        field = np.sort(receptive_field(view.graph, self.adjacency, self.hops, np.unique(view.rows))[-1])
        return field, hop_matrices(view.graph, self.adjacency, self.hops, view.rows, field)
