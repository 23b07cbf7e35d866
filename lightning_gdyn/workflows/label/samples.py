"""Reading scikit-learn's samples, which are node ids, against the tables."""

import logging
import unicodedata
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.runtime.quiet import logging_from
from lightning_gdyn.sources import Tables
from lightning_gdyn.sources.source import FeatureBlock
from lightning_gdyn.sources.tables.graphs import GRAPH_SUFFIXES, is_networkx
from lightning_gdyn.sources.tables.opening import format_of
from lightning_gdyn.sources.tables.reading import TableSource
from lightning_gdyn.sources.tables.targets import LABEL_NAMES


def as_text(values: Any) -> list[str]:
    """Ids or classes as the tables spell them: `2.0` is `2`."""
    texts = (
        f"{value:.0f}" if isinstance(value, float) and value.is_integer() else str(value)
        for value in np.asarray(values, object)
    )
    return [unicodedata.normalize("NFC", text.strip()) for text in texts]


def holds_nodes(edges: Any) -> bool:
    """Whether the edges come as a graph, which lists its own nodes."""
    return format_of(Path(edges)) in GRAPH_SUFFIXES if isinstance(edges, str | PathLike) else is_networkx(edges)


def node_numbers(ids: pd.Index, samples: Any) -> np.ndarray:
    """The place among `ids` of each of the `samples`, [m] or [m, 1]."""
    samples = np.asarray(samples, object)
    require(samples.shape[1:] in ((), (1,)), f"X holds node ids, with shape [m] or [m, 1], not {list(samples.shape)}.")
    names = as_text(samples.ravel())
    numbers = ids.get_indexer(names)
    if (numbers < 0).any():
        raise GdynError(
            f"There is no node {names[numbers.argmin()]!r}. Give ids such as {ids[0]!r}; predict_new takes new nodes."
        )
    return numbers


@logging_from(logging.ERROR)  # A search would repeat every note on the tables at each fit.
def source_without_labels(tables: Tables, samples: Any, labels: np.ndarray, name: Any) -> tuple[Tables, TableSource]:
    """The tables, and what they hold, less any column that is the labels themselves.

    As a feature, such a column would give cross-validation the answers. It is the one that the options or `name`
    name, one with a usual name for labels, or one that holds the same values as the `labels` of the `samples`.
    """
    named = tables.options.label
    skipped = [*tables.options.skip, *([] if named in (None, False) else [named])]
    tables = tables.with_settings(label=False, skip=skipped)
    source = tables.source
    nodes, names = node_numbers(pd.Index(source.ids), samples), {*LABEL_NAMES, str(name).lower()}
    copies = {
        block.name
        for block in source.feature_blocks
        if block.name.lower() in names or (len(nodes) == len(labels) and _holds(tables, block, nodes, labels))
    }
    if copies:
        tables = tables.with_settings(skip=[*skipped, *sorted(copies)])
    return tables, tables.source


def _holds(tables: Tables, block: FeatureBlock, nodes: np.ndarray, labels: np.ndarray) -> bool:
    """Whether a column's cells are the labels. It is read as labels only if its features part the nodes as they do."""
    if block.kind not in ("number", "category") or labels.ndim > 1:
        return False
    features = tables.source.graph.host_features()[:, block.columns][nodes]
    keys = (features.toarray() if issparse(features) else features) @ np.sqrt(np.arange(features.shape[1]) + np.pi)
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
