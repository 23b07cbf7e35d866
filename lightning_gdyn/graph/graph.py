"""Nodes, edges and features: all that a model may see, labels aside."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse, vstack
from torch import Tensor

from lightning_gdyn.errors import GdynError
from lightning_gdyn.graph.adjacency import Adjacency
from lightning_gdyn.graph.edges import Edges, NoEdges
from lightning_gdyn.graph.partition import Partition
from lightning_gdyn.graph.placement import Placement
from lightning_gdyn.graph.sparse import SparseMatrix
from lightning_gdyn.runtime.cache import Cache

if TYPE_CHECKING:
    from lightning_gdyn.graph.past import Snapshot

type HostFeatures = np.ndarray | csr_array
Features = Tensor | SparseMatrix
BlockKind = Literal["number", "category", "text", "vector", "summary"]


def stacked(parts: Sequence[HostFeatures]) -> HostFeatures:
    """The rows of these features, one part below the other. They are sparse if any part is."""
    return csr_array(vstack([*map(csr_array, parts)])) if any(map(issparse, parts)) else np.vstack(parts)


class FeatureBlock(NamedTuple):
    """The columns of the feature matrix that one column of a user's table became.

    A number may have `fences`: a low and a high value and a spread. Beyond either value, a distance of t spreads has
    been written as log(1 + log(1 + t)) of them.
    """

    name: str
    kind: BlockKind
    columns: slice
    fences: tuple[float, ...] = ()


class Graph:
    """A graph whose nodes are numbered from 0.

    Args:
        edges: Its edges.
        features: Returns the features [n, d]. It is called when they are first needed, and once.
        ids: For a part of a larger graph, each node's number there, ascending.
        placement: Where its tensors live.
        blocks: What the features' columns mean, where that is known.

    Attributes:
        past: Snapshots of it, by which some nodes are described as they were at their own times.
    """

    def __init__(
        self,
        edges: Edges,
        features: Callable[[], HostFeatures] | None = None,
        ids: np.ndarray | None = None,
        placement: Placement | None = None,
        blocks: Sequence[FeatureBlock] = (),
    ) -> None:
        self.edges, self.num_nodes = edges, edges.num_nodes
        self.load_features = features if features is None or hasattr(features, "cache_info") else cache(features)
        self.ids = np.arange(self.num_nodes) if ids is None else ids
        self.placement, self.blocks = placement or Placement(), blocks
        self.past: Sequence[Snapshot] = ()
        self._origin: Graph | None = None
        self.cache = Cache()

    @property
    def has_features(self) -> bool:
        return self.load_features is not None

    def host_features(self) -> HostFeatures:
        """The features [n, d] as a NumPy array, or a SciPy matrix if they are sparse."""
        if self.load_features is None:
            raise GdynError(
                "This model needs node features and the graph has none. "
                "--data.features identity gives each node a one-hot vector, held sparse."
            )
        return self.load_features()

    @property
    def origin(self) -> Graph:
        """The graph that `to` made this one from, or else itself."""
        return self._origin or self

    @cached_property
    def partition(self) -> Partition:
        return Partition(self.edges, self.placement)

    def to(self, placement: Placement) -> Graph:
        def move() -> Graph:
            moved = Graph(self.edges, self.load_features, self.ids, placement, self.blocks)
            moved._origin, moved.past = self.origin, self.past
            return moved

        return self.origin if placement == self.origin.placement else self.origin.cache.get(placement, move)

    def adjacency(self, settings: Adjacency) -> SparseMatrix:
        """A as [n, n], built once."""

        def build() -> SparseMatrix:
            return self.placement.sparse(settings.matrix(self.edges, self.placement.host_dtype), settings.symmetric)

        return self.cache.get(("adjacency", settings), build)

    def features(self, nodes: np.ndarray | None = None) -> Features:
        """The features of `nodes` (by default all) on the device: [nodes, d]. Sparse ones stay sparse."""
        features = self.host_features() if nodes is None else self.host_features()[nodes]
        return self.placement.sparse(features) if isinstance(features, csr_array) else self.placement.tensor(features)

    def subgraph(self, nodes: np.ndarray) -> Graph:
        """`nodes` (ascending), the edges between them and their features. It holds nothing of any other node."""
        load = self.load_features
        features = (lambda: load()[nodes]) if load else None
        return Graph(self.edges.among(nodes), features, self.ids[nodes], self.placement, self.blocks)

    def with_edges(self, edges: Edges) -> Graph:
        return Graph(edges, self.load_features, self.ids, self.placement, self.blocks)

    def with_past(self, past: Sequence[Snapshot]) -> Graph:
        graph = self.with_edges(self.edges)
        graph.past = past
        return graph

    def with_features(self, features: HostFeatures) -> Graph:
        return Graph(self.edges, lambda: features, self.ids, self.placement)

    def in_unit(self, unit: float | None = None) -> Graph:
        """The same graph with its edge weights divided by `unit`, by default the median weight."""
        if not self.edges.weighted:
            return self
        return self.cache.get("in unit", lambda: self.with_edges(self.edges.in_unit(unit)), unit)

    def without_edges(self) -> Graph:
        """The same nodes with message passing off."""
        return self.cache.get("edgeless", lambda: self.with_edges(NoEdges(self.num_nodes)))

    def positions(self, ids: np.ndarray) -> np.ndarray:
        """The numbers here of the nodes that have these `ids`."""
        return np.searchsorted(self.ids, ids)
