"""Files and data frames, each as a sheet."""

import io
import json
import lzma
import re
import sqlite3
import zipfile
import zlib
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import scipy.sparse
import torch
from python_calamine import CalamineError

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.sources.pyg import host_array, host_features
from lightning_gdyn.sources.tables.cells.sheet import Column, Sheet, blanked, listed, shown
from lightning_gdyn.sources.tables.options import Options, Reading, settled
from lightning_gdyn.sources.tables.paths import CONTAINERS, DATABASES, file_and_part, format_of
from lightning_gdyn.sources.tables.read.arrays import array_frame
from lightning_gdyn.sources.tables.read.containers import read_database, read_workbook
from lightning_gdyn.sources.tables.read.delimited import decode, guess_delimiter, read_delimited
from lightning_gdyn.sources.tables.read.limits import MEMORY_PER_BYTE, require_room, unpacked

DAMAGE = (OSError, EOFError, ValueError, KeyError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
DAMAGE += (sqlite3.Error, pa.ArrowException, CalamineError)  # type: ignore[assignment]


def in_memory(table: Any) -> Any:
    """A polars or Arrow frame as one of pandas, a tensor as an array, a name as a path; anything else as it is."""
    if isinstance(table, str | PathLike):
        return Path(table).expanduser()
    if isinstance(table, torch.Tensor):
        return host_features(table) if table.ndim == 2 else host_array(table)
    if hasattr(table, "__arrow_c_stream__") and not isinstance(table, pd.DataFrame | pd.Series):
        return pa.table(table).to_pandas(types_mapper=pd.ArrowDtype)
    return table


def open_file(path: Path, options: Options, layout: Reading, of_nodes: bool, by_name: bool = False) -> Sheet:
    """The table in a file whose name says its format. A workbook's or database's may have to be found `by_name`."""
    try:
        return replace(_read(path, options, layout, of_nodes, by_name), layout=layout)
    except GdynError:
        raise
    except json.JSONDecodeError as error:
        near = shown(error.doc[max(error.pos - 20, 0) : error.pos + 20])
        raise GdynError(f"{path.name} is not valid JSON near {near} ({error.msg}). Export it again.") from error
    except DAMAGE as error:
        unknown = (
            "a folder must hold only Parquet files" if path.is_dir() else "it is damaged, or not what its name says"
        )
        reason = getattr(error, "strerror", None) or unknown
        raise GdynError(f"Cannot read {path} ({reason}). Check the path and the file.") from error


def _read(path: Path, options: Options, layout: Reading, of_nodes: bool, by_name: bool) -> Sheet:
    title, suffix = path.name, format_of(path)
    if suffix in CONTAINERS:
        return _from_container(path, "nodes" if of_nodes else "edges", by_name, options)
    require_room(MEMORY_PER_BYTE * sum(part.stat().st_size for part in (path, *path.rglob("*.parquet"))), title)
    if path.is_dir() or suffix in (".parquet", ".pq"):
        return from_frame(in_memory(pyarrow.parquet.read_table(path)), title)
    if suffix in (".feather", ".arrow", ".ipc"):
        return from_frame(in_memory(pyarrow.feather.read_table(path)), title)
    if suffix in (".npy", ".npz"):
        array = (np.load if suffix == ".npy" else scipy.sparse.load_npz)(io.BytesIO(unpacked(path)))
        return from_frame(array_frame(array, title.split(".")[0]), title)
    text = decode(unpacked(path), title, options.encoding)
    if suffix in (".json", ".jsonl", ".ndjson"):
        records = json.loads(text) if suffix == ".json" else [*map(json.loads, re.findall(r"\S[^\r\n]*", text))]
        records = records.get("nodes", records) if isinstance(records, dict) else records
        return replace(from_frame(pd.DataFrame(records, dtype=object), title), has_order=False)
    delimiter = options.delimiter or settled(layout, "delimiter", guess_delimiter, text)
    return read_delimited(text, title, delimiter, of_nodes, options.legacy)


def _from_container(path: Path, role: str, by_name: bool, options: Options) -> Sheet:
    file, part = file_and_part(path)
    title = f"{file.name}:{part}" if part else file.name
    if format_of(file) in DATABASES:
        frame, name, names = read_database(file, part, role, by_name)
        sheet = from_frame(frame, title)
    else:
        frame, name, names = read_workbook(file, part, role, by_name, as_seen=options.version > 2)
        sheet = from_frame(frame, title)
        sheet.names = []
    if len(names) > 1 and not part:
        sheet.notes.append(
            f"{file.name}: of {listed(names)}, the {role} are read from {name}; FILE:NAME picks another."
        )
    return sheet


def from_frame(frame: Any, title: str, index_is_id: bool = False) -> Sheet:
    """An index that says something (it is named, or not numbers) becomes the first column."""
    if isinstance(frame, dict | pd.Series):
        frame, index_is_id = pd.Series(frame, name="label").to_frame(), True
    require(
        isinstance(frame, pd.DataFrame), f"The {title} must be a path, a frame or an array, not {type(frame).__name__}."
    )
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
    except pa.ArrowException, OverflowError:  # Cells of several types, or numbers past 64 bits.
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
        return pa.chunked_array([pa.array(column.to_numpy().astype(np.float64, copy=False), from_pandas=True)])
    return column
