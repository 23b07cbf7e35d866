"""Scoring each training label of a fitted model with a fit that did not see it."""

import logging

import numpy as np
import torch

from lightning_gdyn.errors import require
from lightning_gdyn.estimators.fitted import Fitted
from lightning_gdyn.estimators.folds import FOLDS, HeldOut
from lightning_gdyn.estimators.iterative import IterativeEstimator
from lightning_gdyn.estimators.stack.fitted import FittedBlend
from lightning_gdyn.estimators.training_set import TrainingSet
from lightning_gdyn.runtime.quiet import logging_from
from lightning_gdyn.sources import Split


def held_out_scores(fitted: Fitted, seed: int = 0) -> HeldOut:
    """A blend's own held-out scores; for another model, those of four fits that run to the same step."""
    problem, estimator, nodes = fitted.problem, fitted.estimator, fitted.problem.train.ids
    require(len(nodes) >= FOLDS, f"It takes {FOLDS} training labels to check them against each other. Label more.")
    if isinstance(fitted, FittedBlend):
        return fitted.held_out
    require(not getattr(estimator, "start", None), "This RP's start has seen every label. Use a fit without one.")
    steps = {"steps": fitted.step} if isinstance(estimator, IterativeEstimator) else {}
    training = TrainingSet(problem.train, problem.task, seed)
    scores, unreached = torch.empty(len(nodes), problem.task.width, dtype=torch.float64), np.zeros(len(nodes), bool)
    for rows in (training.places[fold.mask] for fold in training.folds.split()):
        others = problem.with_split(Split(np.delete(nodes, rows), nodes[:0], nodes[:0])).with_task(problem.task)
        with logging_from(logging.ERROR):
            model = estimator.with_settings(**steps).as_part(others, max_epochs=fitted.step)
            scores[rows] = model.scores(others.everyone).to(scores)[nodes[rows]]
        if model.unreached is not None:
            unreached[rows] = model.unreached.numpy(force=True)[nodes[rows]]
    return HeldOut(nodes, problem.labels[nodes], scores, unreached)
