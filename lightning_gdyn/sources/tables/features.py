"""The other columns of the nodes, as features."""

import contextlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csc_array, hstack, issparse

from lightning_gdyn.errors import require
from lightning_gdyn.graph.graph import HostFeatures
from lightning_gdyn.sources.tables.nodes import Nodes
from lightning_gdyn.sources.tables.numbers import read_numbers, require_numbers
from lightning_gdyn.sources.tables.sheet import Column, encoded, filled, in_order

MAX_CATEGORIES = 1000
# A column of numbers with a few words in it is a mistake; with more words than this share, it is categories.
STRAY_WORDS = 0.25
# Columns with fewer non-zeros than this share are not centred, so that counts of words stay sparse.
SPARSE_SHARE = 0.15
LOCAL_DATE = r"^\d{1,4}[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d{2,4}\b"


@dataclass
class Feature(ABC):
    """A column's value for each node, [n], NaN for a gap."""

    kind: ClassVar[str]
    values: np.ndarray

    @abstractmethod
    def encode(self, seen: np.ndarray) -> list[np.ndarray | csc_array]:
        """Blocks [n, k], scaled by and chosen from the nodes `seen` alone."""


@dataclass
class Quantity(Feature):
    """Standardised, with the mean in a gap and a column that marks the `blanks`. Flags and counts keep their zeros."""

    kind = "numeric"
    blanks: np.ndarray

    def encode(self, seen: np.ndarray) -> list[np.ndarray | csc_array]:
        sample = self.values[seen]
        sample = sample[~np.isnan(sample)]
        blocks = [self.blanks] if self.blanks[seen].any() and len(sample) else []
        if len(sample) and sample.min() < sample.max():
            scaled, sample = self.values / abs(sample).max(), sample / abs(sample).max()
            if np.count_nonzero(sample) > SPARSE_SHARE * len(sample) and not ((sample == 0) | (sample == 1)).all():
                scaled = (scaled - sample.mean()) / sample.std()
            blocks.insert(0, np.where(np.isnan(scaled), 0, scaled))
        return [block.astype(np.float32)[:, None] for block in blocks]


class Category(Feature):
    """One-hot. A gap, or a category that no seen node has, is all zeros."""

    kind = "categorical"

    def encode(self, seen: np.ndarray) -> list[np.ndarray | csc_array]:
        known = np.unique(self.values[seen])
        known = known[~np.isnan(known)]
        rows = np.flatnonzero(np.isin(self.values, known))
        places = (rows.astype(np.int32), np.searchsorted(known, self.values[rows]).astype(np.int32))
        return [csc_array((np.ones(len(rows), np.float32), places), (len(self.values), len(known)))]


def feature_matrix(features: list[Feature], seen: np.ndarray) -> HostFeatures:
    """[n, d], sparse where many categories make it so."""
    blocks = [block for feature in features for block in feature.encode(seen)]
    require(sum(block.shape[1] for block in blocks), "No feature varies among the training nodes. Label more nodes.")
    one_hot = sum(block.shape[1] for block in blocks if issparse(block))
    if SPARSE_SHARE * one_hot > len(blocks):
        return hstack([csc_array(block) for block in blocks]).tocsr()
    columns = [(block.toarray() if isinstance(block, csc_array) else block).T for block in blocks]
    return np.ascontiguousarray(np.concatenate(columns).T)


def read_feature(nodes: Nodes, column: int, categorical: bool) -> list[Feature] | str:
    """A column's features, or why it has none."""
    sheet, cells = nodes.sheet, nodes.sheet.columns[column]
    if cells.null_count == len(cells):
        return "empty"
    if sheet.names and not sheet.names[column]:
        return "unnamed"
    if pa.types.is_nested(cells.type) or pa.types.is_binary(cells.type):
        vectors = _vectors(cells)
        return "not numbers or text" if vectors is None else [_quantity(nodes, column, row) for row in vectors.T]
    if not categorical:
        values, words = read_numbers(sheet, column)
        if words.sum() <= STRAY_WORDS * (words | ~np.isnan(values)).sum():
            cure = f"Correct it or leave it blank, or give --categorical or --skip {sheet.flag(column)}."
            require_numbers(sheet, column, values, words, cure)
            varies = not (values == values[0]).all() and not np.isnan(values).all()
            return [_quantity(nodes, column, values)] if varies else "constant"
        with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            moments = cells if pa.types.is_timestamp(cells.type) else cells.cast(pa.timestamp("us"))
            return [_quantity(nodes, column, moments.cast(pa.int64()).to_numpy().astype(np.float64))]
        if pc.all(pc.match_substring_regex(sheet.text(column), LOCAL_DATE)).as_py():
            return "dates not written as 2024-01-31"
    return _category(nodes, column, categorical)


def _quantity(nodes: Nodes, column: int, values: np.ndarray) -> Feature:
    values = nodes.gather(column, values)
    return Quantity(values, np.isnan(values) & nodes.listed)


def _category(nodes: Nodes, column: int, requested: bool) -> list[Feature] | str:
    sheet = nodes.sheet
    codes, values = encoded(sheet.text(column))
    if len(values) == 1 and codes.min() == 0:
        return "constant"
    if not requested and len(values) > max(20, (codes >= 0).sum() / 2):
        return "text that seldom repeats"
    require(
        len(values) <= MAX_CATEGORIES,
        f"{sheet.name(column)} of {sheet.title} has {len(values):,} categories, past the limit of {MAX_CATEGORIES:,}. "
        f"Merge some, or give --skip {sheet.flag(column)}.",
    )
    codes = in_order(codes, values)[0]
    return [Category(nodes.gather(column, np.where(codes < 0, np.nan, codes)))]


def _vectors(cells: Column) -> np.ndarray | None:
    """Lists of numbers that are all as long, such as embeddings: [rows, k]."""
    kind = getattr(cells.type, "value_type", pa.null())
    if not (pa.types.is_floating(kind) or pa.types.is_integer(kind)):
        return None
    lengths = pc.list_value_length(cells).drop_null().unique().to_pylist()
    if len(lengths) > 1:
        return None
    vectors = np.full((len(cells), lengths[0]), np.nan)
    vectors[filled(cells)] = pc.list_flatten(cells).to_numpy().reshape(len(cells) - cells.null_count, lengths[0])
    return vectors
