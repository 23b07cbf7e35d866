"""From the user's labels to the problem that the blend is fitted on."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from lightning_gdyn.errors import require
from lightning_gdyn.estimators.blend.estimator import BUILT_IN
from lightning_gdyn.labelling.options import LabelSettings
from lightning_gdyn.labelling.representation import MIN_LABELS
from lightning_gdyn.labelling.tables import GivenLabels
from lightning_gdyn.sources import Problem, Source, Split, Tables
from lightning_gdyn.sources.labels import canonical, labelled
from lightning_gdyn.tasks import Accuracy, AveragePrecision
from lightning_gdyn.tasks.calibration import CALIBRATIONS, Calibration, Ranking
from lightning_gdyn.tasks.coding import tame_range

log = logging.getLogger(__name__)

NOBODY = np.empty(0, np.int64)
# Where only positives are known, so many other nodes for each of them stand in for negatives, and usually at least
# so many. A handful of positives cannot judge members, so they get fewer, which leaves the blend its prior.
NEGATIVES_PER_POSITIVE, USUAL_NEGATIVES, FEWEST_NEGATIVES = 3, 1500, 16
# A ranking metric needs this many examples of the rarer outcome to say anything.
FEWEST_EXAMPLES = 5
LATEST_SHARE = 0.2


class Setup(NamedTuple):
    """The `problem` to fit, its kind of `calibration`, the `positive` class, the nodes to hold out if not folds, and a
    mask [n] of the nodes of an audit that is large enough to judge by."""

    problem: Problem
    calibration: type[Calibration]
    positive: int | None
    held_out: np.ndarray | None
    audited: np.ndarray | None = None


def given_labels(source: Source) -> GivenLabels:
    assert source.kind
    nodes = np.flatnonzero(labelled(source.labels, source.kind))
    require(len(nodes), "No node has a label. Label some, as gdyn suggest proposes, or name their column with --label.")
    return GivenLabels(nodes, canonical(source.labels[nodes], source.kind), list(source.columns or []))


def set_up(tables: Tables, source: Source, given: GivenLabels, settings: LabelSettings) -> Setup:
    """Every label is for training, but for those of a split column's test nodes, which are only scored."""
    methods = settings.methods or BUILT_IN
    require(
        source.graph.has_features or settings.members or not set(methods).isdisjoint(BUILT_IN),
        f"{' and '.join(methods)} cannot run without node features, and there are none. Try RP or LP.",
    )
    test = np.intersect1d(source.splits[0].test, given.nodes) if source.splits else NOBODY
    train = np.setdiff1d(given.nodes, test, assume_unique=True)
    require(len(train), "Every label is on a test node. Label some of the others, or drop the split column.")
    if source.kind != "regression" and len(given.names) == 1:
        return _ranking(tables, source, train, settings)
    problem = tables.with_source(replace(source, splits=[Split(train, NOBODY, test)])).problem
    positive = _positive_class(problem, settings.positive)
    problem = _with_metric(problem, positive, tables.metric is None)
    if settings.has_threshold:
        require(positive is not None, "A precision or a recall is that of one class. Name it with --positive.")
        require(len(train) >= MIN_LABELS, f"It takes {MIN_LABELS} labels to set a threshold. Label more nodes.")
    if len(given.nodes) == problem.graph.num_nodes:
        log.warning("Every node has a label, so none is left to infer. If the column is wrong, name it with --label.")
    calibration = CALIBRATIONS[problem.task.kind]
    if source.audited is not None and (count := source.audited[train].sum()) >= MIN_LABELS:
        return Setup(problem, calibration, positive, None, source.audited)
    if source.audited is not None:
        log.warning(f"Only {count} audited nodes have a label, and it takes {MIN_LABELS}. So all labels count alike.")
    return Setup(problem, calibration, positive, _nodes_to_hold_out(source, train))


def _ranking(tables: Tables, source: Source, positives: np.ndarray, settings: LabelSettings) -> Setup:
    """Two classes: the known positives, and a random sample of the other nodes.

    If positives were labelled at random, the odds of being a labelled one rank nodes as the odds of being one do
    (Elkan and Noto 2008).
    """
    assert source.columns
    name, others = (
        source.columns[0],
        np.setdiff1d(np.flatnonzero(source.of_same_kind(positives)), positives, assume_unique=True),
    )
    require(len(others), f"Every node is labelled {name!r}, so none is left to rank. Name the labels with --label.")
    require(
        not settings.has_threshold,
        "With only positives known, precision is unknown and no threshold can be set. Drop it.",
    )
    log.warning(
        f"Every label is {name!r}, so the other nodes are ranked by how much they resemble those, and not "
        "classified. If another class was taken for unlabelled, give --missing none."
    )
    count = max(
        min(USUAL_NEGATIVES, 2 * len(positives) ** 3), FEWEST_NEGATIVES, NEGATIVES_PER_POSITIVE * len(positives)
    )
    sample = np.random.default_rng(settings.seed).permutation(others)[:count]
    labels = np.full(source.edges.num_nodes, -1)
    labels[sample], labels[positives] = 0, 1
    split = Split(np.union1d(sample, positives), NOBODY, NOBODY)
    binary = replace(source, labels=labels, kind="binary", columns=[f"not {name}", name], splits=[split])
    problem = tables.with_settings(task=None, metric=AveragePrecision(1)).with_source(binary).problem
    return Setup(problem, Ranking, _positive_class(problem, settings.positive or name), None)


def _positive_class(problem: Problem, name: str | int | None) -> int | None:
    """The number of the class or label that `name`s; by default the rarer of two classes."""
    task, labels = problem.task, problem.labels[problem.split.train]
    if name is None:  # Between two equally common classes the first labelled node decides, and not a name.
        return int(labels[np.bincount(labels)[labels].argmin()]) if task.kind == "binary" else None
    require(task.kind != "regression", "--positive names a class, and these labels are quantities. Drop it.")
    matches = [number for number, column in enumerate(task.columns) if column == str(name)]
    spellings = {str(name).lower(), *(("1", "true") if name == 1 else ("0", "false") if name == 0 else ())}
    matches = matches or [number for number, column in enumerate(task.columns) if column.lower() in spellings]
    require(matches, f"--positive: no training node is {str(name)!r}. Give a class such as {task.columns[-1]!r}.")
    return matches[0]


def _with_metric(problem: Problem, positive: int | None, is_default: bool) -> Problem:
    """The problem under a metric that its labels can be scored by; one that the user chose is checked instead."""
    task, labels = problem.task, problem.labels[problem.split.train]
    metric = task.metric
    if is_default and metric.ranks and np.minimum((labels == 0).sum(0), (labels == 1).sum(0)).max() < FEWEST_EXAMPLES:
        metric = Accuracy()
    if isinstance(metric, AveragePrecision) and metric.positive is None:
        metric = AveragePrecision(positive)
    require(
        task.kind != "regression" or not metric.higher_is_better,
        f"{type(metric).__name__} scores classes, and these labels are quantities. Use RMSE or MAE, or give --task.",
    )
    metric.bind(torch.from_numpy(labels))
    return problem.with_task(
        task.with_settings(metric=metric, **_tame_scale(labels) if task.kind == "regression" else {})
    )


def _tame_scale(labels: np.ndarray) -> dict[str, list[float]]:
    """The mean and scale without any wild labels, which would leave float32 no digits for the others."""
    values = torch.from_numpy(labels).double()
    tame = labels.clip(*tame_range(values, values).numpy())
    scale = np.nanstd(tame, 0)
    is_changed = not np.array_equal(tame, labels, equal_nan=True) and scale.all()
    return {"mean": np.nanmean(tame, 0).tolist(), "scale": scale.tolist()} if is_changed else {}


def _nodes_to_hold_out(source: Source, train: np.ndarray) -> np.ndarray | None:
    """The latest fifth of the labels if nodes have times, or a split column's validation nodes; `None` for folds."""
    if source.times is None:
        val = np.intersect1d(source.splits[0].val, train) if source.splits else NOBODY
        return val if MIN_LABELS <= len(val) < len(train) else None
    times = np.nan_to_num(source.times[train], nan=-np.inf)
    cuts, firsts = np.unique(np.sort(times), return_index=True)
    usable = np.flatnonzero((firsts >= MIN_LABELS) & (len(train) - firsts >= MIN_LABELS))
    require(
        len(usable),
        f"--time needs a time with {MIN_LABELS} labelled nodes before it and {MIN_LABELS} from it on. Label more "
        "nodes, or drop --time and --skip its column.",
    )
    return train[times >= cuts[usable[abs(firsts[usable] - (1 - LATEST_SHARE) * len(train)).argmin()]]]
