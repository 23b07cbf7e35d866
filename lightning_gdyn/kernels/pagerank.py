"""Label propagation as the kernel of generalised RP."""

from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Adjacency, KnownNodes, NodeView, View
from lightning_gdyn.graph.operators import Operator
from lightning_gdyn.graph.pagerank import personalized_pagerank
from lightning_gdyn.kernels.algebra import WalkKernel
from lightning_gdyn.kernels.expansion import Expansion


class PersonalizedPageRank(WalkKernel):
    """S = (1 − α) · Σₖ₌₀ᴷ⁻¹ αᵏ · Aᵏ + αᴷ · Aᴷ, which is K steps of eq. 3, as LP* in eq. 9.

    It tends to (1 − α) · (I − α · A)⁻¹. A product with c columns costs O(K · edges · c). In an inductive run it
    predicts on the stage's own graph, as LP does.

    Args:
        alpha: α, the chance that a walk goes on.
        hops: K.
        adjacency: How A is normalised.
    """

    replays = True

    def __init__(self, alpha: float = 0.9, hops: int = 10, adjacency: Adjacency = Adjacency()) -> None:
        require(0 <= alpha <= 1, f"alpha must lie between 0 and 1, not {alpha}.")
        require(hops >= 0, f"hops cannot be negative, and is {hops}.")
        self.alpha, self.hops, self.adjacency = alpha, hops, adjacency

    def bind(self, rows: View, columns: View) -> Operator:
        return personalized_pagerank(self.adjacency, self.alpha, self.hops, rows, columns)

    def expand(self, rows: NodeView, expansion: Expansion) -> Tensor:
        """New nodes take the last step themselves. They have no coefficient for the walk to restart from."""

        def all_but_the_last(known: KnownNodes) -> Tensor:
            walks = personalized_pagerank(
                self.adjacency, self.alpha, max(self.hops - 1, 0), known.view(), expansion.train()
            )
            return walks @ expansion.coefficients()

        nodes = rows.nodes
        received = nodes.hop(expansion.key, self.adjacency, nodes.state(expansion.key, all_but_the_last))
        scores = self.alpha * received if self.hops else 0 * received
        if isinstance(nodes, KnownNodes):
            scores += (1 - self.alpha if self.hops else 1) * expansion.sent()
        return scores[rows.index]
