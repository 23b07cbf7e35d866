"""The predictions, and the labels in doubt, as tables."""

from typing import TYPE_CHECKING

import numpy as np

from lightning_gdyn.runs.result import spelled
from lightning_gdyn.sources import Problem
from lightning_gdyn.workflows.label.calibration import Calibration, Interval
from lightning_gdyn.workflows.label.folds import Scores

if TYPE_CHECKING:
    import pandas as pd

STATUSES = ("given", "inferred", "out of reach")
MAX_PROBABILITY_COLUMNS = 100


def predictions(data: Problem, known: np.ndarray, scores: Scores, calibration: Calibration) -> "pd.DataFrame":
    """One row per node. A given label stands, with confidence 1."""
    task, verdict, labels = data.task, calibration(scores), data.labels[known]
    values = verdict.predictions.astype(np.float64) if task.kind == "regression" else verdict.predictions
    status = 1 + scores.unreached
    values[known], verdict.confidence[known], status[known] = labels, 1, 0
    columns = {
        "id": data.ids,
        "prediction": spelled(task, values),
        "confidence": _rounded(verdict.confidence),
        "status": np.array(STATUSES, object)[status],
    }
    if isinstance(calibration, Interval):
        margin = np.where(status == 0, 0, calibration.margin)
        columns |= {"low": values[:, 0] - margin, "high": values[:, 0] + margin}
    elif task.kind == "binary":
        verdict.scores[known, 1] = labels
        columns[f"probability_{task.columns[1]}"] = _rounded(verdict.scores[:, 1])
    elif task.kind == "multilabel" and task.width <= MAX_PROBABILITY_COLUMNS:
        verdict.scores[known] = labels
        columns |= {f"probability_{name}": _rounded(verdict.scores[:, at]) for at, name in enumerate(task.columns)}
    return _frame(columns)


def contradictions(data: Problem, known: np.ndarray, crossed: Scores, calibration: Calibration) -> "pd.DataFrame":
    """The given labels that fits without them contradict, the strongest case first."""
    verdict, labels = calibration(crossed), data.labels[known]
    strength = calibration.contradiction(verdict, labels) * ~crossed.unreached
    if labels.ndim == 1:
        strength *= np.bincount(labels)[labels] > 1  # Without its only example, a class cannot be predicted.
    rows = np.argsort(-strength, kind="stable")[: np.count_nonzero(strength)]
    columns = {
        "id": data.ids[known[rows]],
        "given": spelled(data.task, labels[rows]),
        "prediction": spelled(data.task, verdict.predictions[rows]),
        "confidence": _rounded(verdict.confidence[rows]),
    }
    return _frame(columns)


def _frame(columns: dict[str, np.ndarray]) -> "pd.DataFrame":
    import pandas as pd  # Slow to import, and other commands do without.

    return pd.DataFrame(columns)


def _rounded(chances: np.ndarray) -> np.ndarray:
    return chances.astype(np.float64).round(6)
