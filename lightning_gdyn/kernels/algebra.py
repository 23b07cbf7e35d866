"""Kernels made of other kernels."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.graph import View
from lightning_gdyn.kernels.blocks import Blocks
from lightning_gdyn.kernels.kernel import Kernel
from lightning_gdyn.kernels.operators import Operator


class _Combination(Kernel):
    def __init__(self, kernels: list[Kernel]) -> None:
        require(kernels, f"{type(self).__name__} needs at least one kernel.")
        self.kernels = kernels

    @property
    def symmetric(self) -> bool:
        return all(kernel.symmetric for kernel in self.kernels)


class Sum(_Combination):
    """S = Σ wᵢ · Sᵢ. A product costs one with each term.

    Args:
        kernels: The terms Sᵢ.
        weights: wᵢ, by default all 1. A negative one can make the sum indefinite.
    """

    def __init__(self, kernels: list[Kernel], weights: list[float] | None = None) -> None:
        super().__init__(kernels)
        self.weights = [1.0] * len(kernels) if weights is None else weights
        require(len(self.weights) == len(kernels), f"Give one weight for each of the {len(kernels)} kernels.")
        require(all(map(math.isfinite, self.weights)), f"A kernel's weight must be finite, and they are {weights}.")

    def bind(self, rows: View, columns: View) -> Operator:
        return _Weighted([kernel.bind(rows, columns) for kernel in self.kernels], self.weights)


class Scaled(Sum):
    """S = w · S₁.

    Args:
        kernel: S₁.
        factor: w.
    """

    def __init__(self, kernel: Kernel, factor: float) -> None:
        super().__init__([kernel], [factor])


class Product(_Combination):
    """S = S₁ ⊙ S₂ ⊙ …, entry by entry. It holds S[rows, columns], formed from each factor's products with the identity.

    Args:
        kernels: The factors.
    """

    def __init__(self, kernels: list[Kernel]) -> None:
        super().__init__(kernels)

    def bind(self, rows: View, columns: View) -> Operator:
        factors, placement = [kernel.bind(rows, columns) for kernel in self.kernels], rows.graph.placement

        def transposed_entries(some: slice, _: slice) -> Tensor:
            basis = torch.zeros(len(columns), some.stop - some.start, dtype=placement.dtype, device=placement.device)
            basis.diagonal(-some.start).fill_(1)
            block = factors[0] @ basis
            for factor in factors[1:]:
                block *= factor @ basis
            return block.T

        cure = "An elementwise product has no low-rank form; use a Sum, or fewer training nodes."
        # A group multiplies by the factors together, so each of its processes gets every block.
        return Blocks(transposed_entries, (len(columns), len(rows)), placement.alone(), cure=cure).T


class _Weighted(Operator):
    def __init__(self, terms: Sequence[Operator], weights: Sequence[float]) -> None:
        self.terms, self.weights, self.shape = terms, weights, terms[0].shape

    def __matmul__(self, x: Tensor) -> Tensor:
        total = (self.terms[0] @ x).mul_(self.weights[0])
        for term, weight in zip(self.terms[1:], self.weights[1:], strict=True):
            total.add_(term @ x, alpha=weight)
        return total

    def cost(self, width: int) -> float:
        return sum(term.cost(width) for term in self.terms)
