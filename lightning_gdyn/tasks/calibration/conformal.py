"""Conformal intervals for a quantity."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lightning_gdyn.tasks.calibration.base import Calibration, Predictions, Scores

COVERAGE = 0.9


@dataclass(frozen=True)
class ConformalInterval(Calibration):
    """An interval that holds the truth with a probability of 90%, from the order statistics of held-out errors.

    The errors of a positive quantity are measured in log(y + shift) if that gives better intervals, which then widen
    with it.

    Attributes:
        below: How far the interval reaches below the prediction, on the scale of the errors.
        above: How far it reaches above.
        shift: What is added before the logarithm, or `None` if errors are plain differences.
        floor: The smallest label, where errors are measured so. No prediction is less.
    """

    below: float
    above: float
    shift: float | None = None
    floor: float = -math.inf

    @classmethod
    def fit(cls, held_out: Scores, labels: np.ndarray, balance: float = 0.0) -> Self:
        known = np.isfinite(labels[:, 0])
        held_out, truth = held_out.at(known), labels[known, 0]
        margin = _conformal_quantile(abs(held_out.values[:, 0] - truth), COVERAGE)
        if math.isinf(margin) or truth.min() < 0 or not truth.any():
            return cls(margin, margin)
        floor, tail = float(truth.min()), (1 + COVERAGE) / 2

        def on_scale(shift: float) -> Any:
            errors = np.log((truth + shift) / (held_out.values[:, 0].clip(min=floor) + shift))
            below, above = (max(0.0, _conformal_quantile(sign * errors, tail)) for sign in (-1, 1))
            return cls(below, above, shift, floor)

        def interval_score(interval: Calibration) -> float:
            """Gneiting and Raftery's: the width, and a penalty for each miss by its size."""
            low, high = interval(held_out).details.T
            return float(np.mean(high - low + np.maximum(low - truth, truth - high).clip(min=0) / (1 - tail)))

        shifts = [0.0] * (floor > 0) + np.quantile(truth[truth > 0], [0.1, 0.5]).tolist()
        return min([cls(margin, margin), *map(on_scale, shifts)], key=interval_score)

    def decide(self, scores: Scores) -> Predictions:
        values, reach = scores.values[:, :1].astype(np.float64).clip(min=self.floor), [-self.below, self.above]
        if self.shift is None:
            ends = values + reach
        else:
            ends = ((values + self.shift) * np.exp(reach) - self.shift).clip(min=self.floor / 2)
        return Predictions(values, np.full(len(values), COVERAGE), ends)

    def correctness(self, predictions: Predictions, labels: np.ndarray) -> np.ndarray:
        low, high = predictions.details.T
        return (low <= labels[:, 0]) & (labels[:, 0] <= high)

    def contradiction(self, predictions: Predictions, labels: np.ndarray) -> np.ndarray:
        """How far outside its interval each label lies, on the scale of the errors."""
        values = np.column_stack([predictions.details, labels[:, 0]])
        low, high, truth = (values if self.shift is None else np.log(values + self.shift)).T
        return np.nan_to_num(np.maximum(low - truth, truth - high)).clip(min=0)


def _conformal_quantile(errors: np.ndarray, level: float) -> float:
    """The error that a new one stays within with a probability of at least `level`."""
    rank = math.ceil(level * (len(errors) + 1))
    return float(np.sort(errors)[rank - 1]) if rank <= len(errors) else math.inf
