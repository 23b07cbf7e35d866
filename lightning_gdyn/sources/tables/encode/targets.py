"""The column of labels."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Placement
from lightning_gdyn.runtime.memory import total_bytes
from lightning_gdyn.sources.labels import CLASS_KINDS, MAX_CLASSES
from lightning_gdyn.sources.tables.cells.numbers import Numbers, read_numbers, require_numbers
from lightning_gdyn.sources.tables.cells.sheet import (
    Column,
    Sheet,
    as_text,
    blanked,
    counted,
    encoded,
    filled,
    folded,
    in_order,
    listed,
    nulled,
    renumbered,
    shown,
)
from lightning_gdyn.sources.tables.encode.label_lists import several_labels
from lightning_gdyn.sources.tables.encode.nodes import Nodes
from lightning_gdyn.sources.tables.encode.values import numbers_or_flags
from lightning_gdyn.sources.tables.options import Options, Reading
from lightning_gdyn.tasks.task import TaskKind

# A run holds about eight tables of float32 scores.
BYTES_PER_SCORE = 32

# The task and the classes of an earlier reading of the tables.
type Former = tuple[TaskKind, list[str]] | None


class Targets(NamedTuple):
    """The labels, their kind and the names of their columns, as a `Source` holds them."""

    labels: np.ndarray
    kind: TaskKind | None
    columns: list[str] | None


def no_targets(nodes: Nodes, former: Former) -> Targets:
    """Every node unlabelled."""
    if not former or former[0] in CLASS_KINDS:
        return Targets(np.full(len(nodes), -1), *former or (None, None))
    shape = (len(nodes), len(former[1])) if former[0] == "multilabel" else len(nodes)
    return Targets(np.full(shape, np.nan), *former)


def read_targets(nodes: Nodes, column: int, labels: Reading, options: Options, former: Former) -> Targets:
    """The labels, for the "task" that `labels` says, without its "missing" ones, and cut at its "separator"."""
    sheet, kind, classes = nodes.sheet, labels["task"], former[1] if former else []
    cells = several_labels(sheet.columns[column], options) if kind == "multilabel" else sheet.columns[column]
    if isinstance(cells, np.ndarray):
        return _from_flags(nodes, [column] * cells.shape[1], cells, [*map(str, range(cells.shape[1]))], former)
    if pa.types.is_nested(cells.type):
        require(kind != "regression", f"{sheet.name(column)} holds lists, and a regression needs one number per node.")
    else:
        blank_out(sheet, column, labels["missing"])
        numbers = read_numbers(sheet, column)
        if kind == "regression":
            return _quantity(nodes, column, numbers, former)
        cells = class_names(sheet, column, numbers)
        if (lost := filled(sheet.columns[column]) & ~filled(cells)).any():
            row = int(lost.argmax())
            sheet.notes.append(f"{sheet.at(row)}: {sheet.cell(row, column)} among numbers is read as unlabelled.")
        if labels["separator"]:
            cells = pc.split_pattern_regex(cells, rf"\s*{re.escape(labels['separator'])}\s*")
    if former and cells.null_count == len(cells):
        return no_targets(nodes, former)
    return _classes(nodes, column, cells, kind, classes, is_asked=bool(options.task or former))


def blank_out(sheet: Sheet, column: int, cells: list[str]) -> None:
    """Make blanks of these `cells`, which mean unlabelled."""
    if cells and (rows := pc.is_in(sheet.text(column), pa.array(cells)).to_numpy()).any():
        sheet.columns[column] = nulled(sheet.columns[column], rows)
        sheet.notes.append(
            f"{sheet.at(int(rows.argmax()))}: {listed(cells)} is read as unlabelled, in {counted(rows.sum(), 'row')}; "
            "--missing names such values, or none."
        )


def class_names(sheet: Sheet, column: int, numbers: Numbers) -> Column:
    """Each row's class. Where all are `numbers`, `1.0` is `1`, and `NA` or the like is none."""
    unknown = np.isnan(numbers.values)
    if numbers.words.any() or unknown.all():
        return sheet.text(column)
    return pc.replace_substring_regex(nulled(sheet.text(column), unknown), r"^(-?\d+)[.,]0$", r"\1")


def _quantity(nodes: Nodes, column: int, numbers: Numbers, former: Former) -> Targets:
    sheet, (values, words, _) = nodes.sheet, numbers
    require_numbers(sheet, column, values, words, "Correct it or leave it blank; for classes, give --task.")
    require(
        former or not np.isnan(values).all(), f"{sheet.title} has no labels in {sheet.name(column)}. Label some nodes."
    )
    return Targets(nodes.gather(column, values), "regression", [sheet.name(column)])


def read_flags(nodes: Nodes, columns: list[int], former: Former) -> Targets:
    """Each column is a label: 1 or 0, or blank where unknown. Where only the 1s are marked, a node's blanks are 0s."""
    sheet, flags = nodes.sheet, []
    for column in columns:
        values, words, _ = numbers_or_flags(sheet, column)
        if (bad := words | ~(np.isnan(values) | np.isin(values, (0, 1)))).any():
            problem = f"{sheet.name(column)} holds {sheet.cell(bad.argmax(), column)}."
            sheet.refuse(int(bad.argmax()), f"{problem} Each of several columns of labels needs 1, 0 or a blank.")
        flags.append(values)
    targets = _from_flags(nodes, columns, np.transpose(flags), [*map(sheet.name, columns)], former)
    if not (targets.labels == 0).any():
        marked = (targets.labels == 1).any(1)
        targets.labels[marked] = np.nan_to_num(targets.labels[marked])
    return targets


def _from_flags(nodes: Nodes, columns: list[int], flags: np.ndarray, names: list[str], former: Former) -> Targets:
    """From 1, 0 or NaN for each row and name, [rows, names]. The `former` labels keep their places."""
    order = list(dict.fromkeys([*(former[1] if former else ()), *names]))
    _check_classes(nodes, columns[0], order if former or not np.isnan(flags).all() else [])
    labels = np.full((len(nodes), len(order)), np.nan, np.float32)
    for column, name, values in zip(columns, names, flags.T, strict=True):
        labels[:, order.index(name)] = nodes.gather(column, values)
    return Targets(labels, "multilabel", order)


def _classes(nodes: Nodes, column: int, cells: Column, kind: TaskKind, former: list[str], is_asked: bool) -> Targets:
    """Classes are numbered in sorted order, after the `former` ones. Unless the task `is_asked`, typos are refused."""
    sheet, rows = nodes.sheet, np.arange(len(cells))
    requested = is_asked or pa.types.is_nested(cells.type)
    if pa.types.is_nested(cells.type):
        lists = cells.combine_chunks()
        rows = pc.list_parent_indices(lists).to_numpy()
        cells = blanked(as_text(pa.chunked_array([lists.flatten()])))
    codes, values = in_order(*encoded(cells))
    number = {name: code for code, name in enumerate(dict.fromkeys([*former, *values.to_pylist()]))}
    codes = renumbered(codes, np.array([number[name] for name in values.to_pylist()]))
    rows, codes, names = rows[codes >= 0], codes[codes >= 0], list(number)
    _check_classes(nodes, column, names)
    for code in (code for code, name in enumerate(names) if "\n" in name and not requested):
        sheet.refuse(rows[codes == code][0], "the label holds a line break. Look for a stray quote, or give --task.")
    counts = np.bincount(codes, minlength=len(names)) + len(codes) * (np.arange(len(names)) < len(former))
    for code, other in _lookalikes(names, counts) if former or not requested else ():
        if code >= len(former):
            sheet.refuse(
                rows[codes == code][0],
                f"the label {shown(names[code])} looks like {shown(names[other])}. Spell them alike"
                + ("." if former else "; or, if they differ, give --task."),
            )
    if kind == "multilabel":
        labels = np.zeros((len(nodes), len(names)), np.float32)
        labels[np.bincount(nodes.of_row[rows], minlength=len(nodes)) == 0] = np.nan
        labels[nodes.of_row[rows], codes] = 1
        return Targets(labels, kind, names)
    require(len(rows) == len(np.unique(rows)), f"{sheet.name(column)} holds several labels per node; drop --task.")
    by_row = np.full(len(sheet), np.nan)
    by_row[rows] = codes
    classes = nodes.gather(column, by_row, "Keep one; or, if nodes have several labels, give --task multilabel.")
    if not is_asked or len(names) > len(former) > 0:
        kind = "binary" if len(names) <= 2 else "multiclass"
    return Targets(np.nan_to_num(classes, nan=-1).astype(np.int64), kind, names)


def _check_classes(nodes: Nodes, column: int, names: list[str]) -> None:
    where = f"{nodes.sheet.name(column)} of {nodes.sheet.title}"
    require(names, f"There are no labels in {where}. Label some nodes, or name another column with --label.")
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
