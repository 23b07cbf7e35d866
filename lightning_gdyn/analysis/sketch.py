"""Frobenius products of kernels: exact, or from a few of their products with an error bar."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.analysis.ideal import Factored
from lightning_gdyn.analysis.matrix import KernelMatrix, require_room, without_noise
from lightning_gdyn.errors import require

PROBES = 64
# Kernels of at most this rank, as the labels' is, lie wholly in the exact part of a sketch.
EXACT_RANK = 256
BLOCK_ENTRIES = 1 << 17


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
        exact: By default, if every kernel is cheap to form.
        probes: The error falls at least as its square root.
        seed: Fixes the probes.
    """

    def __init__(
        self, matrices: list[KernelMatrix], centered: bool, exact: bool | None, probes: int = PROBES, seed: int = 0
    ) -> None:
        first = matrices[0]
        require(all(each.size == first.size for each in matrices), "Kernels are compared on the same nodes only.")
        require(probes >= 2, f"An error bar needs at least 2 probes, not {probes}.")
        self.matrices, self.centered, self.probes, self.seed = matrices, centered, probes, seed
        self.exact = all(matrix.cheap for matrix in matrices) if exact is None else exact
        if self.exact:
            job, cure = f"Comparing kernels on {first.size:,} nodes exactly", "Leave `exact` unset to use products."
            require_room((1 + centered) * len(matrices) * first.size**2, first.placement, job, cure)
        self._images: dict[KernelMatrix, Tensor] = {}
        self._squares: dict[KernelMatrix, np.ndarray] = {}

    def alignment(self, first: KernelMatrix, second: KernelMatrix) -> Estimate:
        """⟨K, L⟩ / (‖K‖ · ‖L‖), or undefined if either is zero."""
        both, one, other = self._samples(self._image(first), self._image(second)), *map(self._square, (first, second))
        scale = math.sqrt(one.mean() * other.mean())
        if not 0 < scale < math.inf:
            return UNDEFINED
        value = both.mean() / scale
        return _estimate(value, both / scale - value * (one / one.mean() + other / other.mean()) / 2)

    def distance(self, moved: KernelMatrix, start: KernelMatrix) -> Estimate:
        """‖K − L‖ / ‖L‖, or undefined if L is zero."""
        change = self._image(moved) - self._image(start)
        squares, scale = self._samples(change, change), self._square(start)
        if not 0 < scale.mean() < math.inf:
            return UNDEFINED
        if not squares.any():
            return Estimate(0.0)
        value = math.sqrt(squares.mean() / scale.mean())
        return _estimate(value, value * (squares / squares.mean() - scale / scale.mean()) / 2)

    def _square(self, matrix: KernelMatrix) -> np.ndarray:
        if matrix not in self._squares:
            self._squares[matrix] = self._samples(self._image(matrix), self._image(matrix))
        return self._squares[matrix]

    def _samples(self, first: Tensor, second: Tensor) -> np.ndarray:
        """⟨K, L⟩ from their images, once for each probe. Blocks that stay in the cache are added up in float64."""
        rows = max(1, BLOCK_ENTRIES // first.shape[1]) if first.is_cpu else len(first)
        blocks = [(a * b).sum(0) for a, b in zip(first.split(rows), second.split(rows), strict=True)]
        terms = torch.stack(blocks).sum(0, dtype=torch.float64).numpy(force=True)
        return terms.sum(keepdims=True) if self.exact else terms[: -self.probes].sum() + terms[-self.probes :]

    def _image(self, matrix: KernelMatrix) -> Tensor:
        if self.exact:
            return matrix.centered if self.centered else matrix.dense
        if matrix not in self._images:
            image = matrix @ self._frame
            if self.centered:
                constant = (matrix @ matrix.like.new_ones(matrix.size, 1)).mean()
                image = without_noise(self._center(image), constant * math.sqrt(self.probes))
            self._images[matrix] = image
        return self._images[matrix]

    @cached_property
    def _frame(self) -> Tensor:
        first, rng = self.matrices[0], np.random.default_rng(self.seed)

        def signs(columns: int) -> Tensor:
            bits = torch.from_numpy(rng.integers(2, size=(first.size, columns), dtype=np.int8))
            return bits.to(first.like).mul_(2).sub_(1)

        factors = [each.operator.right for each in self.matrices if isinstance(each.operator, Factored)]
        spanned = [first @ self._center(signs(self.probes // 2)), *(f for f in factors if f.shape[1] <= EXACT_RANK)]
        basis, probes = torch.linalg.qr(self._center(torch.cat(spanned, 1))).Q, signs(self.probes)
        return self._center(torch.cat([basis, probes.addmm_(basis, basis.T @ probes, alpha=-1)], 1))

    def _center(self, x: Tensor) -> Tensor:
        return x.sub_(x.mean(0)) if self.centered else x


def _estimate(value: float, influences: np.ndarray) -> Estimate:
    """The delta method: the value moves as the mean of the probes' `influences` does."""
    error = influences.std(ddof=1) / math.sqrt(len(influences)) if len(influences) > 1 else 0
    return Estimate(float(value), float(error))
