"""Kernels on node features, between hops (algorithm 2)."""

from abc import abstractmethod

import numpy as np

from lightning_gdyn.errors import require
from lightning_gdyn.features import Descriptor, NodeFeatures
from lightning_gdyn.graph import Adjacency, View
from lightning_gdyn.graph.hops import power
from lightning_gdyn.graph.operators import Chain, Operator
from lightning_gdyn.graph.receptive import receptive_field
from lightning_gdyn.kernels.kernel import Kernel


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

    @property
    def reads(self) -> frozenset[str]:
        return self.features.reads | self.adjacency.reads

    @property
    def descriptor(self) -> Descriptor | None:
        """The features, if they are a descriptor that is compared as it is, with no hop."""
        return self.features if isinstance(self.features, Descriptor) and not self.hops else None

    def averaging(self) -> Kernel:
        if "features" not in self.features.reads or not self.adjacency.symmetric:
            return self
        return self.with_attributes(adjacency=self.adjacency.with_settings(normalization="row"))

    @abstractmethod
    def between(self, rows: View, columns: View) -> Operator:
        """K(X[rows], X[columns]), with no hop. Any statistic must come from the graph of `columns`."""

    def bind(self, rows: View, columns: View) -> Operator:
        receivers, senders = self._within_reach(rows), self._within_reach(columns)
        graph, fitted = (self.features.on(view.graph, columns) for view in (rows, columns))
        middle = self.between(View(graph, receivers.rows), View(fitted, senders.rows))
        if not self.hops:
            return middle
        sent, received = (power(self.adjacency, self.hops, *views) for views in ((columns, senders), (rows, receivers)))
        return Chain([sent.T, middle, received])

    def _within_reach(self, view: View) -> View:
        """The nodes within K hops of `view`."""
        if not self.hops:
            return view
        return View(
            view.graph, np.sort(receptive_field(view.graph, self.adjacency, self.hops, np.unique(view.rows))[-1])
        )
