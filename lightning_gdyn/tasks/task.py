"""The four kinds of task."""

import math
from abc import ABC, abstractmethod
from typing import Literal

import torch
from torch import Tensor

from lightning_gdyn.settings import Configurable
from lightning_gdyn.tasks.metrics import RMSE, Accuracy, Metric, RocAuc, Scorer

TaskKind = Literal["multiclass", "binary", "multilabel", "regression"]


class Task(Configurable, ABC):
    """How labels become the targets that models fit, and how scores become predictions.

    Args:
        columns: The name of each column of scores: the classes, labels or quantities.
        metric: By default the usual one for the task.
    """

    kind: TaskKind
    default_metric: type[Metric]

    def __init__(self, columns: list[str], metric: Metric | None = None) -> None:
        self.columns, self.width = columns, len(columns)
        self.metric = metric or self.default_metric()

    @abstractmethod
    def encode(self, labels: Tensor, dtype: torch.dtype) -> Tensor:
        """Targets [n, width], NaN where unknown."""

    @abstractmethod
    def link(self, logits: Tensor) -> Tensor:
        """A network's outputs [..., width] on the scale of the targets."""

    @abstractmethod
    def decide(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """Predictions, in the form of labels, and an uncalibrated confidence [n] between 0 and 1."""

    @property
    def sizes_matter(self) -> bool:
        """Whether scores are compared between nodes or with a threshold. Among many classes only the top one counts."""
        return self.kind != "multiclass" or self.width == 2

    def decode(self, scores: Tensor) -> Tensor:
        """Scores on the scale of the targets, in the labels' own units."""
        return scores

    def score(self, scores: Tensor, labels: Tensor) -> float:
        """The metric of scores [n, width], on the scale of the targets. It is NaN if any score is."""
        return math.nan if scores.isnan().any() else float(self.scorer(labels.to(scores.device))(scores[None]))

    def scorer(self, labels: Tensor) -> Scorer:
        """A function from scores [steps, n, width], on the scale of the targets, to the metric [steps]."""
        score = self.metric.bind(labels)
        return lambda scores: score(self.decode(scores))


class MultiClass(Task):
    """One class per node, from labels [n] of class numbers. Targets are one-hot."""

    kind: TaskKind = "multiclass"
    default_metric: type[Metric] = Accuracy

    def encode(self, labels: Tensor, dtype: torch.dtype) -> Tensor:
        return labels.new_zeros((len(labels), self.width), dtype=dtype).scatter_(1, labels[:, None], 1)

    def link(self, logits: Tensor) -> Tensor:
        # Two classes are ranked by a chance, and in float32 those near 1 would tie where those near 0 do not.
        return logits.softmax(-1, torch.float64 if self.width == 2 else None)

    def decide(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        best, prediction = scores.max(-1)
        share = best / scores.clamp(min=0).sum(-1)
        return prediction, share.where(best > 0, 1 / self.width)


class Binary(MultiClass):
    """Two classes. ROC-AUC ranks nodes by the score of the second."""

    kind = "binary"
    default_metric = RocAuc


class MultiLabel(Task):
    """Any number of labels per node, from labels [n, width] of 0, 1 or NaN."""

    kind = "multilabel"
    default_metric = RocAuc

    def encode(self, labels: Tensor, dtype: torch.dtype) -> Tensor:
        return labels.to(dtype)

    def link(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def decide(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        return scores > 0.5, 0.5 + (scores.clamp(0, 1) - 0.5).abs().mean(-1)


class Regression(Task):
    """Quantities [n, width]. Targets are standardised, so predictions start from the training mean, not from 0.

    Args:
        columns: The name of each quantity.
        mean: Each one's mean over the training nodes.
        scale: Each one's standard deviation over the training nodes.
        metric: By default RMSE, in the labels' own units.
    """

    kind = "regression"
    default_metric = RMSE

    def __init__(self, columns: list[str], mean: list[float], scale: list[float], metric: Metric | None = None) -> None:
        super().__init__(columns, metric)
        self.mean, self.scale = mean, scale
        self._moments = {torch.device("cpu"): torch.tensor([mean, scale], dtype=torch.float64)}

    def encode(self, labels: Tensor, dtype: torch.dtype) -> Tensor:
        mean, scale = self._moments_on(labels.device)
        return ((labels - mean) / scale).to(dtype)

    def decode(self, scores: Tensor) -> Tensor:
        mean, scale = self._moments_on(scores.device)
        return scores * scale + mean

    def _moments_on(self, device: torch.device) -> Tensor:
        if device not in self._moments:
            self._moments[device] = self._moments[torch.device("cpu")].to(device)
        return self._moments[device]

    def link(self, logits: Tensor) -> Tensor:
        return logits

    def decide(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        return scores, torch.full_like(scores[:, 0], torch.nan)
