"""From a model's scores to predictions whose confidence can be taken at its word."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from lightning_gdyn.workflows.label.chance import Chance, Evidence
from lightning_gdyn.workflows.label.folds import Scores

COVERAGE = 0.9
# Features are worked out for this many scores at a time, and a calibration learns from no more.
BLOCK_SCORES = 1 << 20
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
        self.chance = Chance(self._evidence(scores), scores.values.argmax(1) == labels)

    def decide(self, scores: Scores) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return scores.values.argmax(1), self.chance(self._evidence(scores)), scores.values

    def _evidence(self, scores: Scores) -> Evidence:
        second, top = np.partition(scores.values, -2)[:, -2:].T
        size = abs(scores.values).sum(1) + TINY
        others = [top, top - second, (top - second) / size, np.log(size)]
        return Evidence.of(_shares(scores.values).max(1), others, scores.unreached)


class EachLabel(Calibration):
    """One logistic regression gives every label's chance. A node gets its likeliest label, and any other over ½.

    The confidence is the expected share of the predicted labels that are right.
    """

    def learn(self, scores: Scores, labels: np.ndarray) -> None:
        self.prior = logit((labels.sum(0) + 0.5) / (len(labels) + 1))
        self.chance = Chance(self._evidence(scores), labels.ravel())

    def decide(self, scores: Scores) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        chances = self.chance(self._evidence(scores)).reshape(scores.values.shape)
        chosen = chances > 0.5
        chosen[np.arange(len(chosen)), chances.argmax(1)] = True
        return chosen, chances.mean(1, where=chosen), chances

    def correctness(self, verdict: Verdict, labels: np.ndarray) -> np.ndarray:
        return labels.mean(1, where=verdict.predictions)

    def _evidence(self, scores: Scores) -> Evidence:
        values, shares = scores.values, _shares(scores.values)
        size = abs(values).sum(1, keepdims=True) + TINY
        others = [values, values / size, shares - shares.max(1, keepdims=True), np.log(size), self.prior]
        return Evidence.of(shares, others, scores.unreached[:, None])


class TwoClasses(Calibration):
    """A logistic regression gives the second class's chance, so a rare class is predicted where it is likelier."""

    def learn(self, scores: Scores, labels: np.ndarray) -> None:
        self.chance = Chance(self._evidence(scores), labels)

    def decide(self, scores: Scores) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        chance = self.chance(self._evidence(scores))
        chances = np.stack([1 - chance, chance], 1)
        return chances.argmax(1), chances.max(1), chances

    def _evidence(self, scores: Scores) -> Evidence:
        first, second = scores.values.T
        others = [first, second, (second - first) / (abs(first) + abs(second) + TINY)]
        return Evidence.of(_shares(scores.values)[:, 1], others, scores.unreached)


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


def _shares(values: np.ndarray) -> np.ndarray:
    positive = values.clip(min=0) + TINY
    return positive / positive.sum(1, keepdims=True)
