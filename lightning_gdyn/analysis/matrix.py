"""A kernel on one set of nodes, stored where that is cheap."""

from functools import cached_property

import torch
from torch import Tensor

from lightning_gdyn.analysis.ideal import LowRank
from lightning_gdyn.errors import require
from lightning_gdyn.graph import View
from lightning_gdyn.kernels import Dense, Kernel
from lightning_gdyn.runtime.memory import tile_entries

# A kernel is stored without being asked to if it has at most CHEAP_ENTRIES, and forming it costs at most CHEAP_COST
# multiply-adds (a second or two) or no more than a product with CHEAP_COLUMNS columns.
CHEAP_ENTRIES = 1 << 25
CHEAP_COST = 6e10
CHEAP_COLUMNS = 256
# After centring, what is within this many roundings of the kernel's mean is noise.
ROUNDINGS = 8
BLOCK_ENTRIES, MIN_BLOCK_ROWS = 1 << 17, 16


class KernelMatrix:
    """K = S[rows, rows] on a view. It remembers what it has worked out, so that several measures can share it."""

    def __init__(self, kernel: Kernel, view: View) -> None:
        require(len(view), "There are no nodes to measure the kernel on. Label some, or choose another split.")
        self.operator, self.symmetric = kernel.bind(view, view), kernel.symmetric
        self.size, self.placement = len(view), view.graph.placement
        self.like = self.placement.tensor(torch.empty(0))

    @property
    def cheap(self) -> bool:
        """Whether forming K beats estimating from its products."""
        affordable = max(CHEAP_COST, self.operator.cost(CHEAP_COLUMNS))
        return self.size**2 <= CHEAP_ENTRIES and self.operator.dense_cost() <= affordable

    @cached_property
    def dense(self) -> Tensor:
        return self.operator.dense(self.like)

    @property
    def stored(self) -> bool:
        return "dense" in vars(self)

    def centered(self, rows: slice = slice(None)) -> Tensor:
        """Some rows of H · K · H, for H = I − 1 · 1ᵀ / m."""
        if isinstance(self.operator, LowRank):
            left, right = self.operator.centered
            return left[rows] @ right.T
        row_means, column_means = self._means
        return (self.dense[rows] - row_means[rows]).sub_(column_means)

    @cached_property
    def noise(self) -> float:
        """The norm of the rounding errors that centring would leave if K were constant."""
        ones = self.like.new_ones(self.size, 1)
        constant = self._means[0].sum() if self.stored else (self @ ones).mean()
        return ROUNDINGS * torch.finfo(self.like.dtype).eps * abs(float(constant))

    def __matmul__(self, x: Tensor) -> Tensor:
        return (Dense(self.dense) if self.stored else self.operator) @ x

    @cached_property
    def _means(self) -> tuple[Tensor, Tensor]:
        """The mean of each row [m, 1], and the mean of each column less the mean of the whole matrix [m]."""
        rows = self.dense.mean(1, keepdim=True)
        return rows, (rows[:, 0] if self.symmetric else self.dense.mean(0)) - rows.mean()


def row_blocks(rows: int, width: int, like: Tensor) -> list[slice]:
    """Slices of a matrix [rows, width] that stay in the CPU's cache while they are worked on, or keep a GPU busy."""
    height = max(MIN_BLOCK_ROWS, tile_entries(BLOCK_ENTRIES, like.device) // width)
    return [slice(start, start + height) for start in range(0, rows, height)]
