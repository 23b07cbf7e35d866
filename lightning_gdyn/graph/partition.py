"""Dividing a graph's work among several processes."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from lightning_gdyn.graph.edges import Edges
from lightning_gdyn.graph.operators import Operator
from lightning_gdyn.graph.placement import Placement
from lightning_gdyn.graph.sparse import SparseMatrix, differentiable_product
from lightning_gdyn.runtime.memory import empty
from lightning_gdyn.runtime.processes import ProcessGroup


class Partition:
    """Which nodes are this process's own: a range of numbers that holds an equal share of the edges and nodes.

    With one process, or with a group that splits columns, every node is.
    """

    def __init__(self, edges: Edges, placement: Placement) -> None:
        self.placement, self.group = placement, placement.group
        self.by_rows = self.group.size > 1 and self.group.split == "rows"
        self.bounds = np.array([0, edges.num_nodes])
        if self.by_rows:
            offsets = edges.undirected.indptr
            work = offsets / max(offsets[-1], 1) + np.linspace(0, 1, len(offsets))
            self.bounds = np.searchsorted(work, np.linspace(0, work[-1], self.group.size + 1))
        self.span = slice(*self.bounds[self.group.rank * self.by_rows :][:2].tolist())

    def owners(self, nodes: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.bounds, nodes, side="right") - 1

    def own(self, nodes: np.ndarray) -> np.ndarray:
        """Those of `nodes` that are this process's, in their order."""
        return nodes[(nodes >= self.span.start) & (nodes < self.span.stop)] if self.by_rows else nodes

    def share(self, nodes: np.ndarray) -> Share:
        """How a tensor with a row for each of `nodes` is divided."""
        if self.group.size == 1:
            return Share()
        return RowShare(self.owners(nodes), self.placement) if self.by_rows else ColumnShare(self.group)

    def divide(self, block: csr_array, columns: np.ndarray) -> SplitMatrix:
        """From this process's rows of a matrix whose columns stand for the nodes `columns`."""
        group, sparse, tensor = self.group, self.placement.sparse, self.placement.tensor
        owners = self.owners(columns)
        own = np.flatnonzero(owners == group.rank)
        used = np.zeros(len(columns), bool)
        used[block.indices] = True
        wanted = np.flatnonzero(used & (owners != group.rank))
        wanted = wanted[np.argsort(owners[wanted], kind="stable")]
        received, ones = np.bincount(owners[wanted], minlength=group.size), [1] * group.size
        sent = group.exchange(tensor(received), ones, ones).tolist()
        asked = np.searchsorted(own, group.exchange(tensor(wanted), received.tolist(), sent).numpy(force=True))
        pick = csr_array((np.ones(len(asked), bool), asked, np.arange(len(asked) + 1)), (len(asked), len(own)))
        return SplitMatrix(
            sparse(block[:, own]), sparse(pick), sparse(block[:, wanted]), group, sent, received.tolist()
        )


class SplitMatrix(Operator):
    """This process's rows of M · x from its rows of x: inner · x + after · exchange(before · x).

    `before` picks the rows of x that other processes' edges lead to, and only those travel. The transpose has the
    same form, with the exchange reversed.
    """

    def __init__(
        self,
        inner: SparseMatrix,
        before: SparseMatrix,
        after: SparseMatrix,
        group: ProcessGroup,
        sent: Sequence[int],
        received: Sequence[int],
    ) -> None:
        self.inner, self.before, self.after, self.shape = inner, before, after, inner.shape
        self.group, self.sent, self.received = group, sent, received

    __matmul__ = differentiable_product

    def multiply(self, x: Tensor, out: Tensor | None = None) -> Tensor:
        arrived = self.group.exchange(self.before.multiply(x), self.sent, self.received)
        return self.after.multiply(arrived, self.inner.multiply(x, out), add=True)

    def scaled(self, factor: float) -> SplitMatrix:
        inner, after = self.inner.scaled(factor), self.after.scaled(factor)
        return SplitMatrix(inner, self.before, after, self.group, self.sent, self.received)

    @cached_property
    def T(self) -> SplitMatrix:
        return SplitMatrix(self.inner.T, self.after.T, self.before.T, self.group, self.received, self.sent)


class Share:
    """Between a tensor [nodes, c] that every process holds, and one process's part of it: here, all of it."""

    def take(self, whole: Tensor) -> Tensor:
        return whole

    def join(self, part: Tensor, width: int) -> Tensor:
        """The whole, which has `width` columns, from each process's part."""
        return part


class RowShare(Share):
    """Each process has the rows that `owners` gives it."""

    def __init__(self, owners: np.ndarray, placement: Placement) -> None:
        self.group = placement.group
        self.counts = np.bincount(owners, minlength=self.group.size).tolist()
        self.own = placement.tensor(np.flatnonzero(owners == self.group.rank))
        in_order = (np.diff(owners) >= 0).all()
        self.places = None if in_order else placement.tensor(np.argsort(np.argsort(owners, kind="stable")))

    def take(self, whole: Tensor) -> Tensor:
        return whole.index_select(0, self.own)

    def join(self, part: Tensor, width: int) -> Tensor:
        stacked = self.group.stack(part, self.counts)
        return stacked if self.places is None else stacked.index_select(0, self.places)


class ColumnShare(Share):
    """Each process has an equal run of the columns."""

    def __init__(self, group: ProcessGroup) -> None:
        self.group = group

    def take(self, whole: Tensor) -> Tensor:
        return whole.tensor_split(self.group.size, 1)[self.group.rank]

    def join(self, part: Tensor, width: int) -> Tensor:
        widths = [len(columns) for columns in np.array_split(range(width), self.group.size)]
        counts = [len(part) * each for each in widths]
        pieces = self.group.stack(part.reshape(-1), counts).split(counts)
        pieces = [piece.view(len(part), each) for piece, each in zip(pieces, widths, strict=True)]
        return torch.cat(pieces, 1, out=empty((len(part), width), part))


class Divided(Operator):
    """An operator of which each process applies its `part`. All of them give it the whole x, and get the whole product.

    So solvers, metrics and checkpoints are the same on any number of devices.
    """

    def __init__(self, part: Operator, shape: tuple[int, int], rows: Share, columns: Share) -> None:
        self.part, self.shape, self.rows, self.columns = part, shape, rows, columns

    def __matmul__(self, x: Tensor) -> Tensor:
        return self.rows.join(self.part @ self.columns.take(x), x.shape[1])

    def cost(self, width: int) -> float:
        return self.part.cost(width)

    @property
    def T(self) -> Divided:
        return Divided(self.part.T, self.shape[::-1], self.columns, self.rows)


class Broadcast(Operator):
    """An operator whose products every process takes from the first.

    Work that each repeats can round differently, as cuSPARSE's does, and Lanczos would blow that difference up.
    """

    def __init__(self, own: Operator, group: ProcessGroup) -> None:
        self.own, self.group, self.shape = own, group, own.shape

    def __matmul__(self, x: Tensor) -> Tensor:
        return self.group.first(self.own @ x)

    def cost(self, width: int) -> float:
        return self.own.cost(width)

    def dense_cost(self) -> float:
        return self.own.dense_cost()

    def dense(self, like: Tensor) -> Tensor:
        return self.group.first(self.own.dense(like))
