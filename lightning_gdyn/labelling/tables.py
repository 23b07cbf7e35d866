"""Predictions, and the labels in doubt, as tables."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from lightning_gdyn.estimators import HeldOut
from lightning_gdyn.sources.labels import renumbered, spelled
from lightning_gdyn.tasks import Task
from lightning_gdyn.tasks.calibration import Calibration, Predictions, Scores

STATUSES = np.array(["inferred", "out of reach", "given"], object)
MAX_PROBABILITY_COLUMNS = 100


class GivenLabels(NamedTuple):
    """The labels that the user gave.

    Attributes:
        nodes: The labelled nodes [g], ascending.
        labels: Class numbers [g], flags [g, c] or quantities [g, 1].
        names: What the numbers or columns stand for. Those that only test nodes have are among them.
    """

    nodes: np.ndarray
    labels: np.ndarray
    names: list[str]

    def flags(self, name: str) -> np.ndarray:
        """A mask [g] of the nodes that have this class or label."""
        number = self.names.index(name)
        return self.labels == number if self.labels.ndim == 1 else self.labels[:, number] == 1


def prediction_table(
    task: Task, ids: np.ndarray, found: Predictions, unreached: np.ndarray, given: GivenLabels, positive: int | None
) -> pd.DataFrame:
    """One row per node. A given label stands, with confidence 1."""
    prediction, confidence, status = spelled(task, found.labels), found.confidence.round(6), unreached.astype(int)
    prediction[given.nodes], confidence[given.nodes] = spelled(task, given.labels, given.names), 1
    status[given.nodes] = 2
    columns = {"id": ids, "prediction": prediction, "confidence": confidence, "status": STATUSES[status]}
    if task.kind == "regression":
        ends = np.where(status[:, None] == 2, prediction[:, None], found.details)
        return pd.DataFrame(columns | {"low": ends[:, 0], "high": ends[:, 1]})
    for column, name in enumerate(task.columns):
        if task.width <= MAX_PROBABILITY_COLUMNS or column == positive:
            columns[f"probability_{name}"] = probabilities = found.details[:, column].round(6)
            probabilities[given.nodes] = given.flags(name)
    return pd.DataFrame(columns, copy=False)


def long_table(
    task: Task, chances: np.ndarray, unreached: np.ndarray, given: GivenLabels, held_out: np.ndarray, top: int
) -> pd.DataFrame:
    """A row of rank 0 for each given label, and from 1 for the `top` of the other `chances` [n, c]. Ids are numbers.

    A node with a class has no others. One with labels may lack some, and says whether it was among those `held_out`.
    """
    statuses, merits = STATUSES[unreached.astype(int)], chances.copy()
    if given.labels.ndim == 1:
        rows, columns, merits[given.nodes] = np.arange(len(given.nodes)), given.labels, -1
    else:
        (rows, columns), statuses[held_out] = np.nonzero(given.labels == 1), "held out"
        merits[given.nodes] = np.where(renumbered(given.labels, given.names, task) == 1, -1, merits[given.nodes])
    best = np.argsort(-merits, 1, kind="stable")[:, :top]
    nodes, ranks = np.nonzero(np.take_along_axis(merits, best, 1) >= 0)
    best = best[nodes, ranks]
    own = {"id": given.nodes[rows], "rank": 0, "label": np.array(given.names, object)[columns]}
    found = {"id": nodes, "rank": ranks + 1, "label": np.array(task.columns, object)[best]}
    parts = [
        own | {"probability": 1.0, "status": "given"},
        found | {"probability": chances[nodes, best].round(6), "status": statuses[nodes]},
    ]
    return pd.concat(map(pd.DataFrame, parts)).sort_values("id", kind="stable")


def ranking_table(ids: np.ndarray, scores: Scores, ranks: np.ndarray, given: GivenLabels) -> pd.DataFrame:
    """Where only positives are known: each other node's `score` and `rank`."""
    is_given = np.isin(np.arange(len(ids)), given.nodes)
    columns = {
        "id": ids,
        "prediction": np.array([None, given.names[0]])[is_given.astype(int)],
        "confidence": np.where(is_given, 1, np.nan),
        "status": STATUSES[np.where(is_given, 2, scores.unreached)],
        "score": np.where(is_given, 1, scores.values[:, 1]),
        "rank": np.where(is_given, 0, ranks),
    }
    return pd.DataFrame(columns)


def contradiction_table(task: Task, ids: np.ndarray, held_out: HeldOut, calibration: Calibration) -> pd.DataFrame:
    """The given labels that their held-out scores contradict, the strongest case first."""
    nodes, labels, scores = held_out.nodes, held_out.labels, held_out.decoded(task)
    found = calibration(scores)
    strength = calibration.contradiction(found, labels) * ~scores.unreached if len(nodes) else found.confidence
    rows = np.argsort(-strength, kind="stable")[: np.count_nonzero(strength)]
    columns = {
        "id": ids[nodes[rows]],
        "given": spelled(task, labels[rows]),
        "prediction": spelled(task, found.labels[rows]),
        "confidence": found.confidence[rows].round(6),
    }
    return pd.DataFrame(columns)
