"""What the column of labels holds: classes, several labels or a quantity; and which cells mean unlabelled.

Fractions are a quantity, unless they repeat and the column has a name such as `code`. Whole numbers are judged by this
evidence, of which the earlier counts for more:

- The column's name, such as `department` or `place_id` for classes, and `n_orders` for a quantity.
- Up to five values are classes, if they are small or repeated.
- Nearby nodes have exactly the same class, but quantities that are merely close.
- A quantity's histogram is smooth.

`a;b` and `a,b` are several labels where `a` and `b` also occur alone, or the task is given as `multilabel`. So are
several rows for a node, where at least 10 nodes and 2% of the labelled ones have them. A different name for each node
is no label: if exactly one column is partly filled, that is used, and otherwise the run asks.
"""

import re

import numpy as np
import pyarrow as pa

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.graph import Edges
from lightning_gdyn.sources.labels import LABEL_SEPARATOR
from lightning_gdyn.sources.tables.cells.numbers import UNKNOWN, is_number, read_numbers
from lightning_gdyn.sources.tables.cells.sheet import (
    Column,
    Sheet,
    counted,
    encoded,
    filled,
    listed,
    matches,
    name_words,
)
from lightning_gdyn.sources.tables.encode.label_lists import several_labels
from lightning_gdyn.sources.tables.encode.legacy import legacy_is_quantity
from lightning_gdyn.sources.tables.encode.nodes import Nodes
from lightning_gdyn.sources.tables.encode.targets import Former, blank_out, class_names
from lightning_gdyn.sources.tables.infer import missing
from lightning_gdyn.sources.tables.options import Options, Reading
from lightning_gdyn.sources.whole_numbers import meaning_of
from lightning_gdyn.tasks.task import TaskKind

# Rows that give a node different labels are a mistake, unless this many nodes have them, and this share.
MULTILABEL_NODES, MULTILABEL_SHARE = 10, 0.02
COUNT_WORDS = {"count", "counts", "num", "n", "total", "views", "visits", "clicks", "citations", "purchases", "orders"}
# A few small numbers under such a name are the codes of ranges.
AMOUNT_WORDS = {"age", "price", "amount", "revenue", "income", "salary", "cost", "sales", "followers"}
CLASS_WORDS = {"class", "category", "code", "type", "kind", "group", "cluster", "community", "department", "dept", "id"}
CLASS_WORDS |= {"bucket", "bin", "band", "tier", "segment"}
# Nodes without a row count as blanks, unless they are only a few stray ids.
UNLISTED_SHARE = 0.05


def infer_labels(
    nodes: Nodes, column: int, edges: Edges, options: Options, test: np.ndarray, former: Former
) -> Reading:
    """The "task", the cells that are "missing", and the "separator" between a node's labels.

    Args:
        nodes: The table of nodes. The missing labels are blanked out in it.
        column: Its column of labels.
        edges: The graph, which helps to tell classes from a quantity.
        options: The user's choices.
        test: A mask [n] of the test nodes, whose labels have no say in that.
        former: The task and the classes of an earlier reading, which stay.
    """
    sheet, (kind, classes) = nodes.sheet, former or (options.task, None)
    cells = several_labels(sheet.columns[column], options) if kind in (None, "multilabel") else sheet.columns[column]
    if isinstance(cells, np.ndarray) or pa.types.is_nested(cells.type):
        return {"task": kind or "multilabel", "missing": [], "separator": None}
    has_blanks = not np.isin(np.flatnonzero(nodes.listed), nodes.of_row[filled(cells)]).all()
    blank_out(sheet, column, unknown := _missing_words(sheet, column, options, has_blanks, classes))
    values, words, _ = numbers = read_numbers(sheet, column)
    known, may_ask = ~np.isnan(values), options.missing is None and not options.legacy
    if may_ask and classes is None and (marker := missing.likely_marker(values[known])) is not None:
        raise _unclear_marker(sheet, column, values, marker)
    if not kind and known.sum() > 4 * words.sum() and _is_quantity(nodes, column, edges, values, test, options.version):
        if may_ask and missing.minus_one_stands_out(values[known]):
            raise _unclear_marker(sheet, column, values, -1)
        sheet.notes.append(f"{sheet.name(column)} is read as a quantity; for classes, give --task multiclass.")
        kind = "regression"
    if kind == "regression":
        return {"task": kind, "missing": unknown, "separator": None}
    if may_ask and not words.any() and (values == -1).any():
        has_blanks = has_blanks or bool(unknown) or (filled(cells) & ~known).any()
        if _minus_one_is_missing(nodes, column, values, has_blanks, kind, classes):
            minus_ones = sorted(sheet.text(column).filter(pa.array(values == -1)).unique().to_pylist())
            blank_out(sheet, column, minus_ones)
            unknown += minus_ones
    kind, separator = _one_or_several(nodes, class_names(sheet, column, numbers), kind, classes or [], options.version)
    return {"task": kind, "missing": unknown, "separator": separator}


def _minus_one_is_missing(
    nodes: Nodes, column: int, values: np.ndarray, has_blanks: bool, kind: TaskKind | None, classes: list[str] | None
) -> bool:
    numbers = set(np.unique(values[~np.isnan(values)]).tolist())
    if classes is not None:
        return "-1" not in classes
    if kind == "binary" and len(numbers) in (2, 3):
        return len(numbers) == 3
    is_missing = missing.minus_one_is_missing(numbers, has_blanks or nodes.listed.mean() < 1 - UNLISTED_SHARE)
    if is_missing is None:
        raise _unclear_marker(nodes.sheet, column, values, -1)
    return is_missing


def _one_or_several(
    nodes: Nodes, cells: Column, kind: TaskKind | None, former: list[str], version: int
) -> tuple[TaskKind, str | None]:
    """The task, and the separator if cells hold several labels. A node may also have a row for each of its labels."""
    if kind not in (None, "multilabel"):
        return kind, None
    sheet, (codes, names) = nodes.sheet, encoded(cells)
    has_one_row_each = len(sheet) == nodes.listed.sum()
    # Only a separator can then give a node the several labels that the task says.
    is_expected = version > 2 and bool(kind) and has_one_row_each and not re.search("[;,]", "".join(former))
    if (separator := _separator([*names.to_pylist(), *former], is_expected)) or kind:
        return "multilabel", separator
    if not has_one_row_each:
        pairs = np.unique(nodes.of_row[codes >= 0].astype(np.int64) * len(names) + codes[codes >= 0])
        counts = np.bincount(pairs // len(names))
        if (several := (counts > 1).sum()) >= max(MULTILABEL_NODES, MULTILABEL_SHARE * (counts > 0).sum()):
            sheet.notes.append(f"{sheet.title} gives {counted(several, 'node')} several labels, a row each.")
            return "multilabel", None
    return "binary" if len(names) <= 2 else "multiclass", None


def _separator(labels: list[str], is_expected: bool) -> str | None:
    """A name may hold `;` or `,`, so these part labels only if that `is_expected`, or most parts also stand alone."""
    if any(LABEL_SEPARATOR in label for label in labels):
        return LABEL_SEPARATOR
    for separator in ";,":
        parts = {part.strip() for label in labels if separator in label for part in label.split(separator)}
        if (parts and is_expected) or 2 * len(parts.intersection(labels)) > len(parts):
            return separator
    return None


def _missing_words(
    sheet: Sheet, column: int, options: Options, has_blanks: bool, classes: list[str] | None
) -> list[str]:
    """The labels that the user named as missing, or else words such as `unknown`."""
    cells = sheet.text(column)
    if options.legacy:
        unknown = matches(cells, f"(?i)^({UNKNOWN})$") & (options.task is None)
        return sorted(cells.filter(pa.array(unknown)).unique().to_pylist())
    if options.missing is None and sheet.columns[column].type != pa.string():
        return []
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
    return sorted(found)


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
