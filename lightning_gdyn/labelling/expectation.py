"""The score to expect on the unlabelled nodes, from labels that were held out.

With under 20 nodes to predict, the interval is for many nodes like them. It has room for the final fit, which sees
every label, to do slightly better. Only labels in classes that have more than one count towards the 20 that an estimate
needs.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from lightning_gdyn.errors import GdynError
from lightning_gdyn.tasks import Metric

RESAMPLES = 100
# A larger set is resampled in part, and its spread scaled down.
RESAMPLED_SCORES = 50_000
NORMAL_QUANTILE = 1.96
BINS = 10
MOST_WORSE = 1.3
# A score on fewer unlabelled nodes is mostly luck, if it is defined. The interval is then for many nodes like them.
FEWEST_SCORED = 20


class ExpectedScore(NamedTuple):
    """A metric's expected value, a 95% interval for it, and the value of a constant guess.

    Without an interval, the score holds only for nodes like the labelled ones. `beats_guessing` is what the held-out
    labels show of the model, however few nodes are left to predict.
    """

    metric: str
    score: float
    low: float | None
    high: float | None
    baseline: float
    beats_guessing: bool

    @property
    def is_error(self) -> bool:
        return self.metric in ("rmse", "mae")

    def summary(self) -> dict[str, Any]:
        fields = {name: value for name, value in self._asdict().items() if name != "beats_guessing"}
        return fields | ({"score": None, "on_labelled": self.score} if self.low is None else {})

    def covering(self, other: ExpectedScore) -> ExpectedScore:
        """The same, with an interval that also holds the `other` score and its worse end, unless that is undefined."""
        if self.low is None or self.high is None or math.isnan(other.score):
            return self
        # One wild error would make the upper end many times the score.
        worse = min(other.high or 0, MOST_WORSE * other.score) if self.is_error else other.low
        ends = self.low, self.high, other.score, worse or other.score
        return self._replace(low=min(ends), high=max(ends))

    def without_interval(self) -> ExpectedScore:
        is_better = self.score < self.baseline if self.is_error else self.score > self.baseline
        return self._replace(low=None, high=None, beats_guessing=is_better)

    def widened(self, gain: float, to_baseline: bool) -> ExpectedScore:
        """The same with room for a `gain`, as a share of the error or of the lead over the baseline if that is less.

        With `to_baseline` the interval also reaches the baseline.
        """
        if self.low is None or self.high is None:
            return self
        error, lead = (
            (self.score, self.baseline - self.score) if self.is_error else (1 - self.score, self.score - self.baseline)
        )
        room = gain * max(0.0, min(error, lead))
        ends = [max(0.0, self.low - room), self.high] if self.is_error else [self.low, min(1.0, self.high + room)]
        ends += [self.baseline] * to_baseline
        return self._replace(low=min(ends), high=max(ends), beats_guessing=self.beats_guessing and not to_baseline)

    def sentence(self, nodes: str = "the unlabelled nodes") -> str:
        guess = f"against {self._shown(self.baseline)} for a constant guess"
        if self.low is None or self.high is None:
            return f"On nodes like the labelled ones, {self.metric} is {self._shown(self.score)}, {guess}."
        doubt = "" if self.beats_guessing else " That is not clearly better than guessing."
        return (
            f"Expected {self.metric} on {nodes}: {self._shown(self.score)} (95% interval {self._shown(self.low)} to "
            f"{self._shown(self.high)}), {guess}.{doubt}"
        )

    def _shown(self, value: float) -> str:
        return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}" if self.is_error else f"{value:.3f}"


def expected_score(
    metric: Metric,
    scores: np.ndarray,
    labels: np.ndarray,
    guess: np.ndarray,
    unlabelled: int,
    weights: np.ndarray | None = None,
    dependence: float = 1.0,
) -> ExpectedScore:
    """The metric of held-out `scores` [h, c]. Its interval covers the chance in them and in the `unlabelled` nodes.

    Args:
        metric: What to score by.
        scores: The held-out nodes' scores.
        labels: Their labels.
        guess: The scores [c] of the best constant guess.
        unlabelled: How many nodes are predicted.
        weights: How much each held-out node stands for, [h], if they are not a random sample.
        dependence: How many times the variance of independent scores theirs is.
    """
    count, rng = len(labels), np.random.default_rng(0)
    if weights is not None and weights.min() < weights.max():
        count, rows = effective_size(weights), resampled(weights, max(count, 20_000))
        scores, labels = scores[rows], labels[rows]
    size = min(count, max(1000, RESAMPLED_SCORES // scores.shape[1]))
    samples = (rng.integers(len(labels), size=size) for _ in range(RESAMPLES))
    values = np.array([score_of(metric, scores[rows], labels[rows]) for rows in samples])
    variance, score = values[np.isfinite(values)].var(ddof=1) * size, score_of(metric, scores, labels)

    def interval(scored: float) -> tuple[float, float]:
        spread = variance * (dependence / count + 1 / scored)
        if not metric.higher_is_better:  # An error is positive and skewed, so its interval is even in logarithms.
            factor = math.exp(NORMAL_QUANTILE * math.sqrt(spread) / (score or 1))
            return score / factor, score * factor
        low, high = wilson_interval(score, spread, count)
        if metric.ranks and labels.ndim == 1:  # A few positives that all rank first show no spread, and prove little.
            rarer = np.bincount(labels).min() / len(labels)
            low = min(low, wilson_interval(1.0, 0.0, max(1, round(rarer * count)))[0])
        return low, high

    baseline, (low, high) = score_of(metric, np.tile(guess, (len(labels), 1)), labels), interval(math.inf)
    ends = interval(unlabelled) if unlabelled >= FEWEST_SCORED else (low, high)
    return ExpectedScore(
        metric.name, score, *ends, baseline, low > baseline if metric.higher_is_better else high < baseline
    )


def wilson_interval(share: float, variance: float, count: int) -> tuple[float, float]:
    """Wilson's 95% interval, which stays open where the spread of a share vanishes, near 0 and 1."""
    pull = NORMAL_QUANTILE**2 / count
    centre, half = share + pull / 2, math.sqrt(NORMAL_QUANTILE**2 * variance + pull**2 / 4)
    return max(0.0, (centre - half) / (1 + pull)), min(1.0, (centre + half) / (1 + pull))


def resampled(weights: np.ndarray, count: int) -> np.ndarray:
    """So many rows, each repeated in proportion to its weight. By these, any metric or fit can be weighted."""
    return np.searchsorted(weights.cumsum() / weights.sum(), (np.arange(count) + 0.5) / count)


def effective_size(weights: np.ndarray) -> int:
    """How many nodes of equal weight would give an average as steady."""
    return max(1, round(weights.sum() ** 2 / (weights @ weights)))


def score_of(metric: Metric, scores: np.ndarray, labels: np.ndarray) -> float:
    """NaN where the metric is undefined, as ROC-AUC is on one class."""
    try:
        return float(metric.bind(torch.from_numpy(labels))(torch.from_numpy(scores)[None]))
    except GdynError:
        return math.nan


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
