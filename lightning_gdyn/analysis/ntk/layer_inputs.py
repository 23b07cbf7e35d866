"""The inputs X [u, a] of a linear layer, and products with the matrix [xᵢ ⊗ gᵢ]ᵢ, which is never formed whole."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor

from lightning_gdyn.analysis.matrix import row_blocks
from lightning_gdyn.graph import SparseMatrix
from lightning_gdyn.graph.operators import SPARSE_COST, by_strips
from lightning_gdyn.networks import Field
from lightning_gdyn.runtime.memory import empty
from lightning_gdyn.runtime.tall import product


class LayerInputs(ABC):
    """The inputs X [u, a] of a linear layer on u nodes. Each product is given the gradients G [u, b] at its outputs.

    Attributes:
        cost: The multiply-adds of X · v for one column v.
        entries: How many numbers `vjp` and `jvp` hold in memory for each of their k · b columns.
        filled: How many numbers `dense` has to allocate.
    """

    cost: float
    entries: int
    filled: int = 0

    @abstractmethod
    def dense(self) -> Tensor:
        """X as a dense tensor [u, a]."""

    @abstractmethod
    def times(self, x: Tensor) -> Tensor:
        """X · x."""

    @abstractmethod
    def vjp(self, x: Tensor, gradient: Tensor) -> Tensor:
        """For each column v of x [u, k], the change Xᵀ · diag(v) · G to the weights, side by side: [a, k · b]."""

    @abstractmethod
    def jvp(self, changes: Tensor, gradient: Tensor) -> Tensor:
        """For each change W in changes [a, k · b], the row sums of (X · W) ⊙ G: [u, k]."""

    def gram(self, other: LayerInputs) -> Tensor:
        """X · X′ᵀ as [u, u′]."""
        return self.times(other.dense().T)


class DenseInputs(LayerInputs):
    """Works through blocks of nodes, so that many columns share one reading of X."""

    def __init__(self, values: Tensor) -> None:
        self.values, self.cost, self.entries = values, values.numel(), values.shape[1]

    def dense(self) -> Tensor:
        return self.values

    def times(self, x: Tensor) -> Tensor:
        return product(self.values, x)

    def vjp(self, x: Tensor, gradient: Tensor) -> Tensor:
        changes = x.new_zeros(self.values.shape[1], x.shape[1] * gradient.shape[1])
        for rows in self._blocks(changes):
            changes.addmm_(self.values[rows].T, _scaled(x[rows], gradient[rows]))
        return changes

    def jvp(self, changes: Tensor, gradient: Tensor) -> Tensor:
        return torch.cat([_summed(self.values[rows] @ changes, gradient[rows]) for rows in self._blocks(changes)])

    def _blocks(self, changes: Tensor) -> list[slice]:
        # A matrix product needs a few hundred rows to run at full speed, however wide it is.
        return row_blocks(len(self.values), min(changes.shape[1], 256), changes)


class SparseInputs(LayerInputs):
    """Sparse features and then some hops, kept apart because their product would fill in."""

    def __init__(self, features: SparseMatrix, hops: Sequence[SparseMatrix]) -> None:
        self.factors = [features, *hops]
        self.cost = SPARSE_COST * sum(factor.host.nnz for factor in self.factors)
        self.entries, self.filled = max(features.shape), 2 * features.shape[0] * features.shape[1]

    def dense(self) -> Tensor:
        return _through(self.factors[1:], self.factors[0].csr.to_dense())

    def times(self, x: Tensor) -> Tensor:
        return _through(self.factors, x)

    def gram(self, other: LayerInputs) -> Tensor:
        x = other.dense()
        return by_strips(lambda rows: self.times(x[rows].T), (len(self.factors[-1]), len(x)), x)

    def vjp(self, x: Tensor, gradient: Tensor) -> Tensor:
        return _through([factor.T for factor in reversed(self.factors)], _scaled(x, gradient))

    def jvp(self, changes: Tensor, gradient: Tensor) -> Tensor:
        return _summed(self.times(changes), gradient)


def first_inputs(field: Field, hops: int) -> LayerInputs:
    """Aᵏ · X, in the form that the network's own first layer uses."""
    kept = field.propagated_features(hops)
    if kept is not None:
        return DenseInputs(kept)
    assert isinstance(field.features, SparseMatrix)
    return SparseInputs(field.features, field_matrices(field)[:hops])


def field_matrices(field: Field) -> list[SparseMatrix]:
    """The matrix of each hop, for a field that is not divided among devices."""
    return cast(list[SparseMatrix], [field.matrix(hop) for hop in range(field.hops)])


def _scaled(x: Tensor, gradient: Tensor) -> Tensor:
    return torch.mul(x[..., None], gradient[:, None], out=empty((*x.shape, gradient.shape[1]), x)).flatten(1)


def _summed(moved: Tensor, gradient: Tensor) -> Tensor:
    return moved.view(len(gradient), -1, gradient.shape[1]).mul_(gradient[:, None]).sum(-1)


def _through(factors: Sequence[SparseMatrix], x: Tensor) -> Tensor:
    for factor in factors:
        x = factor.multiply(x)
    return x
