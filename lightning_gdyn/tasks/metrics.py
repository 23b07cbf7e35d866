"""Metrics that score many steps in one call, on the scores' device."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.settings import Configurable

Scorer = Callable[[Tensor], Tensor]


class Metric(Configurable, ABC):
    """A number that says how well scores agree with labels."""

    name: str
    higher_is_better = True
    ranks = False
    """Whether only the order of each column's scores counts, and not their size."""
    balance = 0.0
    """The metric is best served by the class whose chance, over its frequency to this power, is highest."""

    @property
    def sign(self) -> int:
        """Times the metric, it gives a number that is better when higher."""
        return 1 if self.higher_is_better else -1

    @abstractmethod
    def bind(self, labels: Tensor) -> Scorer:
        """A function from scores [steps, n, c] to float64 values [steps].

        `labels` are class numbers [n], or values [n, c] with NaN where unknown.
        """


class Accuracy(Metric):
    """The share of nodes whose highest score (the first of equals) is their class; or of labels right at ½."""

    name = "accuracy"

    def bind(self, labels: Tensor) -> Scorer:
        if labels.ndim == 1:
            # `max` is many times faster than `argmax` where the classes are not the innermost dimension.
            return lambda scores: (scores.max(-1).indices == labels).sum(-1).double() / len(labels)
        known = labels.isfinite().sum()
        return lambda scores: ((scores > 0.5) == labels).sum((-2, -1)).double() / known


class RocAuc(Metric):
    """The chance that a positive node outranks a negative one, ties counting half, in O(n log n).

    Only the order of scores matters, so tiny and signed ones are fine. Over several labels it is the mean of those
    that have both classes, as in OGB.
    """

    name = "roc_auc"
    ranks = True

    def bind(self, labels: Tensor) -> Scorer:
        if labels.ndim == 1:
            require(labels.max() <= 1, "ROC-AUC needs two classes and these labels have more; use the Accuracy metric.")
        columns = [(1, labels)] if labels.ndim == 1 else enumerate(labels.T)
        groups = [(column, (truth == 1).nonzero()[:, 0], (truth == 0).nonzero()[:, 0]) for column, truth in columns]
        groups = [group for group in groups if len(group[1]) and len(group[2])]
        require(groups, "ROC-AUC is undefined: the scored nodes all have one class. Use more nodes, or Accuracy.")

        def score(scores: Tensor) -> Tensor:
            by_column = scores.movedim(-1, 0).contiguous()
            areas = [_area(by_column[column], positives, negatives) for column, positives, negatives in groups]
            return torch.stack(areas).mean(0)

        return score


class RMSE(Metric):
    """The root of the mean squared error over the known values, averaged over the columns, as in OGB."""

    name = "rmse"
    higher_is_better = False

    def bind(self, labels: Tensor) -> Scorer:
        mean_error = _mean_error("RMSE", labels, torch.square)
        return lambda scores: mean_error(scores).sqrt().nanmean(-1)


class MAE(Metric):
    """The mean absolute error over the known values, averaged over the columns."""

    name = "mae"
    higher_is_better = False

    def bind(self, labels: Tensor) -> Scorer:
        mean_error = _mean_error("MAE", labels, torch.abs)
        return lambda scores: mean_error(scores).nanmean(-1)


def _mean_error(metric: str, labels: Tensor, size: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """A function from scores [..., n, c] to each column's mean `size` of the errors [..., c], over the known values."""
    require(labels.ndim == 2, f"{metric} scores quantities, not classes; use Accuracy, or the task regression.")
    unknown = labels.isnan()
    counts = (~unknown).sum(0)
    return lambda scores: size((scores - labels).double().masked_fill(unknown, 0)).sum(-2) / counts


def _area(scores: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
    """The Mann–Whitney statistic of each row of `scores`."""
    above, below = _sorted(scores.index_select(-1, positives)), _sorted(scores.index_select(-1, negatives))
    wins = torch.searchsorted(below, above) + torch.searchsorted(below, above, right=True)
    return wins.sum(-1).double() / (2 * len(positives) * len(negatives))


def _sorted(values: Tensor) -> Tensor:
    # On the CPU, NumPy's vectorised sort is an order of magnitude faster than PyTorch's.
    return torch.from_numpy(np.sort(values.numpy())) if values.is_cpu else values.sort().values
