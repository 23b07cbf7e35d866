"""Personalised PageRank as an operator."""

from itertools import islice

from torch import Tensor

from lightning_gdyn.graph.adjacency import Adjacency
from lightning_gdyn.graph.hops import divided, hop_matrix, power, restarting_walk
from lightning_gdyn.graph.operators import Chain, Operator
from lightning_gdyn.graph.view import View


def personalized_pagerank(adjacency: Adjacency, alpha: float, hops: int, rows: View, columns: View) -> Operator:
    """The block [rows, columns] of what `hops` steps of the restarting walk do, on the graph of `rows`."""
    everyone = View(rows.graph)
    graph, nodes = rows.graph, everyone.rows
    hop = hop_matrix(graph, adjacency, nodes, nodes).scaled(alpha)
    walks = divided(_Walks(hop, alpha, hops, power(adjacency, 1, everyone, everyone)), graph, nodes, nodes)
    return Chain([power(adjacency, 0, everyone, columns), walks, power(adjacency, 0, rows, everyone)])


class _Walks(Operator):
    """So many `hops` of the restarting walk, whose `hop` is α · A. The whole of A has the cost that all agree on."""

    def __init__(self, hop: Operator, alpha: float, hops: int, whole: Operator) -> None:
        self.hop, self.alpha, self.hops, self.whole, self.shape = hop, alpha, hops, whole, hop.shape

    def __matmul__(self, x: Tensor) -> Tensor:
        return next(islice(restarting_walk(self.hop, x, self.alpha), self.hops - 1, None)) if self.hops else x.clone()

    def cost(self, width: int) -> float:
        return self.hops * self.whole.cost(width)

    @property
    def T(self) -> _Walks:
        return _Walks(self.hop.T, self.alpha, self.hops, self.whole)
