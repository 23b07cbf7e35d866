"""The kernel of basic RP."""

from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Adjacency, NodeView, View
from lightning_gdyn.graph.hops import power
from lightning_gdyn.graph.operators import Operator
from lightning_gdyn.kernels.algebra import WalkKernel
from lightning_gdyn.kernels.expansion import Expansion


class AdjacencyPower(WalkKernel):
    """S = Aᴷ (eq. 6). A product with c columns costs O(K · edges · c).

    With odd K it can be indefinite: no step size then converges, though early stopping still works.

    Args:
        hops: K.
        adjacency: How A is normalised.
    """

    replays = True

    def __init__(self, hops: int = 8, adjacency: Adjacency = Adjacency()) -> None:
        require(hops >= 0, f"hops cannot be negative, and is {hops}.")
        self.hops, self.adjacency = hops, adjacency

    def bind(self, rows: View, columns: View) -> Operator:
        return power(self.adjacency, self.hops, rows, columns)

    def expand(self, rows: NodeView, expansion: Expansion) -> Tensor:
        return rows.nodes.walk(expansion.key, [self.adjacency] * self.hops, lambda _: expansion.sent())[rows.index]
