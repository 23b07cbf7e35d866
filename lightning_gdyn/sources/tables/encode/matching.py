"""Bringing the tables together by their ids."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gdyn.errors import GdynError
from lightning_gdyn.sources.tables.cells.numbers import whole_ids
from lightning_gdyn.sources.tables.cells.sheet import Column, Sheet, counted, filled, folded
from lightning_gdyn.sources.tables.encode.nodes import Nodes, number_nodes, read_ids
from lightning_gdyn.sources.tables.encode.spelling import refuse_other_spellings
from lightning_gdyn.sources.tables.options import Options

# What databases and data frames export for a missing value.
NULLS = ["\\N", "NULL", "null", "Null", "(null)", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "None"]
# The tables disagree if neither holds this share of the other's ids.
FEW_MATCHES = 0.2


def with_row_numbers(sheet: Sheet) -> Sheet:
    """The sheet with a first column of ids: a frame's index, or else the rows' numbers."""
    numbers = pa.chunked_array([np.arange(len(sheet)) if sheet.index is None else sheet.index])
    return replace(sheet, columns=[numbers, *sheet.columns], names=["id", *map(sheet.name, range(len(sheet.columns)))])


def listed_ids(sheets: list[Sheet], keys: list[int]) -> Column:
    chunks = [chunk for sheet, key in zip(sheets, keys, strict=True) for chunk in whole_ids(sheet.text(key)).chunks]
    return pa.chunked_array(chunks, pa.string())


def stacked_ends(sheets: list[Sheet], ends: list[tuple[int, int]], prefixes: list[str], options: Options) -> Sheet:
    """The sources and the targets of all the tables of edges, one table below the other, each after its prefix."""
    places = [(sheet, end) for sheet, pair in zip(sheets, ends, strict=True) for end in pair]
    parts, kind = [sheet.columns[end] for sheet, end in places], pa.int64()
    if any(prefixes) or not all(pa.types.is_signed_integer(part.type) and not part.null_count for part in parts):
        parts = [read_ids(*place, prefix, options.legacy) for place, prefix in zip(places, prefixes, strict=True)]
        kind = pa.string()
    columns = [
        pa.chunked_array([chunk for part in parts[side::2] for chunk in part.cast(kind).chunks], kind)
        for side in (0, 1)
    ]
    edges = replace(_below(sheets, columns, ["source", "target"]), notes=[])
    if prefix := next(filter(None, prefixes), None):
        edges.notes.append(f"{edges.title}: the two ends are kept apart, by ids such as {prefix}1.")
    return edges


def match_tables(edges: Sheet, sheets: list[Sheet], keys: list[int], prefixes: list[str], options: Options) -> Nodes:
    """Number the nodes of the `stacked_ends` and of the tables of nodes, which have `prefixes` before their ids."""
    for sheet, column, prefix in zip(sheets, keys, prefixes, strict=True):
        sheet.columns[column] = read_ids(sheet, column, prefix, options.legacy)
    nodes = number_nodes(*joined(sheets, keys), edges)
    if not options.legacy:
        refuse_other_spellings(nodes, edges)
    if options.version > 2 and None in (options.id, options.source, options.target):
        refuse_few_matches(nodes, edges)
    return nodes


def drop_open_edges(edges: Sheet, ends: tuple[int, int], ids: Column) -> None:
    """Leave out the rows in which an end is blank, or is a word for that and not among the nodes' `ids`."""
    words = pa.array(NULLS)
    words = words.filter(pc.invert(pc.is_in(words, ids.filter(pc.is_in(ids, words)))))
    is_open = np.zeros(len(edges), bool)
    for cells in (edges.columns[end] for end in ends):
        is_open |= ~filled(cells)
        if cells.type == pa.string():
            is_open |= pc.is_in(cells, words).to_numpy()
    if is_open.any():
        row = int(is_open.argmax())
        if is_open.all():
            edges.refuse(row, "no edge has both its ends. Name their columns with --source and --target.")
        edges.notes.append(f"{edges.at(row)}: left out {counted(is_open.sum(), 'row')} with a blank or null end.")
        edges.keep(~is_open)


def refuse_few_matches(nodes: Nodes, edges: Sheet) -> None:
    """A table may list only some nodes, and edges may reach only some, but seldom both at once."""
    matched, count = np.count_nonzero(nodes.listed & nodes.linked), np.count_nonzero(nodes.listed)
    if not len(edges) or matched >= FEW_MATCHES * count:
        return
    if all(nodes.listed[np.unique(end)].mean() < FEW_MATCHES for end in nodes.pairs):
        sheet, (row, end) = nodes.sheet, divmod(int(nodes.listed[nodes.pairs].T.argmin()), 2)
        raise GdynError(
            f"Only {matched:,} of the {count:,} ids in {sheet.name(nodes.key)} of {sheet.title} are ends of edges: "
            f"it has ids like {sheet.cell(nodes.linked[nodes.of_row].argmin(), nodes.key)}, and {edges.title} like "
            f"{edges.cell(row, end)}. Spell them alike, or name all their columns: --id, --source and --target."
        )


def joined(sheets: list[Sheet], keys: list[int]) -> tuple[Sheet, int]:
    """The rows of the tables of nodes, one table below the other, and the column of their ids.

    Columns of one name are one column, and a node's rows add to each other, as they do within a table.
    """
    if len(sheets) == 1:
        return sheets[0], keys[0]
    cells: dict[str, dict[int, Column]] = {}
    names: dict[str, str] = {}
    for place, (sheet, key) in enumerate(zip(sheets, keys, strict=True)):
        for column in sorted(range(len(sheet.columns)), key=lambda column: column != key):
            name = sheet.name(column) if sheet.names else f"{sheet.title} {sheet.name(column)}"
            if column == key or not sheet.names or sheet.names[column]:
                slot = "" if column == key else folded(name)
                names.setdefault(slot, name)
                cells.setdefault(slot, {})[place] = sheet.columns[column]
    columns = []
    for parts in cells.values():
        kinds = {part.type for part in parts.values()}
        kind = kinds.pop() if len(kinds) == 1 else pa.string()
        blanks = [pa.chunked_array([pa.nulls(len(sheet), kind)]) for sheet in sheets]
        stacked = [parts.get(place, blank).cast(kind) for place, blank in enumerate(blanks)]
        columns.append(pa.chunked_array([chunk for part in stacked for chunk in part.chunks], kind))
    return _below(sheets, columns, list(names.values())), 0


def _below(sheets: list[Sheet], columns: list[Column], names: list[str]) -> Sheet:
    return Sheet(
        " and ".join(dict.fromkeys(sheet.title for sheet in sheets)),
        columns,
        names,
        np.concatenate([sheet.rows for sheet in sheets]),
        next((sheet.decimal for sheet in sheets if sheet.decimal), None),
        [note for sheet in sheets for note in sheet.notes],
        parts=[(sheet.title, len(sheet)) for sheet in sheets],
    )
