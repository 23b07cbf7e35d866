"""From two tables to a graph."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from scipy.sparse import issparse

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Edges
from lightning_gdyn.sources.source import Source
from lightning_gdyn.sources.tables import opening
from lightning_gdyn.sources.tables.features import Feature, feature_matrix, read_feature
from lightning_gdyn.sources.tables.header import find_header
from lightning_gdyn.sources.tables.nodes import Nodes, number_nodes
from lightning_gdyn.sources.tables.numbers import read_numbers, require_numbers
from lightning_gdyn.sources.tables.sheet import Sheet, counted, folded, is_position, listed
from lightning_gdyn.sources.tables.targets import read_parts, read_split, read_targets

if TYPE_CHECKING:
    from lightning_gdyn.sources.tables.dataset import Tables

# Columns with these names need no option, wherever they stand.
END_NAMES = (("source", "target"), ("src", "dst"), ("from", "to"))
ID_NAMES = ("id", "node_id", "node")
LABEL_NAMES = ("label", "labels", "target", "class")


@dataclass
class TableSource(Source):
    """A source that keeps its columns unscaled too, and tells the user what was read and what was left out."""

    scaled_by_nodes = True

    raw_features: list[Feature] = field(default_factory=list)
    summary: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def scaled_by(self, seen: np.ndarray) -> "TableSource":
        """The same, with the features' scales and categories taken from the nodes `seen` alone."""
        features = self.raw_features
        return replace(self, features=(lambda: feature_matrix(features, seen)) if features else None)


def read_tables(tables: "Tables") -> TableSource:
    edge_sheet, node_sheet = _sheets(tables)
    key = _column(node_sheet, tables.id, "--id", ID_NAMES, 0)
    usual = next((pair for pair in END_NAMES if None not in [edge_sheet.named([name]) for name in pair]), ())
    ends = (
        _column(edge_sheet, tables.source_column, "--source", usual[:1], 0),
        _column(edge_sheet, tables.target_column, "--target", usual[1:], 1),
    )
    require(ends[0] != ends[1], f"Both ends of the edges are {edge_sheet.name(ends[0])}. Give --source and --target.")
    nodes = number_nodes(node_sheet, key, edge_sheet, ends)
    edges, edge_line = _edges(tables, edge_sheet, ends, nodes)
    edge_sheet.columns.clear()

    split = _column(node_sheet, tables.split_column, "--split_column", ["split"], None)
    if split is not None and tables.split_column is None and (read_parts(nodes, split) == -1).any():
        split = None
    others = [index for index in range(len(node_sheet.columns)) if index not in (key, split)]
    in_use = [index for index in others if node_sheet.columns[index].null_count < len(node_sheet)]
    named = [index for index in others if node_sheet.names and node_sheet.names[index]]
    require(named or in_use, f"There are no labels in {node_sheet.title}. Add a column, and label some nodes.")
    label = _column(node_sheet, tables.label, "--label", LABEL_NAMES, (named or in_use)[-1])
    require(label != key, f"{node_sheet.name(key)} cannot hold both the ids and the labels. Give --id and --label.")
    labels, kind, classes = read_targets(nodes, label, tables.requested_kind)
    features, feature_line = _features(tables, nodes, [index for index in others if index != label])

    source = TableSource(edges, labels, None, [] if split is None else [read_split(nodes, split)], kind, classes)
    known = ~np.isnan(labels.reshape(len(nodes), -1)[:, 0]) if labels.dtype.kind == "f" else labels >= 0
    of_classes = "" if kind == "regression" else f" with {len(classes):,} classes ({listed(classes)})"
    source.ids, source.raw_features = nodes.ids, features
    source.summary = [
        f"Nodes: {len(nodes):,}, named by {node_sheet.name(key)} of {node_sheet.title}"
        + ("." if split is None else f" and split by {node_sheet.name(split)}."),
        edge_line,
        f"Labels: {known.sum():,} given in {node_sheet.name(label)}; {kind}{of_classes}.",
        feature_line,
    ]
    source.notes = node_sheet.notes + edge_sheet.notes
    pa.default_memory_pool().release_unused()
    return source.scaled_by(np.arange(len(nodes)))


def _sheets(tables: "Tables") -> tuple[Sheet, Sheet]:
    """The edges and the nodes, each under its header."""

    def opened(table: Any, title: str, index_is_id: bool = False) -> Sheet:
        if isinstance(table, str | PathLike):
            sheet = opening.open_file(table, tables.encoding, tables.delimiter)
        else:
            sheet = opening.from_frame(table, title, index_is_id)
        require(len(sheet), f"There are no rows in {sheet.title}. Export it again.")
        require(len(sheet.columns) > 1, f"{sheet.title} has one column, and needs two. Check it, or give --delimiter.")
        sheet.decimal = tables.decimal or sheet.decimal
        return sheet

    given = tables.node_table
    if given is None and opening.is_networkx(tables.edges):
        given = opening.node_frame(tables.edges)
    require(
        tables.edges is not None and given is not None,
        "Tables needs edges and nodes. If they were given in Python, only Python can give them again: pass `data`.",
    )
    # A matrix's rows are a frame's, unless the frame has ids.
    names = {folded(str(name)) for name in getattr(given, "columns", ())}
    by_index = len(names) == 1 or (issparse(tables.edges) and tables.id is None and names.isdisjoint(ID_NAMES))
    nodes, edges = opened(given, "node table", by_index), opened(opening.edge_frame(tables.edges), "edge table")

    def keys(sheet: Sheet, *choices: str | int | None) -> list[int]:
        numbered = [sheet.numbered(str(choice)) for choice in choices]
        return [usual if column is None else column for usual, column in enumerate(numbered)]

    def names_any(row: list[str], *choices: str | int | None) -> bool:
        return any(choice is not None and not is_position(choice) and folded(str(choice)) in row for choice in choices)

    def names_edges(row: list[str]) -> bool:
        asked = names_any(row, tables.source_column, tables.target_column, tables.weight)
        return asked or any(set(pair) <= set(row) for pair in END_NAMES)

    def names_nodes(row: list[str]) -> bool:
        usual = row[0] in ID_NAMES or not (set(row).isdisjoint(ID_NAMES) or set(row).isdisjoint(LABEL_NAMES))
        return usual or names_any(row, tables.id, tables.label, tables.split_column)

    ends, key = keys(edges, tables.source_column, tables.target_column), keys(nodes, tables.id)
    find_header(edges, ends, names_edges, [nodes.text(key[0])[1:]])
    if not nodes.names:
        find_header(nodes, key, names_nodes, [edges.text(end) for end in ends])
    for sheet in (nodes, edges):
        require(len(sheet), f"{sheet.title} has a header and no rows. Export it again.")
    return edges, nodes


def _column(sheet: Sheet, choice: str | int | None, option: str, names: Any, otherwise: Any) -> Any:
    """The column that the user chose, or else one with a usual name."""
    found = sheet.named(names) if choice is None else sheet.find(choice, option)
    return otherwise if found is None else found


def _edges(tables: "Tables", sheet: Sheet, ends: tuple[int, int], nodes: Nodes) -> tuple[Edges, str]:
    column, weights = _column(sheet, tables.weight, "--weight", ["weight"], None), None
    if column is not None:
        weights = read_numbers(sheet, column)[0]
        require_numbers(sheet, column, weights, ~(weights >= 0), "Give each edge a weight of 0 or more.")
    edges = Edges.from_pairs(nodes.pairs, len(nodes), weights)
    edges = edges if tables.directed else Edges.symmetric(edges.undirected)
    count = edges.incoming.nnz // (1 if tables.directed else 2)
    loops = nodes.pairs[0] == nodes.pairs[1]
    void = loops if weights is None else loops | (weights == 0)
    if void.any():
        rows = counted(void.sum(), "row")
        weightless = "" if weights is None else ", or with weight 0"
        sheet.notes.append(f"{sheet.at(void.argmax())}: left out {rows} from a node to itself{weightless}.")
    if repeats := len(sheet) - void.sum() - count:
        largest = "" if weights is None else "; the largest weight counts"
        sheet.notes.append(f"{sheet.title}: merged {counted(repeats, 'row')} into an edge listed before{largest}.")
    unused = [sheet.name(index) for index in range(len(sheet.columns)) if index not in (*ends, column)]
    return edges, (
        f"Edges: {count:,}, {'directed' if tables.directed else 'undirected'}, "
        f"from {sheet.name(ends[0])} to {sheet.name(ends[1])} of {sheet.title}"
        + ("" if column is None else f", weighted by {sheet.name(column)}")
        + (f"; skipped {listed(unused)}." if unused else ".")
    )


def _features(tables: "Tables", nodes: Nodes, columns: list[int]) -> tuple[list[Feature], str]:
    sheet = nodes.sheet
    skipped = {sheet.find(choice, "--skip") for choice in tables.skip}
    categorical = {sheet.find(choice, "--categorical") for choice in tables.categorical}
    features: list[Feature] = []
    used, unused = defaultdict(list), defaultdict(list)
    for column in columns:
        read = "as asked" if column in skipped else read_feature(nodes, column, column in categorical)
        if isinstance(read, str):
            unused[read].append(sheet.name(column))
        elif read:
            features += read
            used[read[0].kind].append(sheet.name(column))
    parts = [f"{len(names):,} {kind} ({listed(names)})" for kind, names in used.items()] or ["none"]
    parts += [f"skipped {listed(names)} ({reason})" for reason, names in unused.items()]
    return features, f"Features: {'; '.join(parts)}."
