"""The ways in which a column becomes features. Each is plain data, so that it can be saved."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from lightning_gdyn.graph.graph import BlockKind
from lightning_gdyn.sources.tables.cells.dates import read_dates
from lightning_gdyn.sources.tables.encode import values as read
from lightning_gdyn.sources.tables.encode.nodes import Rows
from lightning_gdyn.sources.tables.encode.scales import fit_scale, scaled
from lightning_gdyn.sources.tables.encode.values import Values

MAX_CATEGORIES = 10_000
MAX_WORDS = 30_000


class Entries(NamedTuple):
    """The non-zeros of a sparse block."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class Feature(ABC):
    """How the column called `name` becomes a block of the feature matrix."""

    kind: ClassVar[BlockKind]
    name: str

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of columns in the block."""

    @property
    def fences(self) -> tuple[float, ...]:
        """Those of its `FeatureBlock`."""
        return ()

    @abstractmethod
    def read(self, rows: Rows, column: int) -> Values:
        """The column's values in another table."""

    @abstractmethod
    def fit(self, values: Values, seen: np.ndarray) -> Self:
        """The same, with the scales, categories or words of the nodes `seen`."""

    @abstractmethod
    def encode(self, values: Values) -> np.ndarray | Entries:
        """The block [n, width]."""


@dataclass(frozen=True)
class Number(Feature):
    """A scaled number, which is 0 in a gap; then a column that marks the gaps, if there were any.

    Attributes:
        varying: The components that are not constant. A single number has only the component 0.
        scales: The `Scale` of each of those.
        marks_gaps: Whether the last column marks the gaps.
        decimal: The decimal mark, for a later cell such as 1,234 that does not show it.
    """

    kind: ClassVar[BlockKind] = "number"
    varying: list[int] = field(default_factory=list)
    scales: list[list[float]] = field(default_factory=list)
    marks_gaps: bool = False
    decimal: str | None = None

    @property
    def width(self) -> int:
        return len(self.varying) + self.marks_gaps

    @property
    def fences(self) -> tuple[float, ...]:
        if len(self.scales) != 1:
            return ()
        low, high, spread, centre, unit = self.scales[0]
        return (low - centre) / unit, (high - centre) / unit, spread / unit

    def read(self, rows: Rows, column: int) -> Values:
        return read.numbers(rows, column, self.decimal)

    def fit(self, values: Values, seen: np.ndarray) -> Self:
        scales = {index: scale for index, row in enumerate(values.by_node.T) if (scale := fit_scale(row[seen]))}
        marks_gaps = bool(values.gaps[seen].any() and not values.gaps[seen].all())
        return replace(self, varying=list(scales), scales=list(map(list, scales.values())), marks_gaps=marks_gaps)

    def encode(self, values: Values) -> np.ndarray:
        block = np.empty((len(values.by_node), self.width), np.float32)
        block[:, : len(self.varying)] = scaled(values.by_node[:, self.varying], self._scales)
        block[np.isnan(block)] = 0
        block[:, len(self.varying) :] = values.gaps[:, None]
        return block

    @cached_property
    def _scales(self) -> np.ndarray:
        return np.reshape(self.scales, (-1, 5))


@dataclass(frozen=True)
class Date(Number):
    """A date, as a number of seconds."""

    day_first: bool | None = None

    def read(self, rows: Rows, column: int) -> Values:
        dates = read_dates(rows.sheet, column, self.day_first, required=True)
        assert dates
        return Values.of(rows, column, dates.seconds)


@dataclass(frozen=True)
class Vector(Number):
    """A list of `length` numbers, such as an embedding."""

    kind = "vector"
    length: int = 0

    def read(self, rows: Rows, column: int) -> Values:
        return read.vectors_of_length(rows, column, self.length)


@dataclass(frozen=True)
class Category(Feature):
    """One-hot over `names`. A gap, or any other category, is all zeros."""

    kind: ClassVar[BlockKind] = "category"
    names: list[str] = field(default_factory=list)

    @property
    def width(self) -> int:
        return len(self.names)

    def read(self, rows: Rows, column: int) -> Values:
        return read.categories(rows, column)

    def fit(self, values: Values, seen: np.ndarray) -> Self:
        counts = np.bincount(values.codes(seen)[1], minlength=len(values.names))
        return replace(self, names=[values.names[code] for code in commonest(counts, 1, MAX_CATEGORIES)])

    def encode(self, values: Values) -> Entries:
        rows, codes = values.codes()
        columns = self.columns_of(values.names)[codes]
        return Entries(rows[columns >= 0], columns[columns >= 0], np.ones(np.count_nonzero(columns >= 0), np.float32))

    def columns_of(self, names: Sequence[str]) -> np.ndarray:
        """Each name's column, or −1."""
        return np.array([self._column_of.get(name, -1) for name in names], np.int32)

    @cached_property
    def _column_of(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.names)}


@dataclass(frozen=True)
class Code(Category):
    """Numbers that serve as categories, such as postcodes."""

    decimal: str | None = None

    def read(self, rows: Rows, column: int) -> Values:
        return read.numbers(rows, column, self.decimal).as_categories()


@dataclass(frozen=True)
class Text(Category):
    """tf-idf over the words `names`: (1 + log count) · idf, with each row at length 1.

    The words are those in at least two of the m texts but not in all, and idf = 1 + log((1 + m) / (1 + its texts)).
    """

    kind = "text"
    idf: list[float] = field(default_factory=list)

    def read(self, rows: Rows, column: int) -> Values:
        return read.texts(rows, column)

    def fit(self, values: Values, seen: np.ndarray) -> Self:
        assert values.counts is not None
        counts, codes = values.counts, values.codes(seen)[1]
        holds = csr_array((np.ones_like(counts.data), counts.indices, counts.indptr), counts.shape)
        texts_with = np.bincount(codes, minlength=counts.shape[0]) @ holds
        kept = commonest(np.where(texts_with < len(codes), texts_with, 0), 2, MAX_WORDS)
        idf = 1 + np.log((1 + len(codes)) / (1 + texts_with[kept]))
        return replace(self, names=[values.names[word] for word in kept], idf=idf.tolist())

    def encode(self, values: Values) -> Entries:
        assert values.counts is not None
        nodes, codes = values.codes()
        counts = values.counts[codes]
        columns = self.columns_of(values.names)[counts.indices]
        known = columns >= 0
        rows, columns = np.repeat(nodes, np.diff(counts.indptr))[known], columns[known]
        weights = (1 + np.log(counts.data[known], dtype=np.float64)) * self._idf[columns]
        return Entries(rows, columns, (weights / np.sqrt(np.bincount(rows, weights**2))[rows]).astype(np.float32))

    @cached_property
    def _idf(self) -> np.ndarray:
        return np.array(self.idf)


def commonest(counts: np.ndarray, least: int, limit: int) -> np.ndarray:
    """At most `limit` items with a count of `least` or more, ascending. Items that tie go or stay together."""
    beaten = np.partition(counts, -limit - 1)[-limit - 1] if len(counts) > limit else 0
    return np.flatnonzero((counts >= least) & (counts > beaten))
