"""The cells of the column of labels, as the names of classes or as a quantity."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.graph import Edges
from lightning_gdyn.sources.tables import missing
from lightning_gdyn.sources.tables.legacy import legacy_is_quantity
from lightning_gdyn.sources.tables.nodes import Nodes
from lightning_gdyn.sources.tables.numbers import UNKNOWN, is_number, read_numbers, require_numbers
from lightning_gdyn.sources.tables.options import Options
from lightning_gdyn.sources.tables.sheet import Column, Sheet, counted, filled, listed, matches, name_words, nulled
from lightning_gdyn.sources.whole_numbers import meaning_of
from lightning_gdyn.tasks.task import TaskKind

COUNT_WORDS = {"count", "counts", "num", "n", "total", "views", "visits", "clicks", "citations", "purchases", "orders"}
# A few small numbers under such a name are the codes of ranges.
AMOUNT_WORDS = {"age", "price", "amount", "revenue", "income", "salary", "cost", "sales", "followers"}
CLASS_WORDS = {"class", "category", "code", "type", "kind", "group", "cluster", "community", "department", "dept", "id"}
CLASS_WORDS |= {"bucket", "bin", "band", "tier", "segment"}
# Nodes without a row count as blanks, unless they are only a few stray ids.
UNLISTED_SHARE = 0.05


def read_label_cells(
    nodes: Nodes,
    column: int,
    edges: Edges,
    options: Options,
    kind: TaskKind | None,
    test: np.ndarray,
    classes: list[str] | None,
) -> Column | np.ndarray:
    """Each row's class as text, null if unlabelled; or for a quantity its number, NaN if unlabelled.

    Args:
        nodes: The table of nodes.
        column: Its column of labels.
        edges: The graph, which helps to tell classes from a quantity.
        options: The user's choices.
        kind: The task, if it is known.
        test: A mask [n] of the test nodes.
        classes: Those of an earlier reading, which stay classes.
    """
    sheet = nodes.sheet
    has_blanks = not np.isin(np.flatnonzero(nodes.listed), nodes.of_row[filled(sheet.columns[column])]).all()
    if (unknown := _missing_words(sheet, column, options, has_blanks, classes)).any():
        _note_missing(sheet, column, unknown)
        has_blanks, sheet.columns[column] = True, nulled(sheet.columns[column], unknown)
    values, words, _ = read_numbers(sheet, column)
    known = ~np.isnan(values)
    may_ask = options.missing is None and not options.legacy
    if may_ask and classes is None and (marker := missing.likely_marker(values[known])) is not None:
        raise _unclear_marker(sheet, column, values, marker)
    if not kind and known.sum() > 4 * words.sum() and _is_quantity(nodes, column, edges, values, test, options.version):
        if may_ask and missing.minus_one_stands_out(values[known]):
            raise _unclear_marker(sheet, column, values, -1)
        sheet.notes.append(f"{sheet.name(column)} is read as a quantity; for classes, give --task multiclass.")
        kind = "regression"
    if kind == "regression":
        require_numbers(sheet, column, values, words, "Correct it or leave it blank; for classes, give --task.")
        return values
    if words.any() or not known.any():
        return sheet.text(column)
    if (gaps := filled(sheet.columns[column]) & ~known).any():
        has_blanks, row = True, int(gaps.argmax())
        sheet.notes.append(f"{sheet.at(row)}: {sheet.cell(row, column)} among numbers is read as unlabelled.")
    if may_ask and (values == -1).any():
        has_blanks = has_blanks or nodes.listed.mean() < 1 - UNLISTED_SHARE
        numbers = set(np.unique(values[known]).tolist())
        if classes is not None or (kind == "binary" and len(numbers) in (2, 3)):
            is_missing: bool | None = len(numbers) == 3 if classes is None else "-1" not in classes
        else:
            is_missing = missing.minus_one_is_missing(numbers, has_blanks)
        if is_missing is None:
            raise _unclear_marker(sheet, column, values, -1)
        if is_missing:
            _note_missing(sheet, column, values == -1)
            known &= values != -1
    return pc.replace_substring_regex(nulled(sheet.text(column), ~known), r"^(-?\d+)[.,]0$", r"\1")


def _missing_words(
    sheet: Sheet, column: int, options: Options, has_blanks: bool, classes: list[str] | None
) -> np.ndarray:
    """A mask of the rows whose label is one that the user named as missing, or else a word such as `unknown`."""
    cells = sheet.text(column)
    if options.legacy:
        return matches(cells, f"(?i)^({UNKNOWN})$") & (options.task is None)
    if options.missing is None and sheet.columns[column].type != pa.string():
        return np.zeros(len(cells), bool)
    distinct = {each["values"]: each["counts"] for each in cells.drop_null().value_counts().to_pylist()}
    if options.missing is None:
        found = missing.words_for_missing(distinct, has_blanks and classes is None)
        found = [cell for cell in found if cell not in (classes or ())]
        doubtful = [cell for cell in distinct if cell.lower() in ("none", "-1")]
        if doubtful and not (has_blanks or found or classes or all(map(is_number, distinct))):
            name = doubtful[0]
            sheet.notes.append(
                f"{sheet.title}: {name} is read as a class; if it means unlabelled, give --missing={name}."
            )
    else:
        found = missing.named_as_missing(distinct, options.missing)
        if not found and classes is None and {name.lower() for name in options.missing} - {"none", "false", ""}:
            sheet.notes.append(f"{sheet.title}: no label is {listed(options.missing)}, which --missing names.")
    return pc.is_in(cells, pa.array(found, pa.string())).to_numpy()


def _note_missing(sheet: Sheet, column: int, rows: np.ndarray) -> None:
    names = sorted(sheet.text(column).filter(pa.array(rows)).unique().to_pylist())
    sheet.notes.append(
        f"{sheet.at(int(rows.argmax()))}: {listed(names)} is read as unlabelled, in {counted(rows.sum(), 'row')}; "
        "--missing names such values, or none."
    )


def _unclear_marker(sheet: Sheet, column: int, values: np.ndarray, marker: int) -> GdynError:
    return GdynError(
        f"{sheet.at(int((values == marker).argmax()))}: {marker} in {sheet.name(column)} may be a label or may mean "
        f"unlabelled. Give --missing none if it is a label, or --missing {marker}."
    )


def _is_quantity(nodes: Nodes, column: int, edges: Edges, values: np.ndarray, test: np.ndarray, version: int) -> bool:
    """Fractions are a quantity. For whole numbers the column's name decides, or else the numbers and the graph."""
    sheet, rows = nodes.sheet, ~np.isnan(values)
    if version == 1:
        return legacy_is_quantity(values[rows])
    if len(sheet) > nodes.listed.sum():  # A node may have several labels, a row each, but only one quantity.
        pairs = np.unique(nodes.of_row[rows] + 1j * values[rows])
        if len(pairs) > 1.02 * len(np.unique(pairs.real)) + 9:
            return False
    if not test[nodes.of_row[rows]].all():
        rows &= ~test[nodes.of_row]
    distinct, words = np.unique(values[rows]), name_words(sheet.name(column))
    has_class_name = bool(words) and words[-1] in CLASS_WORDS and words[0] not in ("n", "num", "number", "total")
    # A key is a class however it is written: `id_place`, or `:END_ID(Place)`.
    has_class_name |= version > 2 and "id" in words and COUNT_WORDS.isdisjoint(words) and "per" not in words
    if (distinct != distinct.round()).any():
        return not has_class_name or rows.sum() < 3 * len(distinct)  # Diagnoses have codes such as 250.01.
    if has_class_name:
        return False
    is_count = not COUNT_WORDS.isdisjoint(words) or words[:2] == ["number", "of"]
    if len(distinct) > 2 and (is_count or (distinct[-1] > 10 and not AMOUNT_WORDS.isdisjoint(words))):
        return True
    if matches(sheet.text(column), r"^0\d")[rows].any():
        return False
    if distinct[0] == -1 and len(distinct) > 3:
        rows &= values != -1
    labels = np.full(len(nodes), np.nan)
    labels[nodes.of_row[rows]] = values[rows]
    meaning = meaning_of(labels, edges.undirected)
    require(
        meaning != "unclear",
        f"{sheet.name(column)} of {sheet.title} holds whole numbers from {distinct[0]:.0f} to {distinct[-1]:.0f}, "
        "which may be classes or a quantity. Give --task multiclass or --task regression.",
    )
    return meaning == "quantity"
