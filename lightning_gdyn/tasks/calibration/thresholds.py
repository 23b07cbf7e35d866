"""Precision and recall of one class by threshold, and the threshold that reaches a wanted one."""

import math
from typing import NamedTuple, Self

import numpy as np


class PrecisionRecall(NamedTuple):
    """Each distinct probability as a threshold, from the highest down.

    Attributes:
        thresholds: The probabilities, [t].
        taken: How many nodes have at least each, [t].
        found: How many of those are in the class, [t].
    """

    thresholds: np.ndarray
    taken: np.ndarray
    found: np.ndarray

    @classmethod
    def of(cls, probabilities: np.ndarray, in_class: np.ndarray) -> Self:
        values, places, counts = np.unique(-probabilities, return_inverse=True, return_counts=True)
        return cls(-values, counts.cumsum(), np.bincount(places, in_class).cumsum())

    @property
    def precision(self) -> np.ndarray:
        return self.found / self.taken

    @property
    def recall(self) -> np.ndarray:
        return self.found / self.found[-1]

    def at_recall(self, recall: float) -> int:
        """The place of the highest threshold that a further node of the class passes with this probability."""
        return int(np.searchsorted(self.found, min(self.found[-1], math.ceil(recall * (self.found[-1] + 1)))))

    def at_precision(self, precision: float) -> int:
        """The place of the lowest threshold with this precision, or else of the most precise.

        One more miss is counted at each, so that a lucky run among the first few nodes does not decide.
        """
        cautious = self.found / (self.taken + 1)
        enough = np.flatnonzero((cautious >= min(precision, cautious.max())) & (np.diff(self.found, prepend=0) > 0))
        return int(enough[-1])
