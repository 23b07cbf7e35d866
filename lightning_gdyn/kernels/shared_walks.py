"""How alike two nodes' neighbourhoods are."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from lightning_gdyn.features import InverseWalkLengths
from lightning_gdyn.graph import Adjacency, KnownNodes, NodeView, View
from lightning_gdyn.graph.nodes import ALL_EDGES
from lightning_gdyn.graph.operators import Operator
from lightning_gdyn.kernels.expansion import Expansion
from lightning_gdyn.kernels.kernel import Kernel
from lightning_gdyn.kernels.metapath import Metapath, there_and_back


class SharedWalks(Kernel):
    """The cosine of two nodes' rows of B, which hops along a path. For one hop, it counts their shared neighbours.

    Over all edges, B loses its leading eigenvector, which is only degree. A product costs O(hops · edges · c).

    Args:
        path: The hops of B.
        probes: How many random vectors estimate the lengths of its rows.
    """

    symmetric = replays = True

    def __init__(self, path: Sequence[Adjacency] = (ALL_EDGES,), probes: int = 64) -> None:
        self.walks, self.scales = Metapath(there_and_back(path)), InverseWalkLengths(list(path), probes)

    @property
    def reads(self) -> frozenset[str]:
        return self.walks.reads

    def bind(self, rows: View, columns: View) -> Operator:
        total = ALL_EDGES.degrees(columns.graph.edges).sum()

        def side(view: View) -> _Side:
            scales, degrees = self.scales.at(view, columns), ALL_EDGES.degrees(view.graph.edges)[view.rows, None]
            assert isinstance(scales, Tensor)
            return _Side(scales, view.graph.placement.tensor(self.scales.deflates * (degrees / total) ** 0.5))

        return _Cosines(side(rows), self.walks.bind(rows, columns), side(columns))

    def expand(self, rows: NodeView, expansion: Expansion) -> Tensor:
        def start(known: KnownNodes) -> Tensor:
            return self.scales.deflated(known, expansion.scaled(self.scales.rows).sent())

        return rows.nodes.walk(expansion.key, self.walks.path, start)[rows.index] * self.scales.rows(rows)

    def product_cost(self, known: KnownNodes, size: int, width: int) -> float:
        return self.walks.product_cost(known, size, width)

    def block_cost(self, known: KnownNodes, rows: int, columns: int) -> float:
        return (len(self.walks.path) - 1) * known.matrix(ALL_EDGES).cost(columns)


class _Side(NamedTuple):
    """For the rows or the columns: their `scales`, and their entries of the `leading` eigenvector, both [nodes, 1]."""

    scales: Tensor
    leading: Tensor


class _Cosines(Operator):
    """B · Bᵀ, given as `walks`, less the leading eigenvector's part, and scaled on both sides."""

    def __init__(self, left: _Side, walks: Operator, right: _Side) -> None:
        self.left, self.walks, self.right, self.shape = left, walks, right, walks.shape

    def __matmul__(self, x: Tensor) -> Tensor:
        x = x * self.right.scales
        return (
            self.walks.multiply(x).addmm_(self.left.leading, self.right.leading.T @ x, alpha=-1).mul_(self.left.scales)
        )

    def dense(self, like: Tensor) -> Tensor:
        matrix = self.walks.dense(like).addmm_(self.left.leading, self.right.leading.T, alpha=-1)
        return matrix.mul_(self.left.scales).mul_(self.right.scales.T)

    def cost(self, width: int) -> float:
        return self.walks.cost(width)

    @property
    def T(self) -> _Cosines:
        return _Cosines(self.right, self.walks.T, self.left)
