"""Logistic regression on a few features of each score."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

RIDGE = 1.0
SHARE_LIMITS = (0.01, 0.99)


class Evidence(NamedTuple):
    """Features [scores, k], of which the first is an uncalibrated logit, and a mask of the scores out of reach."""

    features: np.ndarray
    unreached: np.ndarray

    @classmethod
    def of(cls, share: np.ndarray, others: list[np.ndarray], unreached: np.ndarray) -> "Evidence":
        """From an uncalibrated chance, and arrays that broadcast to its shape."""
        columns = [np.broadcast_to(column, share.shape).ravel() for column in (*others, unreached)]
        return cls(np.stack([logit(share.clip(*SHARE_LIMITS)).ravel(), *columns[:-1]], 1, dtype=float), columns[-1])


class Chance:
    """The chance of an outcome. Nodes out of reach all have the same scores, and are calibrated apart."""

    def __init__(self, evidence: Evidence, outcomes: np.ndarray) -> None:
        features, unreached = evidence
        self.reached = _Logistic(features[~unreached], outcomes[~unreached])
        self.unreached = _Logistic(features[unreached, :1], outcomes[unreached])

    def __call__(self, evidence: Evidence) -> np.ndarray:
        chances = self.reached(evidence.features)
        chances[evidence.unreached] = self.unreached(evidence.features[evidence.unreached, :1])
        return chances


class _Logistic:
    """p = σ(x₀ + w · x), by Newton's method. The ridge on w pulls p towards the uncalibrated σ(x₀)."""

    def __init__(self, features: np.ndarray, outcomes: np.ndarray) -> None:
        self.weights = np.zeros(features.shape[1] + 1)
        if not len(features):
            return
        self.limits, self.mean = np.quantile(features, [0, 1], 0), features.mean(0)
        self.scale = np.maximum(features.std(0), 0.1 * abs(self.mean)) + 1e-30  # A near constant stays near 0.
        offset, design = self._design(features)

        def loss(weights: np.ndarray) -> float:
            logits = offset + design @ weights
            return np.logaddexp(0, logits).sum() - logits @ outcomes + RIDGE / 2 * weights @ weights

        for _ in range(50):
            chance = expit(offset + design @ self.weights)
            gradient = design.T @ (chance - outcomes) + RIDGE * self.weights
            curvature = (design.T * chance * (1 - chance)) @ design + RIDGE * np.eye(len(gradient))
            step, before = np.linalg.solve(curvature, gradient), loss(self.weights)
            if gradient @ step < 1e-6:
                break
            while loss(self.weights - step) > before:
                step /= 2
            self.weights -= step

    def __call__(self, features: np.ndarray) -> np.ndarray:
        if not self.weights.any():
            return expit(features[:, 0]).astype(np.float32)
        offset, design = self._design(features)
        return expit(offset + design @ self.weights).astype(np.float32)

    def _design(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Features are held to the range that was learnt from, so that nothing is extrapolated."""
        scaled = (features.clip(*self.limits) - self.mean) / self.scale
        return features[:, 0], np.column_stack([scaled, np.ones(len(features))])
