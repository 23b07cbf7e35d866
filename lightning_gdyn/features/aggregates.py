"""A descriptor as a node's neighbours have it. Each hop costs O(edges · d)."""

from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from lightning_gdyn.features.descriptor import NEIGHBORS_COLUMNS, OWN_COLUMNS, TEXT, Derived, Descriptor
from lightning_gdyn.graph import Adjacency, KnownNodes, Nodes
from lightning_gdyn.graph.nodes import ALL_EDGES


class Aggregate(Derived):
    """What `aggregate` makes of the `features`: in rows of length 1 if theirs are, and else standardised."""

    def __init__(self, features: Descriptor) -> None:
        super().__init__(features)
        self.has_unit_rows = features.has_unit_rows
        self.source = NEIGHBORS_COLUMNS if features.source in (OWN_COLUMNS, TEXT) else features.source

    @abstractmethod
    def aggregate(self, nodes: Nodes, x: Tensor) -> Tensor:
        """From the features `x` [size, d]."""

    def compute(self, nodes: Nodes) -> Tensor:
        x = self.aggregate(nodes, self.features.values(nodes))
        return normalize(x, eps=1e-6) if self.has_unit_rows else self.standardized(nodes, x)


class NeighborMeans(Aggregate):
    """P · X for the mean P over a node's neighbours, along each of the `relations`: [n, relations · d]."""

    def __init__(self, features: Descriptor, relations: Sequence[Adjacency] = (ALL_EDGES,)) -> None:
        super().__init__(features)
        self.relations, self.reads = relations, self.reads.union(*(relation.reads for relation in relations))

    def aggregate(self, nodes: Nodes, x: Tensor) -> Tensor:
        return torch.cat([nodes.hop((self.features,), relation.mean, x) for relation in self.relations], 1)


class TwoHopMeans(Aggregate):
    """P² · X: the mean of the neighbours' means, along one `relation`."""

    def __init__(self, features: Descriptor, relation: Adjacency = ALL_EDGES) -> None:
        super().__init__(features)
        self.relation, self.reads = relation, self.reads | relation.reads

    def aggregate(self, nodes: Nodes, x: Tensor) -> Tensor:
        return nodes.hop((self, 1), self.relation.mean, nodes.hop((self.features,), self.relation.mean, x))


class NeighborExtremes(Aggregate):
    """The greatest and the least of the neighbours' values, in all columns or in the first `columns`: [n, 2 · d]."""

    def __init__(self, features: Descriptor, columns: int | None = None) -> None:
        super().__init__(features)
        self.columns = columns

    def aggregate(self, nodes: Nodes, x: Tensor) -> Tensor:
        return nodes.extremes((self, 0), x[:, : self.columns]) if self.columns else nodes.extremes((self.features,), x)


class Propagated(Aggregate):
    """Aᴷ · X for K = `hops`, as SGC takes it."""

    def __init__(self, features: Descriptor, hops: int = 2) -> None:
        super().__init__(features)
        self.hops = hops

    def aggregate(self, nodes: Nodes, x: Tensor) -> Tensor:
        for taken in range(self.hops):
            x = nodes.hop((self, taken) if taken else (self.features,), ALL_EDGES, x)
        return x


class Diffused(Aggregate):
    """X spread by personalised PageRank: `hops` steps of Z ← α · A · Z + (1 − α) · X, for α = `alpha`."""

    def __init__(self, features: Descriptor, alpha: float = 0.9, hops: int = 10) -> None:
        super().__init__(features)
        self.alpha, self.hops = alpha, hops

    def aggregate(self, nodes: Nodes, x: Tensor) -> Tensor:
        def all_but_the_last(known: KnownNodes) -> Tensor:
            walked = x
            for _ in range(self.hops - 1):
                walked = known.matrix(ALL_EDGES).multiply(walked).lerp_(x, 1 - self.alpha)
            return walked

        return nodes.hop((self, 0), ALL_EDGES, nodes.state((self, 0), all_but_the_last)).lerp_(x, 1 - self.alpha)
