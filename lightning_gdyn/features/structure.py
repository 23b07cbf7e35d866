"""A node's place in the graph."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from lightning_gdyn.features.components import orthonormal, principal_axes
from lightning_gdyn.features.descriptor import NEAR_LABELS, STRUCTURE, Descriptor
from lightning_gdyn.graph import Adjacency, KnownNodes, Nodes
from lightning_gdyn.graph.nodes import ALL_EDGES

POSITION_ROUNDS, POSITION_HOPS = 4, 6


class Centrality(Descriptor):
    """The logarithms of degree and PageRank along each relation, standardised: [n, 2 · relations].

    Args:
        relations: The sets of edges, by their direction and type.
        damping: The chance that PageRank's walk goes on.
        hops: Its iterations, each in O(edges).
    """

    source = STRUCTURE

    def __init__(self, relations: Sequence[Adjacency] = (ALL_EDGES,), damping: float = 0.85, hops: int = 12) -> None:
        self.relations, self.damping, self.hops = relations, damping, hops
        self.reads = frozenset().union(*(relation.reads for relation in relations))

    def width(self, nodes: KnownNodes) -> int:
        return 2 * len(self.relations)

    def compute(self, nodes: Nodes) -> Tensor:
        parts = [part for each in self.relations for part in (nodes.degrees(each) + 0.5, self._pagerank(nodes, each))]
        return self.standardized(nodes, torch.cat(parts, 1).log(), least_scale=0.1)

    def _pagerank(self, nodes: Nodes, relation: Adjacency) -> Tensor:
        def received(mean: Tensor) -> Tensor:
            return 1 - self.damping + self.damping * nodes.degrees(relation) * mean

        def shares(known: KnownNodes) -> Tensor:
            sending = known.degrees(relation.reversed)
            sending = sending.where(sending > 0, 1)
            sent = 1 / sending
            for _ in range(self.hops):
                sent = received(known.matrix(relation.mean).multiply(sent)) / sending
            return sent

        key = self, relation
        return received(nodes.hop(key, relation.mean, nodes.state(key, shares)))


class Position(Descriptor):
    """The `count` leading eigenvectors of A in rows of length 1, so that the nodes of one community lie close.

    Degrees are raised by their mean first, or else each small component would take an eigenvector. Subspace iteration
    finds them in O(24 · edges · count).
    """

    reads = frozenset[str]()
    source = NEAR_LABELS  # All that a position tells is which labels are near.

    def __init__(self, count: int = 64) -> None:
        self.count = count

    def width(self, nodes: KnownNodes) -> int:
        return self.count

    def compute(self, nodes: Nodes) -> Tensor:
        key = self, "eigenvectors"
        return normalize(nodes.hop(key, ALL_EDGES, nodes.state(key, self._eigenvectors, original=True)), eps=1e-9)

    def _eigenvectors(self, known: KnownNodes) -> Tensor:
        degrees, hop = known.degrees(ALL_EDGES) + 1, known.matrix(ALL_EDGES)
        damping = (degrees / (degrees + degrees.mean())).sqrt()
        damping /= damping.max()
        x = known.random(self.count)
        for _ in range(POSITION_ROUNDS):
            for step in range(POSITION_HOPS):
                moved = hop.multiply(x * damping).mul_(damping)
                x = moved.add_(x) if step % 2 else moved  # Lazy steps keep negative eigenvalues out.
            x = orthonormal(x)
        x = x @ principal_axes(x.T @ hop.multiply(x * damping).mul_(damping), x)
        return pad(x, (0, self.count - x.shape[1]))  # A grown graph must give as many columns.


class InverseWalkLengths(Descriptor):
    """One over the length of each row of B, which hops along `path`, as so many random `probes` estimate it: [n, 1].

    Attributes:
        deflates: Whether B loses its leading eigenvector first, as it does over all edges.
    """

    source = STRUCTURE

    def __init__(self, path: Sequence[Adjacency] = (ALL_EDGES,), probes: int = 64) -> None:
        self.path, self.probes, self.deflates = path, probes, all(adjacency == ALL_EDGES for adjacency in path)
        self.reads = frozenset().union(*(adjacency.reads for adjacency in path))

    def compute(self, nodes: Nodes) -> Tensor:
        images = nodes.walk((self,), self.path, lambda known: self.deflated(known, known.random_signs(self.probes)), 1)
        return 1 / (images.square().mean(1, keepdim=True).sqrt() + 2e-3)

    def deflated(self, known: KnownNodes, x: Tensor) -> Tensor:
        """`x` without its part along √degree, which many hops over all edges tend to."""
        if not self.deflates:
            return x
        leading = normalize((known.degrees(ALL_EDGES) + 1).sqrt(), dim=0)
        return x - leading @ (leading.T @ x)
