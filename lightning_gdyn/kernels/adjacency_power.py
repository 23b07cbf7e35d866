"""The kernel of basic RP."""

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Adjacency, View
from lightning_gdyn.graph.hops import power
from lightning_gdyn.graph.operators import Operator
from lightning_gdyn.kernels.algebra import WalkKernel


class AdjacencyPower(WalkKernel):
    """S = Aᴷ (eq. 6). A product with c columns costs O(K · edges · c).

    With odd K it can be indefinite: no step size then converges, though early stopping still works.

    Args:
        hops: K.
        adjacency: How A is normalised.
    """

    def __init__(self, hops: int = 8, adjacency: Adjacency = Adjacency()) -> None:
        require(hops >= 0, f"hops cannot be negative, and is {hops}.")
        self.hops, self.adjacency = hops, adjacency

    def bind(self, rows: View, columns: View) -> Operator:
        return power(self.adjacency, self.hops, rows, columns)
