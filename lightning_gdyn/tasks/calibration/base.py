"""What every calibration is."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from lightning_gdyn.tasks.metrics import Metric

# Scores are calibrated this many at a time, which bounds the memory of the work in between.
BLOCK_SCORES = 1 << 20


class Scores(NamedTuple):
    """Some nodes' scores [k, c], in the labels' units, and a mask [k] of the nodes that no label reached."""

    values: np.ndarray
    unreached: np.ndarray

    def at(self, rows: np.ndarray | slice) -> Scores:
        return Scores(self.values[rows], self.unreached[rows])


class Predictions(NamedTuple):
    """What a calibration says of k nodes.

    Attributes:
        labels: The predictions, in the form of labels: class numbers [k], flags [k, c] or quantities [k, 1].
        confidence: The probability that each is right, [k].
        details: The probability of each class or label [k, c], or the two ends of each quantity's interval [k, 2].
    """

    labels: np.ndarray
    confidence: np.ndarray
    details: np.ndarray

    def scored_by(self, metric: Metric) -> np.ndarray:
        """What `metric` should be taken of, [k, c]: the probabilities if it ranks nodes, and else the decisions."""
        if metric.ranks:
            return self.details
        if self.labels.ndim == 2:
            return self.labels.astype(np.float64)
        return (self.labels[:, None] == np.arange(self.details.shape[1])).astype(np.float32)


@dataclass(frozen=True)
class Calibration(ABC):
    """A few numbers, learnt from held-out scores, that turn any node's scores into a prediction."""

    @classmethod
    @abstractmethod
    def fit(cls, held_out: Scores, labels: np.ndarray, balance: float = 0.0) -> Self:
        """Learn from the scores of fits that did not see these `labels`. Given none, take scores as they are.

        `balance` is the metric's: how far decisions should lean towards the rare classes.
        """

    @abstractmethod
    def decide(self, scores: Scores) -> Predictions:
        """The predictions for one block of nodes."""

    @abstractmethod
    def correctness(self, predictions: Predictions, labels: np.ndarray) -> np.ndarray:
        """What the confidence is the expectation of, [k]."""

    @abstractmethod
    def contradiction(self, predictions: Predictions, labels: np.ndarray) -> np.ndarray:
        """How strongly each prediction speaks against its label, [k]; 0 where it gives no cause to check."""

    def __call__(self, scores: Scores) -> Predictions:
        size = 1 + BLOCK_SCORES // scores.values.shape[1]
        starts = range(0, max(len(scores.values), 1), size)
        blocks = [self.decide(scores.at(slice(start, start + size))) for start in starts]
        return Predictions(*map(np.concatenate, zip(*blocks, strict=True)))

    def shown(self, scores: Scores) -> Predictions:
        """The predictions as users are given them."""
        return self(scores)

    def leading_column(self, scores: Scores) -> int:
        """The class that is predicted for one node, its likeliest label, or its quantity."""
        found = self(scores)
        return int(found.labels[0] if found.labels.ndim == 1 else found.details[0].argmax() % scores.values.shape[1])

    def state(self) -> dict[str, Any]:
        """The constructor's arguments, as plain values."""
        return asdict(self)
