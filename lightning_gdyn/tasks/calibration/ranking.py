"""Ranks, for when only positives are known."""

from dataclasses import dataclass

import numpy as np

from lightning_gdyn.tasks.calibration.base import Predictions, Scores
from lightning_gdyn.tasks.calibration.probabilities import ClassProbabilities


@dataclass(frozen=True)
class Ranking(ClassProbabilities):
    """Class 1 is the known positives and class 0 a sample of the other nodes, so only the order of scores has meaning.

    Attributes:
        ties_last: Whether nodes that tie all take the last of their places, and not the first.
    """

    ties_last: bool = True

    def ranks(self, scores: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        """The place from 1 of each of the `scores` [k] among the ascending `rivals`."""
        first, last = (len(rivals) - np.searchsorted(rivals, scores, side) for side in ("right", "left"))
        return np.maximum(first + 1, last * self.ties_last)

    def shown(self, scores: Scores) -> Predictions:
        return self(scores)._replace(details=scores.values.astype(np.float64))

    def leading_column(self, scores: Scores) -> int:
        return 1

    def contradiction(self, predictions: Predictions, labels: np.ndarray) -> np.ndarray:
        """A positive may be unlike the others, and nobody labelled the sample."""
        return np.zeros(len(labels))
