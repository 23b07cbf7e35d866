"""Scoring each training label with a fit that did not see it."""

import logging

import numpy as np

from lightning_gdyn.errors import require
from lightning_gdyn.estimators import Fitted, FittedBlend
from lightning_gdyn.estimators.iterative import IterativeEstimator
from lightning_gdyn.labelling.tables import HeldOutLabels
from lightning_gdyn.runtime.quiet import logging_from
from lightning_gdyn.sources import Split
from lightning_gdyn.tasks.calibration import Scores

FOLDS = 5


def held_out_labels(fitted: Fitted, rng: np.random.Generator) -> HeldOutLabels:
    """A blend's own held-out scores; for another model, those of five fits that run to the same step."""
    problem, estimator, nodes = fitted.problem, fitted.estimator, fitted.problem.train.ids
    require(len(nodes) >= FOLDS, f"It takes {FOLDS} training labels to check them against each other. Label more.")
    if isinstance(fitted, FittedBlend):
        nodes, values = fitted.held_out
        scores = Scores(fitted.task.decode(values).numpy(force=True), np.zeros(len(nodes), bool))
        return HeldOutLabels(nodes, problem.labels[nodes], scores)
    require(not getattr(estimator, "start", None), "This RP's start has seen every label. Use a fit without one.")
    steps = {"steps": fitted.step} if isinstance(estimator, IterativeEstimator) else {}
    labels, order = problem.labels[nodes], rng.permutation(len(nodes))
    if labels.ndim == 1:  # Each class is spread evenly over the folds. Its place comes from the draw, not its name.
        classes, first = np.unique(labels[order], return_index=True)
        order = order[np.argsort(first[np.searchsorted(classes, labels[order])], kind="stable")]
    scores = Scores(np.empty((len(nodes), fitted.task.width)), np.zeros(len(nodes), bool))
    for rows in (order[fold::FOLDS] for fold in range(FOLDS)):
        others = problem.with_split(Split(np.delete(nodes, rows), nodes[:0], nodes[:0]))
        with logging_from(logging.ERROR):
            model = estimator.with_settings(**steps).as_part(others, max_epochs=fitted.step)
            scores.values[rows] = model.task.decode(model.scores(others.everyone)).numpy(force=True)[nodes[rows]]
        if model.unreached is not None:
            scores.unreached[rows] = model.unreached.numpy(force=True)[nodes[rows]]
    return HeldOutLabels(nodes, labels, scores)
