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
from lightning_gdyn.sources.tables.options import Options, Reading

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


def match_tables(
    edges: Sheet, ends: tuple[int, int], sheets: list[Sheet], keys: list[int], prefixes: Reading, options: Options
) -> Nodes:
    """Number the nodes, with the `prefixes` of the "ends" and of the tables of "nodes" before their ids."""
    if any(prefixes["ends"]):
        edges.notes.append(f"{edges.title}: the two ends are kept apart, by ids such as {''.join(prefixes['ends'])}1.")
    places = zip([*sheets, edges, edges], [*keys, *ends], [*prefixes["nodes"], *prefixes["ends"]], strict=True)
    for sheet, column, prefix in places:
        sheet.columns[column] = read_ids(sheet, column, prefix, options.legacy)
    sheet, key = (sheets[0], keys[0]) if len(sheets) == 1 else (joined(sheets, keys), 0)
    nodes = number_nodes(sheet, key, edges, ends)
    if not options.legacy:
        refuse_other_spellings(nodes, edges)
    if options.version > 2 and None in (options.id, options.source, options.target):
        refuse_few_matches(nodes, edges, ends)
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


def refuse_few_matches(nodes: Nodes, edges: Sheet, ends: tuple[int, int]) -> None:
    """A table may list only some nodes, and edges may reach only some, but seldom both at once."""
    matched, count = np.count_nonzero(nodes.listed & nodes.linked), np.count_nonzero(nodes.listed)
    if not len(edges) or matched >= FEW_MATCHES * count:
        return
    if all(nodes.listed[np.unique(end)].mean() < FEW_MATCHES for end in nodes.pairs):
        sheet, (row, end) = nodes.sheet, divmod(int(nodes.listed[nodes.pairs].T.argmin()), 2)
        raise GdynError(
            f"Only {matched:,} of the {count:,} ids in {sheet.name(nodes.key)} of {sheet.title} are ends of edges: "
            f"it has ids like {sheet.cell(nodes.linked[nodes.of_row].argmin(), nodes.key)}, and {edges.title} like "
            f"{edges.cell(row, ends[end])}. Spell them alike, or name all their columns: --id, --source and --target."
        )


def joined(sheets: list[Sheet], keys: list[int]) -> Sheet:
    """The rows of several tables of nodes, one table below the other, with the ids first.

    Columns of one name are one column, and a node's rows add to each other, as they do within a table.
    """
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
    return Sheet(
        " and ".join(dict.fromkeys(sheet.title for sheet in sheets)),
        columns,
        list(names.values()),
        np.concatenate([sheet.rows for sheet in sheets]),
        next((sheet.decimal for sheet in sheets if sheet.decimal), None),
        [note for sheet in sheets for note in sheet.notes],
        parts=[(sheet.title, len(sheet)) for sheet in sheets],
    )
