"""The one sparse product. Kernels, networks and gradients all go through it.

On the CPU, `embedding_bag` stands in for the compiled loop until there is enough work to repay compiling; and always on
systems other than Linux, under a tracer, without FMA or executable memory, and with llvmlite before 0.45.
"""

import copy
import warnings
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional

from lightning_gdyn.graph import compiled
from lightning_gdyn.graph.operators import CALL_COST, SPARSE_COST, Operator
from lightning_gdyn.runtime.memory import empty
from lightning_gdyn.runtime.tracing import is_traced, outside_transforms

# `embedding_bag` allocates its own output, so it runs on blocks of rows small enough for the cache to hold.
BAG_BLOCK_ROWS = 8192
# A narrow product is bound by the mispredicted branch at the end of each row. So a matrix that has taken this many
# gets a copy in which rows of equal length follow each other, unless it has more than so many entries.
SORT_AFTER_PRODUCTS, SORT_MAX_COLUMNS, SORT_MAX_ENTRIES = 12, 16, 1 << 24


def differentiable_product(matrix: Operator, x: Tensor) -> Tensor:
    """`matrix.multiply(x)` with derivatives in `x`, in both modes and under `vmap`."""
    return _Product.apply(x, matrix)


def sparse_cost(entries: int, width: int) -> float:
    return CALL_COST + SPARSE_COST * entries * max(width, 4)


class SparseMatrix(Operator):
    """A CSR matrix on a device.

    Args:
        host: The matrix in SciPy's form. On the CPU its arrays are shared, not copied.
        symmetric: Whether the matrix is its own transpose, which then needs no second copy.
    """

    def __init__(self, host: csr_array, dtype: torch.dtype, device: torch.device, symmetric: bool = False) -> None:
        self.host, self.symmetric = host, symmetric
        self.shape = host.shape
        index = torch.int32 if max(host.nnz, *host.shape) < 2**31 else torch.int64
        with outside_transforms():
            self.offsets = torch.from_numpy(host.indptr).to(device, index).contiguous()
            self.indices = torch.from_numpy(host.indices).to(device, index).contiguous()
            self.values = torch.from_numpy(host.data).to(device, dtype).contiguous()
        self._pattern: SparseMatrix | None = None  # The matrix that `with_values` made this one from.
        self._narrow_products = 0
        self._loops: dict[tuple[int, bool], compiled.Loop] = {}
        self._is_32_bit_on_cpu = self.values.is_cpu and (self.values.dtype, index) == (torch.float32, torch.int32)

    __matmul__ = differentiable_product

    def multiply(self, x: Tensor, out: Tensor | None = None, add: bool = False) -> Tensor:
        """The product in O(nnz · c). With `add` it is added to what `out` holds."""
        if x.requires_grad or x.dtype != self.values.dtype or not x.is_contiguous():
            x = x.detach().to(self.values.dtype).contiguous()
        if is_traced():  # A tracer cannot see a write through a pointer, nor replay `embedding_bag`.
            owners = torch.arange(len(self), device=x.device).repeat_interleave(
                self.offsets.diff(), output_size=self.host.nnz
            )
            sums = x.new_zeros(len(self), x.shape[1]).index_add(0, owners, x[self.indices] * self.values[:, None])
            return sums if out is None else out.add_(sums) if add else out.copy_(sums)
        if self._is_32_bit_on_cpu and not add:
            try:
                if loop := self._loop(x.shape[1]):
                    return loop(x, out)
            except RuntimeError:
                pass  # The routes below take any tensor, or say what is wrong with it.
        # MKL has the faster product in float64, but PyTorch's stand-in for it is twenty times slower.
        bagged = x.is_cpu and (x.dtype == torch.float32 or not torch.backends.mkl.is_available())
        if bagged and out is None and self.host.nnz and x.numel() and len(self) <= BAG_BLOCK_ROWS:
            return _weighted_sums(x, self.indices, self.offsets, self.values)
        out = empty((len(self), x.shape[1]), x) if out is None else out
        if self.host.nnz == 0 or x.numel() == 0:
            return out if add else out.zero_()
        if not bagged:
            return torch.addmm(out, self.csr, x, beta=int(add), out=out)
        write = Tensor.add_ if add else Tensor.copy_
        for rows, entries, offsets in self._row_blocks:
            write(out[rows], _weighted_sums(x, self.indices[entries], offsets, self.values[entries]))
        return out

    def maxima(self, x: Tensor) -> Tensor:
        """Each column's maximum over the rows of `x` that a row has entries for, or 0 if it has none. O(nnz · c)."""
        if x.is_cpu:  # This is several times as fast, and is not written for GPUs.
            return torch.sparse.mm(self.with_values(torch.ones_like(self.values)).csr, x, "amax")
        return functional.embedding_bag(self.indices, x, self.offsets, mode="max", include_last_offset=True)

    def _loop(self, width: int) -> compiled.Loop | None:
        """The compiled loop for a product of this `width`, once one pays."""
        narrow = width <= SORT_MAX_COLUMNS and self.host.indices.size <= SORT_MAX_ENTRIES
        self._narrow_products += narrow
        key = width, narrow and self._narrow_products > SORT_AFTER_PRODUCTS
        if key not in self._loops:
            if not (code := compiled.code_for(self.host.indices.size, self.shape[1], width)):
                return None
            arrays = self._by_length if key[1] else (self.offsets, self.indices, self.values, None)
            self._loops[key] = compiled.Loop(code, self.shape, width, *arrays)
        return self._loops[key]

    @cached_property
    def _by_length(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The offsets, indices, values and numbers of the rows, sorted by length within each window of rows."""
        order = np.lexsort((np.diff(self.host.indptr), np.arange(len(self)) // compiled.WINDOW_ROWS))
        rows = csr_array((self.values.numpy(force=True), self.host.indices, self.host.indptr), self.shape)[order]
        offsets, indices, places = (torch.from_numpy(array).int() for array in (rows.indptr, rows.indices, order))
        return offsets, indices, torch.from_numpy(rows.data), places

    def cost(self, width: int) -> float:
        return sparse_cost(self.host.nnz + len(self), width)

    @cached_property
    def csr(self) -> Tensor:
        """The matrix as PyTorch's own CSR tensor, on the same memory."""
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # "CSR support is in beta"
            return torch.sparse_csr_tensor(self.offsets, self.indices, self.values, self.shape, check_invariants=False)

    @property
    def T(self) -> SparseMatrix:
        """The transpose, built once in O(nnz)."""
        return self if self.symmetric and self._pattern is None else self._transpose

    @cached_property
    def _transpose(self) -> SparseMatrix:
        if self._pattern is not None:
            return self._pattern.T.with_values(self.values.index_select(0, self._pattern._transposed_order))
        return SparseMatrix(self.host.T.tocsr(), self.values.dtype, self.values.device)

    def scaled(self, factor: float) -> SparseMatrix:
        """The matrix times `factor`."""
        return self.with_values(self.values * factor)

    def __getstate__(self) -> dict[str, Any]:
        """A copy leaves out what is derived from the values, and above all the loops over this one's arrays."""
        state = {name: value for name, value in vars(self).items() if name not in ("csr", "_transpose", "_by_length")}
        return state | {"_loops": {}, "_narrow_products": 0}

    def with_values(self, values: Tensor) -> SparseMatrix:
        """The same pattern with other values [nnz], as dropout needs. Its `host` gives the pattern only."""
        other = copy.copy(self)
        other.values, other._row_blocks = values.to(self.values).contiguous(), self._row_blocks
        other._pattern = self if self._pattern is None else self._pattern
        return other

    @cached_property
    def _transposed_order(self) -> Tensor:
        positions = csr_array((np.arange(self.host.nnz), self.host.indices, self.host.indptr), self.shape)
        return torch.from_numpy(positions.T.tocsr().data).to(self.indices)

    @cached_property
    def _row_blocks(self) -> list[tuple[slice, slice, Tensor]]:
        blocks = []
        for start in range(0, len(self), BAG_BLOCK_ROWS):
            offsets = self.host.indptr[start : start + BAG_BLOCK_ROWS + 1]
            local = torch.from_numpy(offsets - offsets[0]).to(self.offsets)
            blocks.append((slice(start, start + BAG_BLOCK_ROWS), slice(offsets[0], offsets[-1]), local))
        return blocks


def _weighted_sums(x: Tensor, indices: Tensor, offsets: Tensor, values: Tensor) -> Tensor:
    return torch.embedding_bag(x, indices, offsets, per_sample_weights=values, include_last_offset=True)[0]


class _Product(torch.autograd.Function):
    """x ↦ M·x. It is linear, so each rule is the product again, and derivatives of any order exist."""

    @staticmethod
    def forward(x: Tensor, matrix: Operator) -> Tensor:
        return matrix.multiply(x)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Operator], output: Tensor) -> None:
        ctx.matrix = inputs[1]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.matrix.T @ gradient, None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, _: None) -> Tensor:
        return ctx.matrix @ tangent

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int, None], x: Tensor, matrix: Operator) -> tuple[Tensor, int]:
        x = x.movedim(in_dims[0], 1)
        return (matrix @ x.flatten(1)).unflatten(1, x.shape[1:]), 1
