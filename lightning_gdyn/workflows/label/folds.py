"""Holding out labels, and scoring each with a fit that did not see it."""

import gc
import logging
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lightning_gdyn.models import GraphModel, TrainedModel
from lightning_gdyn.runs import Result, fit
from lightning_gdyn.runtime.quiet import logging_from
from lightning_gdyn.sources import Problem, Split
from lightning_gdyn.sources.labels import labelled

FOLDS = 5
NOBODY = np.empty(0, np.int64)
# From this many edges, a finished fit's matrices are worth a pass of the garbage collector.
LARGE_GRAPH = 1_000_000


class Scores(NamedTuple):
    """Some nodes' scores [k, c], in the labels' units, and a mask [k] of those that no label reached."""

    values: np.ndarray
    unreached: np.ndarray

    @classmethod
    def of(cls, result: Result) -> "Scores":
        values, unreached = result.scores.numpy(), getattr(result.model, "unreached", None)
        return cls(values, np.zeros(len(values), bool) if unreached is None else unreached.numpy(force=True))

    def at(self, rows: np.ndarray | slice) -> "Scores":
        return Scores(self.values[rows], self.unreached[rows])


@dataclass
class Folds:
    """The labelled nodes, in parts.

    Attributes:
        known: All of them, ascending.
        parts: The first takes no part in the choice of a method.
        trials: Training and validation nodes, from the other parts.
    """

    known: np.ndarray
    parts: list[np.ndarray]
    trials: list[Split]

    @classmethod
    def of(cls, data: Problem, rng: np.random.Generator) -> "Folds":
        """Fifths, unless the user's own split names the test or validation nodes."""
        known = np.flatnonzero(labelled(data.labels, data.task.kind))
        given = data.source.splits[0] if data.source.splits else Split(NOBODY, NOBODY, NOBODY)
        given = Split(*(np.intersect1d(part, known) for part in given))
        held_out = given.test if len(given.test) else deal(data, np.setdiff1d(known, given.val), FOLDS, rng)[0]
        rest = np.setdiff1d(known, held_out)
        parts = deal(data, rest, FOLDS - 1, rng)
        trials = [Split(np.setdiff1d(rest, val), val, NOBODY) for val in ([given.val] if len(given.val) else parts)]
        return cls(known, [held_out, *parts], trials)


def deal(data: Problem, nodes: np.ndarray, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """`nodes` in `count` random parts, with each class spread evenly over them."""
    nodes = rng.permutation(nodes)
    if data.labels.ndim == 1:
        nodes = nodes[np.argsort(data.labels[nodes], kind="stable")]
    return [np.sort(nodes[part::count]) for part in range(count)]


def fit_quietly(model: GraphModel, data: Any, save: bool = False, **options: Any) -> Result:
    if data.graph.edges.incoming.nnz > LARGE_GRAPH:
        gc.collect()  # A Trainer and its model refer to each other.
    with logging_from(logging.ERROR):
        return fit(model, data, test=False, save=save, **options)


def refit(model: GraphModel, step: int, data: Any, **options: Any) -> tuple[Result, Scores]:
    """Fit a copy of `model` for `step` steps, with no need of validation nodes, and score every node."""
    if isinstance(model, TrainedModel):
        model, options["max_epochs"] = model.with_settings(), step
    else:
        model = model.with_settings(steps=step)
    result = fit_quietly(model, data, **options)
    with logging_from(logging.ERROR):
        return result, Scores.of(result)


def cross_scores(model: GraphModel, step: int, data: Problem, parts: list[np.ndarray], **options: Any) -> Scores:
    """Scores of the nodes of all `parts`, ascending, each from a fit on the other parts."""
    known = np.sort(np.concatenate(parts))
    scores = []
    for part in parts:
        others = data.with_split(Split(np.setdiff1d(known, part), NOBODY, NOBODY))
        scores.append(refit(model, step, others, **options)[1].at(part))
    return Scores(*map(np.concatenate, zip(*scores, strict=True))).at(np.argsort(np.concatenate(parts)))
