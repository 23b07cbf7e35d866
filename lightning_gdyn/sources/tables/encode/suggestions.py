"""The file that `gdyn suggest` writes and a person fills in: ids, labels, `audit`, `suggestion`, and then copies."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gdyn.runtime.output import FORMULA_START
from lightning_gdyn.sources.tables.cells.sheet import Sheet
from lightning_gdyn.sources.tables.encode.nodes import Rows
from lightning_gdyn.sources.tables.encode.values import as_words, holds_fractions, is_list
from lightning_gdyn.sources.tables.options import Options

AUDIT, RANK = "audit", "suggestion"


def answers_only(sheets: list[Sheet], options: Options) -> list[Sheet]:
    """The tables of nodes, with each file of suggestions cut down to its ids, its labels and any audit.

    Its other columns are copies, which a spreadsheet may have rounded or respelled.
    """
    others = [sheet for sheet in sheets if None in (sheet.named([AUDIT]), sheet.named([RANK]))]
    if len(others) in (0, len(sheets)):
        return sheets
    if len(others) == 1:  # Without a header, its columns go by the names that they had when it was read alone.
        others[0].names = [*map(others[0].name, range(len(others[0].columns)))]
    return [sheet if any(sheet is other for other in others) else _answers(sheet, options) for sheet in sheets]


def _answers(sheet: Sheet, options: Options) -> Sheet:
    audit, key = sheet.find(AUDIT, "--audit"), sheet.find("id", "--id")
    named = [sheet.named([name]) for name in str(options.label or "label").split(",")]
    labels = [at for at in named if at is not None] or [at for at in range(audit) if at != key and sheet.names[at]]
    ids = sheet.columns[key]
    if ids.type == pa.string():  # The mark that kept an id such as @ann from being a formula.
        ids = pc.replace_substring_regex(ids, f"^'({FORMULA_START})", r"\1")
    columns = {"id": ids} | {sheet.names[at]: sheet.columns[at] for at in labels}
    columns |= {} if options.audit is None else {str(options.audit): sheet.columns[audit]}
    return replace(sheet, columns=[*columns.values()], names=[*columns])


def cells_of(rows: Rows, nodes: np.ndarray) -> Iterator[tuple[str, pd.Series]]:
    """The name of each column that a person can read, and the first cell that each of the `nodes` has in it."""
    sheet, own = rows.sheet, np.flatnonzero(np.isin(rows.of_row, nodes))
    sheet = replace(sheet, columns=[cells.take(own) for cells in sheet.columns])
    for at, cells in enumerate(sheet.columns):
        is_plain = not pa.types.is_nested(cells.type)
        if at != rows.key and (is_plain or (is_list(cells) and not pa.types.is_nested(cells.type.value_type))):
            values = (cells if is_plain else as_words(sheet, at)).to_pandas(integer_object_nulls=True)
            if not holds_fractions(cells):
                firsts = values.groupby(rows.of_row[own]).first().convert_dtypes()
                yield sheet.name(at), firsts.reindex(nodes).reset_index(drop=True)
