"""Frobenius products of kernels: exact, or from a few of their products with an error bar."""

import math
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.analysis.ideal import LowRank
from lightning_gdyn.analysis.matrix import ROUNDINGS, KernelMatrix, row_blocks
from lightning_gdyn.errors import require
from lightning_gdyn.runtime.cache import Cache
from lightning_gdyn.runtime.memory import require_memory

PROBES = 64
# Kernels of at most this rank, as the labels' is, lie wholly in the exact part of a sketch.
EXACT_RANK = 256


class Estimate(NamedTuple):
    """A value with its standard error, which is 0 where it is exact. Both are NaN where it is undefined."""

    value: float
    error: float = 0.0

    def __str__(self) -> str:
        if math.isnan(self.value):
            return "undefined"
        return f"{self.value:.4f} ± {self.error:.4f}" if self.error else f"{self.value:.4f}"


UNDEFINED = Estimate(math.nan, math.nan)


class Sketch:
    """Compares kernels on the same m nodes through their images K · Z on one frame Z.

    Exactly, Z = I. Otherwise Z = [Q, (I − Q · Qᵀ) · Ω], as in Hutch++ (Meyer et al. 2021): Q is an orthonormal basis
    for the labels and the first kernel's leading directions, and Ω holds random signs. For any such column ω,

        ⟨K, L⟩ = ⟨K · Q, L · Q⟩ + E ⟨K · (I − Q · Qᵀ) · ω, L · (I − Q · Qᵀ) · ω⟩,

    so each probe gives an independent, unbiased sample, and their spread gives the error of any smooth function of
    the means. It costs 1.5 · probes + c columns of products a kernel, 0.5 · probes more for the first, and no m × m.

    Args:
        matrices: The kernels, the one with the steepest spectrum first.
        centered: Compare H · K · H, not K.
        exact: Whether to form the kernels whole. By default they are if all are cheap to form.
        probes: The number of random columns. The error falls at least as its square root.
        seed: Fixes the probes.
    """

    def __init__(
        self, matrices: list[KernelMatrix], centered: bool, exact: bool | None, probes: int = PROBES, seed: int = 0
    ) -> None:
        first = matrices[0]
        require(all(each.size == first.size for each in matrices), "Kernels are compared on the same nodes only.")
        require(probes >= 2, f"An error bar needs at least 2 probes, not {probes}.")
        self.matrices, self.centered, self.probes, self.seed = matrices, centered, probes, seed
        self._images = Cache()
        self.exact = all(matrix.cheap for matrix in matrices) if exact is None else exact
        if self.exact:
            job, cure = f"Comparing kernels on {first.size:,} nodes exactly", "Leave `exact` unset to use products."
            require_memory(len(matrices) * first.size**2 * first.like.element_size(), first.like.device, job, cure)

    def alignment(self, first: KernelMatrix, second: KernelMatrix) -> Estimate:
        """⟨K, L⟩ / (‖K‖ · ‖L‖), or undefined if either is zero."""
        both, one, other = (self._products[pair] for pair in ((first, second), (first, first), (second, second)))
        scale = math.sqrt(one.mean() * other.mean())
        if not 0 < scale < math.inf:
            return UNDEFINED
        value = both.mean() / scale
        return self._estimate(value, both / scale - value * (one / one.mean() + other / other.mean()) / 2)

    def distance(self, moved: KernelMatrix, start: KernelMatrix) -> Estimate:
        """‖K − L‖ / ‖L‖, or undefined if L is zero or either has overflowed."""
        changes = (self._image(moved, rows) - self._image(start, rows) for rows in self._blocks)
        squares = self._samples([change.square().sum(0) for change in changes])
        scale = self._products[start, start]
        if not (0 < scale.mean() < math.inf and squares.mean() < math.inf):
            return UNDEFINED
        if not squares.any():
            return Estimate(0.0)
        value = math.sqrt(squares.mean() / scale.mean())
        return self._estimate(value, value * (squares / squares.mean() - scale / scale.mean()) / 2)

    def _estimate(self, value: float, influences: np.ndarray) -> Estimate:
        """The delta method: the value moves as the mean of the probes' `influences` does."""
        if self.exact:
            return Estimate(float(value))
        # Where a kernel lies almost wholly in Q, rounding is the larger error.
        rounding = ROUNDINGS * torch.finfo(self.matrices[0].like.dtype).eps * value
        return Estimate(float(value), math.hypot(influences.std(ddof=1) / math.sqrt(self.probes), rounding))

    @cached_property
    def _products(self) -> dict[tuple[KernelMatrix, KernelMatrix], np.ndarray]:
        """Samples of ⟨K, L⟩ for every pair, from one pass over the images."""
        terms: dict[tuple, list[Tensor]] = {pair: [] for pair in combinations_with_replacement(self.matrices, 2)}
        for rows in self._blocks:
            images = {matrix: self._image(matrix, rows) for matrix in self.matrices}
            for (first, second), found in terms.items():
                found.append((images[first] * images[second]).sum(0))
        products = {pair: self._samples(found) for pair, found in terms.items()}
        for matrix in self.matrices:
            if self.centered and math.sqrt(products[matrix, matrix].mean()) <= matrix.noise:
                products[matrix, matrix][:] = 0
        return products | {(second, first): samples for (first, second), samples in products.items()}

    def _samples(self, blocks: list[Tensor]) -> np.ndarray:
        """One value for each probe, or the exact one, from each block's column sums, which add up in float64."""
        terms = torch.stack(blocks).sum(0, dtype=torch.float64).numpy(force=True)
        return terms.sum(keepdims=True) if self.exact else terms[: -self.probes].sum() + terms[-self.probes :]

    def _image(self, matrix: KernelMatrix, rows: slice) -> Tensor:
        if self.exact:
            return matrix.centered(rows) if self.centered else matrix.dense[rows]
        return self._images.get(matrix, lambda: self._center(matrix @ self._frame))[rows]

    @property
    def _blocks(self) -> list[slice]:
        first = self.matrices[0]
        return row_blocks(first.size, first.size if self.exact else self._frame.shape[1], first.like)

    @cached_property
    def _frame(self) -> Tensor:
        first, rng = self.matrices[0], np.random.default_rng(self.seed)

        def signs(columns: int) -> Tensor:
            bits = torch.from_numpy(rng.integers(2, size=(first.size, columns), dtype=np.int8))
            return bits.to(first.like).mul_(2).sub_(1)

        factors = [each.operator.right for each in self.matrices if isinstance(each.operator, LowRank)]
        spanned = [first @ self._center(signs(self.probes // 2)), *(f for f in factors if f.shape[1] <= EXACT_RANK)]
        basis, probes = torch.linalg.qr(self._center(torch.cat(spanned, 1))).Q, signs(self.probes)
        return self._center(torch.cat([basis, probes.addmm_(basis, basis.T @ probes, alpha=-1)], 1))

    def _center(self, x: Tensor) -> Tensor:
        return x.sub_(x.mean(0)) if self.centered else x
