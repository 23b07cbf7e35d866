"""From the opened tables to numbered nodes of one or more kinds, and the rows of edges between them."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gdyn.errors import require
from lightning_gdyn.sources.tables.cells.sheet import Sheet, folded, listed
from lightning_gdyn.sources.tables.encode.events import Events, read_events
from lightning_gdyn.sources.tables.encode.kinds import Kinds, NodeTable, find_kinds, node_tables
from lightning_gdyn.sources.tables.encode.matching import (
    drop_open_edges,
    joined,
    listed_ids,
    match_tables,
    stacked_ends,
    with_row_numbers,
)
from lightning_gdyn.sources.tables.encode.nodes import Nodes, note_strays
from lightning_gdyn.sources.tables.encoder import Encoder, matched
from lightning_gdyn.sources.tables.infer.bipartite import find_prefixes
from lightning_gdyn.sources.tables.infer.edge_tables import EdgeSheet, edge_sheets
from lightning_gdyn.sources.tables.infer.ends import find_ends, find_keys
from lightning_gdyn.sources.tables.options import Options, Reading, settled


def split_edges(
    sheets: dict[str, Sheet], options: Options, reading: Reading, earlier: Encoder | None
) -> list[EdgeSheet]:
    """Each table of edges with its own options, in the order of the `earlier` ones."""
    if not earlier:
        return edge_sheets(sheets, options, reading, None)
    tables = earlier.edge_tables
    by_name = dict(zip((table.name for table in matched([*sheets], tables)), sheets.values(), strict=True))
    require(len(by_name) == len(tables), f"The model reads {listed([each.name for each in tables])}. Give them all.")
    return edge_sheets({table.name: by_name[table.name] for table in tables}, options, reading, tables)


def ends_as_nodes(edges: EdgeSheet) -> Sheet:
    """A table of nodes for a graph that has none yet: the sources, and the targets if any of those is one."""
    sheet = edges.sheet
    require(len(sheet), f"{sheet.title} has no edges. Give --nodes, a table of the nodes.")
    ends = find_ends(sheet, pa.chunked_array([], pa.string()), edges.options)
    edges.reading["ends"] = [*map(sheet.choice, ends)]
    ids, others = (sheet.columns[end].drop_null().unique() for end in ends)
    if ids.type == others.type and pc.any(pc.is_in(others, ids)).as_py():
        ids = pa.concat_arrays([ids, others]).unique()
    return Sheet(sheet.title, [pa.chunked_array([ids])], ["id"], np.arange(len(ids)))


def read_nodes(
    edges: list[EdgeSheet], sheets: list[Sheet], options: Options, reading: Reading, earlier: Encoder | None
) -> tuple[Nodes, Kinds, list[NodeTable], list[str]]:
    """The numbered nodes, their kinds, how each of their tables is read, and notes on the edges' ends."""
    names = settled(reading, "id", find_keys, sheets, edges, options, bool(earlier))
    sheets[:] = [with_row_numbers(each) if name is None else each for each, name in zip(sheets, names, strict=True)]
    keys = [0 if name is None else sheet.find(name, "--id") for sheet, name in zip(sheets, names, strict=True)]
    ids = listed_ids(sheets, keys)
    for each in edges:
        sheet = each.sheet
        if "ends" not in each.reading:
            found = each.former.ends_in(sheet) if each.former else find_ends(sheet, ids, each.options)
            each.reading["ends"] = [*map(sheet.choice, found)]
        each.ends = sheet.find(each.reading["ends"][0], "--source"), sheet.find(each.reading["ends"][1], "--target")
        if options.version > 2:
            drop_open_edges(sheet, each.ends, ids)
    prefixes, formers = settled(reading, "prefixes", find_prefixes, edges, sheets, keys, options), []
    if earlier and len({table.kind for table in earlier.node_tables}) > 1:
        formers = matched([sheet.stem for sheet in sheets], earlier.node_tables)
        prefixes["nodes"] = [table.prefix for table in formers]
    ends = stacked_ends([each.sheet for each in edges], [each.ends for each in edges], prefixes["ends"], options)
    nodes = match_tables(ends, sheets, keys, prefixes["nodes"], options)

    kinds = Kinds(np.zeros(len(nodes), np.int16), [0] * len(sheets), [0, 0] * len(edges))
    if options.version > 2:
        columns = [
            {*map(folded, sheet.names)} - {folded(sheet.name(key))} for sheet, key in zip(sheets, keys, strict=True)
        ]
        at_ends = [end for pairs in _parts(nodes.pairs, [each.sheet for each in edges]) for end in pairs]
        kinds = find_kinds(len(nodes), _parts(nodes.of_row, sheets), columns, at_ends)
        if options.bipartite and kinds.ends[0] == kinds.ends[1]:  # One table lists the nodes of both ends.
            kinds.nodes[at_ends[1]] = kinds.ends[1] = kinds.nodes.max() + 1
    tables = node_tables(sheets, keys, kinds.tables, prefixes["nodes"], options)
    if formers:
        tables = [replace(former, kind=table.kind) for former, table in zip(formers, tables, strict=True)]
    if len(sheets) > 1:
        renamed = [table.renamed(sheet) for table, sheet in zip(tables, sheets, strict=True)]
        nodes.sheet = replace(joined(renamed, keys)[0], notes=nodes.sheet.notes)
    if len(ends):
        note_strays(nodes, ends, np.isin(kinds.nodes, kinds.tables))
    return nodes, kinds, tables, ends.notes


def read_rows(edges: list[EdgeSheet], nodes: Nodes, kinds: Kinds, prefixes: list[str], describes: bool) -> list[Events]:
    """The rows of each table of edges. Unless this `describes` the nodes by them, its other columns are left unread."""
    found = []
    for place, pairs in enumerate(_parts(nodes.pairs, [each.sheet for each in edges])):
        each, own = edges[place], slice(2 * place, 2 * place + 2)
        events = read_events(each.table(prefixes[own], kinds.ends[own], describes), each.sheet, pairs, each.options)
        found.append(events if each.former else events.with_units())
    return found


def _parts(by_row: np.ndarray, sheets: list[Sheet]) -> list[np.ndarray]:
    return np.split(by_row, np.cumsum([*map(len, sheets)])[:-1], axis=-1)
