"""Reading scikit-learn's samples, which are node ids, against the tables."""

import logging
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.labelling.names import as_text, places
from lightning_gdyn.runtime.quiet import logging_from
from lightning_gdyn.sources import Tables
from lightning_gdyn.sources.source import FeatureBlock
from lightning_gdyn.sources.tables.cells.names import LABEL_NAMES
from lightning_gdyn.sources.tables.paths import format_of
from lightning_gdyn.sources.tables.read.graphs import GRAPH_SUFFIXES, is_networkx
from lightning_gdyn.sources.tables.stages import TableSource

# A column counts as the labels in another form only on this many nodes, and so many outside the commonest class.
FEWEST_MATCHES, FEWEST_RARE_MATCHES = 20, 5


def holds_nodes(edges: Any) -> bool:
    """Whether the edges come as a graph, which lists its own nodes."""
    return format_of(Path(edges)) in GRAPH_SUFFIXES if isinstance(edges, str | PathLike) else is_networkx(edges)


def as_ids(samples: Any) -> np.ndarray:
    """The ids [m] in `X`, which has the shape [m] or [m, 1]."""
    samples = np.asarray(samples, object)
    is_column = samples.ndim and samples.shape[1:] in ((), (1,))
    require(is_column, f"X holds node ids, with shape [m] or [m, 1], not {list(samples.shape)}.")
    return samples.ravel()


def node_numbers(source: TableSource, ids: np.ndarray) -> np.ndarray:
    assert source.encoder
    assert source.ids is not None
    numbers = places(pd.Index(source.ids), source.encoder.id_type, ids)
    if (numbers < 0).any():
        raise GdynError(f"There is no node {str(ids[numbers.argmin()])!r}. Give ids such as {source.ids[0]!r}.")
    return numbers


@logging_from(logging.ERROR)  # A search would repeat every note on the tables at each fit.
def source_without_labels(tables: Tables, samples: Any, labels: np.ndarray, y: Any) -> tuple[Tables, TableSource]:
    """The tables, and what they hold, less any column that is the labels themselves.

    As a feature, such a column would give cross-validation the answers. It is one that the options or the series or
    frame `y` name, one with a usual name for labels, or one that holds the `labels` of the `samples` in any form.
    """
    named = tables.options.label
    skipped = [*tables.options.skip, *([] if named in (None, False) else [named])]
    tables = tables.with_settings(label=False, skip=skipped)
    source = tables.source
    nodes = node_numbers(source, samples)
    names = {*LABEL_NAMES, *(str(name).lower() for name in getattr(y, "columns", [getattr(y, "name", "")]))}
    copies = {
        block.name
        for block in source.feature_blocks
        if block.kind != "summary" and (block.name.lower() in names or _holds(tables, block, nodes, labels))
    }
    if copies:
        tables = tables.with_settings(skip=[*skipped, *sorted(copies)])
    return tables, tables.source


def _holds(tables: Tables, block: FeatureBlock, nodes: np.ndarray, labels: np.ndarray) -> bool:
    """Whether a column is the labels: as they are, under other names, on another scale, or as one of several flags."""
    features = tables.source.graph.host_features()[:, block.columns][nodes]
    keys = (features @ np.sqrt(np.arange(features.shape[1]) + np.pi)).round(9)  # One number for each distinct cell.
    if labels.ndim > 1:
        return any(_pair_up(keys, each) for each in (np.unique(labels, axis=0, return_inverse=True)[1], *labels.T))
    if _pair_up(keys, labels) or (labels.dtype.kind in "iuf" and _move_together(keys, labels)):
        return True
    return block.kind in ("number", "category") and _has_equal_cells(tables, block, nodes, keys, labels)


def _pair_up(keys: np.ndarray, labels: np.ndarray) -> bool:
    """Whether each label that repeats has a key of its own, on too many nodes for that to be chance."""
    pairs = pd.DataFrame({"key": keys, "label": labels.ravel()})
    pairs = pairs[pairs["label"].duplicated(keep=False)]
    counts = pairs["label"].value_counts()
    is_enough = len(pairs) >= FEWEST_MATCHES and len(pairs) - counts.max() >= FEWEST_RARE_MATCHES
    return bool(is_enough and len(counts) == pairs["key"].nunique() == len(pairs.drop_duplicates()))


def _move_together(keys: np.ndarray, labels: np.ndarray) -> bool:
    """Whether many distinct keys only rise or only fall with the labels, as a price does with its logarithm."""
    steps = np.diff(keys[np.argsort(labels)])
    is_fine = np.count_nonzero(steps) >= max(FEWEST_MATCHES, len(np.unique(labels)) / 2)
    return bool(is_fine and ((steps >= 0).all() or (steps <= 0).all()))


def _has_equal_cells(
    tables: Tables, block: FeatureBlock, nodes: np.ndarray, keys: np.ndarray, labels: np.ndarray
) -> bool:
    """The column is read as labels only if its `keys` part the nodes as the labels do."""
    if pd.Series(keys).groupby(labels).nunique().max() > 1 or 2 * len(np.unique(keys)) <= len(pd.unique(labels)):
        return False
    try:
        other = tables.with_settings(label=block.name, missing="none").source
    except GdynError:
        return False
    if other.kind == "regression":
        return labels.dtype.kind in "iuf" and np.allclose(other.labels[nodes], labels)
    cells = np.array([*(other.columns or []), ""])[other.labels[nodes]] if other.labels.ndim == 1 else []
    return [cell.lower() for cell in cells] == [text.lower() for text in as_text(labels)]
