"""Walks along a sequence of relations."""

from collections.abc import Sequence
from itertools import groupby

from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Adjacency, KnownNodes, NodeView, View
from lightning_gdyn.graph.hops import power
from lightning_gdyn.graph.nodes import ALL_EDGES
from lightning_gdyn.graph.operators import Chain, Operator
from lightning_gdyn.kernels.expansion import Expansion
from lightning_gdyn.kernels.kernel import Kernel

# On a larger graph each hop is taken by itself, since single hops share one matrix and a power would copy it.
MOST_NODES_FOR_POWERS = 1 << 18


class Metapath(Kernel):
    """S = Aₖ · … · A₂ · A₁, where each hop has its own direction and type of edge. A product costs O(k · edges · c).

    Between two graphs, the training graph takes the first half of the hops.

    Args:
        path: A₁ to Aₖ.
    """

    replays = True

    def __init__(self, path: Sequence[Adjacency]) -> None:
        require(path, "A metapath needs at least one hop.")
        self.path = list(path)

    @property
    def symmetric(self) -> bool:
        return self.path == way_back(self.path)

    @property
    def reads(self) -> frozenset[str]:
        return frozenset().union(*(adjacency.reads for adjacency in set(self.path)))

    def bind(self, rows: View, columns: View) -> Operator:
        if rows.graph is columns.graph:
            return _hops(self.path, rows, columns)
        half, senders = len(self.path) // 2, View(columns.graph)
        known = View(rows.graph, rows.graph.positions(senders.ids))
        return Chain([_hops(self.path[:half], senders, columns), _hops(self.path[half:], rows, known)])

    def expand(self, rows: NodeView, expansion: Expansion) -> Tensor:
        return rows.nodes.walk(expansion.key, self.path, lambda _: expansion.sent())[rows.index]

    def product_cost(self, known: KnownNodes, size: int, width: int) -> float:
        return len(self.path) * known.matrix(ALL_EDGES).cost(width)

    def block_cost(self, known: KnownNodes, rows: int, columns: int) -> float:
        return self.product_cost(known, rows, columns)


def way_back(path: Sequence[Adjacency]) -> list[Adjacency]:
    """The path whose matrix is the transpose of this one's."""
    return [adjacency.reversed for adjacency in reversed(path)]


def there_and_back(half: Sequence[Adjacency]) -> list[Adjacency]:
    """The path of B · Bᵀ, where B hops along `half`."""
    return [*way_back(half), *half]


def _hops(path: Sequence[Adjacency], rows: View, columns: View) -> Operator:
    legs = [(adjacency, len(list(hops))) for adjacency, hops in groupby(path)] or [(ALL_EDGES, 0)]
    if path and rows.graph.num_nodes > MOST_NODES_FOR_POWERS:
        legs = [(adjacency, 1) for adjacency in path]
    stops = [columns, *[View(rows.graph)] * (len(legs) - 1), rows]
    factors = [power(*leg, after, before) for leg, before, after in zip(legs, stops, stops[1:], strict=False)]
    return Chain(factors) if len(factors) > 1 else factors[0]
