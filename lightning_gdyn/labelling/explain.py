"""What is behind one prediction, and the labels that the graph contradicts."""

import logging
from collections.abc import Hashable, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lightning_gdyn.errors import require
from lightning_gdyn.estimators import Fitted, FittedBlend
from lightning_gdyn.estimators.cross_fitting import held_out_scores
from lightning_gdyn.labelling.model import Labelling
from lightning_gdyn.labelling.names import position
from lightning_gdyn.labelling.reasons import Explainer
from lightning_gdyn.labelling.tables import contradiction_table
from lightning_gdyn.runtime.devices import choose_device
from lightning_gdyn.runtime.isolation import isolated
from lightning_gdyn.runtime.quiet import logging_from
from lightning_gdyn.settings import importing_only
from lightning_gdyn.sources.labels import spelled
from lightning_gdyn.stored.checkpoint import checkpoint_in, open_checkpoint, read_checkpoint
from lightning_gdyn.tasks import Regression
from lightning_gdyn.tasks.calibration import CALIBRATIONS

if TYPE_CHECKING:
    from lightning_gdyn.runs import Result


type Run = Result | str | PathLike


@isolated()
def explain(
    fitted: Run, node: str | int, label: str | int | None = None, allow_imports: Sequence[str] | str = ()
) -> pd.DataFrame:
    """The terms S[node, i] · C[i, label] of a score (eq. 7), one for each training node i.

    Args:
        fitted: What `fit` returned, a checkpoint or a run folder: of RP, unclipped LP or any blend.
        node: Its id.
        label: The class, label or quantity whose score is explained; by default the one that is predicted.
        allow_imports: The modules of the plugins that the run names, unless they are imported already.

    Returns:
        `id`, `label` and `contribution` of each training node that has one, the strongest support first. With
        `attrs["start"]` they add up to `attrs["score"]`, before any link such as a softmax. For a blend they come
        through its RP and LP members, and `attrs["members"]` holds what every member adds to the score. For a run
        of `label`, `attrs["reasons"]` holds what raised or lowered the score most, as the rows of `NodeModel.reasons`.
    """
    with importing_only(allow_imports):
        return contributions(*opened(fitted), node, label)


@isolated()
def contradicted(
    fitted: Run, seed: int = 0, accelerator: str = "auto", allow_imports: Sequence[str] | str = ()
) -> pd.DataFrame:
    """The training labels that the rest of the graph contradicts, the strongest case first.

    A blend has its own held-out scores. For another model, each label is predicted by one of four fits to the same
    step, which did not see it.

    Returns:
        `id`, the `given` label, the `prediction` without it, and that prediction's calibrated `confidence`.
    """
    with importing_only(allow_imports):
        return doubts(*opened(fitted, accelerator), seed)


def opened(run: Run, accelerator: str = "auto") -> tuple[Fitted, Labelling | None]:
    """The fitted model of a run, and the labelling around it if it has one."""
    if not isinstance(run, str | PathLike):
        run.require_current()
        return run.model.fitted, getattr(run, "labelling", None)
    checkpoint = read_checkpoint(checkpoint_in(run))
    labelling = Labelling.from_checkpoint(checkpoint) if Labelling.is_in(checkpoint) else None
    device = choose_device(accelerator)
    with logging_from(logging.ERROR):  # The fit has told how the tables are read.
        return open_checkpoint(checkpoint, device), labelling


def doubts(fitted: Fitted, labelling: Labelling | None, seed: int) -> pd.DataFrame:
    if labelling:
        return labelling.contradicted()
    with isolated(seed):
        held_out = held_out_scores(fitted, seed)
    calibration = CALIBRATIONS[fitted.task.kind].fit(held_out.decoded(fitted.task), held_out.labels)
    return contradiction_table(fitted.task, fitted.problem.ids, held_out, calibration)


def explainer_of(fitted: Fitted, labelling: Labelling | None) -> Explainer:
    require(labelling, "Reasons need a run of gdyn label, of version 0.2.0 or later. For this one, give one --node.")
    assert labelling
    assert isinstance(fitted, FittedBlend)
    require(
        fitted.problem.earlier is None,
        "The tables have grown since this labelling. Give the new rows as --new_nodes and --new_edges, or explain the "
        "run that gdyn label --update makes of the tables.",
    )
    return Explainer.of(labelling, fitted.predictor)


def contributions(
    fitted: Fitted, labelling: Labelling | None, node: str | int, label: str | int | None
) -> pd.DataFrame:
    problem, task, attrs = fitted.problem, fitted.task, dict[Hashable, Any]()
    ids, id_type = (labelling.ids, labelling.encoder.id_type) if labelling else (problem.ids, None)
    explainer = explainer_of(fitted, labelling) if labelling else None
    row, class_type = position(ids, id_type, node, "node"), labelling.class_type if labelling else None
    if labelling:
        scores = labelling.scores.at(slice(row, row + 1))
        column, answer = labelling.calibration.leading_column(scores), labelling.rows(problem.ids[[row]], scores)
        attrs = {name: cells.item() for name, cells in answer[["prediction", "confidence"]].dropna(axis=1).items()}
    else:
        column = int(task.decode(fitted.scores(problem.everyone)[row]).argmax())
    column = column if label is None else position(np.array(task.columns), class_type, label, "label")
    if explainer and explainer.model.predicted[row]:
        attrs["reasons"] = explainer.table(explainer.of_known([node], label)).to_dict("records")
    scale, offset = 1.0, 0.0
    if isinstance(task, Regression) and not (isinstance(fitted, FittedBlend) and fitted.logarithmic[column]):
        scale, offset = task.scale[column], task.mean[column]
    parts = fitted.explain(row, column)
    terms, start = scale * parts.terms.double().numpy(force=True), scale * parts.start + offset
    if isinstance(fitted, FittedBlend):
        shares = sorted(fitted.shares(row, column), key=lambda member: -abs(member.share))
        attrs["members"] = {member.name: scale * member.share for member in shares}
    order = np.argsort(-abs(terms) if isinstance(task, Regression) else -terms, kind="stable")
    order = order[terms[order] != 0]
    labels = spelled(task, problem.train.labels.numpy(force=True)[order])
    table = pd.DataFrame({"id": problem.ids[problem.train.ids[order]], "label": labels, "contribution": terms[order]})
    table.attrs = {"label": task.columns[column], "start": start, "score": start + float(terms.sum())} | attrs
    return labelling.typed(table) if labelling else table
