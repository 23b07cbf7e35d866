"""The columns that have a role: the ids, the labels, the split and the time."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.sources.splits import Split
from lightning_gdyn.sources.tables import bipartite
from lightning_gdyn.sources.tables.dates import read_dates
from lightning_gdyn.sources.tables.encoder import Encoder
from lightning_gdyn.sources.tables.ends import find_ends, find_key, numbered_if_nameless
from lightning_gdyn.sources.tables.label_cells import UNLISTED_SHARE
from lightning_gdyn.sources.tables.loading import joined
from lightning_gdyn.sources.tables.nodes import (
    Nodes,
    drop_open_edges,
    number_nodes,
    read_ids,
    refuse_few_matches,
    whole_ids,
)
from lightning_gdyn.sources.tables.numbers import read_numbers, require_numbers
from lightning_gdyn.sources.tables.options import Options
from lightning_gdyn.sources.tables.selection import PARTS, named_as_masks
from lightning_gdyn.sources.tables.sheet import Column, Sheet, encoded, filled, folded, listed
from lightning_gdyn.sources.tables.spelling import refuse_other_spellings
from lightning_gdyn.sources.tables.targets import LABEL_NAMES

MIN_NAMES = 6


def match_tables(
    edges: Sheet, sheets: list[Sheet], options: Options, earlier: Encoder | None
) -> tuple[Nodes, tuple[int, int], list[str]]:
    """The numbered nodes, the columns of the edges' ends, and the prefix that each end's ids were given."""
    if not len(edges) and (options.id is None or earlier):
        sheets[:] = [each if each.lookup(options.id) is not None else numbered_if_nameless(each) for each in sheets]
    # The name of the ids may differ between tables, and between then and now.
    has_id = [sheet.lookup(options.id) is not None for sheet in sheets]
    lenient = options if not earlier and not any(has_id) else replace(options, id=None)
    keys = [find_key(sheet, edges, options if has else lenient) for sheet, has in zip(sheets, has_id, strict=True)]
    chunks = [chunk for sheet, key in zip(sheets, keys, strict=True) for chunk in whole_ids(sheet.text(key)).chunks]
    ids = pa.chunked_array(chunks, pa.string())
    ends = earlier.ends(edges) if earlier else find_ends(edges, ids, options)
    if options.version > 2:
        drop_open_edges(edges, ends, ids)

    prefixes, sides = ["", ""], [0] * len(sheets)
    if options.bipartite is None and not options.legacy and len(edges):
        bipartite.refuse_two_numberings(edges, ends)
    elif options.bipartite and (earlier or bipartite.ends_overlap(edges, ends)):
        sides = [bipartite.find_side(sheet, key, edges, ends) for sheet, key in zip(sheets, keys, strict=True)]
        has_labels = [sheet.lookup(options.label, *LABEL_NAMES) is not None for sheet in sheets]
        other = 1 - sides[int(np.argmax(has_labels))]
        prefixes[other] = f"{edges.name(ends[other])}:"
        prefixes = earlier.prefixes if earlier else prefixes
        edges.notes.append(f"{edges.title}: the two ends are kept apart, by ids such as {''.join(prefixes)}1.")
    places = [*zip(sheets, keys, (prefixes[side] for side in sides), strict=True)]
    for sheet, column, prefix in (*places, (edges, ends[0], prefixes[0]), (edges, ends[1], prefixes[1])):
        sheet.columns[column] = read_ids(sheet, column, prefix, options.legacy)
    sheet, key = (sheets[0], keys[0]) if len(sheets) == 1 else (joined(sheets, keys), 0)
    nodes = number_nodes(sheet, key, edges, ends)
    if not options.legacy:
        refuse_other_spellings(nodes, edges)
    if options.version > 2 and None in (options.id, options.source, options.target):
        refuse_few_matches(nodes, edges, ends)
    return nodes, ends, prefixes


def find_flags(sheet: Sheet, options: Options, earlier: Encoder | None) -> list[int]:
    """The columns that `--label` names, if it names several. Tables that are read like earlier ones need none."""
    if not isinstance(options.label, str) or "," not in options.label or sheet.lookup(options.label) is not None:
        return []
    if earlier and all(sheet.lookup(name) is None for name in earlier.classes or ()):
        return []
    columns = list(dict.fromkeys(sheet.find_all([options.label], "--label")))
    require(
        options.task in (None, "multilabel"),
        "Several columns of labels are a multilabel task. Name one, or drop --task.",
    )
    return columns


def find_label(
    nodes: Nodes, columns: list[int], sheets: list[Sheet], options: Options, earlier: Encoder | None
) -> int | None:
    """Which of `columns` holds the labels: the one given, one with a usual name, or the last. `None` if none need."""
    sheet = nodes.sheet
    if options.label is False or earlier:
        return None if options.label is False else sheet.lookup(options.label)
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
    if len(sheets) == 1:
        return columns[-1]
    narrow = [part for part in sheets if len(part.columns) == 2 and not _holds_features(part.columns[1])]
    names = {name if part.names else f"{part.title} {name}" for part in narrow for name in map(part.name, (0, 1))}
    if all(part.names == sheets[0].names for part in sheets) and sheets[0].names:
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


def read_split(nodes: Nodes, options: Options) -> tuple[int | None, Split | None]:
    """The column that says train, val or test, and what it says."""
    sheet, given = nodes.sheet, options.split_column is not None
    column = (
        sheet.named(["split"]) if options.split_column is None else sheet.find(options.split_column, "--split_column")
    )
    if column is None:
        return None, None
    codes, values = encoded(sheet.text(column))
    parts = np.array([*(PARTS.get(folded(value), -1) for value in values.to_pylist()), np.nan])[codes]
    if (parts == -1).any():
        if not given:
            return None, None
        row = int((parts == -1).argmax())
        sheet.refuse(row, f"{sheet.cell(row, column)} is not a split. Write train, val or test, or leave it blank.")
    parts = nodes.gather(column, parts)
    return column, Split(*(np.flatnonzero(parts == part) for part in range(3)))


def read_times(nodes: Nodes, options: Options) -> tuple[int | None, np.ndarray | None]:
    """The column of times, and each node's [n]: its number, or the seconds since 1970 of its date."""
    if options.time is None:
        return None, None
    sheet = nodes.sheet
    column = sheet.find(options.time, "--time")
    require(
        not pa.types.is_nested(sheet.columns[column].type), f"{sheet.name(column)} holds lists, and --time needs times."
    )
    times, words, _ = read_numbers(sheet, column)
    if words.any() and (dates := read_dates(sheet, column, options.day_first)):
        times = dates.seconds
    else:
        require_numbers(sheet, column, times, words, "--time needs a number, a date or a blank in each row.")
    return column, nodes.gather(column, times)
