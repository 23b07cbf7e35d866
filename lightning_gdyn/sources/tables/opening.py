"""Files, data frames, matrices and NetworkX graphs, each as a sheet."""

import gzip
import zlib
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from scipy.sparse import issparse

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.graph.placement import Placement
from lightning_gdyn.runtime.memory import total_bytes
from lightning_gdyn.runtime.output import WORKBOOKS
from lightning_gdyn.sources.tables.delimited import decode, read_delimited
from lightning_gdyn.sources.tables.sheet import Column, Sheet, blanked

# Reading a text file takes about this many times its size.
MEMORY_PER_BYTE = 6


def open_file(path: str | PathLike, encoding: str, delimiter: str | None) -> Sheet:
    title, suffix = Path(path).name, Path(path).suffix.lower()
    require(suffix not in WORKBOOKS, f"{title} is a workbook. Save its sheet as CSV.")
    limit = total_bytes(Placement().device) // MEMORY_PER_BYTE
    too_large = f"{title} is over {limit / 1e9:.1f} GB, the most that this machine's memory can read. Use part of it."
    try:
        require(Path(path).stat().st_size <= limit, too_large)
        with (gzip.open if suffix == ".gz" else open)(path, "rb") as file:
            if suffix in (".parquet", ".pq"):
                return from_frame(pyarrow.parquet.read_table(file).to_pandas(types_mapper=pd.ArrowDtype), title)
            content = bytearray()
            while block := file.read(1 << 24):
                content += block
                require(len(content) <= limit, too_large)
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or "it is damaged, or not what its name says"
        raise GdynError(f"Cannot read {path} ({reason}). Check the path and the file.") from error
    text = decode(content, title, encoding)
    del content
    return read_delimited(text, title, delimiter)


def from_frame(frame: Any, title: str, index_is_id: bool = False) -> Sheet:
    """An index that says something (it is named, or not numbers) becomes the first column."""
    if isinstance(frame, dict | pd.Series):
        frame, index_is_id = pd.Series(frame, name="label").to_frame(), True
    require(isinstance(frame, pd.DataFrame), f"The {title} must be a path or a frame, not {type(frame).__name__}.")
    if index_is_id or any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        names = frame.index.names if any(frame.index.names) or frame.index.nlevels > 1 else "id"
        frame = frame.reset_index(names=names, allow_duplicates=True)
    columns = [_column(values) for _, values in frame.items()]
    sheet = Sheet(title, columns, [str(name) for name in frame.columns], np.arange(1, len(frame) + 1))
    sheet.drop_empty_rows()
    return sheet


def is_networkx(graph: Any) -> bool:
    return hasattr(graph, "is_directed") and hasattr(graph, "adj")


def edge_frame(edges: Any) -> Any:
    """A matrix, a NetworkX graph or pairs as a frame; anything else as it is."""
    if issparse(edges):
        require(edges.shape[0] == edges.shape[1], f"An adjacency matrix is square, and this is {list(edges.shape)}.")
        entries = edges.tocsr().tocoo()
        weights = {} if (entries.data == 1).all() else {"weight": entries.data}
        return pd.DataFrame({"source": entries.row, "target": entries.col} | weights)
    if is_networkx(edges):
        rows = [data | {"source": str(one), "target": str(other)} for one, other, data in edges.edges(data=True)]
        return pd.DataFrame(rows).fillna({"weight": 1})
    return pd.DataFrame(edges) if isinstance(edges, list | np.ndarray) else edges


def node_frame(graph: Any) -> pd.DataFrame:
    """The nodes of a NetworkX graph, with their attributes."""
    return pd.DataFrame([data for _, data in graph.nodes(data=True)], pd.Index(map(str, graph), name="id"))


def _column(values: pd.Series) -> Column:
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Cells of several types, or numbers past 64 bits.
        array = pa.array(values.map(str, na_action="ignore"), pa.string(), from_pandas=True)
    column = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        return blanked(column.cast(pa.string()))
    if pa.types.is_floating(column.type):
        return pa.chunked_array([pa.array(column.to_numpy().astype(np.float64), from_pandas=True)])
    return column
