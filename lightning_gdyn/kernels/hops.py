"""Powers of the adjacency as operators."""

from itertools import cycle, pairwise

import numpy as np
from torch import Tensor
from torch.nn import functional

from lightning_gdyn.graph import Adjacency, Graph, View
from lightning_gdyn.graph.locality import renumbered
from lightning_gdyn.graph.receptive import hop_matrices, nodes_between, own_block
from lightning_gdyn.kernels.operators import Chain, Divided, Identity, Operator, Sparse, sparse_cost
from lightning_gdyn.runtime.memory import HUGE_PAGE_BYTES, empty

# With fewer, most of the work is in the first and last hop, whose order is given.
RENUMBER_FROM_HOPS = 4


def hops_between(graph: Graph, adjacency: Adjacency, hops: int, rows: np.ndarray, columns: np.ndarray) -> Operator:
    """Aᴷ[rows, columns] within one graph."""
    if hops == 0:
        picks = hop_matrices(graph, adjacency, 0, rows, columns)
        return Sparse(picks[0]) if picks else Identity(len(rows))
    if hops >= RENUMBER_FROM_HOPS and adjacency.direction == "both":
        graph, numbers = renumbered(graph)
        rows, columns = numbers[rows], numbers[columns]
    return divided(Hops(graph, adjacency, nodes_between(graph, adjacency, hops, rows, columns)), graph, rows, columns)


def power(adjacency: Adjacency, hops: int, rows: View, columns: View) -> Operator:
    """Aᴷ[rows, columns]. Between two graphs it is A_rows^⌈K/2⌉ · A_columns^⌊K/2⌋ (appendix C.1)."""
    if rows.graph is columns.graph:
        return hops_between(rows.graph, adjacency, hops, rows.rows, columns.rows)
    everyone = View(columns.graph)
    sent = hops_between(columns.graph, adjacency, hops // 2, everyone.rows, columns.rows)
    received = hops_between(rows.graph, adjacency, hops - hops // 2, rows.rows, rows.graph.positions(everyone.ids))
    return Chain([sent, received])


class Hops(Operator):
    """This process's part of the product of hops from each list of nodes in `layers` to the next."""

    def __init__(self, graph: Graph, adjacency: Adjacency, layers: list[np.ndarray]) -> None:
        self.matrices = [own_block(graph, adjacency, after, before) for before, after in pairwise(layers)]
        self.shape = (len(self.matrices[-1]), self.matrices[0].shape[1])
        # Every process must plan alike, so the cost is that of the whole: the edges of each hop's smaller side.
        degrees = np.diff(adjacency.links(graph.edges).indptr) + 1
        self._entries = [int(degrees[min(pair, key=len)].sum()) + len(pair[1]) for pair in pairwise(layers)]
        self._most_nodes = max(map(len, layers[1:-1]), default=0)

    def __matmul__(self, x: Tensor) -> Tensor:
        width, *hops, last = x.shape[1], *self.matrices
        if self._most_nodes * width * x.element_size() < HUGE_PAGE_BYTES:
            for matrix in hops:
                x = matrix.multiply(x)
            return last.multiply(x)
        # Large products take turns in two buffers. Rows of whole half cache lines are up to a fifth faster to gather.
        padding = -width % 8 if width % 8 >= 6 else 0
        x = functional.pad(x, (0, padding)) if padding else x
        buffers = [empty((max(map(len, hops)), x.shape[1]), x) for _ in hops[:2]]
        for matrix, buffer in zip(hops, cycle(buffers)):
            x = matrix.multiply(x, buffer[: len(matrix)])
        del buffers, buffer
        x = last.multiply(x)
        return x[:, :width].contiguous()

    def cost(self, width: int) -> float:
        return sum(sparse_cost(entries, width) for entries in self._entries)


def divided(part: Operator, graph: Graph, rows: np.ndarray, columns: np.ndarray) -> Operator:
    """The whole operator [rows, columns], from each process's `part` of it."""
    if graph.placement.group.size == 1:
        return part
    return Divided(part, (len(rows), len(columns)), graph.partition.share(rows), graph.partition.share(columns))
