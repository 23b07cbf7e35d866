"""Trying each method on validation."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from pytorch_lightning.loggers.logger import DummyLogger

from lightning_gdyn.models import TrainedModel
from lightning_gdyn.sources import Problem, Split
from lightning_gdyn.tasks import Metric
from lightning_gdyn.workflows.label.folds import fit_quietly
from lightning_gdyn.workflows.label.methods import FAVOURITE, Method


@dataclass
class Trial:
    """A method's best step, and its mean validation score there."""

    method: Method
    step: int
    score: float


class _Curve(DummyLogger):
    """Keeps the validation score by step."""

    def __init__(self) -> None:
        super().__init__()
        self.scores: dict[int, float] = {}

    def log_metrics(self, metrics: dict[str, float], step: int) -> None:  # type: ignore[override]
        self.scores.update((step, value) for name, value in metrics.items() if name.startswith("val/"))


def try_method(method: Method, data: Problem, splits: list[Split], **options: Any) -> Trial:
    """The step is chosen on the mean of the splits' curves: each split's own best would flatter a noisy method."""
    curves, scores = [_Curve() for _ in splits], []
    if isinstance(method.model, TrainedModel):
        options = options | {"max_epochs": method.steps}
    for split, curve in zip(splits, curves, strict=True):
        model = method.model.with_settings()
        scores.append(fit_quietly(model, data.with_split(split), logger=curve, **options).metrics["val"])
    steps = sorted({step for curve in curves for step in curve.scores})
    mean = np.mean([np.interp(steps, list(curve.scores), list(curve.scores.values())) for curve in curves], 0)
    signed = mean * data.task.metric.sign
    best = np.flatnonzero(signed == signed.max())[-1]
    # PMLP's curve is without the graph, and its score with it.
    return Trial(
        method, steps[best], float(mean[best] if getattr(model, "trains_with_graph", True) else np.mean(scores))
    )


def best_trial(trials: list[Trial], metric: Metric, labels: int) -> Trial:
    """The best on so many validation `labels`. The favourite stands unless another leads by half a standard error."""

    def merit(trial: Trial) -> float:
        variance = trial.score * (1 - trial.score) if metric.higher_is_better else trial.score**2 / 2
        return metric.sign * trial.score + (trial.method.name == FAVOURITE) * math.sqrt(max(0, variance) / labels) / 2

    return max(trials, key=merit)


def choice_in_words(chosen: Trial, trials: list[Trial], metric: Metric) -> str:
    behind = any(metric.sign * trial.score > metric.sign * chosen.score for trial in trials)
    reason = ": no other method leads it by more than chance" if behind else ""
    return f"Chose {chosen.method.name}, at step {chosen.step:,}{reason}."
