"""Any metric of torchmetrics, as one of ours."""

import copy
import inspect
import pkgutil
import re
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.settings import class_path, describe, import_class
from lightning_gdyn.tasks.metrics import Metric, Scorer

UNKNOWN = -1


class TorchMetric(Metric):
    """Gives a torchmetrics metric the scores in the form that it expects. A step costs about half a millisecond.

    torchmetrics passes scores outside [0, 1] through a sigmoid, which would tie RP's tiny and signed ones. So a metric
    that ranks is given the scores' ranks, and one with a threshold is given them clipped.

    Args:
        metric: The import path of its class, or the metric itself.
        options: The arguments of that class.
    """

    def __init__(self, metric: Any, options: dict[str, Any] | None = None) -> None:
        if isinstance(metric, str):
            metric = import_class(metric, import_module("torchmetrics").Metric)(**options or {})
        self.wrapped, self.higher_is_better = metric, metric.higher_is_better is not False
        self.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(metric).__name__).lower()
        self.ranks = getattr(metric, "thresholds", ()) is None  # A curve that is taken at every score.

    @classmethod
    def of(cls, metric: Any) -> TorchMetric:
        """From an instance. Where its attributes give back its arguments, it is saved as those."""
        names = inspect.signature(type(metric).__init__).parameters
        settings, path = _settings(metric), class_path(type(metric))
        options = {name: value for name, value in settings.items() if name in names}
        try:
            same = _settings(pkgutil.resolve_name(path)(**options)) == settings
        except AttributeError, TypeError, ValueError:
            same = False
        return cls(path, options) if same else cls(metric)

    def bind(self, labels: Tensor) -> Scorer:
        metric = copy.deepcopy(self.wrapped).to(labels.device)
        metric.distributed_available_fn = lambda: False  # Every process holds all the scores, so none are gathered.
        classifies = hasattr(metric, "ignore_index")
        rows, columns = torch.ones(len(labels), dtype=torch.bool, device=labels.device), None
        if labels.ndim == 2 and classifies:
            metric.ignore_index, labels = UNKNOWN, labels.nan_to_num(UNKNOWN).long()
            # Its own mean would count a label that has one outcome as 0.
            if self.ranks and getattr(metric, "average", None) == "macro":
                metric.average, columns = None, (labels == 0).any(0) & (labels == 1).any(0)
        elif labels.ndim == 2:
            rows = labels.isfinite().all(1)
        target = labels[rows].squeeze(-1) if labels.ndim == 2 else labels
        one_column = target.ndim == 1 and not hasattr(metric, "num_classes")
        require(
            not (one_column and labels.ndim == 1 and (labels > 1).any()),
            f"{self.name} scores two classes or a quantity, and these labels have more classes. Use a multiclass one.",
        )

        def score(scores: Tensor) -> Tensor:
            scores = scores[rows, -1] if one_column else scores[rows]
            if self.ranks:
                ordered = scores.t().contiguous()
                scores = torch.searchsorted(ordered.sort().values, ordered).t().double() / len(scores)
            elif classifies and (one_column or target.ndim == 2):
                scores = scores.clamp(0, 1)
            try:
                metric.reset()
                metric.update(scores, target)
                value = metric.compute()
                return (value if columns is None else value[columns].mean()).reshape(()).double()
            except (RuntimeError, ValueError, IndexError, AttributeError) as error:
                reason = str(error).partition("\n")[0].rstrip(".")
                raise GdynError(
                    f"{self.name} does not give one number for this task ({reason}). Check its options."
                ) from error

        return lambda steps: torch.stack([score(scores) for scores in steps])


def _settings(metric: Any) -> dict[str, Any]:
    """A metric's public attributes, without the state that it accumulates. An object equals only itself."""
    inherited = {*metric.metric_state, *vars(import_module("torchmetrics").SumMetric()), "update", "compute"}
    return {name: describe(value, id) for name, value in vars(metric).items() if name not in inherited}
