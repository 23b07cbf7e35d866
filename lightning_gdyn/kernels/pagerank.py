"""Label propagation as the kernel of generalised RP."""

from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Adjacency, View
from lightning_gdyn.kernels.hops import Hops, divided, power
from lightning_gdyn.kernels.kernel import Kernel
from lightning_gdyn.kernels.operators import Chain, Operator


class PersonalizedPageRank(Kernel):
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

    @property
    def symmetric(self) -> bool:
        return self.adjacency.symmetric

    def bind(self, rows: View, columns: View) -> Operator:
        everyone = View(rows.graph)
        graph, nodes = rows.graph, everyone.rows
        walks = divided(_Walks(Hops(graph, self.adjacency, [nodes, nodes]), self.alpha, self.hops), graph, nodes, nodes)
        return Chain([power(self.adjacency, 0, everyone, columns), walks, power(self.adjacency, 0, rows, everyone)])


class _Walks(Operator):
    def __init__(self, step: Operator, alpha: float, hops: int) -> None:
        self.step, self.alpha, self.hops, self.shape = step, alpha, hops, step.shape

    def __matmul__(self, x: Tensor) -> Tensor:
        walked = x.clone()
        for _ in range(self.hops):
            walked = (self.step @ walked).lerp_(x, 1 - self.alpha)
        return walked

    def cost(self, width: int) -> float:
        return self.hops * self.step.cost(width)
