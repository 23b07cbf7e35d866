"""The task and the features of version 0.1.0, to the bit, for the checkpoints that were fitted on them."""

import contextlib
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csc_array, hstack, issparse

from lightning_gdyn.errors import require
from lightning_gdyn.graph.graph import HostFeatures
from lightning_gdyn.sources.tables.cells.numbers import STRAY_WORDS, read_numbers
from lightning_gdyn.sources.tables.cells.sheet import encoded, in_order
from lightning_gdyn.sources.tables.encode.nodes import Rows
from lightning_gdyn.sources.tables.encode.scales import SPARSE_SHARE
from lightning_gdyn.sources.tables.encode.values import is_list, read_vectors
from lightning_gdyn.sources.tables.options import Options

LOCAL_DATE = r"^\d{1,4}[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d{2,4}\b"


class LegacyColumn(NamedTuple):
    """Each node's number, or its category's: [n], NaN for a gap."""

    name: str
    values: np.ndarray
    is_category: bool = False


def legacy_is_quantity(labels: np.ndarray) -> bool:
    """Fractions are, and so are whole numbers that neither count up from 0 nor are a few repeated values."""
    distinct = np.unique(labels)
    counts_up = -1 <= distinct[0] <= 1 and distinct[-1] <= 1.5 * len(distinct) + 1
    are_classes = (any if len(distinct) <= 20 else all)((counts_up, len(labels) >= 2 * len(distinct)))
    return bool((distinct != distinct.round()).any() or not are_classes)


def legacy_columns(rows: Rows, columns: list[int], options: Options) -> list[LegacyColumn]:
    sheet = rows.sheet
    skip = {sheet.find(choice, "--skip") for choice in options.skip}
    categorical = {sheet.find(choice, "--categorical") for choice in options.categorical}
    found = []
    for column in columns:
        name, cells = sheet.name(column), sheet.columns[column]
        if column in skip or cells.null_count == len(cells) or (sheet.names and not sheet.names[column]):
            continue
        if pa.types.is_nested(cells.type) or pa.types.is_binary(cells.type):
            vectors = read_vectors(cells) if is_list(cells) else None
            found += [LegacyColumn(name, rows.gather(column, part)) for part in (() if vectors is None else vectors.T)]
        elif column not in categorical and (numbers := _numbers(rows, column)) is not None:
            found.append(LegacyColumn(name, rows.gather(column, numbers)))
        else:
            codes, names = in_order(*encoded(sheet.text(column)))
            repeats = column in categorical or len(names) <= max(20, (codes >= 0).sum() / 2)
            if repeats and (len(names) > 1 or codes.min() < 0):
                found.append(LegacyColumn(name, rows.gather(column, np.where(codes < 0, np.nan, codes)), True))
    return [column for column in found if column.is_category or _varies(column.values[rows.listed])]


def _varies(values: np.ndarray) -> bool:
    return not (values == values[0]).all() and not np.isnan(values).all()


def _numbers(rows: Rows, column: int) -> np.ndarray | None:
    """Numbers and ISO dates. Other dates count as blank."""
    cells, (values, words, _) = rows.sheet.columns[column], read_numbers(rows.sheet, column, currencies=False)
    if words.sum() <= STRAY_WORDS * (words | ~np.isnan(values)).sum():
        return values
    with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        moments = cells if pa.types.is_timestamp(cells.type) else cells.cast(pa.timestamp("us"))
        return moments.cast(pa.int64()).to_numpy().astype(np.float64)
    return values * np.nan if pc.all(pc.match_substring_regex(rows.sheet.text(column), LOCAL_DATE)).as_py() else None


def legacy_matrix(columns: list[LegacyColumn], listed: np.ndarray, seen: np.ndarray) -> HostFeatures:
    """[n, d], with the scales and categories of the nodes `seen`. `listed` marks the nodes that have a row."""
    blocks: list[np.ndarray | csc_array] = []
    for _, values, is_category in columns:
        sample = values[seen][~np.isnan(values[seen])]
        if is_category:
            blocks.append(_one_hot(values, np.unique(sample)))
            continue
        if len(sample) and sample.min() < sample.max():
            scaled, sample = values / abs(sample).max(), sample / abs(sample).max()
            if np.count_nonzero(sample) > SPARSE_SHARE * len(sample) and not ((sample == 0) | (sample == 1)).all():
                scaled = (scaled - sample.mean()) / sample.std()
            blocks.append(np.where(np.isnan(scaled), 0, scaled).astype(np.float32)[:, None])
        if len(sample) and (gaps := np.isnan(values) & listed)[seen].any():
            blocks.append(gaps.astype(np.float32)[:, None])
    require(sum(block.shape[1] for block in blocks), "No feature varies among the training nodes. Label more nodes.")
    if SPARSE_SHARE * sum(block.shape[1] for block in blocks if issparse(block)) > len(blocks):
        return hstack([csc_array(block) for block in blocks]).tocsr()
    return np.ascontiguousarray(np.hstack([b.toarray() if isinstance(b, csc_array) else b for b in blocks]))


def _one_hot(codes: np.ndarray, known: np.ndarray) -> csc_array:
    rows = np.flatnonzero(np.isin(codes, known))
    places = (rows.astype(np.int32), np.searchsorted(known, codes[rows]).astype(np.int32))
    return csc_array((np.ones(len(rows), np.float32), places), (len(codes), len(known)))
