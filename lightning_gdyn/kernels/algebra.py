"""Kernels made of other kernels."""

import math

import torch
from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Adjacency, KnownNodes, NodeView, View
from lightning_gdyn.graph.operators import Chain, Diagonal, Operator, WeightedSum
from lightning_gdyn.kernels.expansion import Expansion
from lightning_gdyn.kernels.kernel import Kernel
from lightning_gdyn.kernels.tiled import TiledMatrix


class _Combination(Kernel):
    def __init__(self, kernels: list[Kernel]) -> None:
        require(kernels, f"{type(self).__name__} needs at least one kernel.")
        self.kernels = kernels

    @property
    def symmetric(self) -> bool:
        return all(kernel.symmetric for kernel in self.kernels)

    @property
    def reads(self) -> frozenset[str]:
        return frozenset().union(*(kernel.reads for kernel in self.kernels))

    def averaging(self) -> Kernel:
        return self.with_attributes(kernels=[kernel.averaging() for kernel in self.kernels])

    def product_cost(self, known: KnownNodes, size: int, width: int) -> float:
        return sum(kernel.product_cost(known, size, width) for kernel in self.kernels)

    def block_cost(self, known: KnownNodes, rows: int, columns: int) -> float:
        return sum(kernel.block_cost(known, rows, columns) for kernel in self.kernels)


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
        return WeightedSum([kernel.bind(rows, columns) for kernel in self.kernels], self.weights)

    @property
    def replays(self) -> bool:
        return all(kernel.replays for kernel in self.kernels)

    def expand(self, rows: NodeView, expansion: Expansion) -> Tensor:
        terms = (kernel.expand(rows, expansion.term(number)) for number, kernel in enumerate(self.kernels))
        total = next(terms) * self.weights[0]
        for term, weight in zip(terms, self.weights[1:], strict=True):
            total.add_(term, alpha=weight)
        return total


class Scaled(Sum):
    """S = w · S₁.

    Args:
        kernel: S₁.
        factor: w.
    """

    def __init__(self, kernel: Kernel, factor: float) -> None:
        super().__init__([kernel], [factor])

    def averaging(self) -> Kernel:
        return super().averaging().with_attributes(kernel=self.kernels[0].averaging())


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
        return TiledMatrix(transposed_entries, (len(columns), len(rows)), placement.alone(), cure=cure).T


class DegreeScaled(_Combination):
    """S = D^-½ · S₁ · D^-½ for the degrees D. With S₁ = Aᴷ it is the mean over walks of K hops, and still symmetric.

    Args:
        kernel: S₁.
        adjacency: Says whether degrees count a self-loop, and in which direction.
    """

    def __init__(self, kernel: Kernel, adjacency: Adjacency = Adjacency()) -> None:
        super().__init__([kernel])
        self.adjacency = adjacency

    def bind(self, rows: View, columns: View) -> Operator:
        left, right = (Diagonal(self._scales(view)) for view in (rows, columns))
        return Chain([right, self.kernels[0].bind(rows, columns), left])

    @property
    def replays(self) -> bool:
        return self.kernels[0].replays

    def expand(self, rows: NodeView, expansion: Expansion) -> Tensor:
        return self.kernels[0].expand(rows, expansion.scaled(self._scales)) * self._scales(rows)

    def averaging(self) -> Kernel:
        return self

    def _scales(self, view: View) -> Tensor:
        if isinstance(view, NodeView):
            degrees = view.nodes.degrees(self.adjacency)[view.index] + self.adjacency.self_loops
            return degrees.where(degrees > 0, 1).rsqrt()
        sums = self.adjacency.degrees(view.graph.edges)[view.rows, None]
        return view.graph.placement.tensor((sums + (sums == 0)) ** -0.5)


class WalkKernel(Kernel):
    """A kernel that is made of the adjacency's powers alone."""

    adjacency: Adjacency

    @property
    def symmetric(self) -> bool:
        return self.adjacency.symmetric

    @property
    def reads(self) -> frozenset[str]:
        return self.adjacency.reads

    def averaging(self) -> Kernel:
        return DegreeScaled(self, self.adjacency) if self.adjacency.normalization == "symmetric" else self
