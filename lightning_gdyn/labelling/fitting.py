"""Fit a blend to the user's labels, calibrate it, and say what to expect of it."""

import logging
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from lightning_gdyn.errors import require
from lightning_gdyn.estimators import ClassNames, FittedBlend, HeldOut, KernelBlend
from lightning_gdyn.estimators.blend.estimator import BUILT_IN
from lightning_gdyn.graph import Placement
from lightning_gdyn.labelling.assessment import Assessment, RankingAssessment, in_class
from lightning_gdyn.labelling.edge_choices import advise_on_directions, with_chosen_edges
from lightning_gdyn.labelling.model import Labelling
from lightning_gdyn.labelling.named_classes import NamedClasses
from lightning_gdyn.labelling.options import LabelSettings
from lightning_gdyn.labelling.problem import Setup, given_labels, set_up
from lightning_gdyn.labelling.representation import MIN_LABELS, Representation, wild_labels
from lightning_gdyn.labelling.update import changes, chosen_on, joins_earlier_labels, still_held_out, why_afresh
from lightning_gdyn.runtime.devices import choose_device, device_sentence
from lightning_gdyn.runtime.isolation import isolated
from lightning_gdyn.runtime.processes import ProcessGroup
from lightning_gdyn.runtime.progress import step
from lightning_gdyn.sources import Problem, Tables
from lightning_gdyn.sources.tables.cells.sheet import listed
from lightning_gdyn.sources.tables.stages import TableSource
from lightning_gdyn.tasks.calibration import Calibration, Ranking
from lightning_gdyn.tasks.calibration.thresholds import PrecisionRecall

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
    tables: Tables,
    source: TableSource,
    settings: LabelSettings,
    earlier: Labelling | None = None,
    device: torch.device | None = None,
    processes: ProcessGroup = ProcessGroup(),
) -> Outcome:
    """Label the `source` that `tables` gave. With an `earlier` labelling, keep its members, steps and weights.

    Each of the `processes` makes this call with its own `device`, which by default the settings choose.
    """
    named = NamedClasses.of(source)
    source = named.source
    given, device = given_labels(source), device or choose_device(settings.accelerator)
    is_for_blend = not settings.members and {"LP"} != {*(settings.methods or ())} <= {*BUILT_IN}
    setup = set_up(tables, replace(source, is_for_blend=is_for_blend), given, settings)
    is_afresh = not earlier or why_afresh(earlier, setup.problem)
    problem = (with_chosen_edges(setup.problem) if is_afresh else setup.problem).to(Placement(device))
    log.info(device_sentence(device, processes.size))
    fitted_on = given.nodes[np.isin(given.nodes, problem.split.train)]
    rest = np.setdiff1d(np.flatnonzero(source.of_same_kind(given.nodes)), fitted_on, assume_unique=True)
    with isolated(settings.seed):
        # Known positives lie close together, but so do the unknown ones, which are too few in the rest to show it.
        compared = rest[:0] if setup.calibration is Ranking else rest
        blend = settings.blend(named.members)
        fitted, held_out, count = _fit(problem, blend, setup.held_out, compared, earlier, processes)
    given, held_out = named.without_stand_ins(given, held_out)
    if len(given.nodes) and not len(held_out.nodes):
        log.warning(
            "The labels are too few to estimate a score from, and the confidence is not calibrated. It takes "
            f"{MIN_LABELS} labels in classes that have more than one."
        )
    _name_wild_labels(fitted, held_out)
    if is_afresh and len(held_out.nodes):
        advise_on_directions(setup.problem)
    found = _representation(setup, fitted, held_out, rest, setup.audited)
    labelling = Labelling.of(fitted, tables, given, held_out, _calibration(setup, found, settings))
    rest = np.setdiff1d(rest, given.nodes, assume_unique=True)
    # Test nodes have their copies among the training nodes too, and an audit is known to be random.
    test = problem.split.test[: None if fitted.groups is None and setup.audited is None else 0]
    if len(test):
        assert fitted.unreached is not None
        parts = fitted.known_scores[test].cpu(), fitted.unreached[test].numpy(force=True)
        found = _representation(setup, fitted, HeldOut(test, problem.labels[test], *parts), rest)
    kind = RankingAssessment if setup.calibration is Ranking else Assessment
    assessment = kind(labelling, problem, found, rest, fitted.shows_skill, None if len(test) else fitted.groups)
    update = {"update": changes(earlier, labelling, setup.problem)} if earlier else {}
    assert isinstance(problem.source, TableSource)
    summary = _summary(fitted, assessment, problem.source) | update
    labelling.notes = {"settings": settings.saved(), "summary": summary, "chosen_on": count}
    return Outcome(labelling, fitted, assessment)


def _fit(
    problem: Problem,
    blend: KernelBlend,
    chosen: np.ndarray | None,
    rest: np.ndarray,
    earlier: Labelling | None,
    processes: ProcessGroup,
) -> tuple[FittedBlend, HeldOut, int]:
    """The blend, its held-out labels unless they are too few, and by how many labels its members were chosen."""
    if earlier and (reason := why_afresh(earlier, problem)):
        log.warning(f"{reason}, so the earlier run's choices are made afresh.")
    elif earlier:
        fitted = earlier.refit(blend, problem)
        if not joins_earlier_labels(earlier, fitted):
            return fitted, still_held_out(earlier, problem, chosen), chosen_on(earlier)
        log.warning("New labels lie close to earlier ones, so the earlier run's choices are made afresh.")
    fitted = blend.fit(problem, chosen, rest, processes)
    labels = problem.labels[problem.split.train]
    judged = len(labels) if labels.ndim > 1 else np.sum(np.bincount(labels)[labels] > 1)
    is_enough = judged >= MIN_LABELS and any(not math.isnan(each.score) or each.evidence for each in fitted.members)
    return fitted, fitted.held_out.at(slice(None if is_enough else 0)), len(labels)


def _name_wild_labels(fitted: FittedBlend, held_out: HeldOut) -> None:
    if len(wild := held_out.nodes[wild_labels(fitted, held_out)]):
        named = [f"{fitted.problem.ids[node]} ({fitted.problem.labels[node, 0]:g})" for node in wild]
        log.warning(f"Check the labels of {listed(named)}. They lie far from all others, and count as the nearest.")


@step("Comparing the labelled nodes with the rest")
def _representation(
    setup: Setup, fitted: FittedBlend, held: HeldOut, rest: np.ndarray, audited: np.ndarray | None = None
) -> Representation:
    if setup.calibration is Ranking or not len(held.nodes):
        return Representation.even(held)
    # A network's fits on folds are less sure than its last, on any nodes.
    has_networks = any(
        member.weight and member.family not in (*BUILT_IN, ClassNames.family) for member in fitted.members
    )
    return Representation.of(fitted, held, rest, audited, by_confidence=not has_networks)


def _calibration(setup: Setup, found: Representation, settings: LabelSettings) -> Calibration:
    """Learnt from the held-out labels, with the threshold that gives the wanted precision or recall on them."""
    task, positive, sample = setup.problem.task, setup.positive, found.sample
    scores, labels, kind = sample.decoded(task), sample.labels, setup.calibration
    options = {"ratios": found.ratios} if found.ratios else {}
    calibration: Any = kind.fit(scores, labels, task.metric.balance, **options)
    if positive is None:
        return calibration
    if not settings.has_threshold:
        return replace(calibration, positive=positive)
    name, is_positive = task.columns[positive], in_class(labels, positive)
    require(is_positive.any(), f"No held-out node is {name!r}, so no threshold can be set for it. Label more of them.")
    curve = PrecisionRecall.of(calibration(scores).details[:, positive], is_positive)
    place = curve.at_precision(settings.precision) if settings.precision else curve.at_recall(settings.recall or 1)
    if found.caveat:
        log.warning(f"These labels cannot tell what the threshold for {name!r} will reach on the rest. It is a guess.")
    elif curve.precision[place] < (settings.precision or 0):
        log.warning(
            f"No threshold reaches a precision of {settings.precision:g} for {name!r}. The most precise is used, "
            f"which reaches {curve.precision[place]:.3f}."
        )
    return replace(calibration, positive=positive, threshold=float(curve.thresholds[place]))


def _summary(fitted: FittedBlend, assessment: Assessment, source: TableSource) -> dict[str, Any]:
    """What `label` returns as `attrs`, and writes as `label.json`."""
    model, expected = assessment.labelling, assessment.expected
    heaviest = next((member for member in fitted.members if member.weight), None)
    return {
        "method": heaviest.name if heaviest else "constant",
        "step": heaviest and heaviest.step,
        "expected": expected[0].summary() if expected else None,
        "caveat": assessment.caveat,
        "validation": {each.name: None if math.isnan(each.score) else each.score for each in fitted.members},
        "weights": {member.name: member.weight for member in fitted.members if member.weight},
        "sources": fitted.sources,
        "positive": None if model.positive is None else model.task.columns[model.positive],
        "threshold": getattr(model.calibration, "threshold", None),
        "cut_offs": assessment.cut_offs(),
        "read": [*source.summary, *source.notes],
    }
