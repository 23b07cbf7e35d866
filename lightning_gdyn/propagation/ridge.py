"""Kernel ridge regression, which is where RP with weight decay ends, with its exact leave-one-out predictions."""

from typing import NamedTuple

import torch
from torch import Tensor

from lightning_gdyn.graph import Operator
from lightning_gdyn.propagation.cholesky import cholesky, inverse, inverse_factor, solve
from lightning_gdyn.runtime.memory import empty
from lightning_gdyn.runtime.tall import product, transposed_product

# The kernel is computed so many rows at a time.
CPU_BLOCK_ROWS, GPU_BLOCK_ROWS = 256, 8192
# The noise is at least this share of the kernel's diagonal, which keeps a float32 Cholesky factor sound.
JITTER = 1e-3


class Ridge(NamedTuple):
    """f = (1 + S)[·, basis] · α.

    Attributes:
        basis: The rows that α sits on.
        coefficients: α [basis, c].
        left_out: For each row that was asked for, what a fit without it predicts for it.
    """

    basis: Tensor
    coefficients: Tensor
    left_out: Tensor

    def predict(self, kernel: Operator, rows: Tensor) -> Tensor:
        return _product(kernel, rows, self.basis, self.coefficients)


def ridge(kernel: Operator, noise: float, targets: Tensor, rows: Tensor, landmarks: int, left_out: int = 0) -> Ridge:
    """α = (1 + S + σ² · I)⁻¹ · Y at `rows` of the `targets` [m, c], for S = `kernel` [m, m] and σ² = `noise`.

    The constant gives the fit a mean. Beyond `landmarks` rows, α sits only on the first so many (Nyström). It costs
    O(rows · landmarks²) at most, and holds O(landmarks²). The last `left_out` rows are each predicted from the others.
    An S that is not positive semi-definite gives NaN.
    """
    if len(rows) <= landmarks:
        return Ridge(rows, *_exact(kernel, noise, targets[rows], rows, left_out))
    basis = rows.sort().values[:landmarks]
    return Ridge(basis, *_on_landmarks(kernel, noise, targets, rows, basis, left_out))


def precision(kernel: Operator, noise: float, like: Tensor) -> Tensor:
    """(1 + S + σ² · I)⁻¹ as [m, m], of the exact fit to all the rows of `like` [m, c]. It costs O(m³)."""
    return inverse(_factor(kernel, noise, torch.arange(len(like), device=like.device), like))


def _exact(kernel: Operator, noise: float, y: Tensor, rows: Tensor, left_out: int) -> tuple[Tensor, Tensor]:
    """The residual of a row that is left out is αᵢ / (K⁻¹)ᵢᵢ. The last rows' need only the corner of the factor."""
    upper, first = _factor(kernel, noise, rows, y), len(rows) - left_out
    alpha = solve(upper, y)
    diagonal = inverse_factor(upper[first:, first:]).square_().sum(1, keepdim=True)
    return alpha.contiguous(), y[first:] - alpha[first:] / diagonal


def _on_landmarks(
    kernel: Operator, noise: float, targets: Tensor, rows: Tensor, basis: Tensor, left_out: int
) -> tuple[Tensor, Tensor]:
    """Ridge regression on Nyström's features. A row's residual grows by 1 / (1 − its leverage) when it is left out."""
    whitening, step = inverse_factor(_factor(kernel, 0, basis, targets)), _block_rows(targets)
    moments = noise * torch.eye(len(basis), dtype=torch.float64, device=targets.device)
    sums = targets.new_zeros(len(basis), targets.shape[1])
    for block in rows.split(8 * step):
        features = _product(kernel, block, basis, whitening)
        moments += transposed_product(features, features)
        sums += transposed_product(features, targets[block])
    moments.diagonal().mul_(1 + 1e-5)  # More than the rounding of the sums, so that no eigenvalue is negative.
    root = inverse_factor(cholesky(moments).to(targets.dtype))
    whitening, weights = product(root.T, whitening.T).T, root.T @ sums
    predictions = targets.new_empty(left_out, targets.shape[1])
    for block, part in zip(rows[len(rows) - left_out :].split(step), predictions.split(step), strict=True):
        features = _product(kernel, block, basis, whitening)
        leverages = features.square().sum(1, keepdim=True).clamp(max=0.999)
        part.copy_((product(features, weights) - leverages * targets[block]) / (1 - leverages))
    return whitening @ weights, predictions


def _product(kernel: Operator, rows: Tensor, columns: Tensor, x: Tensor) -> Tensor:
    """(1 + S)[rows, columns] · x."""
    result, step, x = empty((len(rows), x.shape[1]), x), _block_rows(x), x.T.contiguous().T
    for block, part in zip(rows.split(step), result.split(step), strict=True) if len(rows) else ():
        part.copy_(product(kernel.block(block, columns, x).add_(1), x))
    return result


def _factor(kernel: Operator, noise: float, rows: Tensor, like: Tensor) -> Tensor:
    """The upper Cholesky factor of (1 + S)[rows, rows] + noise · I. Only one triangle of S is computed."""
    matrix, step = empty((len(rows), len(rows)), like), _block_rows(like)
    for start in range(0, len(rows), step):
        stop = start + step
        torch.add(kernel.block(rows[start:stop], rows[:stop], like), 1, out=matrix[start:stop, :stop])
    matrix.diagonal().mul_(1 + JITTER).add_(noise)
    return cholesky(matrix)


def _block_rows(like: Tensor) -> int:
    return CPU_BLOCK_ROWS if like.is_cpu else GPU_BLOCK_ROWS
