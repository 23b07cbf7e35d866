"""The columns that say in which part of the split each node is, when it came, and whether it was audited."""

import numpy as np
import pyarrow as pa

from lightning_gdyn.errors import require
from lightning_gdyn.sources.splits import Split
from lightning_gdyn.sources.tables.cells.dates import read_dates
from lightning_gdyn.sources.tables.cells.names import PARTS
from lightning_gdyn.sources.tables.cells.numbers import gaps, read_numbers, require_numbers
from lightning_gdyn.sources.tables.cells.sheet import Sheet, encoded, filled, folded, matches
from lightning_gdyn.sources.tables.encode.nodes import Nodes


def parts_of_rows(sheet: Sheet, column: int) -> np.ndarray:
    """0, 1 or 2 for train, val or test; NaN for a blank, and −1 for anything else."""
    codes, values = encoded(sheet.text(column))
    return np.array([*(PARTS.get(folded(value), -1) for value in values.to_pylist()), np.nan])[codes]


def read_split(nodes: Nodes, column: int) -> Split:
    sheet, parts = nodes.sheet, parts_of_rows(nodes.sheet, column)
    if (parts == -1).any():
        row = int((parts == -1).argmax())
        sheet.refuse(row, f"{sheet.cell(row, column)} is not a split. Write train, val or test, or leave it blank.")
    parts = nodes.gather(column, parts)
    return Split(*(np.flatnonzero(parts == part) for part in range(3)))


def read_times(nodes: Nodes, column: int, day_first: bool | None) -> tuple[np.ndarray, bool | None]:
    """Each node's number, or the seconds since 1970 of its date, [n]; and whether the dates start with the day."""
    sheet = nodes.sheet
    require(
        not pa.types.is_nested(sheet.columns[column].type), f"{sheet.name(column)} holds lists, and --time needs times."
    )
    times, words, _ = read_numbers(sheet, column)
    if words.any() and (dates := read_dates(sheet, column, day_first)):
        times, day_first = dates
    else:
        require_numbers(sheet, column, times, words, "--time needs a number, a date or a blank in each row.")
    return nodes.gather(column, times), day_first


def read_audit(nodes: Nodes, column: int) -> np.ndarray:
    """A mask [n] of the nodes that were drawn at random. A blank says no."""
    sheet = nodes.sheet
    cells = sheet.text(column)  # Each of several tables may say it in its own way.
    is_drawn = matches(cells, r"(?i)^(true|yes|1([.,]0+)?)$")
    if (bad := filled(cells) & ~(is_drawn | gaps(cells) | matches(cells, r"(?i)^(false|no|0([.,]0+)?)$"))).any():
        row = int(bad.argmax())
        sheet.refuse(row, f"--audit needs yes, no or a blank in each row, and finds {sheet.cell(row, column)}.")
    return nodes.gather(column, np.where(is_drawn, 1, np.nan)) == 1
