"""Fit a blend to the user's labels, calibrate it, and say what to expect of it."""

import logging
import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from lightning_gdyn.errors import require
from lightning_gdyn.estimators import FittedBlend
from lightning_gdyn.estimators.blend.estimator import BUILT_IN
from lightning_gdyn.estimators.checkpoint import checkpoint_of
from lightning_gdyn.estimators.labelling import HeldOutLabels, Labelling
from lightning_gdyn.graph import Placement
from lightning_gdyn.runtime.devices import choose_device, device_sentence
from lightning_gdyn.runtime.isolation import isolated
from lightning_gdyn.settings import describe
from lightning_gdyn.sources import Problem, Tables
from lightning_gdyn.sources.tables.reading import TableSource
from lightning_gdyn.tasks.calibration import CALIBRATIONS, Calibration, Scores
from lightning_gdyn.tasks.calibration.thresholds import PrecisionRecall
from lightning_gdyn.workflows.label.assessment import MIN_LABELS, Assessment, in_class
from lightning_gdyn.workflows.label.problem import (
    given_labels,
    labelling_problem,
    nodes_to_hold_out,
    positive_class,
    with_metric,
)
from lightning_gdyn.workflows.label.settings import LabelSettings
from lightning_gdyn.workflows.label.update import changes, still_held_out, why_afresh

log = logging.getLogger(__name__)


@dataclass
class Outcome:
    """What labelling a graph gives: the model to save, the `fitted` blend inside it, and its `assessment`."""

    labelling: Labelling
    fitted: FittedBlend
    assessment: Assessment

    @property
    def summary(self) -> dict[str, Any]:
        return self.labelling.notes["summary"]


def label_graph(
    tables: Tables, source: TableSource, settings: LabelSettings, accelerator: str, earlier: Labelling | None = None
) -> Outcome:
    """Label the `source` that `tables` gave. With an `earlier` labelling, keep its members, steps and weights."""
    given, device = given_labels(source), choose_device(accelerator)
    problem = labelling_problem(tables, source, given, settings.seed)
    is_ranking = len(given.names) < problem.task.width
    positive = positive_class(problem, given.names[0] if is_ranking and not settings.positive else settings.positive)
    problem = with_metric(problem, positive, tables.metric is None and not is_ranking).to(Placement(device))
    _check(problem, settings, positive, is_ranking)
    log.info(device_sentence(device))
    with isolated(settings.seed):
        chosen = None if is_ranking else nodes_to_hold_out(source, problem.split.train)
        fitted, held_out = _fit(problem, settings, chosen, earlier)
    if not len(held_out.nodes):
        log.warning(
            "The labels are too few to hold any out, so the members have fixed weights, no score is estimated from "
            f"them, and the confidence is not calibrated. Label at least {MIN_LABELS} nodes, and a few of each class."
        )
    assert fitted.unreached is not None
    calibration, notes = (
        _calibration(problem, held_out, settings, positive),
        {"ties": "last", "settings": describe(asdict(settings) | {"methods": settings.methods and settings.families})},
    )
    stored = tables if len(problem.split.test) else tables.with_settings(train_fraction=1.0, val_fraction=0.0)
    labelling = Labelling(
        checkpoint_of(fitted, stored), given, held_out, fitted.unreached.numpy(force=True), calibration, notes
    )
    assessment = Assessment(
        labelling,
        problem,
        timed=source.times is not None,
        shows_skill=fitted.shows_skill,
        bipartite=bool(tables.options.bipartite or any(labelling.encoder.prefixes)),
        has_networks=any(member.weight and member.family not in BUILT_IN for member in fitted.members),
    )
    notes["summary"] = _summary(fitted, assessment, source) | (
        {"update": changes(earlier, labelling, problem)} if earlier else {}
    )
    return Outcome(labelling, fitted, assessment)


def _check(problem: Problem, settings: LabelSettings, positive: int | None, is_ranking: bool) -> None:
    """Refuse, before the work, what cannot be done; and warn of what cannot be done well."""
    families, train = settings.families, problem.split.train
    require(
        problem.graph.has_features or not set(families).isdisjoint(BUILT_IN),
        f"{' and '.join(families)} cannot run without node features, and there are none. Try RP or LP.",
    )
    if settings.has_threshold:
        require(not is_ranking, "With only positives known, precision is unknown and no threshold can be set. Drop it.")
        require(positive is not None, "A precision or a recall is that of one class. Name it with --positive.")
        require(len(train) >= MIN_LABELS, f"It takes {MIN_LABELS} labels to set a threshold. Label more nodes.")
    if is_ranking:
        log.warning(
            f"Every label is {problem.task.columns[1]!r}, so the other nodes are ranked by how much they resemble "
            "those, and not classified. If another class was taken for unlabelled, give --missing none."
        )
        return
    if len(train) + len(problem.split.test) == problem.graph.num_nodes:
        log.warning("Every node has a label, so none is left to infer. If the column is wrong, name it with --label.")


def _fit(
    problem: Problem, settings: LabelSettings, chosen: np.ndarray | None, earlier: Labelling | None
) -> tuple[FittedBlend, HeldOutLabels]:
    blend = settings.blend()
    if earlier and (reason := why_afresh(earlier, problem)):
        log.warning(f"{reason}, so the earlier run's choices are made afresh.")
    elif earlier:
        return blend.refit(problem, earlier.blend["state_dict"]), still_held_out(earlier, problem, chosen)
    fitted = blend.fit(problem, chosen)
    assert fitted.unreached is not None
    # With too few labels the blend judges no member, and its held-out scores are a constant.
    is_judged = any(member.evidence or not math.isnan(member.score) for member in fitted.members)
    rows = slice(None if is_judged else 0)
    nodes, scores = fitted.held_out.nodes[rows], fitted.held_out.scores[rows]
    found = Scores(fitted.task.decode(scores).numpy(force=True), fitted.unreached.numpy(force=True)[nodes])
    return fitted, HeldOutLabels(nodes, problem.labels[nodes], found)


def _calibration(
    problem: Problem, held_out: HeldOutLabels, settings: LabelSettings, positive: int | None
) -> Calibration:
    """Learnt from the held-out labels, with the threshold that gives the wanted precision or recall on them."""
    task, (_, labels, scores) = problem.task, held_out
    calibration: Any = CALIBRATIONS[task.kind].fit(scores, labels, task.metric.balance)
    if positive is None:
        return calibration
    if not settings.has_threshold:
        return replace(calibration, positive=positive)
    name, is_positive = task.columns[positive], in_class(labels, positive)
    require(is_positive.any(), f"No held-out node is {name!r}, so no threshold can be set for it. Label more of them.")
    curve = PrecisionRecall.of(calibration(scores).details[:, positive], is_positive)
    place = curve.at_precision(settings.precision) if settings.precision else curve.at_recall(settings.recall or 1)
    if curve.precision[place] < (settings.precision or 0):
        log.warning(
            f"No threshold reaches a precision of {settings.precision:g} for {name!r}. The most precise is used, "
            f"which reaches {curve.precision[place]:.3f}."
        )
    return replace(calibration, positive=positive, threshold=float(curve.thresholds[place]))


def _summary(fitted: FittedBlend, assessment: Assessment, source: TableSource) -> dict[str, Any]:
    """What `label` returns as `attrs`, and writes as `label.json`."""
    model, expected, shift = assessment.labelling, assessment.expected, assessment.shift
    heaviest = next((member for member in fitted.members if member.weight), None)
    return {
        "method": heaviest.name if heaviest else "constant",
        "step": heaviest and heaviest.step,
        "expected": expected[0].summary() if expected else None,
        "caveat": shift and shift.sentence,
        "validation": {each.name: None if math.isnan(each.score) else each.score for each in fitted.members},
        "weights": {member.name: member.weight for member in fitted.members if member.weight},
        "sources": fitted.sources,
        "positive": None if model.positive is None else model.task.columns[model.positive],
        "threshold": getattr(model.calibration, "threshold", None),
        "cut_offs": assessment.cut_offs(),
        "read": [*source.summary, *source.notes],
    }
