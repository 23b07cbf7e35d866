"""Calibrated probabilities of classes and labels, and the decisions that follow from them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from lightning_gdyn.tasks.calibration.base import BLOCK_SCORES, Calibration, Predictions, Scores
from lightning_gdyn.tasks.logistic import logistic_regression

# The precision of the Gaussian prior that holds the slope near 1 and the intercept near 0.
RIDGE = 4.0
# A slope above 0 keeps the order of the nodes.
LEAST_SLOPE = 0.05
# Scores are held this far from 0 and 1: if they are probabilities already, and if they are not.
PROBABILITY_MARGIN, SCORE_MARGIN = 1e-12, 0.01
# A label is contradicted where the evidence favours another by these odds, whichever of the two is commoner.
CONTRADICTING_ODDS = 3.0


@dataclass(frozen=True)
class LogisticCalibrator(Calibration):
    """Platt scaling, p = σ(a · logit(s) + b), and a rule that decides by p.

    Attributes:
        slope: a.
        intercept: b.
        margin: How far from 0 and 1 a score s is held.
        frequencies: The share of the labelled nodes in each class, or with each label.
        balance: A class's probability is divided by its frequency to this power before classes are compared.
        positive: The number of the class or label of interest, if there is one.
        threshold: The probability from which that one is predicted, if it has a threshold of its own.
    """

    slope: float
    intercept: float
    margin: float
    frequencies: list[float]
    balance: float = 0.0
    positive: int | None = None
    threshold: float | None = None

    def scaled(self, shares: np.ndarray, unreached: np.ndarray) -> np.ndarray:
        """p for each of the `shares`. Nodes out of reach have the labels' own frequencies, which need no scaling."""
        scaled = expit(self.slope * logit(shares.clip(self.margin, 1 - self.margin)) + self.intercept)
        scaled[unreached] = shares[unreached].clip(0, 1)
        return scaled


@dataclass(frozen=True)
class ClassProbabilities(LogisticCalibrator):
    """Calibrates the second of two classes, or the top one of more. The other classes share what is left.

    Attributes:
        ratios: How many times as common each class is among the unlabelled nodes as among the labelled, if not once.
            The scores are first multiplied by these.
    """

    ratios: list[float] | None = None

    @classmethod
    def fit(cls, held_out: Scores, labels: np.ndarray, balance: float = 0.0, ratios: list[float] | None = None) -> Self:
        width, reached = held_out.values.shape[1], ~held_out.unreached
        shares = _shares(held_out.values[reached], ratios)
        column = _calibrated_column(shares)
        scaling = _platt(shares[np.arange(len(shares)), column], labels[reached] == column, held_out.values)
        frequencies = (np.bincount(labels, minlength=width) + 1) / (len(labels) + width)
        return cls(*scaling, frequencies.tolist(), balance, ratios=ratios)

    def decide(self, scores: Scores) -> Predictions:
        chances, rows = _shares(scores.values, self.ratios), np.arange(len(scores.values))
        column = _calibrated_column(chances)
        own = self.scaled(chances[rows, column], scores.unreached)
        chances[rows, column] = 0
        chances /= chances.sum(1, keepdims=True)
        if chances.shape[1] > 2:  # The top class must stay ahead of the second.
            own = np.maximum(own, 1.0001 / (1 + 1 / chances.max(1)))
        chances *= 1 - own[:, None]
        chances[rows, column] = own
        merits = chances / np.power(self.frequencies, self.balance)
        if self.threshold is not None:
            merits[:, self.positive] = np.where(chances[:, self.positive] >= self.threshold, np.inf, -np.inf)
        classes = merits.argmax(1)
        return Predictions(classes, chances[rows, classes], chances)

    def correctness(self, predictions: Predictions, labels: np.ndarray) -> np.ndarray:
        return predictions.labels == labels

    def contradiction(self, predictions: Predictions, labels: np.ndarray) -> np.ndarray:
        """The odds of the predicted class against the given one, less what it owes to being the commoner."""
        frequencies, given = np.array(self.frequencies), predictions.details[np.arange(len(labels)), labels]
        odds = predictions.confidence / given.clip(min=PROBABILITY_MARGIN)
        odds *= (frequencies[labels] / frequencies[predictions.labels]).clip(max=1)
        # Without its only example, a class cannot be predicted.
        return np.where((odds > CONTRADICTING_ODDS) & (np.bincount(labels)[labels] > 1), odds, 0)


@dataclass(frozen=True)
class LabelProbabilities(LogisticCalibrator):
    """Calibrates all labels alike. The confidence is the expected share of the predicted labels that are right.

    Attributes:
        at_least_one: Whether every labelled node has a label, and so each node gets its likeliest.
    """

    at_least_one: bool = True

    @classmethod
    def fit(cls, held_out: Scores, labels: np.ndarray, balance: float = 0.0) -> Self:
        known = np.isfinite(labels)
        used = known & ~held_out.unreached[:, None]
        scaling = _platt(held_out.values[used].astype(np.float64), labels[used], held_out.values)
        frequencies = ((labels == 1).sum(0) + 1) / (known.sum(0) + 2)
        return cls(*scaling, frequencies.tolist(), balance, at_least_one=bool((labels == 1).any(1).all()))

    def decide(self, scores: Scores) -> Predictions:
        chances = self.scaled(scores.values.astype(np.float64), scores.unreached)
        chosen = chances > expit(self.balance * logit(self.frequencies))
        chosen[np.arange(len(chosen)), chances.argmax(1)] |= self.at_least_one
        if self.threshold is not None:
            chosen[:, self.positive] = chances[:, self.positive] >= self.threshold
        return Predictions(chosen, _mean_of_chosen(chances, chosen), chances)

    def correctness(self, predictions: Predictions, labels: np.ndarray) -> np.ndarray:
        return _mean_of_chosen(labels == 1, predictions.labels)

    def contradiction(self, predictions: Predictions, labels: np.ndarray) -> np.ndarray:
        """A node is contradicted if it has none of the predicted labels, by the odds of those against its own."""
        chances, frequencies, given = predictions.details, np.array(self.frequencies), labels == 1

        def odds(merits: np.ndarray) -> np.ndarray:
            return (merits * predictions.labels).max(1) / (merits * given).max(1).clip(min=PROBABILITY_MARGIN)

        least = np.minimum(odds(chances), odds(chances / frequencies))
        disjoint = given.any(1) & ~(given & predictions.labels).any(1)
        return np.where(disjoint & (least > CONTRADICTING_ODDS) & (predictions.confidence > 0.5), least, 0)


def _platt(shares: np.ndarray, outcomes: np.ndarray, scores: np.ndarray) -> tuple[float, float, float]:
    """The slope, intercept and margin that turn `shares` into the probabilities of `outcomes`."""
    margin = PROBABILITY_MARGIN if ((scores > 0) & (scores <= 1)).all() else SCORE_MARGIN
    if not len(shares):
        return 1.0, 0.0, margin
    every = slice(None, None, 1 + len(shares) // BLOCK_SCORES)
    logits = logit(shares[every].clip(margin, 1 - margin))
    centre = logits.mean()
    design = np.column_stack([logits - centre, np.ones(len(logits))])
    tilt, shift = logistic_regression(design, outcomes[every], RIDGE, logits)
    if tilt < LEAST_SLOPE - 1:
        tilt = LEAST_SLOPE - 1
        (shift,) = logistic_regression(design[:, 1:], outcomes[every], RIDGE, logits + tilt * design[:, 0])
    return float(1 + tilt), float(shift - tilt * centre), margin


def _shares(scores: np.ndarray, ratios: list[float] | None) -> np.ndarray:
    positive = scores.astype(np.float64).clip(min=1e-30) * (ratios or 1)
    return positive / positive.sum(1, keepdims=True)


def _calibrated_column(shares: np.ndarray) -> np.ndarray:
    return np.ones(len(shares), int) if shares.shape[1] == 2 else shares.argmax(1)


def _mean_of_chosen(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Each row's mean over its `chosen` columns; where none is chosen, the product of 1 − value over all."""
    counts = chosen.sum(1)
    return np.where(counts > 0, (values * chosen).sum(1) / counts.clip(min=1), (1.0 - values).prod(1))
