"""Large dense matrices between nodes, built and held in blocks of rows."""

import math
from collections.abc import Callable

from torch import Tensor

from lightning_gdyn.graph import Placement
from lightning_gdyn.graph.operators import READ_COST, Operator
from lightning_gdyn.runtime.memory import empty, require_memory, tile_entries

Entries = Callable[[slice, slice], Tensor]

# On the CPU a block stays in the cache while it is built, and between its two uses in a symmetric product.
BLOCK_ENTRIES = 1 << 21
MIN_BLOCK_ROWS = 64
LOW_RANK_CURE = "Use its low-rank form, such as --model.kernel.rank 1024."


class TiledMatrix(Operator):
    """A dense matrix whose working memory is one block of rows. One that cannot fit is refused before any is built.

    The processes of a group hold the blocks in turn, and add up their parts of each product.

    Args:
        entries: Gives the block [some rows, some columns], as a tensor that is then kept. It works without the group.
        shape: Rows and columns.
        placement: Where the blocks live.
        symmetric: Whether the matrix is. Only its lower triangle is then built and held.
        cure: What the refusal suggests.
    """

    def __init__(
        self,
        entries: Entries,
        shape: tuple[int, int],
        placement: Placement,
        symmetric: bool = False,
        cure: str = LOW_RANK_CURE,
    ) -> None:
        job = f"This kernel, with {shape[0]:,} by {shape[1]:,} entries,"
        require_memory(stored_bytes(shape, placement, symmetric), placement.device, job, cure)
        self.shape, self.symmetric, self.group = shape, symmetric, placement.group
        own = _spans(shape, placement, symmetric)[self.group.rank :: self.group.size]
        self.blocks = [(rows, columns, entries(rows, columns)) for rows, columns in own]

    def __matmul__(self, x: Tensor) -> Tensor:
        # With few columns, BLAS on the CPU is several times faster at xᵀ · Bᵀ than at B · x.
        x = x.T.contiguous()
        product = x.new_zeros(len(x), self.shape[0])
        for rows, columns, block in self.blocks:
            product[:, rows].addmm_(x[:, columns], block.T)
            if self.symmetric:
                product[:, : rows.start].addmm_(x[:, rows], block[:, : rows.start])
        return self.total(product.T.contiguous())

    def cost(self, width: int) -> float:
        return self.shape[0] * self.shape[1] * max(width, READ_COST)

    def dense_cost(self) -> float:
        return self.cost(1)

    def dense(self, like: Tensor) -> Tensor:
        matrix = empty(self.shape, like).zero_()
        for rows, columns, block in self.blocks:
            matrix[rows, columns] = block
            if self.symmetric:
                matrix[: rows.start, rows] = block[:, : rows.start].T
        return self.total(matrix)

    def total(self, part: Tensor) -> Tensor:
        """The sum of every process's `part`."""
        return self.group.sum(part) if self.group.size > 1 else part

    @property
    def T(self) -> Operator:
        """The transpose, on the same memory."""
        return self if self.symmetric else _Transposed(self)


class _Transposed(Operator):
    def __init__(self, matrix: TiledMatrix) -> None:
        self.matrix, self.shape = matrix, (matrix.shape[1], matrix.shape[0])

    def __matmul__(self, x: Tensor) -> Tensor:
        x = x.T.contiguous()
        product = x.new_zeros(len(x), self.shape[0])
        for rows, _, block in self.matrix.blocks:
            product.addmm_(x[:, rows], block)
        return self.matrix.total(product.T.contiguous())

    def cost(self, width: int) -> float:
        return self.matrix.cost(width)

    @property
    def T(self) -> Operator:
        return self.matrix


def stored_bytes(shape: tuple[int, int], placement: Placement, symmetric: bool = False) -> int:
    """What `TiledMatrix` of this shape hold on each device."""
    entries = sum((rows.stop - rows.start) * columns.stop for rows, columns in _spans(shape, placement, symmetric))
    return placement.dtype.itemsize * entries // placement.group.size


def _spans(shape: tuple[int, int], placement: Placement, symmetric: bool) -> list[tuple[slice, slice]]:
    height = max(MIN_BLOCK_ROWS, tile_entries(BLOCK_ENTRIES, placement.device) // max(1, shape[1]))
    height = max(1, min(height, math.ceil(shape[0] / placement.group.size)))
    rows = [slice(start, min(start + height, shape[0])) for start in range(0, shape[0], height)]
    return [(span, slice(0, span.stop if symmetric else shape[1])) for span in rows]
