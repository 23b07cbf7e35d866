"""Files and data frames, each as a sheet."""

import gzip
import zlib
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import torch
from python_calamine import CalamineError

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.graph.placement import Placement
from lightning_gdyn.runtime.memory import total_bytes
from lightning_gdyn.runtime.output import WORKBOOKS
from lightning_gdyn.sources.tables.delimited import decode, read_delimited
from lightning_gdyn.sources.tables.options import Options
from lightning_gdyn.sources.tables.sheet import Column, Sheet, blanked, folded, listed

# Reading a text file takes about this many times its size.
MEMORY_PER_BYTE = 6


def format_of(path: Path) -> str:
    """The suffix that names a file's format, before any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def in_memory(table: Any) -> Any:
    """A polars or Arrow frame as one of pandas, a tensor as an array, a name as a path; anything else as it is."""
    if isinstance(table, str | PathLike):
        return Path(table).expanduser()
    if isinstance(table, torch.Tensor):
        return table.numpy(force=True)
    if hasattr(table, "__arrow_c_stream__") and not isinstance(table, pd.DataFrame | pd.Series):
        return pa.table(table).to_pandas(types_mapper=pd.ArrowDtype)
    return table


def open_file(path: Path, options: Options, of_nodes: bool) -> Sheet:
    """Text, Parquet, a folder of Parquet files or a workbook."""
    title, suffix = path.name, path.suffix.lower()
    limit = total_bytes(Placement().device) // MEMORY_PER_BYTE
    too_large = f"{title} is over {limit / 1e9:.1f} GB, the most that this machine's memory can read. Use part of it."
    try:
        require(sum(part.stat().st_size for part in (path, *path.rglob("*.parquet"))) <= limit, too_large)
        if path.is_dir() or suffix in (".parquet", ".pq"):
            return from_frame(in_memory(pyarrow.parquet.read_table(path)), title)
        if suffix in WORKBOOKS:
            return _from_workbook(path, "nodes" if of_nodes else "edges")
        with (gzip.open if suffix == ".gz" else open)(path, "rb") as file:
            content = bytearray()
            while block := file.read(1 << 24):
                content += block
                require(len(content) <= limit, too_large)
    except (OSError, EOFError, zlib.error, pa.ArrowException, CalamineError) as error:
        unknown = (
            "a folder must hold only Parquet files" if path.is_dir() else "it is damaged, or not what its name says"
        )
        reason = getattr(error, "strerror", None) or unknown
        raise GdynError(f"Cannot read {path} ({reason}). Check the path and the file.") from error
    text = decode(content, title, options.encoding)
    del content
    return read_delimited(text, title, options.delimiter, of_nodes, options.legacy)


def _from_workbook(path: Path, wanted: str) -> Sheet:
    """The sheet called `wanted`, or else the first, as the text that its CSV would hold."""
    with pd.ExcelFile(path, engine="calamine") as book:
        names = [str(name) for name in book.sheet_names]
        name = next((name for name in names if folded(name) in (wanted, wanted[:-1])), names[0])
        frame = pd.read_excel(book, name, header=None, dtype=object, keep_default_na=False, na_values=[""])
    frame = frame.dropna(axis="columns", how="all").map(lambda cell: str(cell).strip(), na_action="ignore")
    columns = [_column(cells.astype(object)) for _, cells in frame.items()]
    sheet = Sheet(path.name, columns, [], np.arange(1, len(frame) + 1))
    if len(names) > 1:
        sheet.notes.append(f"{path.name}: of the sheets {listed(names)}, the {wanted} are read from {name}.")
    if columns:
        sheet.drop_empty_rows()
    return sheet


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
    if columns:
        sheet.drop_empty_rows()
    return sheet


def _plain(kind: pa.DataType) -> pa.DataType:
    """Arrow has several types of text, and a column of blanks has none."""
    return pa.string() if kind in (pa.large_string(), pa.string_view(), pa.null()) else kind


def _column(values: pd.Series) -> Column:
    try:
        array = pa.array(values, from_pandas=True)
        kind = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
        as_text = isinstance(kind, pa.BaseExtensionType) and not pa.types.is_integer(kind.storage_type)  # As UUIDs.
    except (pa.ArrowException, OverflowError):  # Cells of several types, or numbers past 64 bits.
        as_text = True
    if as_text:
        array = pa.array(values.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True)
    column = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    if pa.types.is_dictionary(column.type):
        chunks = [chunk.dictionary.cast(_plain(column.type.value_type)).take(chunk.indices) for chunk in column.chunks]
        column = pa.chunked_array(chunks, _plain(column.type.value_type))
    if _plain(column.type) == pa.string():
        return blanked(column.cast(pa.string()))
    if pa.types.is_floating(column.type):
        return pa.chunked_array([pa.array(column.to_numpy().astype(np.float64), from_pandas=True)])
    return column
