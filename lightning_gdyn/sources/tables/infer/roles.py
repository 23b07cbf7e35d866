"""Which columns hold the labels, the split and the weights."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.sources.tables.cells.names import LABEL_NAMES
from lightning_gdyn.sources.tables.cells.numbers import read_numbers
from lightning_gdyn.sources.tables.cells.sheet import Column, Sheet, filled, listed
from lightning_gdyn.sources.tables.encode.nodes import Nodes
from lightning_gdyn.sources.tables.encode.splits import parts_of_rows
from lightning_gdyn.sources.tables.infer.labels import UNLISTED_SHARE
from lightning_gdyn.sources.tables.infer.selection import named_as_masks
from lightning_gdyn.sources.tables.options import Choice, Options

MIN_NAMES = 6


def find_weight(sheet: Sheet, choice: Choice) -> str | None:
    """The column that was chosen, or else the one called `weight`, unless it is empty."""
    if choice is not None:
        return sheet.choice(sheet.find(choice, "--weight"))
    column = sheet.named(["weight"])
    return None if column is None or sheet.columns[column].null_count == len(sheet) else sheet.choice(column)


def find_split(sheet: Sheet, choice: Choice) -> str | None:
    """The column that was chosen, or else the one called `split`, if it says only train, val or test."""
    if choice is not None:
        return sheet.choice(sheet.find(choice, "--split_column"))
    column = sheet.named(["split"])
    return None if column is None or (parts_of_rows(sheet, column) == -1).any() else sheet.choice(column)


def find_labels(nodes: Nodes, columns: list[int], sheets: list[Sheet], options: Options) -> list[str]:
    """Which of `columns` hold the labels. They are several only if the user named several."""
    sheet, label = nodes.sheet, options.label
    if label is False:
        return []
    if isinstance(label, str) and "," in label and sheet.lookup(label) is None:
        found = list(dict.fromkeys(sheet.find_all([label], "--label")))
        require(
            len(found) == 1 or options.task in (None, "multilabel"),
            "Several columns of labels are a multilabel task. Name one, or drop --task.",
        )
        return [*map(sheet.choice, found)]
    return [sheet.choice(_find_label(nodes, columns, sheets, options))]


def _find_label(nodes: Nodes, columns: list[int], sheets: list[Sheet], options: Options) -> int:
    """The column that was given, one with a usual name, or the last."""
    sheet = nodes.sheet
    named = [column for column in columns if sheet.names and sheet.names[column]]
    in_use = named or [column for column in columns if sheet.columns[column].null_count < len(sheet)]
    require(in_use, f"There are no labels in {sheet.title}. Add a column, and label some nodes.")
    label = sheet.named(LABEL_NAMES) if options.label is None else sheet.find(options.label, "--label")
    require(
        label != nodes.key, f"{sheet.name(nodes.key)} cannot hold both the ids and the labels. Give --id and --label."
    )
    if options.legacy:
        return in_use[-1] if label is None else label
    masks = named_as_masks(sheet.names)
    rivals = [column for column in in_use if column != label and sheet.name(column) not in masks]
    if label is None:
        # What every node has alike, such as its type in a database's export, leaves nothing to predict.
        varied = [column for column in rivals if options.version < 3 or not _is_constant(sheet.columns[column])]
        if nodes.listed.mean() < 1 - UNLISTED_SHARE and not _partly_filled(nodes, varied):
            varied = rivals  # The table may list just the known cases of one class.
        label = _last_column(sheet, sheets, varied or rivals or in_use)
        require(
            not _holds_features(sheet.columns[label]),
            f"There are no labels beside the features of {sheet.title}. Add a table of them to --nodes, or in Python "
            "give them as `label`.",
        )
    if not options.task and _holds_names(nodes, label):
        problem = f"{sheet.name(label)} of {sheet.title} gives each node a name of its own, so it holds no labels."
        partly_filled = _partly_filled(nodes, rivals)
        require(options.label is None and len(partly_filled) == 1, f"{problem} Name their column with --label.")
        sheet.notes.append(f"{problem} They are taken from {sheet.name(partly_filled[0])}; --label names another.")
        return partly_filled[0]
    is_guess = options.label is None and sheet.named(LABEL_NAMES) is None
    if (
        is_guess
        and nodes.listed.all()
        and not sheet.columns[label].null_count
        and (gappy := _partly_filled(nodes, rivals))
    ):
        sheet.notes.append(
            f"{sheet.title}: the last column, {sheet.name(label)}, is taken for the labels, and every node has one. "
            f"To fill the blanks of {listed([sheet.name(column) for column in gappy])}, name it with --label."
        )
    return label


def _is_constant(cells: Column) -> bool:
    return not (cells.null_count or pa.types.is_nested(cells.type)) and len(cells.unique()) == 1


def _holds_features(cells: Column) -> bool:
    """Whether every node has a row of a matrix there."""
    return (
        pa.types.is_fixed_size_list(cells.type) and pa.types.is_floating(cells.type.value_type) and not cells.null_count
    )


def _last_column(sheet: Sheet, sheets: list[Sheet], columns: list[int]) -> int:
    """Of several tables, the labels' is the only one with a single column beside its ids."""
    if len(sheets) == 1 and (sheet.has_order or len(columns) == 1):
        return columns[-1]
    narrow = [part for part in sheets if len(part.columns) == 2 and not _holds_features(part.columns[1])]
    names = {name if part.names else f"{part.title} {name}" for part in narrow for name in map(part.name, (0, 1))}
    if all(part.has_order and part.names == sheets[0].names for part in sheets) and sheets[0].names:
        return columns[-1]
    if len(found := [column for column in columns if sheet.name(column) in names]) != 1:
        raise GdynError(f"Name the column of labels with --label: one of {listed([*map(sheet.name, columns)], 12)}.")
    return found[0]


def _holds_names(nodes: Nodes, column: int) -> bool:
    """Whether most nodes have a text of their own there, or their id again."""
    sheet = nodes.sheet
    if pa.types.is_nested(sheet.columns[column].type):
        return False
    cells = sheet.text(column)
    distinct, count = pc.count_distinct(cells).as_py(), len(cells) - cells.null_count
    if distinct < max(MIN_NAMES, 0.9 * count, len(nodes) / 2) or pc.any(pc.match_substring(cells, "|")).as_py():
        return False
    return (
        pc.all(pc.equal(cells, sheet.columns[nodes.key])).as_py() or read_numbers(sheet, column).words.sum() > count / 2
    )


def _partly_filled(nodes: Nodes, columns: list[int]) -> list[int]:
    """Those that some nodes have and others lack."""
    counts = [len(np.unique(nodes.of_row[filled(nodes.sheet.columns[column])])) for column in columns]
    return [column for column, count in zip(columns, counts, strict=True) if 0 < count < nodes.listed.sum()]
