"""The columns of labels and of splits."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Placement
from lightning_gdyn.runtime.memory import total_bytes
from lightning_gdyn.sources.labels import LABEL_SEPARATOR, MAX_CLASSES
from lightning_gdyn.sources.splits import Split
from lightning_gdyn.sources.tables.nodes import Nodes
from lightning_gdyn.sources.tables.numbers import UNKNOWN, read_numbers, require_numbers
from lightning_gdyn.sources.tables.sheet import (
    Column,
    Sheet,
    as_text,
    blanked,
    counted,
    encoded,
    filled,
    folded,
    in_order,
    nulled,
    shown,
)
from lightning_gdyn.tasks.task import TaskKind

PARTS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "dev": 1, "test": 2, "testing": 2}
# Whole numbers with no more distinct values than this are classes, if they repeat.
FEW_VALUES = 20
# Rows that give a node different labels are a mistake, unless this many nodes have them, and this share.
MULTILABEL_NODES, MULTILABEL_SHARE = 10, 0.02
# A run holds about eight tables of float32 scores.
BYTES_PER_SCORE = 32


class Targets(NamedTuple):
    """The labels, their kind and the names of their columns, as a `Source` holds them."""

    labels: np.ndarray
    kind: TaskKind
    columns: list[str]


def read_targets(nodes: Nodes, column: int, kind: TaskKind | None) -> Targets:
    sheet, cells = nodes.sheet, nodes.sheet.columns[column]
    if not pa.types.is_nested(cells.type):
        cells = sheet.text(column)
        values, words = read_numbers(sheet, column)
        known = ~np.isnan(values)
        if kind == "regression" or (known.sum() > 4 * words.sum() and not kind and _is_quantity(values[known])):
            require_numbers(sheet, column, values, words, "Correct it or leave it blank; for classes, give --task.")
            if not kind:
                sheet.notes.append(f"{sheet.name(column)} is read as a quantity; for classes, give --task multiclass.")
            kind = "regression"
        if known.any() and not words.any():
            if (gaps := filled(cells) & ~known).any():
                row = int(gaps.argmax())
                sheet.notes.append(f"{sheet.at(row)}: {sheet.cell(row, column)} among numbers is read as unlabelled.")
            cells = pc.replace_substring_regex(nulled(cells, ~known), r"^(-?\d+)[.,]0$", r"\1")
        elif not kind:
            cells = _without_unknowns(sheet, column)
        if kind == "regression":
            require(known.any(), f"{sheet.title} has no labels in {sheet.name(column)}. Label some nodes.")
            return Targets(nodes.gather(column, values), kind, [sheet.name(column)])
    require(kind != "regression", f"{sheet.name(column)} holds lists, and a regression needs one number per node.")
    return _classes(nodes, column, cells, kind)


def _without_unknowns(sheet: Sheet, column: int) -> Column:
    """A question mark, or the error of a spreadsheet's lookup, is no class."""
    cells = sheet.text(column)
    unknown = pc.match_substring_regex(cells, f"(?i)^({UNKNOWN})$")
    if (row := pc.index(unknown, True).as_py()) >= 0:
        sheet.notes.append(
            f"{sheet.at(row)}: {sheet.cell(row, column)} is read as unlabelled; for a class, give --task."
        )
    return nulled(cells, unknown)


def _is_quantity(values: np.ndarray) -> bool:
    """Whole numbers are classes if they count up from about 0, or if a few of them repeat."""
    distinct = np.unique(values)
    counts_up = distinct[0] >= -1 and distinct[-1] <= 1.5 * len(distinct) + 1 and distinct[0] <= 1
    repeats = len(values) >= 2 * len(distinct)
    if len(distinct) <= FEW_VALUES:
        return bool((distinct != distinct.round()).any()) or not (counts_up or repeats)
    return bool((distinct != distinct.round()).any()) or not (counts_up and repeats)


def _classes(nodes: Nodes, column: int, cells: Column, kind: TaskKind | None) -> Targets:
    sheet, rows = nodes.sheet, np.arange(len(cells))
    if cells.type == pa.string() and kind in (None, "multilabel"):
        separator = _separator(cells.drop_null().unique().to_pylist())
        cells = pc.split_pattern_regex(cells, rf"\s*[{separator}]\s*") if separator else cells
    if pa.types.is_nested(cells.type):
        lists = cells.combine_chunks()
        rows, kind = pc.list_parent_indices(lists).to_numpy(), kind or "multilabel"
        cells = blanked(as_text(pa.chunked_array([lists.flatten()])))
        requested = True
    else:
        requested = kind is not None
    codes, values = in_order(*encoded(cells))
    rows, codes, names = rows[codes >= 0], codes[codes >= 0], values.to_pylist()
    _check_classes(nodes, column, names)
    for code in (code for code, name in enumerate(names) if "\n" in name and not requested):
        sheet.refuse(rows[codes == code][0], "the label holds a line break. Look for a stray quote, or give --task.")
    for code, other in _lookalikes(names, np.bincount(codes)) if not requested else ():
        sheet.refuse(
            rows[codes == code][0],
            f"the label {shown(names[code])} looks like {shown(names[other])}. "
            "Spell them alike; or, if they differ, give --task.",
        )
    distinct = np.unique(nodes.of_row[rows].astype(np.int64) * len(names) + codes)
    counts = np.bincount(distinct // len(names), minlength=len(nodes))
    if not kind and (counts > 1).sum() >= max(MULTILABEL_NODES, MULTILABEL_SHARE * (counts > 0).sum()):
        kind = "multilabel"
        sheet.notes.append(f"{sheet.title} gives {counted((counts > 1).sum(), 'node')} several labels, a row each.")
    if kind == "multilabel":
        labels = np.zeros((len(nodes), len(names)), np.float32)
        labels[counts == 0], labels[nodes.of_row[rows], codes] = np.nan, 1
        return Targets(labels, kind, names)
    require(len(rows) == len(np.unique(rows)), f"{sheet.name(column)} holds several labels per node; drop --task.")
    by_row = np.full(len(sheet), np.nan)
    by_row[rows] = codes
    classes = nodes.gather(column, by_row, "Keep one; or, if nodes have several labels, give --task multilabel.")
    kind = kind or ("binary" if len(names) == 2 else "multiclass")
    return Targets(np.nan_to_num(classes, nan=-1).astype(np.int64), kind, names)


def _separator(labels: list[str]) -> str | None:
    """A name may hold `;` or `,`, so these part labels only where most of the parts also stand alone."""
    if any(LABEL_SEPARATOR in label for label in labels):
        return LABEL_SEPARATOR
    for separator in ";,":
        parts = {part.strip() for label in labels if separator in label for part in label.split(separator)}
        if 2 * len(parts.intersection(labels)) > len(parts):
            return separator
    return None


def _check_classes(nodes: Nodes, column: int, names: list[str]) -> None:
    where = f"{nodes.sheet.name(column)} of {nodes.sheet.title}"
    require(names, f"There are no labels in {where}. Label some nodes, or name another column with --label.")
    require(
        len(names) > 1,
        f"Every label in {where} is {shown(names[0])}. Label another class too, or name another column with --label.",
    )
    require(
        len(names) <= MAX_CLASSES,
        f"There are {len(names):,} classes in {where}, past the limit of {MAX_CLASSES:,}. "
        "Merge some, or name another column with --label.",
    )
    needed, memory = BYTES_PER_SCORE * len(nodes) * len(names), total_bytes(Placement().device)
    require(
        needed <= memory,
        f"{len(nodes):,} nodes with {len(names):,} classes need about {needed / 1e9:.0f} GB, and this machine has "
        f"{memory / 1e9:.0f} GB. Merge some classes, or use part of the graph.",
    )


def _lookalikes(names: list[str], counts: np.ndarray) -> list[tuple[int, int]]:
    """Pairs of a label and a commoner one that differs only in letter case, width or a full stop."""
    commonest: dict[str, int] = {}
    order = np.argsort(-counts, kind="stable")
    pairs = [(code, commonest.setdefault(folded(names[code]).removesuffix("."), code)) for code in order]
    return [(code, other) for code, other in pairs if code != other]


def read_parts(nodes: Nodes, column: int) -> np.ndarray:
    """Each row's place in a `Split`: NaN if blank, and −1 if it names none."""
    codes, values = encoded(nodes.sheet.text(column))
    return np.array([*(PARTS.get(folded(value), -1) for value in values.to_pylist()), np.nan])[codes]


def read_split(nodes: Nodes, column: int) -> Split:
    sheet, parts = nodes.sheet, read_parts(nodes, column)
    if (parts == -1).any():
        row = int((parts == -1).argmax())
        sheet.refuse(row, f"{sheet.cell(row, column)} is not a split. Write train, val or test, or leave it blank.")
    parts = nodes.gather(column, parts)
    return Split(*(np.flatnonzero(parts == part) for part in range(3)))
