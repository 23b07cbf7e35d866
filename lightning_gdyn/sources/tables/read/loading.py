"""The user's tables as sheets, each under its header."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gdyn.errors import require
from lightning_gdyn.sources.tables.cells.names import END_NAMES, ID_NAMES, LABEL_NAMES, named_ends
from lightning_gdyn.sources.tables.cells.numbers import whole_ids
from lightning_gdyn.sources.tables.cells.sheet import Column, Sheet, folded, is_position, plain_name, shown
from lightning_gdyn.sources.tables.options import Choice, Options, Reading, pieces
from lightning_gdyn.sources.tables.paths import CONTAINERS, Named, file_and_part, format_of
from lightning_gdyn.sources.tables.read import arrays, graphs, opening
from lightning_gdyn.sources.tables.read.header import take_header


def unpack(edges: Named, nodes: Named, labels: Any, options: Options) -> tuple[Named, Named, Options]:
    """A graph object's own nodes, and `labels` that were given apart, as tables. A PyG graph says its task too."""
    edges = {name: opening.in_memory(table) for name, table in edges.items()}
    names, tables = [*nodes], [*map(opening.in_memory, nodes.values())]
    if arrays.is_pyg(graph := edges.get("")):
        edges[""], own_nodes, kind = arrays.pyg_tables(graph, options.task, not tables and labels is None)
        names, tables, options = ["graph", *names], [own_nodes, *tables], replace(options, task=kind)
    elif graphs.is_networkx(graph) and not tables:
        names, tables = [""], [graphs.node_frame(graph, options)]
    tables = tables if labels is None else arrays.with_labels(tables, opening.in_memory(labels))
    return edges, dict(zip([*names, "label"], tables, strict=False)), options


def open_tables(
    edges: Named, nodes: Named, options: Options, layouts: Reading, needs_labels: bool
) -> tuple[dict[str, Sheet], list[Sheet]]:
    """Each table of edges and of nodes. A graph file's own nodes come first. `layouts` says how each is written."""
    first = next(iter(edges.values()))
    is_matrix = graphs.is_adjacency(first) or isinstance(first, np.ndarray) or any(map(arrays.is_array, nodes.values()))
    width, sheets = 2 if needs_labels and first is not None else 1, []
    for place, (name, table) in enumerate(nodes.items(), 1):
        sheet = _open_nodes(table, is_matrix, options, layouts.setdefault(f"nodes {place}", {}), needs_labels)
        sheets.append(_checked(sheet if isinstance(table, Path) else replace(sheet, title=name or sheet.title), width))
    if isinstance(first, Path) and format_of(first) in CONTAINERS and not sheets:
        file, layout = file_and_part(first)[0], layouts.setdefault("nodes 1", {})
        sheets = [_checked(opening.open_file(file, options, layout, of_nodes=True, by_name=True), width)]
    require(
        sheets or any(map(_is_graph_file, edges.values())) or (options.suggesting and first is not None),
        "Give --nodes, the table with the labels."
        + " If a stored run was given its tables in Python, give them again there, as `data`." * (first is None),
    )
    opened = {
        name: _open_edges(table, name, sheets, options, layouts.setdefault(f"edges {name}".strip(), {}))
        for name, table in edges.items()
    }
    _take_headers([sheet for sheet, _ in opened.values()], sheets, options)
    for sheet, attributes in opened.values():
        if attributes is not None:
            # The user's own table has the last word on a column that both have.
            taken = {folded(name) for each in sheets for name in each.names}
            attributes = attributes[[name for name in attributes if folded(name) not in taken]]
            if len(attributes.columns) or not sheets:
                sheets.insert(0, opening.from_frame(attributes, sheet.title))
    return {name: sheet for name, (sheet, _) in opened.items()}, sheets


def _is_graph_file(table: Any) -> bool:
    return isinstance(table, Path) and format_of(table) in graphs.GRAPH_SUFFIXES


def _open_edges(
    edges: Any, name: str, sheets: list[Sheet], options: Options, layout: Reading
) -> tuple[Sheet, pd.DataFrame | None]:
    """The edges, and the nodes' attributes if they come in a graph file."""
    title, attributes = name or "edge table", None
    if _is_graph_file(edges):
        ids = {cell for sheet in sheets for cell in _likely_ids(sheet, options).to_pylist()}
        title, (edges, attributes) = edges.name, graphs.read_graph(edges, ids, options)
    sheet = _open(graphs.edge_frame([] if edges is None else edges, options), title, options, layout)
    if not len(sheet) and len(sheet.columns) < 2:
        sheet = opening.from_frame(pd.DataFrame(columns=END_NAMES[0]), title)
    require(len(sheet.columns) > 1, f"{sheet.title} has one column, and needs two. Check it, or give --delimiter.")
    if not options.legacy and options.source is None and (matrix := graphs.written_matrix(sheet)) is not None:
        sheet = opening.from_frame(graphs.edge_frame(matrix), sheet.title)
        sheet.notes.append(f"{sheet.title} is read as a matrix of shape {list(matrix.shape)}.")
    if format_of(Path(title)) == ".mtx":
        sheet.notes.append(f"{title}: its first row is taken for node {int('0' not in ids)}.")
    return sheet, attributes


def open_new_rows(table: Any, title: str, options: Options, names: Sequence[Choice]) -> Sheet:
    """Further rows of a table whose columns had these `names`. There may be a single row, or none."""
    if isinstance(table, pd.Series) or (isinstance(table, dict) and options.id in table):
        is_one_row = isinstance(table, pd.Series) or np.ndim(table[options.id]) == 0
        table = [dict(table)] if is_one_row else pd.DataFrame(table)
    table = opening.in_memory(table)
    sheet = _open(graphs.edge_frame(table, options), title, options, {})
    expected = {plain_name(str(name)) for name in (*names, *ID_NAMES, *END_NAMES[0])}
    if len(sheet) and not sheet.names:
        had_header = not str(names[0]).startswith("column ")
        if had_header or any(plain_name(str(cells[0])) in expected for cells in sheet.columns):
            take_header(sheet, [0], lambda row: not expected.isdisjoint(row), [])
    return sheet


def _open(table: Any, title: str, options: Options, layout: Reading, index_is_id: bool = False) -> Sheet:
    if isinstance(table, Path):
        sheet = opening.open_file(table, options, layout, of_nodes=title == "node table")
    else:
        sheet = opening.from_frame(table, title, index_is_id)
    sheet.decimal = options.decimal or sheet.decimal
    return sheet


def _open_nodes(table: Any, is_matrix: bool, options: Options, layout: Reading, needs_labels: bool) -> Sheet:
    """A frame's index holds the ids if it has one column, or if it describes a matrix's rows and names no ids."""
    if arrays.is_array(table):
        table = arrays.array_frame(table, "x")
    names = {folded(str(name)) for name in getattr(table, "columns", ())}
    only_labels = len(names) == 1 and (needs_labels or folded(str(options.label)) in names)
    by_index = only_labels or (is_matrix and options.id is None and names.isdisjoint(ID_NAMES))
    sheet = _open(table, "node table", options, layout, by_index)
    if isinstance(table, pd.DataFrame) and len(sheet.columns) == table.shape[1]:
        sheet.index = table.index.to_numpy()[sheet.rows - 1]
    return sheet


def _checked(sheet: Sheet, width: int) -> Sheet:
    require(len(sheet), f"There are no rows in {sheet.title}. Export it again.")
    require(
        len(sheet.columns) >= width,
        f"{sheet.title} has one column. Add a column of ids, so that each row says which node its label is for."
        + "".join(f" {note}" for note in sheet.notes),
    )
    return sheet


def _likely_ids(sheet: Sheet, options: Options) -> Column:
    """The column of ids in a table of nodes whose header may still be its first row."""
    top = replace(sheet, names=sheet.names or [str(cells[0]) for cells in sheet.columns])
    return whole_ids(sheet.text(top.lookup(options.id, *ID_NAMES) or 0))


def _take_headers(edge_sheets: list[Sheet], node_sheets: list[Sheet], options: Options) -> None:
    def keys(sheet: Sheet, *choices: Choice) -> list[int]:
        numbered = [sheet.numbered(str(choice)) for choice in choices]
        return [usual if column is None else column for usual, column in enumerate(numbered)]

    def names_any(row: list[str], *choices: Choice) -> bool:
        names = [name for choice in choices if choice for name in (str(choice), *pieces(choice))]
        return any(not is_position(name) and plain_name(name) in row for name in names)

    def likely_ends(edges: Sheet) -> list[Column]:
        named = named_ends(edges) if options.version > 2 and options.source is None else []
        ends = named[0] if named else keys(edges, options.source, options.target)
        return [edges.text(end) for end in ends if not pa.types.is_nested(edges.columns[end].type)]

    def names_edges(row: list[str]) -> bool:
        asked = names_any(row, options.source, options.target, options.weight, options.edge_type, options.edge_time)
        return asked or any(set(pair) <= set(row) for pair in END_NAMES)

    def names_nodes(row: list[str]) -> bool:
        usual = row[0] in ID_NAMES or not (set(row).isdisjoint(ID_NAMES) or set(row).isdisjoint(LABEL_NAMES))
        return usual or names_any(row, options.id, options.label, options.split_column, options.time)

    texts = [sheet for sheet in edge_sheets if not sheet.names]
    listed_ids = [sheet.text(keys(sheet, options.id)[0])[1:] for sheet in node_sheets if texts]
    for edges in texts:
        take_header(edges, keys(edges, options.source, options.target), names_edges, listed_ids, options.version)
        if not options.legacy and not edges.names:
            _drop_sizes(edges)
            # A single row above the edges may give the graph's size, as in Matrix Market.
            _refuse_nodes_above(edges, listed_ids if len(edges.above) > 1 else [], may_repeat=False)
    for sheet in node_sheets:
        if not sheet.names:
            linked = [cells for edges in edge_sheets for cells in likely_ends(edges)]
            take_header(sheet, keys(sheet, options.id), names_nodes, linked, options.version)
            _refuse_nodes_above(sheet, [] if options.legacy else linked, may_repeat=True)
    for sheet in node_sheets:
        require(len(sheet), f"{sheet.title} has a header and no rows. Export it again.")


def _drop_sizes(edges: Sheet) -> None:
    """A first row may give the numbers of nodes and edges, as `34 78` does."""
    if len(edges) > 3 and len(edges.columns) == 2 and edges.columns[1][0].as_py() == str(len(edges) - 1):
        ids = pa.chunked_array([chunk for column in edges.columns for chunk in column[1:].chunks]).unique()
        if edges.columns[0][0].as_py() == str(len(ids)) != str(len(edges) - 1):
            edges.notes.append(f"{edges.at(0)}: skipped the numbers of nodes and edges.")
            edges.drop_first(1)


def _refuse_nodes_above(sheet: Sheet, ids: list[Column], may_repeat: bool) -> None:
    """A row that starts with one of the `ids` is never a title, unless it `may_repeat` and does so further down."""
    for row, first in sheet.above.items() if not sheet.names else ():
        if any(pc.index(column, first).as_py() >= 0 for column in ids):
            require(
                may_repeat and pc.index(sheet.columns[0], first).as_py() >= 0,
                f"{sheet.title}, row {row}: the row of node {shown(first)} does not have the {len(sheet.columns)} "
                "cells of the other rows. Give each row as many.",
            )
