"""The Lanczos process, run on each column of a block at once."""

import weakref

import torch
from torch import Tensor

from lightning_gdyn.propagation.system import System
from lightning_gdyn.runtime.memory import empty

# Reorthogonalising pays once a product costs this many multiply-adds for each entry of a full basis.
REORTHOGONALIZE_FROM = 30
DOT_ENTRIES = 1 << 18


class Krylov:
    """For each column r of `residual`, vectors v₁ … vₖ with v₁ ∝ r and S · V = V · T + βₖ · vₖ₊₁ · eₖᵀ.

    That relation holds to rounding without reorthogonalisation, and it is all that the error bound uses. But the
    process then finds the largest eigenvalues again and again, so where products are costly it does reorthogonalise.

    Attributes:
        norms: ‖r‖ for each column, [c].
        validation: S[validation, train] · vᵢ, [c, capacity, v].
    """

    def __init__(self, system: System, residual: Tensor, capacity: int) -> None:
        self.system, self.size = weakref.proxy(system), 0  # The system keeps this basis, and both are large.
        self.norms = _dots(residual, residual).sqrt()
        self.vectors = [_divided(residual, self.norms)]
        self.diagonal: list[Tensor] = []
        self.off_diagonal: list[Tensor] = []
        self.validation = empty((capacity, system.width, system.validation_size), residual).transpose(0, 1)
        self._stacked = None
        if system.operator.cost(system.width) > REORTHOGONALIZE_FROM * capacity * residual.numel():
            self._stacked = empty((system.width, capacity, system.size), residual)
        self._decomposed: tuple[Tensor, Tensor] | None = None

    def grow(self, size: int) -> None:
        """Reach `size` vectors, for one kernel product each."""
        for index in range(self.size, size):
            vector = self.vectors[index]
            product, validation = self.system.multiply(vector)
            self.validation[:, index] = validation.T
            if index:
                product.addcmul_(self.vectors[index - 1], self.off_diagonal[-1], value=-1)
            self.diagonal.append(_dots(vector, product))
            product.addcmul_(vector, self.diagonal[-1], value=-1)
            if self._stacked is not None:
                self._stacked[:, index] = vector.T
                basis = self._stacked[:, : index + 1]
                product -= (product.T.contiguous()[:, None] @ basis.mT @ basis)[:, 0].T
            self.off_diagonal.append(_dots(product, product).sqrt())
            self.vectors.append(_divided(product, self.off_diagonal[-1]))
            self.size, self._decomposed = index + 1, None

    def decomposition(self) -> tuple[Tensor, Tensor]:
        """The eigenvalues [c, k] and eigenvectors [c, k, k] of T, in float64."""
        if self._decomposed is None:
            diagonal, below = torch.stack(self.diagonal, 1).double(), torch.stack(self.off_diagonal, 1).double()
            self._decomposed = torch.linalg.eigh(diagonal.diag_embed() + below[:, :-1].diag_embed(-1))
        return self._decomposed

    def combine(self, weights: Tensor) -> Tensor:
        """Σᵢ weights[:, i] · vᵢ as [m, c], for weights [c, k]."""
        total = empty(self.vectors[0].shape, self.vectors[0]).zero_()
        for vector, weight in zip(self.vectors, weights.T.to(total.dtype).contiguous(), strict=False):
            total.addcmul_(vector, weight)
        return total


def _dots(left: Tensor, right: Tensor) -> Tensor:
    """Of each column, in runs of rows whose products stay in the cache."""
    rows = DOT_ENTRIES // left.shape[1] + 1 if left.is_cpu else len(left)
    return torch.stack(
        [(one * other).sum(0) for one, other in zip(left.split(rows), right.split(rows), strict=True)]
    ).sum(0)


def _divided(columns: Tensor, norms: Tensor) -> Tensor:
    return columns.mul_(torch.where(norms > 0, 1 / norms, 0))
