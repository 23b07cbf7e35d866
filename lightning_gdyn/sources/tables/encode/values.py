"""A column's cells as each node's number, vector, category or words."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from lightning_gdyn.sources.tables.cells.numbers import UNKNOWN, Numbers, gaps, read_numbers, require_numbers
from lightning_gdyn.sources.tables.cells.sheet import (
    Column,
    Sheet,
    encoded,
    filled,
    folded,
    matches,
    nulled,
    renumbered,
)
from lightning_gdyn.sources.tables.cells.words import count_words
from lightning_gdyn.sources.tables.encode.nodes import Rows

NUMERIC_TYPES = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean)
FLAGS = {"false": 0.0, "no": 0.0, "true": 1.0, "yes": 1.0}
LIST_OF_FRACTIONS = r"^[\[(\s]*(-?\d+\.\d*(e[-+]?\d+)?[,;\s]+){2}"
WRITTEN_VECTOR = r"^((array|tensor)\()?[\[({]?([-+\d.eE,;|\s]|nan)+[\])}]?\)?$"


@dataclass(frozen=True)
class Values:
    """What a column says of each node.

    Attributes:
        by_node: Numbers [n, k], NaN where blank. For categories and texts, [n, 1]: which one the node has.
        gaps: A mask [n] of the nodes that have a row in which the cell is blank.
        names: The categories, or the words.
        counts: How often each distinct text holds each word.
    """

    by_node: np.ndarray
    gaps: np.ndarray
    names: Sequence[str] = ()
    counts: csr_array | None = None

    @classmethod
    def of(cls, rows: Rows, column: int, by_row: np.ndarray) -> Values:
        """From numbers [rows] or [rows, k]."""
        by_node = rows.gather(column, by_row[:, None] if by_row.ndim == 1 else by_row)
        return cls(by_node, np.isnan(by_node).any(1) & rows.listed)

    @classmethod
    def of_codes(cls, rows: Rows, column: int, codes: np.ndarray, names: Sequence[str]) -> Values:
        """From each row's place among distinct cells, −1 where blank."""
        return replace(cls.of(rows, column, np.where(codes < 0, np.nan, codes)), names=names)

    def codes(self, among: np.ndarray | slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """The places in `among` of the nodes that have a category or a text, and which one each has."""
        codes = self.by_node[among, 0]
        places = np.flatnonzero(~np.isnan(codes)).astype(np.int32)
        return places, codes[places].astype(np.int32)

    def as_categories(self) -> Values:
        """Each distinct number as a category."""
        distinct = np.unique(self.by_node[~np.isnan(self.by_node)])
        codes = np.where(np.isnan(self.by_node), np.nan, np.searchsorted(distinct, self.by_node))
        return Values(codes, self.gaps, [repr(number) for number in distinct.tolist()])


def numbers_or_flags(sheet: Sheet, column: int, decimal: str | None = None) -> Numbers:
    """As `read_numbers`, but a column of true and false, or of yes and no, is one of 1s and 0s."""
    found = read_numbers(sheet, column, decimal)
    if found.words.any() and np.isnan(found.values).all():
        codes, distinct = encoded(sheet.text(column))
        flags = np.array([*(FLAGS.get(folded(cell), np.nan) for cell in distinct[:20].to_pylist()), np.nan])
        if len(distinct) <= 20 and not np.isnan(flags[codes[found.words]]).any():
            return found._replace(values=flags[codes], words=np.zeros_like(found.words))
    return found


def numbers(rows: Rows, column: int, decimal: str | None) -> Values:
    found = numbers_or_flags(rows.sheet, column, decimal)
    require_numbers(rows.sheet, column, found.values, found.words, "Correct it or leave it blank.")
    return Values.of(rows, column, found.values)


def categories(rows: Rows, column: int) -> Values:
    """Cells that differ only in letter case or spaces are one category. `?` and `n/a` are none."""
    codes, distinct = encoded(as_words(rows.sheet, column))
    keys = ["".join(folded(cell).split()) for cell in distinct.to_pylist()]
    names = sorted(key for key in set(keys) if key and not re.fullmatch(UNKNOWN, key))
    number = {name: code for code, name in enumerate(names)}
    return Values.of_codes(rows, column, renumbered(codes, np.array([number.get(key, -1) for key in keys])), names)


def texts(rows: Rows, column: int) -> Values:
    codes, distinct = encoded(as_words(rows.sheet, column))
    counts, words = count_words(distinct)
    return replace(Values.of_codes(rows, column, codes, words), counts=counts)


def is_list(cells: Column) -> bool:
    return pa.types.is_nested(cells.type) and hasattr(cells.type, "value_type")


def as_words(sheet: Sheet, column: int) -> Column:
    """The cells as text, with a space between the items of a list."""
    cells = sheet.columns[column]
    return pc.binary_join(cells.cast(pa.list_(pa.string())), " ") if is_list(cells) else sheet.text(column)


def read_vectors(cells: Column) -> np.ndarray | None:
    """Lists of numbers that are all as long, typed or written as `[0.1, 0.2]`: [rows, k]. `None` for anything else."""
    if cells.type == pa.string():
        written = matches(cells, WRITTEN_VECTOR)
        if not written.any() or not gaps(cells.filter(pa.array(filled(cells) & ~written))).all():
            return None
        cells = nulled(cells, ~written | gaps(cells))
        for separator in ",;|":
            cells = pc.replace_substring(cells, separator, " ")
        cells = pc.ascii_split_whitespace(pc.replace_substring_regex(cells, r"^\w*[\[({]+\s*|[\s\])}]+$", ""))
    elif not is_list(cells) or not any(is_a(cells.type.value_type) for is_a in NUMERIC_TYPES):
        return None
    if len(lengths := pc.list_value_length(cells).drop_null().unique().to_pylist()) == 1 and lengths[0]:
        with contextlib.suppress(pa.ArrowInvalid):
            vectors = np.full((len(cells), lengths[0]), np.nan)
            flat = pc.list_flatten(cells).cast(pa.float64(), safe=False)
            vectors[filled(cells)] = flat.to_numpy().reshape(-1, lengths[0])
            return np.where(np.isinf(vectors), np.nan, vectors)
    return None


def holds_fractions(cells: Column) -> bool:
    """Whether the cells are lists of fractions, whose digits are no words."""
    if is_list(cells):
        return pa.types.is_floating(cells.type.value_type)
    return cells.type == pa.string() and matches(cells, LIST_OF_FRACTIONS).sum() > filled(cells).sum() / 2


def vectors_of_length(rows: Rows, column: int, length: int) -> Values:
    sheet, cells = rows.sheet, rows.sheet.columns[column]
    given = filled(cells) & ~gaps(cells) if cells.type == pa.string() else filled(cells)
    vectors = read_vectors(cells) if given.any() else np.full((len(sheet), length), np.nan)
    if vectors is None or vectors.shape[1] != length:
        sheet.refuse(int(given.argmax()), f"from here on, {sheet.name(column)} needs {length} numbers in each cell.")
    return Values.of(rows, column, vectors)
