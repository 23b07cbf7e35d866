"""The descriptors and kernels that the default members use, given what the data holds."""

from lightning_gdyn.features import (
    Bag,
    Centrality,
    CommonCategories,
    Components,
    Descriptor,
    Diffused,
    GatedLabels,
    Joined,
    Leading,
    NeighborExtremes,
    NeighborLabels,
    NeighborMeans,
    NormalScores,
    Position,
    Propagated,
    Standardized,
    TwoHopLabels,
    TwoHopMeans,
)
from lightning_gdyn.features.kinds import MOST_COMPONENTS, SPARSE_KINDS, WIDE_KINDS, columns_by_kind, component_count
from lightning_gdyn.graph import Adjacency, Edges, KnownNodes
from lightning_gdyn.graph.nodes import ALL_EDGES
from lightning_gdyn.kernels import DotProduct, Kernel, Matern, SharedWalks

MOST_EDGE_TYPES = 6
FORWARD, BACKWARD = Adjacency(direction="forward"), Adjacency(direction="backward")


class Recipes:
    """What can be made of one graph's columns and edges.

    Attributes:
        kinds: The kinds of column that it has.
        relations: All edges, then each direction and the commonest types. It is empty for a graph without edges.
        components: How many principal components stand for a wide group of columns.
        wide: Those components, for each such group.
    """

    def __init__(self, nodes: KnownNodes) -> None:
        self.kinds, self.relations = list(columns_by_kind(nodes)), _relations(nodes.graph.edges)
        self.components = component_count(nodes.size)
        self.wide = [Components(kind, self.components) for kind in WIDE_KINDS if kind in self.kinds]
        self.bags = [Bag(kind) for kind in SPARSE_KINDS if kind in self.kinds]
        self.position, self.centrality = Position(self.components // 2), Centrality(self.relations)
        self._apart = self.relations[1:] or self.relations

    def narrow(self, own: bool = False) -> list[Descriptor]:
        """Descriptors whose columns each mean something alone. With `own`, only those that read no neighbour."""
        columns: list[Descriptor] = [NormalScores()] * ("number" in self.kinds)
        columns += [CommonCategories()] * ("category" in self.kinds)
        if not self.relations:
            return columns
        return [*columns, self.centrality] if own else [*columns, *self._structure(), *self._neighbors_numbers()]

    def leading(self, count: int) -> list[Descriptor]:
        """The first `count` components of each wide group of columns, as they are and smoothed over the graph."""
        return [
            Leading(each, count) for wide in self.wide for each in [wide, Propagated(wide)][: 1 + bool(self.relations)]
        ]

    def labels(self, width: int) -> list[Descriptor]:
        """Descriptors of the labels around a node, for targets with `width` columns."""
        gated = [GatedLabels()] * (width <= 2 and bool(self._neighbors_numbers()))
        return [NeighborLabels(self._apart), TwoHopLabels(), *gated] if self.relations else []

    def for_trees(self, width: int) -> list[Descriptor]:
        parts = [*self.narrow(), *self.leading(16)]
        if self.relations:
            parts += [Leading(self.position, 8), *[self._means(CommonCategories())] * ("category" in self.kinds)]
        return parts + self.labels(width)

    # Each of these gives kernels, and the places of those that learn a relevance for each column.

    def own_kernels(self) -> tuple[list[Kernel], list[int]]:
        """Kernels on a node's own columns and centrality."""
        return _with_relevant(self._on_columns(), self.narrow(own=True))

    def all_kernels(self) -> tuple[list[Kernel], list[int]]:
        """Those, and kernels on a node's place in the graph and on its neighbours' columns."""
        if not self.relations:
            return self.own_kernels()
        kernels, relevant = _with_relevant(self._on_columns(), [*self.narrow(), *self.leading(8)])
        kernels += [linear(self.centrality), matern(*self._structure()), linear(self.position), matern(self.position)]
        if numbers := self._neighbors_numbers():
            kernels += [*map(linear, numbers[:2]), matern(*numbers)]
        for wide in self.wide:
            means = [NeighborMeans(wide, [relation]) for relation in self.relations[:3]]
            kernels += map(matern, [*means, Propagated(wide), Diffused(wide)])
        return kernels, relevant

    def label_kernels(self, width: int) -> tuple[list[Kernel], list[int]]:
        """Kernels on the labels around a node, beside its other descriptors. They learn which classes go together."""
        parts = [*self.labels(width), *[NormalScores()] * ("number" in self.kinds), *self._neighbors_numbers()[:1]]
        parts += [each for wide in self.wide for each in (wide, Propagated(wide))]
        return _with_relevant([*map(linear, parts)], [*self.narrow(), *self.leading(8), *self.labels(width)])

    def walk_kernels(self) -> list[Kernel]:
        """Kernels that count the walks between two nodes."""
        paths = [*([relation] for relation in self.relations), *[[ALL_EDGES] * 2] * bool(self.relations)]
        return [SharedWalks(path) for path in paths]

    def _on_columns(self) -> list[Kernel]:
        kernels = [*map(linear, self.bags), *(kernel(wide) for wide in self.wide for kernel in (linear, matern))]
        if "number" in self.kinds:
            kernels += [linear(NormalScores()), linear(Standardized()), matern(NormalScores())]
        return kernels

    def _structure(self) -> list[Descriptor]:
        own = self.centrality
        return [own, self._means(own), TwoHopMeans(own), NeighborExtremes(own, columns=1)]

    def _neighbors_numbers(self) -> list[Descriptor]:
        if not self.relations or "number" not in self.kinds or "many numbers" in self.kinds:
            return []
        numbers = NormalScores()
        return [
            self._means(numbers),
            TwoHopMeans(numbers),
            *[NeighborExtremes(numbers)] * (self.components == MOST_COMPONENTS),
        ]

    def _means(self, features: Descriptor) -> Descriptor:
        return NeighborMeans(features, self._apart)


def linear(features: Descriptor) -> Kernel:
    return DotProduct(gamma=1.0, hops=0, features=features)


def matern(*parts: Descriptor) -> Kernel:
    return Matern(hops=0, features=Joined(parts) if len(parts) > 1 else parts[0])


def _with_relevant(kernels: list[Kernel], parts: list[Descriptor]) -> tuple[list[Kernel], list[int]]:
    return ([*kernels, matern(*parts)], [len(kernels)]) if parts else (kernels, [])


def _relations(edges: Edges) -> list[Adjacency]:
    if not edges.incoming.nnz:
        return []
    commonest = sorted(edges.types, key=lambda name: (-edges.types[name].incoming.nnz, name))[:MOST_EDGE_TYPES]
    types = [Adjacency(edge_type=name) for name in commonest] * (len(edges.types) > 1)
    return [ALL_EDGES, *[FORWARD, BACKWARD] * (edges.incoming.nnz < edges.undirected.nnz), *types]
