"""`gdyn explain`: the labelled nodes behind a prediction, and the labels that the graph contradicts."""

import logging
import unicodedata
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from pytorch_lightning.cli import LightningArgumentParser

from lightning_gdyn.errors import require
from lightning_gdyn.runs import Result, evaluate
from lightning_gdyn.runs.command import NO_CHECKPOINT, Command, checkpoint_settings
from lightning_gdyn.runs.result import spelled
from lightning_gdyn.runtime.isolation import isolated
from lightning_gdyn.runtime.output import as_lines, check_output, write_table
from lightning_gdyn.tasks import Regression
from lightning_gdyn.workflows.label.calibration import CALIBRATIONS
from lightning_gdyn.workflows.label.folds import FOLDS, cross_scores, deal
from lightning_gdyn.workflows.label.frames import contradictions

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


@isolated()
def explain(fitted: Result | str | PathLike, node: str | int, label: str | int | None = None) -> "pd.DataFrame":
    """The terms S[node, i] · C[i, label] of RP's or LP's score (eq. 7), one for each training node i.

    Args:
        fitted: What `fit` returned, or a checkpoint.
        node: Its id.
        label: The class, label or quantity whose score is explained; by default the one that scores highest.

    Returns:
        `id`, `label` and `contribution` of each training node that has one, the strongest support first. With
        `attrs["start"]` they add up to `attrs["score"]`, before any link such as a softmax.
    """
    import pandas as pd  # Slow to import, and other commands do without.

    result = _loaded(fitted)
    model, task, ids = result.model, result.model.task, result.data.problem.ids
    row = _position(ids, node, "node")
    column = int(result.scores[row].argmax()) if label is None else _position(np.array(task.columns), label, "label")
    train, (contributions, start) = result.data.train, model.fitted.explain(row, column)
    terms = contributions.double().numpy(force=True)
    if isinstance(task, Regression):
        terms, start = terms * float(task.scale[column]), float(start * task.scale[column] + task.mean[column])
    order = np.argsort(-abs(terms) if isinstance(task, Regression) else -terms, kind="stable")
    order = order[terms[order] != 0]
    labels = spelled(task, train.labels.numpy(force=True)[order])
    table = pd.DataFrame({"id": ids[train.ids[order]], "label": labels, "contribution": terms[order]})
    table.attrs = {"label": task.columns[column], "start": start, "score": start + float(terms.sum())}
    return table


@isolated()
def contradicted(fitted: Result | str | PathLike, seed: int = 0, **trainer_options: Any) -> "pd.DataFrame":
    """The training labels that the rest of the graph contradicts, the strongest case first.

    Each is predicted by one of five fits of the same model, to the same step, that did not see it.

    Returns:
        `id`, the `given` label, the `prediction` without it, and that prediction's calibrated `confidence`.
    """
    result = _loaded(fitted)
    data, known = result.data.problem, result.data.train.ids
    require(len(known) >= FOLDS, f"It takes {FOLDS} training labels to check them against each other. Label more.")
    require(not getattr(result.model, "start", None), "This RP's start has seen every label. Use a fit without one.")
    parts = deal(data, known, FOLDS, np.random.default_rng(seed))
    crossed = cross_scores(result.model, result.model.held_step, data, parts, seed=seed, **trainer_options)
    return contradictions(data, known, crossed, CALIBRATIONS[data.task.kind](crossed, data.labels[known]))


def _loaded(fitted: Result | str | PathLike) -> Result:
    result = fitted if isinstance(fitted, Result) else evaluate(fitted, stage="predict")
    result.require_current()
    return result


def _position(names: np.ndarray, name: str | int, what: str) -> int:
    spellings = [str(name), *(unicodedata.normalize(form, str(name)) for form in ("NFC", "NFD"))]
    texts = names if names.dtype == object else names.astype(str)
    found = np.concatenate([np.flatnonzero(texts == spelling) for spelling in spellings])
    require(len(found), f"There is no {what} {str(name)!r}. Give one such as {str(names[0])!r}, spelled exactly.")
    return int(found[0])


class _Command(Command):
    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--ckpt_path", help="The checkpoint to explain. It gives every setting that no flag does.")
        parser.add_argument("--node", help="Its id. Without it, list the given labels that the graph contradicts most.")
        parser.add_argument("--label", help="Explain the score of this class, not of the one that scores highest.")
        parser.add_argument("--top", type=int, default=10, help="How many rows to print.")
        parser.add_argument("--out", help="Write every row here: CSV, TSV or Parquet.")


def command(name: str, args: list[str]) -> None:
    parsed = _Command(name, checkpoint_settings(name, args) + args)
    config, data, options = parsed.config, parsed.datamodule, parsed.trainer_options
    require(config.ckpt_path, NO_CHECKPOINT.format(name))
    require(config.top >= 1, f"--top must be at least 1, not {config.top}.")
    if config.out:
        check_output(config.out, [config.ckpt_path, *data.input_files])
    result = evaluate(config.ckpt_path, data, model=parsed.model, stage="predict", **options)
    if config.node is None:
        table = contradicted(result, int(config.seed_everything), **options)
        print(f"Fits without them contradict {len(table):,} of the {len(data.train):,} training labels.")
    else:
        table = explain(result, config.node, config.label)
        label, score = table.attrs["label"], table.attrs["score"]
        print(
            f"Node {config.node!r} scores {score:.4g} for {label!r}, from {len(table):,} labelled nodes."
            if len(table)
            else f"No label reaches node {config.node!r}, so it gets the training majority or mean."
        )
    if len(table):
        print(as_lines(table[: config.top]))
    if config.out:
        write_table(table, config.out)
        log.info(f"Wrote {len(table):,} rows to {config.out}.")
