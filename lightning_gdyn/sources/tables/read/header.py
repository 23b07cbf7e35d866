"""Telling titles and a header from the first rows of data."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from lightning_gdyn.sources.tables.cells.numbers import is_gap, is_number
from lightning_gdyn.sources.tables.cells.sheet import Column, Sheet, counted, filled, folded, plain_name, shown
from lightning_gdyn.sources.tables.options import VERSION, Reading, settled

TOP_ROWS = 12

Row = list[str]


def take_header(sheet: Sheet, *evidence: Any) -> None:
    """Move a text file's header, if it has one, to `sheet.names`, and drop the titles above it.

    Unless the sheet's layout says where they are, `guess_header` does, from the `evidence`.
    """
    if sheet.names:
        return
    found = settled(sheet.layout, "header", guess_header, sheet, *evidence)
    if titles := found["titles"]:
        text = shown(next(filter(None, _top(sheet)[0])))
        sheet.notes.append(f"{sheet.title}: skipped {counted(titles, 'row')} above the table, from {text}.")
    sheet.drop_first(titles)
    if found["names"] == "comment":
        sheet.names = sheet.comment
    elif found["names"] == "row" and len(sheet):
        sheet.names = _top(sheet)[0]
        sheet.drop_first(1)
        _drop_repeats(sheet)


def guess_header(
    sheet: Sheet, keys: Sequence[int], names_it: Callable[[Row], bool], ids: Sequence[Column], version: int = VERSION
) -> Reading:
    """How many rows are `titles`; and whether the columns' `names` are in the next row, in a comment, or nowhere.

    Args:
        sheet: With all its rows.
        keys: The columns that should hold ids.
        names_it: Whether a row, in lower case, holds names that are expected of the header.
        ids: The columns of ids in the other file.
        version: Of the rules. In the first, a row that starts with `#` can only be a title or data.
    """
    top = _top(sheet)

    def names_a_node(index: int) -> bool:
        columns = [*ids, *(sheet.columns[key][index + 1 :] for key in keys)]
        cells = [top[index][key] for key in keys]
        return any(is_number(cell) or any(_holds(column, cell) for column in columns) for cell in cells if cell)

    def is_title(index: int) -> bool:
        first, *rest = top[index]
        return (first.startswith("#") or not any(rest)) and not names_a_node(index)

    def is_banner(index: int) -> bool:
        """A row that names groups of columns leaves gaps, and the next has a name for each column."""
        if len(top) < index + 3 or all(top[index]) or names_a_node(index) or names_a_node(index + 1):
            return False
        return _could_be_names(top[index + 1]) and _reads_as_names(sheet, top, index + 1, keys)

    banners, legacy = version > 2, version == 1
    header = next(
        (index for index, row in enumerate(top) if names_it([*map(folded if legacy else plain_name, row)])), None
    )
    if header is None or any(map(names_a_node, range(header))):
        first = next((index for index in range(len(top)) if not is_title(index)), 0)
        first += banners and is_banner(first)
        header = first if top and not names_a_node(first) and _reads_as_names(sheet, top, first, keys) else None
        if header is None and top and not legacy:
            if top[0] == ["", *map(str, range(len(top[0]) - 1))] and len(top[0]) > 2:  # An unnamed frame's.
                header = 0
            elif first and top[first - 1][0].startswith("#") and _could_be_names(top[first - 1]):
                header = first - 1
            elif not first and sheet.comment and _could_be_names(sheet.comment):
                return {"titles": 0, "names": "comment"}
    if header is not None:
        return {"titles": header, "names": "row"}
    # With no header below it, a lone word is a node without a label.
    return {"titles": next((index for index in range(first) if " " not in top[index][0]), first), "names": None}


def _top(sheet: Sheet) -> list[Row]:
    rows = zip(*(column[:TOP_ROWS].to_pylist() for column in sheet.columns), strict=True)
    return [[cell or "" for cell in row] for row in rows]


def _could_be_names(row: Row) -> bool:
    return all(cell and not is_number(cell) and ":" not in cell for cell in row)


def _holds(column: Column, cell: str) -> bool:
    return pc.index(column, cell).as_py() >= 0


def _reads_as_names(sheet: Sheet, top: list[Row], index: int, keys: Sequence[int]) -> bool:
    """For a row that names no known node: whether it is unlike the rows below it."""
    row = top[index]
    words = [column for column, cell in enumerate(row) if cell and not is_number(cell) and not is_gap(cell)]
    for column in words:
        below = [other[column] for other in top[index + 1 :] if other[column]]
        if below and all(map(is_number, below)):
            return True
    if any(_holds(sheet.columns[column][index + 1 :], row[column]) for column in words):
        return False
    in_use = [column for column, cells in enumerate(sheet.columns) if cells.null_count < len(cells)]
    return not row[keys[0]] or words == in_use


def _drop_repeats(sheet: Sheet) -> None:
    """Files joined end to end repeat their header."""
    repeats = np.ones(len(sheet), bool)
    for column, name in zip(sheet.columns, sheet.names, strict=True):
        repeats &= pc.equal(column, name).fill_null(False).to_numpy() if name else ~filled(column)
        if not repeats.any():
            return
    sheet.notes.append(f"{sheet.at(int(repeats.argmax()))}: skipped {counted(repeats.sum(), 'repeat')} of the header.")
    sheet.keep(~repeats)
