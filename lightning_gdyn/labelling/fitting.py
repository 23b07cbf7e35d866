"""Fit a blend to the user's labels, calibrate it, and say what to expect of it."""

import logging
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lightning_gdyn.errors import require
from lightning_gdyn.estimators import FittedBlend, HeldOut
from lightning_gdyn.estimators.blend.estimator import BUILT_IN
from lightning_gdyn.graph import Placement
from lightning_gdyn.labelling.assessment import MIN_LABELS, Assessment, RankingAssessment, in_class
from lightning_gdyn.labelling.model import Labelling
from lightning_gdyn.labelling.options import LabelSettings
from lightning_gdyn.labelling.problem import Setup, given_labels, set_up
from lightning_gdyn.labelling.update import changes, still_held_out, why_afresh
from lightning_gdyn.runtime.devices import choose_device, device_sentence
from lightning_gdyn.runtime.isolation import isolated
from lightning_gdyn.sources import Problem, Tables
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
    tables: Tables, source: TableSource, settings: LabelSettings, earlier: Labelling | None = None
) -> Outcome:
    """Label the `source` that `tables` gave. With an `earlier` labelling, keep its members, steps and weights."""
    given, device = given_labels(source), choose_device(settings.accelerator)
    setup = set_up(tables, source, given, settings)
    problem = setup.problem.to(Placement(device))
    log.info(device_sentence(device))
    with isolated(settings.seed):
        fitted, held_out = _fit(problem, settings, setup.held_out, earlier)
    if not len(held_out.nodes):
        log.warning(
            "The labels are too few to hold any out, so the members have fixed weights, no score is estimated from "
            f"them, and the confidence is not calibrated. Label at least {MIN_LABELS} nodes, and a few of each class."
        )
    labelling = Labelling.of(fitted, tables, given, held_out, _calibration(setup, held_out, settings))
    assessment = (RankingAssessment if setup.calibration is Ranking else Assessment)(
        labelling,
        problem,
        timed=source.times is not None,
        shows_skill=fitted.shows_skill,
        bipartite=bool(tables.options.bipartite or any(labelling.encoder.prefixes)),
        has_networks=any(member.weight and member.family not in BUILT_IN for member in fitted.members),
    )
    update = {"update": changes(earlier, labelling, problem)} if earlier else {}
    labelling.notes = {"settings": settings.saved(), "summary": _summary(fitted, assessment, source) | update}
    return Outcome(labelling, fitted, assessment)


def _fit(
    problem: Problem, settings: LabelSettings, chosen: np.ndarray | None, earlier: Labelling | None
) -> tuple[FittedBlend, HeldOut]:
    blend = settings.blend()
    if earlier and (reason := why_afresh(earlier, problem)):
        log.warning(f"{reason}, so the earlier run's choices are made afresh.")
    elif earlier:
        return earlier.refit(blend, problem), still_held_out(earlier, problem, chosen)
    fitted = blend.fit(problem, chosen)
    # With too few labels the blend judges no member, and its held-out scores are a constant.
    is_judged = any(member.evidence or not math.isnan(member.score) for member in fitted.members)
    return fitted, fitted.held_out.at(slice(None if is_judged else 0))


def _calibration(setup: Setup, held_out: HeldOut, settings: LabelSettings) -> Calibration:
    """Learnt from the held-out labels, with the threshold that gives the wanted precision or recall on them."""
    task, positive, labels = setup.problem.task, setup.positive, held_out.labels
    scores = held_out.decoded(task)
    calibration: Any = setup.calibration.fit(scores, labels, task.metric.balance)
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
