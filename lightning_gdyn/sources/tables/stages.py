"""From the user's tables to a graph: read them, infer what the options leave open, and encode.

A choice may rest on earlier ones, as the task does on the graph, so inferring and encoding take turns. Each choice goes
through `settled`, so a reading that holds them all leaves nothing to infer.

A reading has these entries. The checks run on every repeat, so a column that has become constant is still left out.

- `given`: the options and the files' names. If these have changed, the reading is set aside and all is inferred anew.
- `files`: each text file's delimiter, the number of its titles, and where its header is.
- `id`, `ends`, `weight`, `split_column`, `label`: the columns that have these roles.
- `prefixes`: what keeps kinds of node apart.
- `edge_columns`, `edge_time`: the kinds of the edges' other columns.
- `relations`: for each of several tables of edges, its own `ends`, `weight`, `edge_columns` and `edge_time`.
- `labels`: the task, the cells that mean unlabelled, and the separator between a node's labels.
- `day_first`: the order of the dates in `--time`.
- `columns`: each other column's kind, with its decimal mark or its dates' order; or why it is skipped.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from lightning_gdyn.features.text_model import TextModel
from lightning_gdyn.graph import Edges
from lightning_gdyn.graph.graph import HostFeatures
from lightning_gdyn.runtime.progress import step
from lightning_gdyn.sources.labels import labelled
from lightning_gdyn.sources.source import Source
from lightning_gdyn.sources.tables.cells.sheet import Sheet, listed
from lightning_gdyn.sources.tables.encode.edges import SUM, edges_line, merged, require_weighting
from lightning_gdyn.sources.tables.encode.embedding import embeddings, under_model
from lightning_gdyn.sources.tables.encode.events import Events, after
from lightning_gdyn.sources.tables.encode.features import Feature
from lightning_gdyn.sources.tables.encode.kinds import distinct_kinds, kinds_line
from lightning_gdyn.sources.tables.encode.legacy import legacy_columns, legacy_matrix
from lightning_gdyn.sources.tables.encode.nodes import Nodes, Rows
from lightning_gdyn.sources.tables.encode.selection import features_line, select_features
from lightning_gdyn.sources.tables.encode.splits import read_audit, read_split, read_times
from lightning_gdyn.sources.tables.encode.suggestions import answers_only
from lightning_gdyn.sources.tables.encode.summaries import Summary, summaries_of, summarised, without_telling_ages
from lightning_gdyn.sources.tables.encode.targets import Targets, no_targets, read_flags, read_targets
from lightning_gdyn.sources.tables.encode.unlabelled import awaited_labels
from lightning_gdyn.sources.tables.encode.values import Values
from lightning_gdyn.sources.tables.encoder import Encoder
from lightning_gdyn.sources.tables.infer.edge_tables import ROLES, for_nodes
from lightning_gdyn.sources.tables.infer.labels import infer_labels
from lightning_gdyn.sources.tables.infer.roles import find_labels, find_split
from lightning_gdyn.sources.tables.infer.selection import infer_kinds
from lightning_gdyn.sources.tables.linking import ends_as_nodes, read_nodes, read_rows, split_edges
from lightning_gdyn.sources.tables.options import Choice, Options, Reading, settled
from lightning_gdyn.sources.tables.paths import Named
from lightning_gdyn.sources.tables.read.loading import open_tables, unpack

# From the nodes whose values may set the scales, to the encoder and what loads the features.
type Fit = Callable[[np.ndarray], tuple[Encoder | None, Callable[[], HostFeatures] | None]]


@dataclass
class TableSource(Source):
    """A source that was read from tables.

    Attributes:
        encoder: How they were read, by which further rows can be read alike. The legacy reading has none.
        reading: Every choice that was inferred. Given to `Tables`, it repeats them. An earlier encoder leaves none.
        fit_features: Scales the features anew.
        events: The rows of each table of edges.
        is_for_blend: Whether only the blend will be fitted to it, as `is_timed` requires.
        summary: What was read, for the user.
        notes: What was skipped or assumed, for the user.
        awaited: The names of the columns of labels, if no node has one yet.
        rows: The table of nodes, if it was read for suggestions.
    """

    scaled_by_nodes = True

    encoder: Encoder | None = None
    reading: Reading | None = None
    fit_features: Fit | None = None
    events: list[Events] = field(default_factory=list)
    is_for_blend: bool = False
    summary: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    awaited: list[str] = field(default_factory=list)
    rows: Rows | None = None

    def scaled_by(self, seen: np.ndarray) -> TableSource:
        """The same, with the features' scales, categories and words taken from the nodes `seen` alone."""
        assert self.fit_features
        encoder, features = self.fit_features(seen)
        source = replace(self, encoder=encoder, features=features, feature_blocks=encoder.blocks if encoder else ())
        if encoder and any(each.kind == "summary" for each in encoder.features):
            source.summary_scales = zlib.crc32(repr(encoder.features).encode())
        return source

    @property
    def is_timed(self) -> bool:
        """Whether both nodes and edges have times, so that a labelled node must be described as it was at its own."""
        return bool(self.encoder and self.encoder.now is not None)

    def without_summaries(self) -> TableSource:
        """The same with the nodes' own features alone. The edges' columns then serve only as weights."""
        assert self.encoder
        weighting, own = (
            self.encoder.weighting,
            [each for each in self.encoder.features if each.kind != "summary"],
        )
        tables = [
            replace(
                table, edge_time=None, columns=[each for each in table.columns if SUM + each["column"] == weighting]
            )
            for table in self.encoder.edge_tables
        ]
        encoder, load = replace(self.encoder, features=own, edge_tables=tables), self.graph.host_features
        features = (lambda: load()[:, : encoder.blocks[-1].columns.stop].copy()) if own else None
        return replace(self, encoder=encoder, features=features, feature_blocks=encoder.blocks, summary_scales=None)

    def with_edges(self, weighting: str | None, directed: bool = False) -> TableSource:
        """The same nodes and features, with the edges under this `weighting`, and perhaps `directed` after all."""
        assert self.encoder
        encoder, directed = replace(self.encoder, weighting=weighting), directed or self.encoder.options.directed
        edges, relations = merged(self.events, len(self.labels), encoder.relations, weighting, directed)
        return replace(self, edges=edges, relations=relations, encoder=encoder, features=self.graph.load_features)


@step("Reading the tables")
def read_tables(
    edge_tables: Named,
    node_tables: Named,
    labels: Any,
    options: Options,
    reading: Reading,
    earlier: Encoder | None,
    inductive: bool = False,
) -> TableSource:
    """Read the tables and any `labels` apart; with an `earlier` encoder, into its features, relations and classes.

    `reading` holds the choices that have been made, and gains the others. In an `inductive` run nothing of the other
    nodes may reach a training node, so no feature summarises the edges.
    """
    if options.text_model and not earlier:
        TextModel(options.text_model).probe()  # A model that cannot be had is reported before any other work.
    edge_tables, node_tables, options = unpack(edge_tables, node_tables, labels, options)
    needs_labels = options.label is not False and not earlier and not options.may_lack_labels
    opened, sheets = open_tables(edge_tables, node_tables, options, reading.setdefault("files", {}), needs_labels)
    sheets = answers_only(sheets, options)
    types = {each.name(at): str(cells.type) for each in sheets for at, cells in enumerate(each.columns)}
    types = {name: kind for name, kind in types.items() if kind != "string"}

    edge_sheets = split_edges(opened, options, reading, earlier)
    sheets = sheets or [ends_as_nodes(edge_sheets[0])]
    nodes, kinds, tables, notes = read_nodes(edge_sheets, sheets, options, reading, earlier)
    events = read_rows(edge_sheets, nodes, kinds, reading["prefixes"]["ends"], describes=not inductive)
    require_weighting(options.weighting, events)
    names = [name for each in events for name in each.names]
    names = earlier.relations if earlier else names * (len(names) > 1 or len(events) > 1)
    weighting = earlier.weighting if earlier else options.weighting
    edges, relations = merged(events, len(nodes), names, weighting, options.directed)
    notes = [note for each in edge_sheets for note in each.sheet.notes] + notes
    edge_lines = [
        edges_line(each, its.sheet, edges, relations, options, notes)
        for each, its in zip(events, edge_sheets, strict=True)
    ]
    own_options = for_nodes(options, nodes.sheet, [each.sheet for each in edge_sheets])
    for each in edge_sheets:
        each.sheet.columns.clear()

    sheet, test, times = nodes.sheet, np.zeros(len(nodes), bool), None
    split = _column(sheet, settled(reading, "split_column", find_split, sheet, options.split_column), "--split_column")
    splits = [] if split is None else [read_split(nodes, split)]
    test[splits[0].test if splits else []] = True
    if (time := _column(sheet, options.time, "--time")) is not None:
        times, reading["day_first"] = read_times(nodes, time, reading.get("day_first", options.day_first))
    audit = _column(sheet, options.audit, "--audit")
    others = [column for column in range(len(sheet.columns)) if column not in (nodes.key, split, time, audit)]

    if earlier:
        reading["label"] = replace(earlier, options=options).label_columns(sheet)
    awaited = awaited_labels(nodes, options) if options.may_lack_labels and not earlier else []
    names = (
        [] if awaited else settled(reading, "label", find_labels, nodes, others, sheets[-len(node_tables) :], options)
    )
    label_columns = [sheet.find(name, "--label") for name in names]
    targets = _targets(nodes, label_columns, edges, test, options, reading, earlier)
    known = labelled(targets.labels, targets.kind)
    others = [column for column in others if column not in label_columns and sheet.name(column) not in awaited]

    source = TableSource(edges, targets.labels, None, splits, targets.kind, targets.columns, nodes.ids)
    source.relations, source.times, source.events = relations, times, events
    source.kinds = distinct_kinds(kinds, known, [each.table for each in events], options)
    asked = source.of_same_kind(known if known.any() else nodes.of_row)

    roles = {"id": nodes.key, "label": label_columns[0] if len(label_columns) == 1 else None}
    roles |= {"time": time, "audit": audit}
    chosen: dict[str, Any] = {role: sheet.name(at) for role, at in roles.items() if at is not None}
    if len(events) == 1:
        chosen |= {role: getattr(events[0].table, role) for role in ROLES}
        chosen["bipartite"] = bool(options.bipartite)
    encoder = Encoder(
        replace(options, **chosen), [], [each.table for each in events], [*relations], targets.kind, targets.columns
    )
    id_type, class_type = types.get(chosen["id"]), types.get(chosen.get("label", ""))
    now = after(events) if time is not None and any(each.table.edge_time for each in events) else None
    encoder = replace(encoder, id_type=id_type, class_type=class_type, node_tables=tables, weighting=weighting, now=now)
    masks = known, test, asked
    summaries = summaries_of(events, options.directed) if not earlier else []
    if times is not None and now is not None and not earlier:
        summaries = without_telling_ages(summaries, events, np.where(known & ~test, times, np.nan))
    encoder = replace(encoder, features=[*summaries])
    source.fit_features, feature_line = _features(nodes, events, others, own_options, reading, encoder, earlier, masks)

    source.audited = None if audit is None else read_audit(nodes, audit)
    source.reading, source.notes = None if earlier else reading, sheet.notes + notes
    source.summary = [
        f"Nodes: {len(nodes):,}, named by {sheet.name(nodes.key)} of {sheet.title}"
        + ("" if time is None else f", timed by {sheet.name(time)}")
        + ("." if split is None else f" and split by {sheet.name(split)}."),
        *[kinds_line(kinds, tables, encoder.edge_tables, asked)] * (source.kinds is not None),
        *edge_lines,
        _labels_line(targets, known.sum(), [*map(sheet.name, label_columns)]),
        feature_line,
    ]
    source.awaited = awaited
    if options.suggesting:
        source.rows = Rows(replace(sheet, columns=[*sheet.columns]), nodes.key, nodes.ids, nodes.of_row)
    sheet.columns.clear()
    nodes.parsed.clear()
    pa.default_memory_pool().release_unused()
    return source.scaled_by(np.arange(len(nodes)))


def _column(sheet: Sheet, choice: Choice, option: str) -> int | None:
    return None if choice is None else sheet.find(choice, option)


def _targets(
    nodes: Nodes,
    columns: list[int],
    edges: Edges,
    test: np.ndarray,
    options: Options,
    reading: Reading,
    earlier: Encoder | None,
) -> Targets:
    former = (earlier.kind, earlier.classes) if earlier and earlier.kind and earlier.classes else None
    if len(columns) != 1:
        return read_flags(nodes, columns, former) if columns else no_targets(nodes, former)
    labels = settled(reading, "labels", infer_labels, nodes, columns[0], edges, options, test, former)
    return read_targets(nodes, columns[0], labels, options, former)


def _labels_line(targets: Targets, count: int, names: list[str]) -> str:
    if not names:
        return "Labels: none."
    classes = targets.columns or []
    of_classes = "" if targets.kind == "regression" else f" with {len(classes):,} classes ({listed(classes)})"
    return f"Labels: {count:,} given in {listed(names)}; {targets.kind}{of_classes}."


def _features(
    nodes: Nodes,
    events: list[Events],
    columns: list[int],
    options: Options,
    reading: Reading,
    encoder: Encoder,
    earlier: Encoder | None,
    masks: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> tuple[Fit, str]:
    """What gives the features, and a line on them. `encoder` has only summaries; `masks` are for `select_features`."""
    if options.legacy:
        found = legacy_columns(nodes, columns, options)
        names = list(dict.fromkeys(column.name for column in found))
        line = f"Features: {listed(names) or 'none'}, as in version 0.1.0."
        return partial(_fit_legacy, found, nodes.listed), line
    if earlier:
        encoder = replace(encoder, features=under_model(earlier.features, options.text_model))
        own = [each for each in encoder.features if each.kind != "summary"]
        return partial(_encoded, encoder, earlier.values(nodes, events)), features_line(own, {})
    kinds = infer_kinds(nodes, columns, options, reading.setdefault("columns", []))
    features, line = select_features(nodes, kinds, options, *masks)
    features += embeddings(features, nodes, options.text_model)
    summaries = [each for each in encoder.features if isinstance(each, Summary)]
    features += zip(summaries, summarised(summaries, events, len(nodes), encoder.now), strict=True)
    return partial(_fit, encoder, features), line


def _fit(encoder: Encoder, features: list[tuple[Feature, Values]], seen: np.ndarray) -> Any:
    fitted = [(feature.fit(values, seen), values) for feature, values in features]
    fitted = [(feature, values) for feature, values in fitted if feature.width]
    return _encoded(
        replace(encoder, features=[feature for feature, _ in fitted]), [values for _, values in fitted], seen
    )


def _encoded(encoder: Encoder, values: list[Values], seen: np.ndarray) -> Any:
    return encoder, partial(encoder.matrix, values) if values else None


def _fit_legacy(columns: list[Any], listed: np.ndarray, seen: np.ndarray) -> Any:
    return None, partial(legacy_matrix, columns, listed, seen) if columns else None
