"""Features that are computed on the device, for known nodes and new ones alike."""

import weakref
from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.features.base import NodeFeatures
from lightning_gdyn.graph import Graph, KnownNodes, Nodes, NodeView, View
from lightning_gdyn.graph.graph import Features, HostFeatures, stacked
from lightning_gdyn.graph.growth import Growth, changed_nodes
from lightning_gdyn.graph.new_nodes import NewNodes
from lightning_gdyn.graph.past import as_they_were
from lightning_gdyn.settings import Value

# What a report says that a prediction rests on.
OWN_COLUMNS, TEXT, NEAR_LABELS = "own columns", "text", "near labels"
STRUCTURE, NEIGHBORS_COLUMNS, EDGES_COLUMNS = "structure", "neighbours' columns", "edges' columns"
# Statistics are learned from at most this many nodes.
SAMPLE = 20_000
FARTHEST = 6.0  # Standardised values are cut off here.


class Descriptor(NodeFeatures, Value):
    """A short vector for each node. A subclass writes `compute` against `Nodes`, and so also serves new nodes.

    Attributes:
        source: In plain words, what it knows.
        has_unit_rows: Whether only the direction of a row means something, and not its single columns.
    """

    source = OWN_COLUMNS
    has_unit_rows = False

    @abstractmethod
    def compute(self, nodes: Nodes) -> Tensor:
        """[size, d]."""

    def width(self, nodes: KnownNodes) -> int:
        """About how many columns it has. A subclass may say so without computing them."""
        return self.values(nodes).shape[1]

    def values(self, nodes: Nodes) -> Tensor:
        """What `compute` gives, worked out once for these nodes."""

        def compute() -> Tensor:
            if "labels" in self.reads and isinstance(nodes, KnownNodes) and nodes.with_all_labels:
                self.values(nodes.with_all_labels)  # Its statistics must not depend on which fold asks first.
            values = self.compute(nodes)
            if "labels" in self.reads and isinstance(nodes, KnownNodes):
                for rows, others in nodes.described_by:
                    values[rows] = self.values(others())[rows]
            return values

        return nodes.kept(self, compute, "labels" in self.reads)

    def rows(self, view: NodeView) -> Tensor:
        """The values of some nodes: [rows, d]. Where the graph has a past, those that they had at their own times."""
        nodes, reads_labels = view.nodes, "labels" in self.reads
        if not (isinstance(nodes, KnownNodes) and nodes.graph.past):
            return self.values(nodes)[view.index]

        def in_time() -> Tensor:
            values = self.values(nodes).clone()
            for rows, others, own in as_they_were(nodes, reads_labels):
                self.values(others)  # They record what they send.
                values[rows] = self.values(own)
            return values

        return nodes.kept((self, "in time"), in_time, reads_labels)[view.index]

    def column_sources(self, nodes: Nodes) -> list[str]:
        """The `source` of each column."""
        return [self.source] * self.rows(nodes.view(slice(1))).shape[1]

    def sources(self, nodes: Nodes, weights: np.ndarray | None = None) -> dict[str, float]:
        """The share of each source in the columns, or in their `weights` [d]."""
        names = np.array(self.column_sources(nodes))
        shares = np.ones(len(names)) if weights is None else weights
        return {str(name): float(shares[names == name].sum() / shares.sum()) for name in dict.fromkeys(names)}

    def at(self, view: View, train: View) -> Features:
        """The values [rows, d] of any view, with the statistics and labels of the graph of `train`."""
        if isinstance(view, NodeView):
            return self._on_device(view)
        if view.graph is train.graph:
            return self._on_device(KnownNodes.of(train).view(view.rows))
        return self.on(view.graph, train).features(view.rows)

    def of(self, graph: Graph, fitted: Graph) -> HostFeatures:
        return self.on(graph, fitted.cache.get("everyone", lambda: View(fitted))).host_features()

    def on(self, graph: Graph, train: View) -> Graph:
        """In a graph that has grown, the nodes that are new are described as new nodes."""

        def derive() -> Graph:
            known = KnownNodes.of(train)
            own = self._on_host(known)
            if graph.edges is known.graph.edges:
                return graph.with_features(own)
            places, new = changed_nodes(graph, known.graph)
            growth = Growth.within(graph, places, new, known.graph.ids)
            width = known.labels.shape[1] - 1 if "labels" in self.reads else 0
            parts = (
                [own, self._on_host(NewNodes(growth, known.recording, known.placement, width))] if len(new) else [own]
            )
            rows = np.empty(graph.num_nodes, int)
            rows[places], rows[new] = np.arange(len(places)), len(places) + np.arange(len(new))
            return graph.with_features(stacked(parts)[rows])

        return graph.cache.get("kernel features", derive, (self, weakref.ref(train)))

    def standardized(self, nodes: Nodes, x: Tensor, least_scale: float = 0.01) -> Tensor:
        """Columns [size, d] with the mean 0 and variance 1 on the fitted graph, unless they hardly vary there."""

        def moments(known: KnownNodes) -> Tensor:
            scale, mean = torch.std_mean(x[sample(known).index].double(), 0, correction=0)
            return torch.stack([mean, scale.clamp(min=least_scale)]).to(x.dtype)

        mean, scale = nodes.statistic((self, "moments"), moments)
        return (x - mean).div_(scale).clamp_(-FARTHEST, FARTHEST)

    def _on_device(self, view: NodeView) -> Features:
        return self.rows(view)

    def _on_host(self, nodes: Nodes) -> HostFeatures:
        return self.values(nodes).numpy(force=True)


class Derived(Descriptor):
    """A descriptor that is made from one other, its `features`."""

    def __init__(self, features: Descriptor) -> None:
        self.features, self.reads, self.source = features, features.reads, features.source

    def width(self, nodes: KnownNodes) -> int:
        return self.features.width(nodes)


def sample(known: KnownNodes) -> NodeView:
    """The nodes that statistics are learned from."""
    return known.kept("sample", lambda: known.view(known.order[:SAMPLE]))
