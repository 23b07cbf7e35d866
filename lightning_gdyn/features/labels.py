"""The labels around a node. None of these shows a node its own label, so a training node looks like any other."""

from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from lightning_gdyn.features.columns import NormalScores
from lightning_gdyn.features.descriptor import NEAR_LABELS, Descriptor
from lightning_gdyn.graph import Adjacency, KnownNodes, Nodes
from lightning_gdyn.graph.nodes import ALL_EDGES

MEAN = ALL_EDGES.mean


class LabelDescriptor(Descriptor):
    """What `gather` makes of the first `columns` of the targets, standardised. A hop costs O(edges · columns)."""

    reads = frozenset({"labels"})
    source = NEAR_LABELS

    def __init__(self, columns: int = 32) -> None:
        self.columns, self._key = columns, ("labels", columns)

    @abstractmethod
    def gather(self, nodes: Nodes, sent: Tensor) -> Tensor:
        """From what the nodes send: their targets beside a column that counts labels, [size, c + 1]."""

    def width(self, nodes: KnownNodes) -> int:
        return min(nodes.labels.shape[1] - 1, self.columns)

    def compute(self, nodes: Nodes) -> Tensor:
        labels = nodes.labels
        sent = torch.cat([labels[:, :-1][:, : self.columns], labels[:, -1:]], 1)
        # Rounding removes the trace that subtracting a node's own label leaves.
        return self.standardized(nodes, self.gather(nodes, sent)).round_(decimals=3)


class NeighborLabels(LabelDescriptor):
    """The mean label of the labelled neighbours along each of the `relations`, drawn towards 0 where they are few."""

    def __init__(self, relations: Sequence[Adjacency] = (ALL_EDGES,), columns: int = 32) -> None:
        super().__init__(columns)
        self.relations, self.reads = relations, self.reads.union(*(relation.reads for relation in relations))

    def gather(self, nodes: Nodes, sent: Tensor) -> Tensor:
        sums = [nodes.hop(self._key, relation.mean, sent) * nodes.degrees(relation) for relation in self.relations]
        return torch.cat([total[:, :-1] / (total[:, -1:] + 1) for total in sums], 1)


class TwoHopLabels(LabelDescriptor):
    """The mean label two hops away along an undirected `relation`, without the walks that return.

    Along logins, say, it is that of the accounts that share a device. A hub costs no more than its edges.
    """

    def __init__(self, columns: int = 32, relation: Adjacency = ALL_EDGES) -> None:
        super().__init__(columns)
        self.relation = relation

    def gather(self, nodes: Nodes, sent: Tensor) -> Tensor:
        far = nodes.hop((self, 1), self.relation.mean, nodes.hop(self._key, self.relation.mean, sent))
        far -= sent * nodes.self_influence(torch.ones_like(sent[:, :1]), self.relation)
        return far[:, :-1] / (far[:, -1:] + 0.02)


class GatedLabels(LabelDescriptor):
    """Each neighbour's numbers times the labels around that neighbour, without the node's own label: [n, c · d].

    Where a column counts or averages the labels around a node, this shows how much of it the others leave unexplained.
    """

    reads = frozenset({"labels", "features"})

    def gather(self, nodes: Nodes, sent: Tensor) -> Tensor:
        numbers, near = NormalScores().values(nodes), nodes.hop(self._key, MEAN, sent)[:, :-1]
        products = (near[:, :, None] * numbers[:, None]).flatten(1)
        own = (sent[:, :-1, None] * nodes.self_influence(numbers)[:, None]).flatten(1)
        return nodes.hop((self, 1), MEAN, products) - own
