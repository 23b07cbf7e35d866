"""How the tables were read, so that more rows can be read alike without them."""

import logging
from collections.abc import Container, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from lightning_gdyn.errors import require
from lightning_gdyn.graph.graph import HostFeatures
from lightning_gdyn.sources.source import FeatureBlock
from lightning_gdyn.sources.tables.cells.names import ID_NAMES
from lightning_gdyn.sources.tables.cells.sheet import Sheet, encoded, listed
from lightning_gdyn.sources.tables.encode.edges import edge_list
from lightning_gdyn.sources.tables.encode.embedding import Embedding
from lightning_gdyn.sources.tables.encode.events import EdgeTable, Events, after, read_events
from lightning_gdyn.sources.tables.encode.features import Category, Code, Date, Entries, Feature, Number, Text, Vector
from lightning_gdyn.sources.tables.encode.kinds import NodeTable
from lightning_gdyn.sources.tables.encode.matching import joined
from lightning_gdyn.sources.tables.encode.nodes import Rows, read_ids
from lightning_gdyn.sources.tables.encode.scales import SPARSE_SHARE
from lightning_gdyn.sources.tables.encode.summaries import Summary, summarised
from lightning_gdyn.sources.tables.encode.values import Values
from lightning_gdyn.sources.tables.options import Options
from lightning_gdyn.sources.tables.paths import is_table, named_tables
from lightning_gdyn.sources.tables.read.loading import open_new_rows
from lightning_gdyn.tasks.task import TaskKind

log = logging.getLogger(__name__)

FEATURES: dict[str, type[Feature]] = {
    kind.__name__: kind for kind in (Number, Date, Vector, Category, Code, Text, Embedding, Summary)
}


class NewRows(NamedTuple):
    """New nodes and their edges.

    Attributes:
        ids: The nodes' ids as text, [k], in the order of their first rows.
        features: [k, d], in the columns of the original features; `None` if there were none.
        pairs: The ids at the ends of each edge, [2, e].
        weights: The edges' weights [e], in the unit of the original ones; `None` if there were none.
        relations: The name of each edge's relation [e]; `None` if the tables had only one.
        kinds: The number of each node's kind, [k].
        ends: The nodes that only the edges name, of which some may be new too.
    """

    ids: np.ndarray
    features: HostFeatures | None
    pairs: np.ndarray
    weights: np.ndarray | None
    relations: np.ndarray | None
    kinds: np.ndarray
    ends: NewRows | None = None


@dataclass(frozen=True)
class Encoder:
    """All that turns rows into features and edges. Of the users' data it holds names, categories, words and scales.

    Attributes:
        options: The user's options, with each column that was guessed filled in.
        features: What each column becomes, in the order of the feature matrix. The summaries of edges come last.
        edge_tables: How each table of edges is read.
        relations: The names of the relations, if there are several.
        kind: The task.
        classes: The names of the classes or labels, or that of the quantity.
        id_type: Arrow's name for the type that the ids had in a frame or a Parquet file, unless they were text.
        class_type: The same for the labels.
        node_tables: How each table of nodes is read.
        weighting: That of the edges, which the options give or held-out labels have chosen.
        now: If both nodes and edges have times, the moment after the last edge. Edges have their ages then, or later.
    """

    options: Options
    features: list[Feature] = field(default_factory=list)
    edge_tables: list[EdgeTable] = field(default_factory=list)
    relations: list[str] = field(default_factory=list)
    kind: TaskKind | None = None
    classes: list[str] | None = None
    id_type: str | None = None
    class_type: str | None = None
    node_tables: list[NodeTable] = field(default_factory=list)
    weighting: str | None = None
    now: float | None = None

    def state(self) -> dict[str, Any]:
        """Plain data, which `torch.load(weights_only=True)` accepts."""
        features = [{"type": type(feature).__name__} | _fields(feature) for feature in self.features]
        tables = {"edge_tables": [*map(asdict, self.edge_tables)], "node_tables": [*map(asdict, self.node_tables)]}
        return _fields(self) | {"options": asdict(self.options), "features": features} | tables

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Encoder:
        features = [FEATURES[settings.pop("type")](**settings) for settings in map(dict, state["features"])]
        options = dict(state["options"])
        if "legacy" in options:  # Release 0.2.0 wrote this in place of the version.
            options["version"] = 1 if options.pop("legacy") else 2
        state = dict(state)
        if "prefixes" in state:  # That release had one table of edges, which the options describe.
            roles = {role: options[role] for role in ("source", "target", "weight", "edge_type")}
            state["edge_tables"] = [roles | {"name": "", "prefixes": state.pop("prefixes")}]
        return replace(
            cls(**state),
            options=Options(**options),
            features=features,
            edge_tables=[EdgeTable(**each) for each in state["edge_tables"]],
            node_tables=[NodeTable(**each) for each in state.get("node_tables", ())],
        )

    @cached_property
    def blocks(self) -> list[FeatureBlock]:
        stops = accumulate(feature.width for feature in self.features)
        pairs = zip(self.features, stops, strict=True)
        return [
            FeatureBlock(feature.name, feature.kind, slice(stop - feature.width, stop), feature.fences)
            for feature, stop in pairs
        ]

    def values(self, rows: Rows, events: Sequence[Events], absent: Container[str] = ()) -> list[Values]:
        """What each feature reads from the nodes' table or from their edges. The `absent` columns count as blank."""
        sheet, summaries = rows.sheet, [each for each in self.features if isinstance(each, Summary)]
        own = self.features[: len(self.features) - len(summaries)]
        if blank := [each.name for each in own if each.name in absent and sheet.lookup(each.name) is None]:
            nulls = pa.chunked_array([pa.nulls(len(sheet), pa.string())])
            rows.sheet = replace(sheet, columns=sheet.columns + [nulls] * len(blank), names=sheet.names + blank)
        values = [feature.read(rows, rows.sheet.required(feature.name)) for feature in own]
        return values + summarised(summaries, events, len(rows), None if self.now is None else after(events, self.now))

    def matrix(self, values: list[Values]) -> HostFeatures:
        """The features [n, d]: sparse where there is text, or where many categories make them so."""
        shape = (len(values[0].by_node), self.blocks[-1].columns.stop)
        one_hot = [feature.width for feature in self.features if isinstance(feature, Category)]
        has_text = any(isinstance(feature, Text) for feature in self.features)
        blocks = (feature.encode(found) for feature, found in zip(self.features, values, strict=True))
        if has_text or SPARSE_SHARE * sum(one_hot) > shape[1] - sum(one_hot) + len(one_hot):
            parts = [_entries(block, where.columns.start) for block, where in zip(blocks, self.blocks, strict=True)]
            rows, columns, entries = map(np.concatenate, zip(*parts, strict=True))
            return csr_array((entries, (rows, columns)), shape)
        dense = np.zeros(shape, np.float32)
        for block, where in zip(blocks, self.blocks, strict=True):
            if isinstance(block, Entries):
                dense[block.rows, where.columns.start + block.columns] = block.values
            else:
                dense[:, where.columns] = block
        return dense

    def read(self, nodes: Any, edges: Any = None, kind: int | None = None) -> NewRows:
        """New nodes and their edges, from files, frames or lists of dicts; the edges may also be pairs.

        Either may be several tables, as at first. An only table of nodes is of this `kind`, by default the first.
        Categories and words that the original tables lacked count for nothing. The cost follows these rows alone.
        """
        sheet, key, tables, absent = self._new_nodes(nodes, kind)
        edge_sheets = self._new_edges(edges)
        ends = [
            read_ids(each, end, prefix)
            for table, each in zip(self.edge_tables, edge_sheets, strict=True)
            for end, prefix in zip(table.ends_in(each), table.prefixes, strict=True)
        ]
        columns = [sheet.columns[key], *ends]
        codes, ids = encoded(pa.chunked_array([chunk for cells in columns for chunk in cells.chunks], pa.string()))
        of_row, *of_ends = np.split(codes, np.cumsum([*map(len, columns)])[:-1])
        rows, kinds = Rows(sheet, key, ids.to_numpy(False), of_row), np.empty(len(ids), int)
        for at, its in zip(of_ends, (each for table in self.edge_tables for each in table.kinds), strict=True):
            kinds[at] = its
        kinds[of_row] = np.repeat([table.kind for table, _ in tables], [count for _, count in tables])
        events = [
            read_events(table, each, np.stack(of_ends[2 * place : 2 * place + 2]), self.options)
            for place, (table, each) in enumerate(zip(self.edge_tables, edge_sheets, strict=True))
        ]
        features = self.matrix(self.values(rows, events, absent)) if self.features else None
        for note in (note for each in (sheet, *edge_sheets) for note in each.notes):
            log.warning(note)
        found = edge_list(events, self.weighting, self.options.directed)
        relations = np.array(found.names, object)[found.relations] if self.relations else None
        own, others = (
            NewRows(
                rows.ids[at],
                None if features is None else features[at],
                rows.ids[found.pairs],
                found.weights,
                relations,
                kinds[at],
            )
            for at in (rows.listed, ~rows.listed)
        )
        return own._replace(ends=others)

    def _new_nodes(self, nodes: Any, kind: int | None) -> tuple[Sheet, int, list[tuple[NodeTable, int]], set[str]]:
        """The rows as one sheet, its ids' column, each table with its number of rows, and other kinds' columns."""
        options, known = self.options, self.node_tables or [NodeTable("")]
        is_rows = isinstance(nodes, list | tuple) and not any(
            isinstance(each, str) or is_table(each) for each in nodes[:1]
        )
        given = {"": nodes} if is_rows else named_tables(nodes, "nodes") or {"": nodes}
        ends = {
            name: NodeTable("", its, prefix)
            for table in self.edge_tables
            for name, its, prefix in zip((table.source, table.target), table.kinds, table.prefixes, strict=True)
        }
        names, sheets, keys, tables = [options.id, *(each.name for each in self.features)], [], [], []
        kind = known[0].kind if kind is None else kind
        are_several = len(given) > 1 and len({each.kind for each in known}) > 1
        matches = matched([*given], known) if are_several else [None] * len(given)
        for (name, rows), table in zip(given.items(), matches, strict=True):
            sheet = open_new_rows(rows, name or "node table", options, names)
            key = sheet.lookup(table.key if table else None, options.id, *ID_NAMES, *ends)
            key = sheet.required(options.id) if key is None else key
            table = table or ends.get(sheet.name(key), NodeTable("", kind))
            sheet.columns[key] = read_ids(sheet, key, table.prefix)
            sheets.append(table.renamed(sheet))
            keys.append(key)
            tables.append((table, len(sheet)))
        kinds = {table.kind for table, _ in tables}
        own, others = (
            {n for each in known if (each.kind in kinds) == side for n in each.columns.values()}
            for side in (True, False)
        )
        return *joined(sheets, keys), tables, others - own

    def _new_edges(self, edges: Any) -> list[Sheet]:
        """The rows of each of the `edge_tables`, which may be none."""
        tables, given = self.edge_tables, named_tables(edges, "edges", len(self.edge_tables) > 1)
        given = dict(zip((table.name for table in matched([*given], tables)), given.values(), strict=True))
        sheets = []
        for table in tables:
            names = [table.source, table.target]
            sheet = open_new_rows(given.get(table.name, []), table.name or "edge table", self.options, names)
            sheets.append(sheet if len(sheet) else table.without_rows())
        return sheets

    def label_columns(self, sheet: Sheet) -> list[str]:
        """The columns of the labels in a later table, which need have none."""
        label = self.options.label
        if (column := None if label is False else sheet.lookup(label)) is not None:
            return [sheet.choice(column)]
        names = self.classes if "," in str(label) and self.classes else []
        return names if any(sheet.lookup(name) is not None for name in names) else []


def matched[Table: (EdgeTable, NodeTable)](names: list[str], tables: list[Table]) -> list[Table]:
    """The earlier table that each of these is: by their `names`, or else by their order if they are as many."""
    by_name = {table.name: table for table in tables}
    if by_name.keys() >= {*names}:
        return [by_name[name] for name in names]
    is_in_order = len(names) == len(tables) and all(
        by_name.get(name, table) is table for name, table in zip(names, tables, strict=True)
    )
    require(
        is_in_order,
        f"The model reads {listed([name or 'one table of edges' for name in by_name], 12)}. Give the tables by those "
        "names, or as many in that order.",
    )
    return tables


def _fields(value: Any) -> dict[str, Any]:
    return {each.name: getattr(value, each.name) for each in fields(value)}


def _entries(block: np.ndarray | Entries, start: int) -> Entries:
    if isinstance(block, Entries):
        return block._replace(columns=block.columns + start)
    rows, columns = (places.astype(np.int32) for places in block.nonzero())
    return Entries(rows, columns + start, block[rows, columns])
