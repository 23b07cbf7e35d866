"""A kernel that uses the direction of edges."""

from scipy.sparse import diags_array

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Adjacency, Graph, SparseMatrix, View
from lightning_gdyn.graph.hops import power
from lightning_gdyn.graph.operators import Chain, Operator, WeightedSum
from lightning_gdyn.kernels.algebra import WalkKernel


class Directed(WalkKernel):
    """S = A · (M · A)ᴿ, where M = B · Bᵀ + Bᵀ · B joins nodes that share a target or a source.

    B = D_out^-p · W · D_in^-q for the directed edges W. In a citation graph M is bibliographic coupling plus
    co-citation. A product with c columns costs O(R · edges · c). Between two graphs, the training graph takes the first
    R factors and the other graph the rest.

    Args:
        rounds: R.
        out_power: p.
        in_power: q.
        adjacency: How A is normalised.
    """

    def __init__(
        self, rounds: int = 2, out_power: float = 0.3, in_power: float = 0.5, adjacency: Adjacency = Adjacency()
    ) -> None:
        require(rounds >= 1, f"rounds must be at least 1, not {rounds}.")
        require(0 <= out_power <= 1 and 0 <= in_power <= 1, "out_power and in_power must lie between 0 and 1.")
        self.rounds, self.out_power, self.in_power, self.adjacency = rounds, out_power, in_power, adjacency

    @property
    def reads(self) -> frozenset[str]:
        return frozenset({"directions"})

    def bind(self, rows: View, columns: View) -> Operator:
        senders, receivers = View(columns.graph), View(rows.graph)
        crossing = [] if rows.graph is columns.graph else [power(self.adjacency, 0, receivers, senders)]
        sent = [power(self.adjacency, 1, senders, columns), *self._inner(senders)[: self.rounds - 1]]
        received = [*self._inner(receivers)[self.rounds - 1 :], power(self.adjacency, 1, rows, receivers)]
        return Chain([*sent, *crossing, *received])

    def _inner(self, everyone: View) -> list[Operator]:
        """The factors of M · (A · M)ᴿ⁻¹."""
        links = self._links(everyone.graph)
        shared = WeightedSum([Chain([links.T, links]), Chain([links, links.T])], [1, 1])
        return [shared, *[power(self.adjacency, 1, everyone, everyone), shared] * (self.rounds - 1)]

    def _links(self, graph: Graph) -> SparseMatrix:
        def build() -> SparseMatrix:
            links = graph.edges.directed(backward=True).astype(graph.placement.host_dtype)
            left, right = (
                diags_array((degrees + (degrees == 0)) ** -exponent, format="csr")
                for degrees, exponent in ((links.sum(1), self.out_power), (links.sum(0), self.in_power))
            )
            return graph.placement.sparse(left @ links @ right)

        return graph.cache.get("directed links", build, (self.out_power, self.in_power))
