"""The descriptors and kernels that the default members use, given what the data holds."""

from functools import cached_property

import numpy as np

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
    Triangles,
    TwoHopLabels,
    TwoHopMeans,
)
from lightning_gdyn.features.descriptor import SAMPLE
from lightning_gdyn.features.kinds import (
    MOST_COMPONENTS,
    NUMBER_KINDS,
    SPARSE_KINDS,
    WIDE_KINDS,
    columns_by_kind,
    component_count,
)
from lightning_gdyn.graph import Adjacency, Edges, KnownNodes
from lightning_gdyn.graph.nodes import ALL_EDGES
from lightning_gdyn.kernels import DotProduct, Kernel, Matern, SharedWalks

MOST_EDGE_TYPES = 6
# Up to so many entries of the adjacency, triangles are always counted. So many standard errors are beyond chance.
FREE_TRIANGLE_ENTRIES, SURE = 1 << 20, 3.5
FORWARD, BACKWARD = Adjacency(direction="forward"), Adjacency(direction="backward")


class Recipes:
    """What can be made of one graph's columns and edges, if need be without the costly `positions` and `triangles`.

    Attributes:
        kinds: The kinds of column that it has.
        relations: All edges, then each direction and the commonest types. It is empty for a graph without edges.
        walks: Whether members may walk the edges themselves. In a graph with a past they would take later ones.
        components: How many principal components stand for a wide group of columns.
        wide: Those components, for each such group.
        numbers: A node's numbers and the summaries of its edges. They are apart, so that neither can drown the other.
    """

    def __init__(self, nodes: KnownNodes, positions: bool = True, triangles: bool = True) -> None:
        self.kinds, self.relations = list(columns_by_kind(nodes)), relations_of(nodes.graph.edges)
        self.walks = bool(self.relations) and not nodes.graph.past
        self.components = component_count(nodes.size)
        self.wide = [Components(kind, self.components) for kind in WIDE_KINDS if kind in self.kinds]
        self.numbers = [NormalScores(kind) for kind in NUMBER_KINDS if kind in self.kinds]
        self.bags = [Bag(kind) for kind in SPARSE_KINDS if kind in self.kinds]
        self.position, self.centrality = Position(self.components // 2), Centrality(self.relations)
        self._apart = self.relations[1:] or self.relations
        self._nodes, self._positions, self._triangles = nodes, positions and self.walks, triangles

    def narrow(self, own: bool = False) -> list[Descriptor]:
        """Descriptors whose columns each mean something alone. With `own`, only those that read no neighbour."""
        columns: list[Descriptor] = [*self.numbers, *[CommonCategories()] * ("category" in self.kinds)]
        if not self.relations:
            return columns
        around = [each for group in self._neighbors_numbers() for each in group]
        return [*columns, self.centrality] if own else [*columns, *self._structure(), *around]

    def leading(self, count: int) -> list[Descriptor]:
        """The first `count` components of each wide group of columns, as they are and smoothed over the graph."""
        return [
            Leading(each, count) for wide in self.wide for each in [wide, Propagated(wide)][: 1 + bool(self.relations)]
        ]

    def labels(self, width: int) -> list[Descriptor]:
        """Descriptors of the labels around a node, for targets with `width` columns."""
        gated = [GatedLabels()] * (width <= 2 and "number" in self.kinds and "many numbers" not in self.kinds)
        shared = [TwoHopLabels(relation=each) for each in self._bridges]
        return [NeighborLabels(self._apart), TwoHopLabels(), *shared, *gated] if self.relations else []

    def for_trees(self, width: int) -> list[Descriptor]:
        parts = [*self.narrow(), *self.leading(16)]
        if self.relations:
            parts += [
                *[Leading(self.position, 8)] * self._positions,
                *[self._means(CommonCategories())] * ("category" in self.kinds),
            ]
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
        kernels += [linear(self.centrality), matern(*self._structure())]
        kernels += [linear(self.position), matern(self.position)] * self._positions
        for numbers in self._neighbors_numbers():
            kernels += [*map(linear, numbers[:2]), matern(*numbers)]
        for wide in self.wide:
            means = [NeighborMeans(wide, [relation]) for relation in self.relations[:3]]
            kernels += map(matern, [*means, Propagated(wide), Diffused(wide)])
        return kernels, relevant

    def label_kernels(self, width: int) -> tuple[list[Kernel], list[int]]:
        """Kernels on the labels around a node, beside its other descriptors. They learn which classes go together."""
        parts = [*self.labels(width), *self.numbers, *(group[0] for group in self._neighbors_numbers())]
        parts += [each for wide in self.wide for each in (wide, Propagated(wide))]
        return _with_relevant([*map(linear, parts)], [*self.narrow(), *self.leading(8), *self.labels(width)])

    def walk_kernels(self) -> list[Kernel]:
        """Kernels that count the walks between two nodes."""
        paths = [*([relation] for relation in self.relations), [ALL_EDGES] * 2]
        return [SharedWalks(path) for path in paths if self.walks]

    @cached_property
    def _bridges(self) -> list[Adjacency]:
        """The types of edge that join no two labelled nodes, as where they lead to another kind of node."""
        return [each for each in self.relations if each.edge_type and not _joins_labels(self._nodes, each)]

    @cached_property
    def _counts_triangles(self) -> bool:
        """Where they are costly, they are counted at some labelled nodes first, and must go with their labels."""
        nodes = self._nodes
        if nodes.graph.edges.undirected.nnz <= FREE_TRIANGLE_ENTRIES:
            return True
        if not self._triangles:
            return False
        rows = nodes.order[nodes.labels[:, -1].numpy(force=True)[nodes.order] > 0][:SAMPLE]
        counts, targets = Triangles().of_few(nodes, rows), nodes.labels[nodes.placement.tensor(rows), :-1]
        counts, values = (counts - counts.mean())[:, None], targets.numpy(force=True)
        # Rare triangles make the first estimate of the error too small, and rare classes the second.
        errors = np.maximum(np.linalg.norm(counts * values, axis=0), np.linalg.norm(counts) * values.std(0))
        return bool((abs((counts * values).sum(0)) > SURE * errors).any())

    def _on_columns(self) -> list[Kernel]:
        kernels = [*map(linear, self.bags), *(kernel(wide) for wide in self.wide for kernel in (linear, matern))]
        for numbers in self.numbers:
            kernels += [linear(numbers), *[linear(Standardized())] * (numbers.kind == "number"), matern(numbers)]
        return kernels

    def _structure(self) -> list[Descriptor]:
        own = self.centrality
        return [
            own,
            self._means(own),
            TwoHopMeans(own),
            NeighborExtremes(own, columns=1),
            *[Triangles()] * self._counts_triangles,
        ]

    def _neighbors_numbers(self) -> list[list[Descriptor]]:
        """For each group of `numbers`, what the nodes one and two hops away have of them."""
        return [
            [
                self._means(numbers),
                TwoHopMeans(numbers),
                *(TwoHopMeans(numbers, each) for each in self._bridges),
                *[NeighborExtremes(numbers)] * (self.components == MOST_COMPONENTS),
            ]
            for numbers in self.numbers
            if self.relations and (numbers.kind != "number" or "many numbers" not in self.kinds)
        ]

    def _means(self, features: Descriptor) -> Descriptor:
        return NeighborMeans(features, self._apart)


def linear(features: Descriptor) -> Kernel:
    return DotProduct(gamma=1.0, hops=0, features=features)


def matern(*parts: Descriptor) -> Kernel:
    return Matern(hops=0, features=Joined(parts) if len(parts) > 1 else parts[0])


def _with_relevant(kernels: list[Kernel], parts: list[Descriptor]) -> tuple[list[Kernel], list[int]]:
    return ([*kernels, matern(*parts)], [len(kernels)]) if parts else (kernels, [])


def _joins_labels(nodes: KnownNodes, relation: Adjacency) -> bool:
    is_labelled = nodes.labels[:, -1:]
    return bool((nodes.matrix(relation.mean).multiply(is_labelled) * is_labelled).any())


def relations_of(edges: Edges) -> list[Adjacency]:
    """All edges, then each direction and the commonest types."""
    if not edges.incoming.nnz:
        return []
    commonest = sorted(edges.types, key=lambda name: (-edges.types[name].incoming.nnz, name))[:MOST_EDGE_TYPES]
    types = [Adjacency(edge_type=name) for name in commonest] * (len(edges.types) > 1)
    return [ALL_EDGES, *[FORWARD, BACKWARD] * (edges.incoming.nnz < edges.undirected.nnz), *types]
