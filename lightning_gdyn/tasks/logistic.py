"""Logistic regression on a few columns."""

import numpy as np
from scipy.special import expit


def logistic_regression(
    design: np.ndarray, outcomes: np.ndarray, ridge: float, offset: np.ndarray | float = 0.0
) -> np.ndarray:
    """The weights w [k] of p = σ(offset + design · w), under the penalty ridge · ‖w‖² / 2.

    Newton's method takes O(m · k²) a step for a design [m, k]. scikit-learn's has no offset, and takes longer to
    import than most graphs take to label.
    """

    def loss(weights: np.ndarray) -> float:
        logits = offset + design @ weights
        return np.logaddexp(0, logits).sum() - logits @ outcomes + ridge / 2 * weights @ weights

    weights = np.zeros(design.shape[1])
    for _ in range(50):
        chances = expit(offset + design @ weights)
        gradient = design.T @ (chances - outcomes) + ridge * weights
        curvature = (design.T * chances * (1 - chances)) @ design + ridge * np.eye(len(weights))
        step, before = np.linalg.solve(curvature, gradient), loss(weights)
        if gradient @ step < 1e-8:
            break
        while loss(weights - step) > before:
            step /= 2
        weights -= step
    return weights
