"""The one way to take hops. Kernels, label propagation and networks all multiply by the adjacency through here."""

import copy
from collections import deque
from collections.abc import Iterator
from itertools import cycle, pairwise

import numpy as np
import torch
from scipy.sparse import csr_array, eye_array
from torch import Tensor
from torch.nn import functional

from lightning_gdyn.graph.adjacency import Adjacency
from lightning_gdyn.graph.graph import Graph
from lightning_gdyn.graph.locality import renumbered
from lightning_gdyn.graph.operators import Chain, Identity, Operator, by_strips
from lightning_gdyn.graph.partition import Divided, SplitMatrix
from lightning_gdyn.graph.receptive import is_all, nodes_between
from lightning_gdyn.graph.sparse import SparseMatrix, sparse_cost
from lightning_gdyn.graph.view import View
from lightning_gdyn.runtime.memory import HUGE_PAGE_BYTES, empty

# With fewer hops, most of the work is in the first and the last, whose order of nodes is given.
RENUMBER_FROM_HOPS = 4


def power(adjacency: Adjacency, hops: int, rows: View, columns: View) -> Operator:
    """Aᴷ[rows, columns] for K = `hops`. A product with c columns costs O(K · edges · c) at most.

    Between two graphs it is A_rows^⌈K/2⌉ · A_columns^⌊K/2⌋ (appendix C.1).
    """
    graph = rows.graph
    if graph is not columns.graph:
        everyone = View(columns.graph)
        sent = power(adjacency, hops // 2, everyone, columns)
        return Chain([sent, power(adjacency, hops - hops // 2, rows, View(graph, graph.positions(everyone.ids)))])
    receivers, senders = rows.rows, columns.rows
    if hops == 0:
        if np.array_equal(receivers, senders):
            return Identity(len(rows))
        return graph.placement.sparse(eye_array(graph.num_nodes, format="csr")[receivers][:, senders])
    if hops >= RENUMBER_FROM_HOPS and adjacency.direction == "both" and adjacency.edge_type is None:
        graph, numbers = renumbered(graph)
        receivers, senders = numbers[receivers], numbers[senders]
    part = Hops(graph, adjacency, nodes_between(graph, adjacency, hops, receivers, senders))
    return divided(part, graph, receivers, senders)


def hop_matrix(graph: Graph, adjacency: Adjacency, rows: np.ndarray, columns: np.ndarray) -> SparseMatrix | SplitMatrix:
    """A[rows, columns]. Where processes split the rows, it maps this process's own `columns` to its own `rows`."""
    partition, whole = graph.partition, is_all(rows, graph.num_nodes) and is_all(columns, graph.num_nodes)
    if not partition.by_rows:
        matrix = graph.adjacency(adjacency)
        symmetric = matrix.symmetric and np.array_equal(rows, columns)
        return matrix if whole else graph.placement.sparse(_cut(matrix.host, rows, columns), symmetric)

    def build() -> SplitMatrix:
        own_rows = adjacency.matrix(graph.edges, graph.placement.host_dtype, partition.span)
        return partition.divide(_cut(own_rows, partition.own(rows) - partition.span.start, columns), columns)

    return graph.cache.get(("own adjacency", adjacency), build) if whole else build()


class Hops(Operator):
    """This process's part of the product of hops from each list of nodes in `layers` to the next."""

    def __init__(self, graph: Graph, adjacency: Adjacency, layers: list[np.ndarray]) -> None:
        self.matrices = [hop_matrix(graph, adjacency, after, before) for before, after in pairwise(layers)]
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

    @property
    def T(self) -> Hops:
        other = copy.copy(self)
        other.matrices, other.shape = [matrix.T for matrix in reversed(self.matrices)], self.shape[::-1]
        return other

    def dense(self, like: Tensor) -> Tensor:
        """While there are fewer walks than entries, multiplying the sparse matrices out beats dense products."""
        product, *later = (matrix.host for matrix in self.matrices if isinstance(matrix, SparseMatrix))
        for done, hop in enumerate(later, 1):
            walks, entries = np.diff(product.indptr)[hop.indices].sum(), self.shape[0] * self.shape[1]
            # A walk costs SciPy as much as dozens of dense entries, so go on densely if no factor is too tall for it.
            if walks > entries / 16 and self._most_nodes <= 2 * self.shape[0]:
                return _dense_product(Chain(self.matrices[done:]), product, like)
            if walks > entries:
                return super().dense(like)
            product = hop @ product
        return torch.from_numpy(product.toarray()).to(like)


def restarting_walk(hop: Operator, start: Tensor, alpha: float, kept: int | None = 1) -> Iterator[Tensor]:
    """F ← `hop` · F + (1 − α) · F₀ from F₀ = `start`, for ever, where `hop` is α · A (eq. 3).

    The last `kept` values of F stay as they are, and older ones are overwritten; with `None` all stay. The walk
    goes on from whatever the latest holds when the next is asked for.
    """
    # One-hot labels are mostly zeros, and the CPU adds those faster entry by entry.
    sparse = start.is_cpu and start.count_nonzero() < start.numel() / 20
    entries = start.reshape(-1).nonzero()[:, 0] if sparse else None
    restart = (1 - alpha) * (start if entries is None else start.reshape(-1)[entries])
    walked, recent = start, deque[Tensor]()
    while True:
        walked = hop.multiply(walked, recent.popleft() if kept and len(recent) > kept else None)
        if kept:
            recent.append(walked)
        if entries is None:
            walked.add_(restart)
        else:
            walked.view(-1).scatter_add_(0, entries, restart)
        yield walked


def divided(part: Operator, graph: Graph, rows: np.ndarray, columns: np.ndarray) -> Operator:
    """The whole operator [rows, columns], from each process's `part` of it."""
    if graph.placement.group.size == 1:
        return part
    return Divided(part, (len(rows), len(columns)), graph.partition.share(rows), graph.partition.share(columns))


def _dense_product(left: Operator, right: csr_array, like: Tensor) -> Tensor:
    """`left` · `right` as a dense matrix."""
    columns, shape = right.tocsc(), (len(left), right.shape[1])
    return by_strips(lambda strip: left @ torch.from_numpy(columns[:, strip].toarray("C")).to(like), shape, like)


def _cut(matrix: csr_array, rows: np.ndarray, columns: np.ndarray) -> csr_array:
    matrix = matrix if is_all(rows, matrix.shape[0]) else matrix[rows]
    return matrix if is_all(columns, matrix.shape[1]) else matrix[:, columns]
