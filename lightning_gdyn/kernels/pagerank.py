"""Label propagation as the kernel of generalised RP."""

from itertools import islice

from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Adjacency, View
from lightning_gdyn.graph.hops import divided, hop_matrix, power, restarting_walk
from lightning_gdyn.graph.operators import Chain, Operator
from lightning_gdyn.kernels.algebra import WalkKernel


class PersonalizedPageRank(WalkKernel):
    """S = (1 − α) · Σₖ₌₀ᴷ⁻¹ αᵏ · Aᵏ + αᴷ · Aᴷ, which is K steps of eq. 3, as LP* in eq. 9.

    It tends to (1 − α) · (I − α · A)⁻¹. A product with c columns costs O(K · edges · c). In an inductive run it
    predicts on the stage's own graph, as LP does.

    Args:
        alpha: α, the chance that a walk goes on.
        hops: K.
        adjacency: How A is normalised.
    """

    def __init__(self, alpha: float = 0.9, hops: int = 10, adjacency: Adjacency = Adjacency()) -> None:
        require(0 <= alpha <= 1, f"alpha must lie between 0 and 1, not {alpha}.")
        require(hops >= 0, f"hops cannot be negative, and is {hops}.")
        self.alpha, self.hops, self.adjacency = alpha, hops, adjacency

    def bind(self, rows: View, columns: View) -> Operator:
        everyone = View(rows.graph)
        graph, nodes = rows.graph, everyone.rows
        hop = hop_matrix(graph, self.adjacency, nodes, nodes).scaled(self.alpha)
        walks = divided(
            _Walks(hop, self.alpha, self.hops, power(self.adjacency, 1, everyone, everyone)), graph, nodes, nodes
        )
        return Chain([power(self.adjacency, 0, everyone, columns), walks, power(self.adjacency, 0, rows, everyone)])


class _Walks(Operator):
    """So many `hops` of the restarting walk, whose `hop` is α · A. The whole of A has the cost that all agree on."""

    def __init__(self, hop: Operator, alpha: float, hops: int, whole: Operator) -> None:
        self.hop, self.alpha, self.hops, self.whole, self.shape = hop, alpha, hops, whole, hop.shape

    def __matmul__(self, x: Tensor) -> Tensor:
        return next(islice(restarting_walk(self.hop, x, self.alpha), self.hops - 1, None)) if self.hops else x.clone()

    def cost(self, width: int) -> float:
        return self.hops * self.whole.cost(width)

    @property
    def T(self) -> "_Walks":
        return _Walks(self.hop.T, self.alpha, self.hops, self.whole)
