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
from lightning_gdyn.sources.tables.options import Choice, Options, Reading
from lightning_gdyn.sources.tables.paths import CONTAINERS, file_and_part, format_of
from lightning_gdyn.sources.tables.read import arrays, graphs, opening
from lightning_gdyn.sources.tables.read.header import take_header


def unpack(edges: Any, node_tables: list[Any], labels: Any, options: Options) -> tuple[Any, list[Any], Options]:
    """A graph object's own nodes, and `labels` that were given apart, as tables. A PyG graph says its task too."""
    edges, node_tables = opening.in_memory(edges), [*map(opening.in_memory, node_tables)]
    if arrays.is_pyg(edges):
        edges, own_nodes, kind = arrays.pyg_tables(edges, options.task, not node_tables and labels is None)
        node_tables, options = [own_nodes, *node_tables], replace(options, task=kind)
    elif graphs.is_networkx(edges) and not node_tables:
        node_tables = [graphs.node_frame(edges, options)]
    return edges, node_tables if labels is None else arrays.with_labels(node_tables, opening.in_memory(labels)), options


def open_tables(
    edges: Any, node_tables: list[Any], options: Options, layouts: Reading, needs_labels: bool
) -> tuple[Sheet, list[Sheet]]:
    """The edges and each table of nodes. A graph file's own nodes come first. `layouts` says how each is written."""
    is_matrix = graphs.is_adjacency(edges) or isinstance(edges, np.ndarray) or any(map(arrays.is_array, node_tables))
    width = 2 if needs_labels and edges is not None else 1
    sheets = [
        _checked(_open_nodes(table, is_matrix, options, layouts.setdefault(f"nodes {place}", {}), needs_labels), width)
        for place, table in enumerate(node_tables, 1)
    ]
    title, attributes = "edge table", None
    if isinstance(edges, Path) and format_of(edges) in graphs.GRAPH_SUFFIXES:
        ids = {cell for sheet in sheets for cell in _likely_ids(sheet, options).to_pylist()}
        title, (edges, attributes) = edges.name, graphs.read_graph(edges, ids, options)
    elif isinstance(edges, Path) and format_of(edges) in CONTAINERS and not sheets:
        file, layout = file_and_part(edges)[0], layouts.setdefault("nodes 1", {})
        sheets = [_checked(opening.open_file(file, options, layout, of_nodes=True, by_name=True), width)]
    require(
        sheets or attributes is not None,
        "Give --nodes, the table with the labels."
        + (
            ""
            if edges is not None
            else " If a stored run was given its tables in Python, give them again there, as `data`."
        ),
    )
    edges = graphs.edge_frame([] if edges is None else edges, options)
    edge_sheet = _open(edges, title, options, layouts.setdefault("edges", {}))
    if not len(edge_sheet) and len(edge_sheet.columns) < 2:
        edge_sheet = opening.from_frame(pd.DataFrame(columns=END_NAMES[0]), title)
    require(
        len(edge_sheet.columns) > 1, f"{edge_sheet.title} has one column, and needs two. Check it, or give --delimiter."
    )
    if not options.legacy and options.source is None and (matrix := graphs.written_matrix(edge_sheet)) is not None:
        edge_sheet = opening.from_frame(graphs.edge_frame(matrix), edge_sheet.title)
        edge_sheet.notes.append(f"{edge_sheet.title} is read as a matrix of shape {list(matrix.shape)}.")
    _take_headers(edge_sheet, sheets, options)
    if format_of(Path(title)) == ".mtx":
        edge_sheet.notes.append(f"{title}: its first row is taken for node {int('0' not in ids)}.")
    if attributes is not None:
        # The user's own table has the last word on a column that both have.
        taken = {folded(name) for sheet in sheets for name in sheet.names}
        attributes = attributes[[name for name in attributes if folded(name) not in taken]]
        if len(attributes.columns) or not sheets:
            sheets.insert(0, opening.from_frame(attributes, title))
    return edge_sheet, sheets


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


def _take_headers(edges: Sheet, node_sheets: list[Sheet], options: Options) -> None:
    def keys(sheet: Sheet, *choices: Choice) -> list[int]:
        numbered = [sheet.numbered(str(choice)) for choice in choices]
        return [usual if column is None else column for usual, column in enumerate(numbered)]

    def names_any(row: list[str], *choices: Choice) -> bool:
        return any(choice and not is_position(choice) and plain_name(str(choice)) in row for choice in choices)

    def names_edges(row: list[str]) -> bool:
        asked = names_any(row, options.source, options.target, options.weight, options.edge_type)
        return asked or any(set(pair) <= set(row) for pair in END_NAMES)

    def names_nodes(row: list[str]) -> bool:
        usual = row[0] in ID_NAMES or not (set(row).isdisjoint(ID_NAMES) or set(row).isdisjoint(LABEL_NAMES))
        return usual or names_any(row, options.id, options.label, options.split_column, options.time)

    ends = keys(edges, options.source, options.target)
    listed_ids = [sheet.text(keys(sheet, options.id)[0])[1:] for sheet in node_sheets]
    take_header(edges, ends, names_edges, listed_ids, options.version)
    if not options.legacy and not edges.names:
        _drop_sizes(edges)
        # A single row above the edges may give the graph's size, as in Matrix Market.
        _refuse_nodes_above(edges, listed_ids if len(edges.above) > 1 else [], may_repeat=False)
    if options.version > 2 and options.source is None and (named := named_ends(edges)):
        ends = list(named[0])
    for sheet in node_sheets:
        if not sheet.names:
            linked = [edges.text(end) for end in ends if not pa.types.is_nested(edges.columns[end].type)]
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
