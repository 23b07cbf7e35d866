"""From a model's scores to predictions whose confidence can be taken at its word."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from lightning_gdyn.workflows.label.folds import Scores

COVERAGE = 0.9
# Features are worked out for this many scores at a time, and a calibration learns from no more.
BLOCK_SCORES = 1 << 20
RIDGE = 1.0
SHARE_LIMITS = (0.01, 0.99)
TINY = 1e-12


@dataclass
class Verdict:
    """Predictions for k nodes.

    Attributes:
        predictions: In the form of labels: class numbers [k], or flags or values [k, c].
        confidence: The chance that each is right, [k].
        scores: What the task's metric should be taken of, [k, c].
    """

    predictions: np.ndarray
    confidence: np.ndarray
    scores: np.ndarray


class Calibration(ABC):
    """Learnt from the `scores` of fits that did not see these `labels`. Given none, it takes scores as they are."""

    def __init__(self, scores: Scores, labels: np.ndarray) -> None:
        every = slice(None, None, 1 + scores.values.size // BLOCK_SCORES)
        self.learn(scores.at(every), labels[every])

    def __call__(self, scores: Scores) -> Verdict:
        size = 1 + BLOCK_SCORES // scores.values.shape[1]
        blocks = [self.decide(scores.at(slice(start, start + size))) for start in range(0, len(scores.values), size)]
        return Verdict(*map(np.concatenate, zip(*blocks, strict=True)))

    @abstractmethod
    def learn(self, scores: Scores, labels: np.ndarray) -> None: ...

    @abstractmethod
    def decide(self, scores: Scores) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The parts of a `Verdict`."""

    def correctness(self, verdict: Verdict, labels: np.ndarray) -> np.ndarray:
        """What the confidence is the expectation of, [k]."""
        return verdict.predictions == labels

    def contradiction(self, verdict: Verdict, labels: np.ndarray) -> np.ndarray:
        """How strongly each prediction speaks against the label, [k]; 0 where it agrees."""
        return verdict.confidence * (self.correctness(verdict, labels) == 0)


class TopClass(Calibration):
    """The class with the top score. Its chance is a logistic regression on that score's size, share and lead."""

    def learn(self, scores: Scores, labels: np.ndarray) -> None:
        self.chance = _Logistic(self._features(scores), scores.values.argmax(1) == labels)

    def decide(self, scores: Scores) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return scores.values.argmax(1), self.chance(self._features(scores)), scores.values

    def _features(self, scores: Scores) -> np.ndarray:
        second, top = np.partition(scores.values, -2)[:, -2:].T
        size = abs(scores.values).sum(1) + TINY
        reached = [top, top - second, (top - second) / size, np.log(size)]
        return _stacked(_shares(scores.values).max(1), reached, scores.unreached)


class EachLabel(Calibration):
    """One logistic regression gives every label's chance. A node gets its likeliest label, and any other over ½.

    The confidence is the expected share of the predicted labels that are right.
    """

    def learn(self, scores: Scores, labels: np.ndarray) -> None:
        self.prior = logit((labels.sum(0) + 0.5) / (len(labels) + 1))
        self.chance = _Logistic(self._features(scores), labels.ravel())

    def decide(self, scores: Scores) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        chances = self.chance(self._features(scores)).reshape(scores.values.shape)
        chosen = chances > 0.5
        chosen[np.arange(len(chosen)), chances.argmax(1)] = True
        return chosen, chances.mean(1, where=chosen), chances

    def correctness(self, verdict: Verdict, labels: np.ndarray) -> np.ndarray:
        return labels.mean(1, where=verdict.predictions)

    def _features(self, scores: Scores) -> np.ndarray:
        values, shares = scores.values, _shares(scores.values)
        size = abs(values).sum(1, keepdims=True) + TINY
        reached = [values, values / size, shares - shares.max(1, keepdims=True), np.log(size), self.prior]
        return _stacked(shares, reached, scores.unreached[:, None])


class TwoClasses(Calibration):
    """A logistic regression gives the second class's chance, so a rare class is predicted where it is likelier."""

    def learn(self, scores: Scores, labels: np.ndarray) -> None:
        self.chance = _Logistic(self._features(scores), labels)

    def decide(self, scores: Scores) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        chance = self.chance(self._features(scores))
        chances = np.stack([1 - chance, chance], 1)
        return chances.argmax(1), chances.max(1), chances

    def _features(self, scores: Scores) -> np.ndarray:
        first, second = scores.values.T
        reached = [first, second, (second - first) / (abs(first) + abs(second) + TINY)]
        return _stacked(_shares(scores.values)[:, 1], reached, scores.unreached)


class Interval(Calibration):
    """A conformal interval: the truth lies within `margin` of the prediction with a chance of 90%."""

    def learn(self, scores: Scores, labels: np.ndarray) -> None:
        errors, rank = np.sort(abs(scores.values - labels).max(1)), int(np.ceil(COVERAGE * (len(labels) + 1)))
        self.margin = errors[rank - 1] if rank <= len(errors) else np.inf

    def decide(self, scores: Scores) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return scores.values, np.full(len(scores.values), COVERAGE), scores.values

    def correctness(self, verdict: Verdict, labels: np.ndarray) -> np.ndarray:
        return abs(verdict.predictions - labels).max(1) <= self.margin

    def contradiction(self, verdict: Verdict, labels: np.ndarray) -> np.ndarray:
        return (abs(verdict.predictions - labels).max(1) - self.margin).clip(min=0)


CALIBRATIONS: dict[str, type[Calibration]] = {
    "multiclass": TopClass,
    "multilabel": EachLabel,
    "binary": TwoClasses,
    "regression": Interval,
}


class _Logistic:
    """p = σ(x₀ + w · x), by Newton's method. The ridge on w pulls p towards the uncalibrated σ(x₀)."""

    def __init__(self, features: np.ndarray, outcomes: np.ndarray) -> None:
        self.weights = np.zeros(features.shape[1] + 1)
        if not len(features):
            return
        self.limits, self.mean, self.scale = np.quantile(features, [0, 1], 0), features.mean(0), features.std(0) + 1e-6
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


def _shares(values: np.ndarray) -> np.ndarray:
    positive = values.clip(min=0) + TINY
    return positive / positive.sum(1, keepdims=True)


def _stacked(share: np.ndarray, reached: list[np.ndarray], unreached: np.ndarray) -> np.ndarray:
    """Features [scores, k], the logit of `share` first. Those in `reached` say nothing of a node out of reach."""
    columns = [logit(share.clip(*SHARE_LIMITS)), *(column * ~unreached for column in reached), unreached]
    return np.stack([np.broadcast_to(column, share.shape).ravel() for column in columns], 1, dtype=np.float64)
