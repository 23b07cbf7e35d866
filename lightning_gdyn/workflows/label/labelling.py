"""Choose a method, say what to expect of it, and refit it on every label."""

import logging
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from lightning_gdyn.runs import Result
from lightning_gdyn.sources import Dataset, Problem
from lightning_gdyn.tasks import Accuracy
from lightning_gdyn.workflows.label.assessment import Assessment, Estimate, score_of
from lightning_gdyn.workflows.label.calibration import CALIBRATIONS, Calibration
from lightning_gdyn.workflows.label.choice import Trial, best_trial, choice_in_words, try_method
from lightning_gdyn.workflows.label.folds import FOLDS, NOBODY, Folds, Scores, cross_scores, refit
from lightning_gdyn.workflows.label.plan import Plan, make_plan

log = logging.getLogger(__name__)

# With fewer labels, none can be spared to choose or to assess with.
MIN_LABELS = 20
UNVALIDATED_STEPS = 20


@dataclass
class Labelling:
    """All that labelling a graph finds.

    Attributes:
        data: The graph, with the folds' metric, and every label for training.
        known: The labelled nodes, ascending.
        plan: The methods that fit the budget, and those that do not.
        chosen: The best of the `trials`.
        result: It, refitted on every label.
        scores: From that fit, for every node.
        crossed: For the `known` nodes, from fits without them.
        calibration: Learnt from those.
        assessment: Of the held-out nodes; `None` if there were too few labels.
    """

    data: Problem
    known: np.ndarray
    plan: Plan
    chosen: Trial
    result: Result
    scores: Scores
    crossed: Scores | None
    calibration: Calibration
    trials: list[Trial] = field(default_factory=list)
    assessment: Assessment | None = None
    estimates: list[Estimate] = field(default_factory=list)


def label_graph(
    dataset: Dataset, budget: float, families: list[str] | None, seed: int, saving: dict[str, Any], **options: Any
) -> Labelling:
    """`options` go to every fit, and `saving` to the last."""
    dataset, options = _changed(_scorable(dataset), train_fraction=1.0, val_fraction=0.0), options | {"seed": seed}
    data = dataset.problem
    folds = Folds.of(data, np.random.default_rng(seed))
    choosing = data
    plan, known, labels = make_plan(choosing, folds, budget, families), folds.known, data.labels[folds.known]
    calibrated = CALIBRATIONS[data.task.kind]
    if len(known) == data.graph.num_nodes:
        log.warning("Every node has a label, so none is left to infer. If the column is wrong, name it with --label.")
    if len(known) < MIN_LABELS:
        log.warning(
            f"With under {MIN_LABELS} labels, none can be held out: no methods are compared, no score is estimated, "
            "and the confidence is not calibrated. Label more nodes."
        )
        chosen = Trial(plan.methods[0], min(plan.methods[0].steps, UNVALIDATED_STEPS), np.nan)
        result, scores = refit(chosen.method.model, chosen.step, dataset, **options | saving)
        return Labelling(data, known, plan, chosen, result, scores, None, calibrated(scores.at(NOBODY), labels[:0]))

    trials = _compare(choosing, plan, options)
    chosen = best_trial(trials, data.task.metric, plan.validation_labels)
    log.info(f"{choice_in_words(chosen, trials, data.task.metric)} Calibrating it, and refitting on every label.")
    crossed = cross_scores(chosen.method.model, chosen.step, data, folds.parts, **options)
    held_out = np.isin(known, folds.parts[0])
    calibration = calibrated(crossed.at(~held_out), labels[~held_out])
    verdict = calibration(crossed.at(held_out))
    assessment = Assessment(verdict, labels[held_out], calibration.correctness(verdict, labels[held_out]))
    estimates = _estimates(data, assessment, known, _gain(data, plan, chosen, known, crossed), labels[~held_out])
    result, scores = refit(chosen.method.model, chosen.step, dataset, **options | saving)
    calibration = calibrated(crossed, labels)
    return Labelling(data, known, plan, chosen, result, scores, crossed, calibration, trials, assessment, estimates)


def _changed(data: Dataset, **settings: Any) -> Dataset:
    return data.with_settings(**settings).with_source(data.source)


def _scorable(data: Dataset) -> Dataset:
    """ROC-AUC needs both outcomes in each fold, so with fewer examples than that the metric is accuracy."""
    labels = data.source.labels
    if data.metric or data.source.kind not in ("binary", "multilabel"):
        return data
    rarer = np.minimum((labels == 0).sum(0), (labels == 1).sum(0)).max()
    return _changed(data, metric=Accuracy()) if rarer < FOLDS else data


def _compare(data: Problem, plan: Plan, options: dict[str, Any]) -> list[Trial]:
    log.info(f"Validation {data.task.metric.name} on {plan.validation_labels:,} labels:")
    trials = []
    for method in plan.methods:
        trials.append(try_method(method, data, plan.splits, **options))
        log.info(f"  {trials[-1].score:.4f}  {method.name}")
    if plan.left_out:
        log.info(f"A larger --budget would also try: {'; '.join(method.name for method in plan.left_out)}.")
    return trials


def _gain(data: Problem, plan: Plan, chosen: Trial, known: np.ndarray, crossed: Scores) -> float:
    """What the validation nodes gained from a quarter more labels, as the refit will have over the held-out fit."""
    metric = data.task.metric
    rows = [np.searchsorted(known, split.val) for split in plan.splits]
    later = np.mean([score_of(metric, crossed.values[part], data.labels[known[part]]) for part in rows])
    return max(0.0, (later - chosen.score) * metric.sign)


def _estimates(
    data: Problem, assessment: Assessment, known: np.ndarray, gain: float, others: np.ndarray
) -> list[Estimate]:
    """In the task's metric, and in accuracy for two classes or where the held-out labels leave ROC-AUC undefined.

    The baseline comes from the `others` labels.
    """
    task, unlabelled = data.task, data.graph.num_nodes - len(known)
    prior = task.decode(task.encode(torch.from_numpy(others), torch.float32).mean(0)).numpy()
    undefined = np.isnan(score_of(task.metric, assessment.verdict.scores, assessment.labels))
    first, gain = (Accuracy(), 0.0) if undefined else (task.metric, gain)
    metrics = {metric.name: metric for metric in [first, *[Accuracy()] * (task.kind == "binary")]}
    return [assessment.estimate(metric, prior, gain, unlabelled) for metric in metrics.values()]
