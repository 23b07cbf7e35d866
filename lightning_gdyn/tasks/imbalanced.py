"""Metrics in which a rare class counts as much as a common one."""

from abc import abstractmethod

import torch
from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.tasks.metrics import Metric, Scorer


class AveragePrecision(Metric):
    """The precision at each positive node's score, averaged over those nodes, in O(n log n).

    Over several labels, or more than two classes, it is the mean over those that have a positive node.

    Args:
        positive: The number of the one class or label to score. Of two classes it is by default the rarer.
    """

    name = "average_precision"
    ranks = True

    def __init__(self, positive: int | None = None) -> None:
        require(positive is None or positive >= 0, f"positive counts the classes from 0, and is {positive}.")
        self.positive = positive

    def bind(self, labels: Tensor) -> Scorer:
        if labels.ndim == 1:
            positives = {column: labels == column for column in labels.unique().tolist()}
        else:
            positives = {column: truth == 1 for column, truth in enumerate(labels.T) if (truth == 1).any()}
        require(
            self.positive in (None, *positives) and len(positives) > (labels.ndim == 1),
            "Average precision is undefined: the scored nodes lack a class. Use more nodes, or Accuracy.",
        )
        counts = {column: int(mask.sum()) for column, mask in positives.items()}

        def score(scores: Tensor) -> Tensor:
            columns = [column for column in counts if column < scores.shape[-1] and self.positive in (None, column)]
            if labels.ndim == 1 and scores.shape[-1] == 2:
                columns = [column for column in columns if counts[column] == min(map(counts.__getitem__, columns))]
            values = []
            for column in columns:
                known = slice(None) if labels.ndim == 1 else labels[:, column].isfinite()
                values.append(_average_precision(scores[:, known, column], positives[column][known]))
            return torch.stack(values).mean(0)

        return score


class _MeanOverClasses(Metric):
    """Scores each class, or each label at ½, from its counts, and takes the mean where that is defined."""

    def bind(self, labels: Tensor) -> Scorer:
        def score(scores: Tensor) -> Tensor:
            if labels.ndim == 2:
                chosen, truth = (scores > 0.5) & labels.isfinite(), labels == 1
                right, predicted, actual = (chosen & truth).sum(-2), chosen.sum(-2), truth.sum(0)
                return self.of_labels(right.double(), predicted, actual, labels.isfinite().sum(0)).nanmean(-1)
            top, actual = scores.max(-1).indices, labels.bincount(minlength=scores.shape[-1])
            empty = scores.new_zeros((len(scores), len(actual)), dtype=torch.float64)
            right = empty.scatter_add(1, top, (top == labels).double())
            predicted = empty.scatter_add(1, top, torch.ones_like(top, dtype=torch.float64))
            return self.of_classes(right, predicted, actual).nanmean(-1)

        return score

    @abstractmethod
    def of_classes(self, right: Tensor, predicted: Tensor, actual: Tensor) -> Tensor:
        """Each class's score [steps, c], from how often it was predicted rightly, predicted at all, and given."""

    def of_labels(self, right: Tensor, predicted: Tensor, actual: Tensor, known: Tensor) -> Tensor:
        """The same for labels, each of which is `known` for so many nodes."""
        return self.of_classes(right, predicted, actual)


class MacroF1(_MeanOverClasses):
    """The harmonic mean of precision and recall, averaged over the classes that are given or predicted."""

    name = "macro_f1"
    balance = 0.5

    def of_classes(self, right: Tensor, predicted: Tensor, actual: Tensor) -> Tensor:
        return 2 * right / (predicted + actual)


class BalancedAccuracy(_MeanOverClasses):
    """The mean recall of the classes that are given. Each of several labels counts as a pair of classes."""

    name = "balanced_accuracy"
    balance = 1.0

    def of_classes(self, right: Tensor, predicted: Tensor, actual: Tensor) -> Tensor:
        return right / actual

    def of_labels(self, right: Tensor, predicted: Tensor, actual: Tensor, known: Tensor) -> Tensor:
        return torch.stack([right / actual, 1 - (predicted - right) / (known - actual)]).nanmean(0)


def _average_precision(scores: Tensor, positive: Tensor) -> Tensor:
    """For each row of `scores` [steps, n]. Nodes with equal scores are taken together."""
    everyone, positives = (-scores).sort().values, (-scores[:, positive]).sort().values
    found, taken = (torch.searchsorted(each, positives, right=True) for each in (positives, everyone))
    return (found.double() / taken).mean(-1)
