"""A table's cells, with what is needed to point at one in a message."""

import re
import shlex
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gdyn.errors import GdynError, require

type Column = pa.ChunkedArray


@dataclass
class Sheet:
    """Columns of equal length. A blank cell is null.

    Attributes:
        title: The file's name.
        columns: Text, if they come from a text file.
        names: The header; empty if there is none, or until it has been found.
        rows: Each row's number in the file, as a spreadsheet shows it.
        decimal: The decimal mark that the user gave, or that the file shows.
        notes: What was skipped or assumed, for the user to read.
        above: The first cell of each row that was skipped for its number of cells, by the row's number.
        heading: The first line that was skipped above the rows.
        comment: The cells of a comment just above the rows, if it has as many as they do. It may be their header.
        parts: For tables that were joined, each one's title and number of rows.
        index: A frame's index, if it is not among the columns.
        has_order: Whether the order of the columns means anything. That of JSON's keys does not.
        layout: The part of the reading that says how the file is written.
    """

    title: str
    columns: list[Column]
    names: list[str]
    rows: np.ndarray
    decimal: str | None = None
    notes: list[str] = field(default_factory=list)
    above: dict[int, str] = field(default_factory=dict)
    heading: str = ""
    comment: list[str] = field(default_factory=list)
    parts: list[tuple[str, int]] = field(default_factory=list)
    index: np.ndarray | None = None
    has_order: bool = True
    layout: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def stem(self) -> str:
        """What the table is called: `orders` for `orders.csv.gz` or `shop.db:orders`."""
        return self.title.partition(":")[2] or self.title.split(".")[0]

    def name(self, column: int) -> str:
        return (self.names and self.names[column]) or f"column {column + 1}"

    def flag(self, column: int) -> str:
        """What to type to choose the column."""
        return shlex.quote((self.names and self.names[column]) or str(column + 1))

    def choice(self, column: int) -> str:
        """What `find` finds the column by: its name, unless that is blank or shared."""
        name = self.name(column)
        return name if self.names.count(name) == 1 else f"column {column + 1}"

    def named(self, names: Iterable[str]) -> int | None:
        """The first column that has one of `names`, in any letter case and after any `#`, `~` or `:`."""
        header = [plain_name(name) for name in self.names]
        return next((header.index(plain_name(name)) for name in names if plain_name(name) in header), None)

    def lookup(self, *choices: str | int | None) -> int | None:
        """The column of the first of these names or numbers that the sheet has."""
        for choice in (str(choice) for choice in choices if choice is not None):
            column = self.names.index(choice) if choice in self.names else self.named([choice])
            if column is not None or (column := self.numbered(choice)) is not None:
                return column
        return None

    def find(self, choice: str | int, option: str) -> int:
        """The column with this name, or this number: from 1, or from −1 backwards."""
        choice = str(choice)
        matches = [column for column, name in enumerate(self.names) if name == choice]
        matches = matches or [
            column for column, name in enumerate(self.names) if plain_name(name) == plain_name(choice)
        ]
        require(len(matches) < 2, f"{self.title} has {len(matches)} columns named {choice}. Give {option} a number.")
        if (column := matches[0] if matches else self.numbered(choice)) is not None:
            return column
        found = f"Its columns are {listed(self.names, 12)}" if self.names else "It has no header"
        raise GdynError(
            f"{self.title} has no column {choice}. {found}: give {option} a name, "
            f"or a number from 1 to {len(self.columns)}."
        )

    def required(self, name: str | int | None) -> int:
        """The column that a fitted model reads by this name."""
        if (column := self.lookup(name)) is None:
            found = f"Its columns are {listed(self.names, 12)}" if self.names else "It has no header"
            raise GdynError(f"{self.title} has no column {name}, which the model reads. {found}: add that one.")
        return column

    def find_all(self, choices: Sequence[str | int], option: str) -> list[int]:
        """The column of each choice. Names that hold commas may have been cut there, or several not cut yet."""
        if None not in map(self.lookup, choices):
            return [self.find(choice, option) for choice in choices]
        pieces, found = [piece.strip() for choice in choices for piece in str(choice).split(",")], []
        whole = {tuple(map(folded, name.split(","))): name for name in self.names}
        while pieces:
            keys = (tuple(map(folded, pieces[:count])) for count in range(len(pieces), 1, -1))
            key = next((key for key in keys if key in whole), None)
            found.append(self.find(whole[key] if key else pieces[0], option))
            del pieces[: len(key) if key else 1]
        return found

    def numbered(self, choice: str) -> int | None:
        choice = choice.removeprefix("column ")
        if not (is_position(choice) and 0 < abs(int(choice)) <= len(self.columns)):
            return None
        return int(choice) - 1 if int(choice) > 0 else len(self.columns) + int(choice)

    def text(self, column: int) -> Column:
        is_nested = pa.types.is_nested(self.columns[column].type)
        require(not is_nested, f"{self.name(column)} of {self.title} holds lists or records. Give one value per cell.")
        return as_text(self.columns[column])

    def cell(self, row: int, column: int) -> str:
        return shown(str(self.columns[column][int(row)].as_py()))

    def keep(self, mask: np.ndarray) -> None:
        if not mask.all():
            arrow_mask = pa.array(mask)
            self.columns, self.rows = [column.filter(arrow_mask) for column in self.columns], self.rows[mask]

    def drop_first(self, count: int) -> None:
        self.columns, self.rows = [column[count:] for column in self.columns], self.rows[count:]

    def drop_empty_rows(self) -> None:
        if all(column.null_count for column in self.columns):
            self.keep(np.logical_or.reduce([filled(column) for column in self.columns]))

    def at(self, row: int) -> str:
        title = self.title
        if self.parts:
            part = np.searchsorted(np.cumsum([rows for _, rows in self.parts]), row % len(self), "right")
            title = self.parts[part][0]
        return f"{title}, row {self.rows[row]}"

    def refuse(self, row: int, problem: str) -> NoReturn:
        raise GdynError(f"{self.at(row)}: {problem}")


def filled(column: Column) -> np.ndarray:
    return column.is_valid().to_numpy(zero_copy_only=False)


def matches(text: Column, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def as_text(column: Column) -> Column:
    """Typed cells as they would be typed: 8.0 is 8. An empty text is blank."""
    if pa.types.is_floating(column.type) and pc.all(pc.equal(pc.floor(column), column)).as_py():
        column = column.cast(pa.int64()) if pc.max(pc.abs(column)).as_py() < 2**53 else column
    return column if column.type == pa.string() else column.cast(pa.string())


def nulled(cells: Column, where: Column | np.ndarray) -> Column:
    """Null where the mask holds. `if_else` would corrupt sliced text in pyarrow 18."""
    mask = where if isinstance(where, np.ndarray) else where.fill_null(True).to_numpy(zero_copy_only=False)
    return cells.take(pa.array(np.arange(len(cells)), mask=mask))


def blanked(text: Column) -> Column:
    """Empty texts made null."""
    empty = pc.equal(text, "")
    return nulled(text, empty) if pc.any(empty).as_py() else text


def encoded(text: Column) -> tuple[np.ndarray, pa.Array]:
    """Each cell's number [rows], −1 if blank, and the distinct texts. An accent is the same composed or not."""
    chunks = pc.dictionary_encode(text).chunks
    if not chunks:
        return np.empty(0, np.int32), pa.array([], pa.string())
    codes = np.concatenate([chunk.indices.fill_null(-1).to_numpy() for chunk in chunks])
    values = chunks[-1].dictionary
    if pc.all(pc.string_is_ascii(values), min_count=0).as_py():
        return codes, values
    composed = pa.array([unicodedata.normalize("NFC", value) for value in values.to_pylist()]).dictionary_encode()
    merged = composed.indices.to_numpy()
    return renumbered(codes, merged), values.take(np.unique(merged, return_index=True)[1])


def in_order(codes: np.ndarray, values: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """The same, numbered in sorted order, so that the order of rows does not matter. Whole numbers sort by size."""
    keys = {"length": pc.binary_length(values)} if pc.all(pc.ascii_is_decimal(values)).as_py() else {}
    keys["text"] = pc.utf8_normalize(values, "NFD")
    order = pc.sort_indices(pa.table(keys), [(key, "ascending") for key in keys]).to_numpy()
    return renumbered(codes, np.argsort(order)), values.take(order)


def renumbered(codes: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """`numbers[codes]`, where −1 stays −1."""
    return np.r_[numbers, -1].astype(np.int32)[codes]


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()


def plain_name(name: str) -> str:
    return folded(name).lstrip("#~: ") or folded(name)


def name_words(name: str) -> list[str]:
    """The words of a column's name, in lower case: `user` and `id` for `userId` or `user_id`."""
    return re.findall(r"[^\W\d_]+|\d+", folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def is_position(choice: str | int) -> bool:
    return str(choice).removeprefix("column ").removeprefix("-").isdecimal()


def shown(text: str) -> str:
    """A user's text in a message: quoted, short and on one line."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def listed(names: list[str], limit: int = 6) -> str:
    head = ", ".join(name if name.isprintable() and len(name) <= 60 else shown(name) for name in names[:limit])
    return head + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
