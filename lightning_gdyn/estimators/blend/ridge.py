"""Kernel ridge regression, which is where RP with weight decay ends, with its exact leave-one-out predictions."""

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.estimators.blend.evidence import JITTER
from lightning_gdyn.estimators.blend.terms import Gram
from lightning_gdyn.runtime.memory import empty

BLOCK_ROWS = 256


def ridge(
    gram: Gram, noise: float, targets: Tensor, rows: np.ndarray, landmarks: int, left_out: int = 0
) -> tuple[np.ndarray, Tensor, Tensor]:
    """Fit K · α to the `targets` [m, w] at `rows`. Beyond `landmarks` rows, α sits only on the first so many.

    It costs O(rows · landmarks²) at most, and holds O(landmarks²).

    Returns:
        The rows that α sits on; α; and for each of the last `left_out` rows, what a fit without it predicts for it.
    """
    if len(rows) <= landmarks:
        return rows, *_exact(gram, noise, targets[rows], rows, left_out)
    basis = np.sort(rows)[:landmarks]
    return basis, *_on_landmarks(gram, noise, targets, rows, basis, left_out)


def product(gram: Gram, rows: np.ndarray, columns: np.ndarray, x: Tensor) -> Tensor:
    """K[rows, columns] · x."""
    result = x.new_empty(len(rows), x.shape[1])
    for block, part in zip(_blocks(rows), result.split(BLOCK_ROWS), strict=False):
        torch.mm(gram(block, columns), x, out=part)
    return result


def _exact(gram: Gram, noise: float, y: Tensor, rows: np.ndarray, left_out: int) -> tuple[Tensor, Tensor]:
    """The residual of a row that is left out is αᵢ / (K⁻¹)ᵢᵢ. The last rows' need only the corner of the factor."""
    upper = _factor(gram, noise, rows, y)
    alpha = torch.linalg.solve_triangular(upper, torch.linalg.solve_triangular(upper.T, y, upper=False), upper=True)
    first = len(rows) - left_out
    precisions = torch.cholesky_inverse(upper[first:, first:], upper=True).diagonal()
    return alpha.contiguous(), y[first:] - alpha[first:] / precisions[:, None]


def _on_landmarks(
    gram: Gram, noise: float, targets: Tensor, rows: np.ndarray, basis: np.ndarray, left_out: int
) -> tuple[Tensor, Tensor]:
    """Ridge regression on Nyström's features. A row's residual grows by 1 / (1 − its leverage) when it is left out."""
    identity = torch.eye(len(basis), dtype=targets.dtype, device=targets.device)
    whitening = torch.linalg.solve_triangular(_factor(gram, 0, basis, targets), identity, upper=True)
    moments, sums = noise * identity.double(), targets.new_zeros(len(basis), targets.shape[1])
    for block in _blocks(rows, 8 * BLOCK_ROWS):
        features = product(gram, block, basis, whitening)
        moments += features.T @ features
        sums += features.T @ targets[block]
    moments.diagonal().mul_(1 + 1e-5)  # More than the rounding of the sums, so that no eigenvalue is negative.
    root = torch.linalg.solve_triangular(torch.linalg.cholesky(moments).to(targets.dtype), identity, upper=False).T
    whitening, weights = whitening @ root, root.T @ sums
    predictions = targets.new_empty(left_out, targets.shape[1])
    for block, part in zip(_blocks(rows[len(rows) - left_out :]), predictions.split(BLOCK_ROWS), strict=False):
        features = gram(block, basis) @ whitening
        leverages = features.square().sum(1, keepdim=True).clamp(max=0.999)
        part.copy_((features @ weights - leverages * targets[block]) / (1 - leverages))
    return whitening @ weights, predictions


def _factor(gram: Gram, noise: float, rows: np.ndarray, like: Tensor) -> Tensor:
    """The upper Cholesky factor of K[rows, rows] + noise · I. Only one triangle of K is computed."""
    matrix = empty((len(rows), len(rows)), like)
    for start in range(0, len(rows), BLOCK_ROWS):
        stop = start + BLOCK_ROWS
        matrix[start:stop, :stop] = gram(rows[start:stop], rows[:stop])
    matrix.diagonal().mul_(1 + JITTER).add_(noise)
    return torch.linalg.cholesky(matrix.T, upper=True, out=matrix.T)


def _blocks(rows: np.ndarray, size: int = BLOCK_ROWS) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
