"""Matrices of features, arrays of labels and PyG graphs, as frames whose index numbers the nodes."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse

from lightning_gdyn.errors import require
from lightning_gdyn.sources.pyg import FromPyG
from lightning_gdyn.sources.tables.read.limits import require_room
from lightning_gdyn.tasks.task import TaskKind

# A vector is copied a few times as float64 while it is scaled.
BYTES_PER_ENTRY = 48


def is_array(table: Any) -> bool:
    return isinstance(table, np.ndarray) or scipy.sparse.issparse(table)


def is_pyg(graph: Any) -> bool:
    return not isinstance(graph, pd.DataFrame) and hasattr(graph, "edge_index")


def array_frame(array: Any, name: str) -> pd.DataFrame:
    """Values [n] as labels, and a matrix [n, d] as one column of vectors called `name`."""
    require(array.ndim in (1, 2), f"An array of nodes has shape [n] or [n, d], not {list(array.shape)}.")
    return _numbered({"label": array} if array.ndim == 1 else {name: _vectors(array)})


def with_labels(tables: list[Any], labels: Any) -> list[Any]:
    """The tables and the `labels`, which go with the rows of the first table, or else by their own index."""
    values = _labels(labels if is_array(labels) else labels.to_numpy())
    index, first = getattr(labels, "index", None), tables[0] if tables else None
    first = array_frame(first, "x") if is_array(first) else first
    if isinstance(first, pd.DataFrame) and (index is None or is_array(tables[0]) or first.index.equals(index)):
        require(len(values) == len(first), f"There are {len(values):,} labels for {len(first):,} rows. Give one each.")
        return [first.assign(label=values), *tables[1:]]
    return [*tables, pd.DataFrame({"label": values}, index).rename_axis("id")]


def pyg_tables(data: Any, task: TaskKind | None, with_y: bool) -> tuple[Any, pd.DataFrame, TaskKind | None]:
    """A PyG graph's adjacency matrix, its nodes and its task. Where it has masks, a label outside them is unknown."""
    graph = FromPyG(data, task=task)
    source, columns = graph.source, dict[str, Any]()
    if source.features:
        columns["x"] = _vectors(source.features())
    labels, is_known = source.labels, np.ones(len(source.labels), bool)
    if with_y and source.splits:
        columns["split"] = np.full(len(labels), None)
        for part, nodes in source.splits[0]._asdict().items():
            columns["split"][nodes] = part
        is_known = pd.notna(columns["split"])
    kind = task
    if with_y and getattr(data, "y", None) is not None:
        kind, labels = graph.kind, graph.labels
        is_known &= labels >= 0 if labels.ndim == 1 else ~np.isnan(labels).all(1)
        columns["label"] = pd.Series(pd.array(_labels(labels))).where(is_known).array
    return source.edges.incoming.T, _numbered(columns, len(labels)), kind


def _labels(labels: Any) -> Any:
    return _vectors(labels) if labels.ndim == 2 and labels.shape[1] > 1 else labels.ravel()


def _vectors(matrix: Any) -> pd.arrays.ArrowExtensionArray:
    require(matrix.dtype.kind in "biuf", f"A matrix must hold numbers, not {matrix.dtype}. Give a data frame instead.")
    require_room(BYTES_PER_ENTRY * np.prod(matrix.shape, dtype=float), f"a matrix of shape {list(matrix.shape)}")
    dense = np.asarray(matrix.toarray() if scipy.sparse.issparse(matrix) else matrix, np.float64)
    return pd.arrays.ArrowExtensionArray(pa.FixedSizeListArray.from_arrays(dense.ravel(), dense.shape[1]))


def _numbered(columns: dict[str, Any], count: int | None = None) -> pd.DataFrame:
    return pd.DataFrame(columns, None if count is None else range(count)).rename_axis("id")
