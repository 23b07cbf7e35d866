"""What to expect of the predictions, from labels that took no part in the choice."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from lightning_gdyn.errors import GdynError
from lightning_gdyn.tasks import Metric
from lightning_gdyn.workflows.label.calibration import Verdict

RESAMPLES = 200
# A larger set is resampled in part, and its spread scaled down.
RESAMPLED_SCORES = 50_000
NORMAL_QUANTILE = 1.96
BINS = 10


class Estimate(NamedTuple):
    """A score, a 95% interval for it on the unlabelled nodes, and the score of always giving the majority or mean."""

    metric: str
    score: float
    low: float
    high: float
    baseline: float

    def sentence(self) -> str:
        return (
            f"Expected {self.metric} on the unlabelled nodes: {self.score:.3f} (95% interval {self.low:.3f} to "
            f"{self.high:.3f}), against {self.baseline:.3f} for the {'mean' if self.metric == 'rmse' else 'majority'}."
        )


@dataclass
class Assessment:
    """The held-out nodes.

    Attributes:
        verdict: Their predictions, from a fit and a calibration without them.
        labels: Their labels.
        correctness: What the confidence should be on average, [k].
    """

    verdict: Verdict
    labels: np.ndarray
    correctness: np.ndarray

    def estimate(self, metric: Metric, prior: np.ndarray, gain: float, unlabelled: int) -> Estimate:
        """The interval covers the chance in both samples of nodes, and the `gain` of a refit on every label."""
        scores, count = self.verdict.scores, len(self.labels)
        score = score_of(metric, scores, self.labels)
        variance = self._variance(metric) * (1 + count / (unlabelled or np.inf))
        if metric.higher_is_better:  # Wilson's interval, since the spread of a share vanishes near 0 and 1.
            pull = NORMAL_QUANTILE**2 / count
            centre, half = score + pull / 2, np.sqrt(NORMAL_QUANTILE**2 * variance + pull**2 / 4)
            low, high = (centre - half) / (1 + pull), min(1, (centre + half) / (1 + pull) + gain)
        else:
            half = NORMAL_QUANTILE * np.sqrt(variance)
            low, high = score - half - gain, score + half
        baseline = score_of(metric, np.tile(prior, (count, 1)), self.labels)
        return Estimate(metric.name, score, float(max(0, low)), float(high), baseline)

    def _variance(self, metric: Metric) -> float:
        """By the bootstrap."""
        count, rng = len(self.labels), np.random.default_rng(0)
        size = min(count, max(1000, RESAMPLED_SCORES // self.verdict.scores.shape[1]))
        samples = (rng.integers(count, size=size) for _ in range(RESAMPLES))
        values = [score_of(metric, self.verdict.scores[rows], self.labels[rows]) for rows in samples]
        return float(np.nanvar(values)) * size / count


def score_of(metric: Metric, scores: np.ndarray, labels: np.ndarray) -> float:
    """NaN where the metric is undefined, as ROC-AUC is on one class."""
    try:
        return float(metric.bind(torch.from_numpy(labels))(torch.from_numpy(scores)[None]))
    except GdynError:
        return np.nan


def reliability(confidence: np.ndarray, correctness: np.ndarray) -> np.ndarray:
    """For each tenth of the confidence that holds nodes: their count, mean confidence and mean correctness, [3, b]."""
    bins = (confidence * BINS).astype(int).clip(max=BINS - 1)
    sums = np.stack([np.bincount(bins, weights) for weights in (None, confidence, correctness)])
    counts, *totals = sums[:, sums[0] > 0]
    return np.stack([counts, *(totals / counts)])


def calibration_error(confidence: np.ndarray, correctness: np.ndarray) -> float:
    """The mean distance between confidence and correctness, over ten bins."""
    counts, claimed, found = reliability(confidence, correctness)
    return float(np.average(abs(claimed - found), weights=counts))
