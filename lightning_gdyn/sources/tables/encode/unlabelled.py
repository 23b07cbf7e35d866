"""Tables in which no node has a label yet."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gdyn.sources.tables.cells.names import LABEL_NAMES
from lightning_gdyn.sources.tables.cells.numbers import UNKNOWN
from lightning_gdyn.sources.tables.cells.sheet import as_text, filled, listed, matches
from lightning_gdyn.sources.tables.encode.nodes import Rows
from lightning_gdyn.sources.tables.options import Options


def awaited_labels(rows: Rows, options: Options) -> list[str]:
    """The names of the columns of labels if they are blank or not there yet, and else nothing.

    Unless a column is named, by the user or as labels usually are, the last one holds labels if it has blanks.
    """
    sheet, label = rows.sheet, options.label
    if label is None or label is False:
        usual = sheet.named(LABEL_NAMES)
        if usual is None and rows.listed.all() and filled(sheet.columns[-1]).all():
            return ["label"]
        label = sheet.choice(len(sheet.columns) - 1 if usual is None else usual)
    names = [str(label)] if sheet.lookup(label) is not None else [name.strip() for name in str(label).split(",")]
    columns = [column for column in map(sheet.lookup, names) if column is not None]
    if columns == [rows.key] and options.label is None:
        return ["label"]
    if any(_is_label(rows, column, options).any() for column in columns):
        return []
    if not columns:
        sheet.notes.append(f"{sheet.title} has no column {listed(names)}, so no node has a label yet.")
    return [*map(sheet.name, columns)] if len(columns) == len(names) else names


def _is_label(rows: Rows, column: int, options: Options) -> np.ndarray:
    cells = rows.sheet.columns[column]
    if pa.types.is_nested(cells.type):
        return filled(cells)
    text = as_text(cells)
    if options.missing is None:
        return filled(cells) & ~matches(text, f"(?i)^({UNKNOWN}|unknown|unlabell?ed|-1)$")
    return filled(cells) & ~pc.is_in(text, pa.array(options.missing, pa.string())).to_numpy()
