"""From the user's tables to a graph: read them, infer what the options leave open, and encode.

A choice may rest on earlier ones, as the task does on the graph, so inferring and encoding take turns. Each choice goes
through `settled`, so a reading that holds them all leaves nothing to infer.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from lightning_gdyn.graph import Edges
from lightning_gdyn.graph.graph import HostFeatures
from lightning_gdyn.sources.labels import labelled
from lightning_gdyn.sources.source import Source
from lightning_gdyn.sources.tables.cells.sheet import Sheet, listed
from lightning_gdyn.sources.tables.encode.edges import read_edges
from lightning_gdyn.sources.tables.encode.features import Feature
from lightning_gdyn.sources.tables.encode.legacy import legacy_columns, legacy_matrix
from lightning_gdyn.sources.tables.encode.matching import drop_open_edges, listed_ids, match_tables, with_row_numbers
from lightning_gdyn.sources.tables.encode.nodes import Nodes
from lightning_gdyn.sources.tables.encode.selection import features_line, select_features
from lightning_gdyn.sources.tables.encode.splits import read_audit, read_split, read_times
from lightning_gdyn.sources.tables.encode.targets import Targets, no_targets, read_flags, read_targets
from lightning_gdyn.sources.tables.encode.values import Values
from lightning_gdyn.sources.tables.encoder import Encoder
from lightning_gdyn.sources.tables.infer.bipartite import find_prefixes
from lightning_gdyn.sources.tables.infer.ends import find_ends, find_keys
from lightning_gdyn.sources.tables.infer.labels import infer_labels
from lightning_gdyn.sources.tables.infer.roles import find_labels, find_split, find_weight
from lightning_gdyn.sources.tables.infer.selection import infer_kinds
from lightning_gdyn.sources.tables.options import Choice, Options, Reading, settled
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
        summary: What was read, for the user.
        notes: What was skipped or assumed, for the user.
    """

    scaled_by_nodes = True

    encoder: Encoder | None = None
    reading: Reading | None = None
    fit_features: Fit | None = None
    summary: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def scaled_by(self, seen: np.ndarray) -> TableSource:
        """The same, with the features' scales, categories and words taken from the nodes `seen` alone."""
        assert self.fit_features
        encoder, features = self.fit_features(seen)
        return replace(self, encoder=encoder, features=features, feature_blocks=encoder.blocks if encoder else ())


def read_tables(
    edge_table: Any, node_tables: list[Any], labels: Any, options: Options, reading: Reading, earlier: Encoder | None
) -> TableSource:
    """Read the tables and any `labels` apart; with an `earlier` encoder, into its features, relations and classes.

    `reading` holds the choices that have been made, and gains the others.
    """
    edge_table, node_tables, options = unpack(edge_table, node_tables, labels, options)
    needs_labels = options.label is not False and not earlier
    edge_sheet, sheets = open_tables(edge_table, node_tables, options, reading.setdefault("files", {}), needs_labels)
    types = {each.name(at): str(cells.type) for each in sheets for at, cells in enumerate(each.columns)}
    types = {name: kind for name, kind in types.items() if kind != "string"}

    nodes, ends = _nodes(edge_sheet, sheets, options, reading, earlier)
    is_weighted = not earlier or options.weight is not None
    weight = _column(edge_sheet, settled(reading, "weight", find_weight, edge_sheet, options.weight), "--weight")
    weight, edge_type = weight if is_weighted else None, _column(edge_sheet, options.edge_type, "--edge_type")
    edges, relations, edge_line = read_edges(
        edge_sheet, nodes, ends, weight, edge_type, options, earlier.relations if earlier else None
    )
    edge_sheet.columns.clear()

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
    names = settled(reading, "label", find_labels, nodes, others, sheets[-len(node_tables) :], options)
    label_columns = [sheet.find(name, "--label") for name in names]
    targets = _targets(nodes, label_columns, edges, test, options, reading, earlier)
    known = labelled(targets.labels, targets.kind)
    others = [column for column in others if column not in label_columns]

    node_names = {"id": nodes.key, "label": label_columns[0] if len(label_columns) == 1 else None}
    node_names |= {"time": time, "audit": audit}
    edge_names = {"source": ends[0], "target": ends[1], "weight": weight, "edge_type": edge_type}
    chosen: dict[str, Any] = {role: sheet.name(at) for role, at in node_names.items() if at is not None}
    chosen |= {role: edge_sheet.name(at) for role, at in edge_names.items() if at is not None}
    prefixes = reading["prefixes"]["ends"]
    encoder = Encoder(
        replace(options, **chosen, bipartite=any(prefixes)), [], prefixes, [*relations], targets.kind, targets.columns
    )
    encoder = replace(encoder, id_type=types.get(chosen["id"]), class_type=types.get(chosen.get("label", "")))
    fit, feature_line = _features(nodes, others, options, reading, encoder, earlier, known, test)

    source = TableSource(edges, targets.labels, None, splits, targets.kind, targets.columns, nodes.ids)
    source.relations, source.times, source.fit_features = relations, times, fit
    source.audited = None if audit is None else read_audit(nodes, audit)
    source.reading, source.notes = None if earlier else reading, sheet.notes + edge_sheet.notes
    source.summary = [
        f"Nodes: {len(nodes):,}, named by {sheet.name(nodes.key)} of {sheet.title}"
        + ("" if time is None else f", timed by {sheet.name(time)}")
        + ("." if split is None else f" and split by {sheet.name(split)}."),
        edge_line,
        _labels_line(targets, known.sum(), [*map(sheet.name, label_columns)]),
        feature_line,
    ]
    sheet.columns.clear()
    nodes.parsed.clear()
    pa.default_memory_pool().release_unused()
    return source.scaled_by(np.arange(len(nodes)))


def _column(sheet: Sheet, choice: Choice, option: str) -> int | None:
    return None if choice is None else sheet.find(choice, option)


def _nodes(
    edges: Sheet, sheets: list[Sheet], options: Options, reading: Reading, earlier: Encoder | None
) -> tuple[Nodes, tuple[int, int]]:
    """The numbered nodes, and the columns of the edges' ends."""
    names = settled(reading, "id", find_keys, sheets, edges, options, bool(earlier))
    sheets[:] = [with_row_numbers(each) if name is None else each for each, name in zip(sheets, names, strict=True)]
    keys = [_column(sheet, name, "--id") or 0 for sheet, name in zip(sheets, names, strict=True)]
    ids = listed_ids(sheets, keys)
    if "ends" not in reading:
        reading["ends"] = [*map(edges.choice, earlier.ends(edges) if earlier else find_ends(edges, ids, options))]
    ends = edges.find(reading["ends"][0], "--source"), edges.find(reading["ends"][1], "--target")
    if options.version > 2:
        drop_open_edges(edges, ends, ids)
    former = earlier.prefixes if earlier else None
    prefixes = settled(reading, "prefixes", find_prefixes, edges, ends, sheets, keys, options, former)
    return match_tables(edges, ends, sheets, keys, prefixes, options), ends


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
    columns: list[int],
    options: Options,
    reading: Reading,
    encoder: Encoder,
    earlier: Encoder | None,
    known: np.ndarray,
    test: np.ndarray,
) -> tuple[Fit, str]:
    """What gives the features, and a line on them. `encoder` has no features yet."""
    if options.legacy:
        found = legacy_columns(nodes, columns, options)
        names = list(dict.fromkeys(column.name for column in found))
        line = f"Features: {listed(names) or 'none'}, as in version 0.1.0."
        return partial(_fit_legacy, found, nodes.listed), line
    if earlier:
        encoder = replace(encoder, features=earlier.features)
        return partial(_encoded, encoder, earlier.values(nodes)), features_line(encoder.features, {})
    kinds = infer_kinds(nodes, columns, options, reading.setdefault("columns", []))
    features, line = select_features(nodes, kinds, options, known, test)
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
