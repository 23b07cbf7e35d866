"""Working out the task from the labels."""

import numpy as np

from lightning_gdyn.errors import require
from lightning_gdyn.sources.source import Source, class_names
from lightning_gdyn.tasks import Binary, Metric, MultiClass, MultiLabel, Regression, Task
from lightning_gdyn.tasks.task import TaskKind

MAX_CLASSES = 10_000
CLASS_KINDS = ("binary", "multiclass")
LABEL_SEPARATOR = "|"


def labelled(labels: np.ndarray, kind: TaskKind | None) -> np.ndarray:
    """A mask of the nodes that have any label."""
    labels = labels.reshape(len(labels), -1)
    known = ~np.isnan(labels)
    is_quantity = kind == "regression" or (kind is None and labels.dtype.kind == "f")
    return (known if is_quantity else known & (labels >= 0)).any(1)


def guess_kind(labels: np.ndarray) -> TaskKind:
    """Whole-number types are classes, and so are 0s and 1s; other real numbers are quantities."""
    values = labels[~np.isnan(labels)]
    real = labels.dtype.kind == "f"
    if np.isin(values if real else values[values >= 0], (0, 1)).all():
        return "binary" if labels.size == len(labels) else "multilabel"
    return "regression" if real or labels.size > len(labels) else "multiclass"


def canonical(labels: np.ndarray, kind: TaskKind) -> np.ndarray:
    """Class numbers [n] with −1 for unknown, or values [n, c] with NaN for unknown."""
    labels = labels.reshape(len(labels), -1)
    require(not np.isinf(labels).any(), "Some labels are infinite. Mark an unknown label with NaN.")
    if kind == "regression":
        return labels.astype(np.float64)
    if kind == "multilabel":
        require(not ((labels > 0) & (labels != 1)).any(), "A multilabel task needs labels of 0 and 1.")
        return np.where(labels < 0, np.nan, labels).astype(np.float32)
    classes = np.nan_to_num(labels, nan=-1)
    require(labels.shape[1] == 1 and (classes % 1 == 0).all(), f"A {kind} task needs one whole class number per node.")
    return np.maximum(classes[:, 0].astype(np.int64), -1)


def make_task(
    kind: TaskKind, train: np.ndarray, seen: np.ndarray, names: list[str] | None, metric: Metric | None
) -> Task:
    """From the canonical labels of the training nodes, and of all nodes but the test nodes."""
    if kind in CLASS_KINDS:
        require(
            seen.max(initial=0) < MAX_CLASSES,
            f"Class {seen.max(initial=0)} is past the limit of {MAX_CLASSES:,} classes. "
            "Number the classes from 0, or choose the task regression.",
        )
        names = names or class_names(seen)
        require(kind != "binary" or len(names) == 2, f"A binary task has two classes, and this has {len(names)}.")
        return (Binary if kind == "binary" else MultiClass)(names, metric)
    names = names or [str(column) for column in range(train.shape[1])]
    if kind == "multilabel":
        return MultiLabel(names, metric)
    return Regression(names, **standardization(train), metric=metric)


def standardization(train: np.ndarray) -> dict[str, list[float]]:
    """The `mean` and `scale` of each quantity among the training labels [m, c]."""
    known = np.ma.masked_invalid(train)
    scale = known.std(0).filled(1)
    return {"mean": known.mean(0).filled(0).tolist(), "scale": np.where(scale > 0, scale, 1).tolist()}


def in_columns(source: Source, task: Task) -> np.ndarray:
    """The source's labels as `task` numbers them."""
    count = len(source.labels)
    if not labelled(source.labels, source.kind).any():
        return canonical(np.full((count, 1 if task.kind in CLASS_KINDS else task.width), np.nan), task.kind)
    return renumbered(canonical(source.labels, task.kind), source.columns, task)


def renumbered(labels: np.ndarray, names: list[str] | None, task: Task) -> np.ndarray:
    """From the order of `names` to the task's. A class that the task lacks comes last, and such a label is dropped."""
    if not names or task.kind == "regression":
        return labels
    if task.kind == "multilabel":
        return labels[:, [names.index(name) for name in task.columns]]
    numbers = {name: number for number, name in enumerate(dict.fromkeys([*task.columns, *names]))}
    return np.array([*map(numbers.__getitem__, names), -1])[labels]


def spelled(task: Task, labels: np.ndarray, names: list[str] | None = None) -> np.ndarray:
    """Labels or predictions as users write them, [n]: a class's name, names joined by `|`, or the first quantity."""
    words = np.array(names or task.columns, object)
    if task.kind == "multilabel":
        return np.array([LABEL_SEPARATOR.join(words[row]) for row in labels == 1], object)
    return labels[:, 0].copy() if task.kind == "regression" else words[labels]
