"""Cells that hold several labels."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gdyn.sources.tables.cells.sheet import Column, filled, matches
from lightning_gdyn.sources.tables.encode.values import is_list, read_vectors
from lightning_gdyn.sources.tables.options import Options

WRITTEN_LIST = r"""^\[(['"].*['"]|[\d., ]*)\]$"""
UNKNOWN_ENTRY = r"(?i)\b(nan|none|null|na)\b|<na>"


def several_labels(cells: Column, options: Options) -> Column | np.ndarray:
    """The cells as lists if they are written so; or as a matrix, if they are flags of which some are unknown."""
    if options.version > 2 and (flags := _with_unknown_entries(cells)) is not None:
        return flags
    return cells if options.legacy else _as_lists(cells)


def _with_unknown_entries(cells: Column) -> np.ndarray | None:
    """Rows such as [0, 1, NaN] as a matrix [rows, k], if some entries of theirs are unknown."""
    if cells.type == pa.string():
        if not matches(cells, r"^\[").any():
            return None
        cells = pc.replace_substring_regex(cells, UNKNOWN_ENTRY, "nan")
    if (vectors := read_vectors(cells)) is None:
        return None
    unknown = np.isnan(vectors)
    return vectors if unknown[filled(cells)].any() and np.isin(vectors[~unknown], (0, 1)).all() else None


def _as_lists(cells: Column) -> Column:
    """Lists that pandas wrote as `['a', 'b']` become lists again, and rows such as [0, 1, 1] the places of their 1s."""
    are_written = cells.type == pa.string() and 0 < matches(cells, WRITTEN_LIST).sum() == filled(cells).sum()
    vectors = read_vectors(cells) if are_written or is_list(cells) else None
    if vectors is not None and vectors.shape[1] > 2 and np.isin(vectors[filled(cells)], (0, 1)).all():
        return pa.chunked_array([[np.flatnonzero(row == 1).tolist() for row in vectors]], pa.list_(pa.int64()))
    if not are_written or vectors is not None:  # Equally long lists of numbers, such as [0, 10], name classes.
        return cells
    items = pc.replace_substring_regex(cells, r"""^\[ *['"]?|['"]? *\]$""", "")
    lists = pc.split_pattern_regex(items, r"""['"],? *['"]""" if matches(cells, "['\"]").any() else r", *| +")
    return lists if pc.max(pc.list_value_length(lists)).as_py() > 1 else cells
