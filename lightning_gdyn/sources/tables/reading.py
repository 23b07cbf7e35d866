"""From the user's tables to a graph."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from lightning_gdyn.graph.graph import HostFeatures
from lightning_gdyn.sources.labels import labelled
from lightning_gdyn.sources.source import Source
from lightning_gdyn.sources.tables.arrays import is_pyg, pyg_tables, with_labels
from lightning_gdyn.sources.tables.edges import find_weight, read_edges
from lightning_gdyn.sources.tables.encoder import Encoder
from lightning_gdyn.sources.tables.features import Feature
from lightning_gdyn.sources.tables.graphs import is_networkx, node_frame
from lightning_gdyn.sources.tables.legacy import legacy_columns, legacy_matrix
from lightning_gdyn.sources.tables.loading import open_tables
from lightning_gdyn.sources.tables.nodes import Nodes
from lightning_gdyn.sources.tables.opening import in_memory
from lightning_gdyn.sources.tables.options import Options
from lightning_gdyn.sources.tables.roles import find_flags, find_label, match_tables, read_split, read_times
from lightning_gdyn.sources.tables.selection import KIND_NAMES, features_line, select_features
from lightning_gdyn.sources.tables.sheet import listed
from lightning_gdyn.sources.tables.targets import Targets, no_targets, read_flags, read_targets
from lightning_gdyn.sources.tables.values import Values

# From the nodes whose values may set the scales, to the encoder and what loads the features.
Fit: TypeAlias = Callable[[np.ndarray], tuple[Encoder | None, Callable[[], HostFeatures] | None]]


@dataclass
class TableSource(Source):
    """A source that was read from tables.

    Attributes:
        encoder: How they were read, by which further rows can be read alike. The legacy reading has none.
        fit_features: Scales the features anew.
        summary: What was read, for the user.
        notes: What was skipped or assumed, for the user.
    """

    scaled_by_nodes = True

    encoder: Encoder | None = None
    fit_features: Fit | None = None
    summary: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def scaled_by(self, seen: np.ndarray) -> "TableSource":
        """The same, with the features' scales, categories and words taken from the nodes `seen` alone."""
        assert self.fit_features
        encoder, features = self.fit_features(seen)
        return replace(self, encoder=encoder, features=features, feature_blocks=encoder.blocks if encoder else ())


def read_tables(
    edge_table: Any, node_tables: list[Any], labels: Any, options: Options, earlier: Encoder | None
) -> TableSource:
    """Read the tables and any `labels` apart; with an `earlier` encoder, into its features, relations and classes."""
    edge_table, node_tables = in_memory(edge_table), [*map(in_memory, node_tables)]
    if is_pyg(edge_table):
        edge_table, own_nodes, kind = pyg_tables(edge_table, options.task, not node_tables and labels is None)
        node_tables, options = [own_nodes, *node_tables], replace(options, task=kind)
    if is_networkx(edge_table) and not node_tables:
        node_tables = [node_frame(edge_table, options)]
    if labels is not None:
        node_tables = with_labels(node_tables, in_memory(labels))
    edge_sheet, node_sheets = open_tables(edge_table, node_tables, options, options.label is not False and not earlier)
    types = {each.name(at): str(cells.type) for each in node_sheets for at, cells in enumerate(each.columns)}
    types = {name: kind for name, kind in types.items() if kind != "string"}
    nodes, ends, prefixes = match_tables(edge_sheet, node_sheets, options, earlier)
    sheet = nodes.sheet
    weight = None if earlier and options.weight is None else find_weight(edge_sheet, options.weight)
    edge_type = None if options.edge_type is None else edge_sheet.find(options.edge_type, "--edge_type")
    edges, relations, edge_line = read_edges(
        edge_sheet, nodes, ends, weight, edge_type, options, earlier.relations if earlier else None
    )
    edge_sheet.columns.clear()

    split_column, split = read_split(nodes, options)
    time, times = read_times(nodes, options)
    others = [column for column in range(len(sheet.columns)) if column not in (nodes.key, split_column, time)]
    test = np.zeros(len(nodes), bool)
    test[split.test if split else []] = True
    flags = find_flags(sheet, options, earlier)
    label = None if flags else find_label(nodes, others, node_sheets[-len(node_tables) :], options, earlier)
    former = (earlier.kind, earlier.classes) if earlier and earlier.kind and earlier.classes else None
    targets = no_targets(nodes, former) if label is None else read_targets(nodes, label, edges, options, test, former)
    targets = read_flags(nodes, flags, former) if flags else targets
    known = labelled(targets.labels, targets.kind)
    others = [column for column in others if column not in (label, *flags)]

    node_names = {"id": nodes.key, "label": label, "time": time}
    edge_names = {"source": ends[0], "target": ends[1], "weight": weight, "edge_type": edge_type}
    chosen: dict[str, Any] = {role: sheet.name(at) for role, at in node_names.items() if at is not None}
    chosen |= {role: edge_sheet.name(at) for role, at in edge_names.items() if at is not None}
    settled = replace(options, **chosen, bipartite=any(prefixes))
    encoder = Encoder(settled, [], prefixes, list(relations), targets.kind, targets.columns)
    encoder = replace(encoder, id_type=types.get(chosen["id"]), class_type=types.get(chosen.get("label", "")))
    fit, feature_line = _features(nodes, others, options, encoder, earlier, known, test)

    summary = [
        f"Nodes: {len(nodes):,}, named by {sheet.name(nodes.key)} of {sheet.title}"
        + ("" if time is None else f", timed by {sheet.name(time)}")
        + ("." if split_column is None else f" and split by {sheet.name(split_column)}."),
        edge_line,
        _labels_line(targets, known.sum(), [*map(sheet.name, flags if label is None else [label])]),
        feature_line,
    ]
    source = TableSource(
        edges, targets.labels, None, [split] if split else [], targets.kind, targets.columns, nodes.ids
    )
    source.relations, source.times, source.fit_features = relations, times, fit
    source.summary, source.notes = summary, sheet.notes + edge_sheet.notes
    sheet.columns.clear()
    pa.default_memory_pool().release_unused()
    return source.scaled_by(np.arange(len(nodes)))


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
    encoder: Encoder,
    earlier: Encoder | None,
    known: np.ndarray,
    test: np.ndarray,
) -> tuple[Fit, str]:
    """What gives the features, and a line on them. `encoder` has no features yet."""
    if options.legacy:
        found = legacy_columns(nodes, columns, options)
        names = list(dict.fromkeys(column.name for column in found))
        line = features_line({"as in version 0.1.0": names} if names else {}, {})
        return partial(_fit_legacy, found, nodes.listed), line
    if earlier:
        encoder, values, used = replace(encoder, features=earlier.features), earlier.values(nodes), defaultdict(list)
        for feature in encoder.features:
            used[KIND_NAMES[feature.kind]].append(feature.name)
        return partial(_encoded, encoder, values), features_line(used, {})
    features, line = select_features(nodes, columns, options, known, test)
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
