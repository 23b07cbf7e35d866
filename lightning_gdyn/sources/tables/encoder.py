"""How a pair of tables was read, so that more rows can be read alike without them."""

import logging
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from lightning_gdyn.errors import GdynError
from lightning_gdyn.graph.graph import HostFeatures
from lightning_gdyn.sources.source import FeatureBlock
from lightning_gdyn.sources.tables.cells.names import ID_NAMES, named_ends
from lightning_gdyn.sources.tables.cells.sheet import Sheet, encoded, listed
from lightning_gdyn.sources.tables.encode.edges import read_relations, read_weights
from lightning_gdyn.sources.tables.encode.features import Category, Code, Date, Entries, Feature, Number, Text, Vector
from lightning_gdyn.sources.tables.encode.nodes import Rows, read_ids
from lightning_gdyn.sources.tables.encode.scales import SPARSE_SHARE
from lightning_gdyn.sources.tables.encode.values import Values
from lightning_gdyn.sources.tables.options import Options
from lightning_gdyn.sources.tables.read.loading import open_new_rows
from lightning_gdyn.tasks.task import TaskKind

log = logging.getLogger(__name__)

FEATURES: dict[str, type[Feature]] = {kind.__name__: kind for kind in (Number, Date, Vector, Category, Code, Text)}


class NewRows(NamedTuple):
    """New nodes and their edges.

    Attributes:
        ids: The nodes' ids as text, [k], in the order of their first rows.
        features: [k, d], in the columns of the original features; `None` if there were none.
        pairs: The ids at the ends of each edge, [2, e].
        weights: The sizes of the edges' weights [e], in the tables' own unit; `None` if there were none.
        relations: The name of each edge's relation [e]; `None` if the tables had only one.
    """

    ids: np.ndarray
    features: HostFeatures | None
    pairs: np.ndarray
    weights: np.ndarray | None = None
    relations: np.ndarray | None = None


@dataclass(frozen=True)
class Encoder:
    """All that turns rows into features and edges. Of the users' data it holds names, categories, words and scales.

    Attributes:
        options: The user's options, with each column that was guessed filled in.
        features: What each column becomes, in the order of the feature matrix.
        prefixes: What goes before the ids at each end of an edge, to keep two kinds of node apart.
        relations: The names of the relations, if there are several.
        kind: The task.
        classes: The names of the classes or labels, or that of the quantity.
        id_type: Arrow's name for the type that the ids had in a frame or a Parquet file, unless they were text.
        class_type: The same for the labels.
    """

    options: Options
    features: list[Feature] = field(default_factory=list)
    prefixes: list[str] = field(default_factory=lambda: ["", ""])
    relations: list[str] = field(default_factory=list)
    kind: TaskKind | None = None
    classes: list[str] | None = None
    id_type: str | None = None
    class_type: str | None = None

    def state(self) -> dict[str, Any]:
        """Plain data, which `torch.load(weights_only=True)` accepts."""
        features = [{"type": type(feature).__name__} | _fields(feature) for feature in self.features]
        return _fields(self) | {"options": asdict(self.options), "features": features}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Encoder:
        features = [FEATURES[settings.pop("type")](**settings) for settings in map(dict, state["features"])]
        options = dict(state["options"])
        if "legacy" in options:  # Release 0.2.0 wrote this in place of the version.
            options["version"] = 1 if options.pop("legacy") else 2
        return replace(cls(**state), options=Options(**options), features=features)

    @cached_property
    def blocks(self) -> list[FeatureBlock]:
        stops = accumulate(feature.width for feature in self.features)
        pairs = zip(self.features, stops, strict=True)
        return [FeatureBlock(feature.name, feature.kind, slice(stop - feature.width, stop)) for feature, stop in pairs]

    def values(self, rows: Rows) -> list[Values]:
        """What each feature reads from a table of nodes."""
        return [feature.read(rows, _required(rows.sheet, feature.name)) for feature in self.features]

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

    def read(self, nodes: Any, edges: Any = None) -> NewRows:
        """New nodes and their edges, from files, frames or lists of dicts; the edges may also be pairs.

        Categories and words that the original tables lacked count for nothing. The cost follows these rows alone.
        """
        options, end_names = self.options, [str(self.options.source), str(self.options.target)]
        sheet = open_new_rows(nodes, "node table", options, [options.id, *(each.name for each in self.features)])
        key = sheet.lookup(options.id, *ID_NAMES, *end_names)
        key = _required(sheet, options.id) if key is None else key
        prefix = dict(zip(end_names, self.prefixes, strict=True)).get(sheet.name(key), "")
        of_row, ids = encoded(read_ids(sheet, key, prefix))
        rows = Rows(sheet, key, ids.to_numpy(False), of_row)
        new = NewRows(rows.ids, self.matrix(self.values(rows)) if self.features else None, np.empty((2, 0), object))
        for note in sheet.notes:
            log.warning(note)
        return self._with_edges(new, None if edges is None else open_new_rows(edges, "edge table", options, end_names))

    def _with_edges(self, new: NewRows, sheet: Sheet | None) -> NewRows:
        options = self.options
        if sheet is None or not len(sheet):
            weights = None if options.weight is None else np.empty(0)
            return new._replace(weights=weights, relations=np.empty(0, object) if self.relations else None)
        ends = self.ends(sheet)
        pairs = [read_ids(sheet, end, prefix).to_numpy() for end, prefix in zip(ends, self.prefixes, strict=True)]
        weight, edge_type = (
            None if name is None else _required(sheet, name) for name in (options.weight, options.edge_type)
        )
        weights = None if weight is None else read_weights(sheet, weight, options.decimal)
        new = new._replace(pairs=np.array(pairs, object), weights=None if weights is None else abs(weights))
        if not self.relations:
            return new
        codes, names = read_relations(sheet, edge_type, weights)
        return new._replace(relations=np.array(names, object)[codes])

    def label_columns(self, sheet: Sheet) -> list[str]:
        """The columns of the labels in a later table, which need have none."""
        label = self.options.label
        if (column := None if label is False else sheet.lookup(label)) is not None:
            return [sheet.choice(column)]
        names = self.classes if "," in str(label) and self.classes else []
        return names if any(sheet.lookup(name) is not None for name in names) else []

    def ends(self, sheet: Sheet) -> tuple[int, int]:
        """The columns of the edges' ends: those of the original names, of the usual ones, or the only two."""
        names = self.options.source, self.options.target
        if None in map(sheet.lookup, names) and (usual := named_ends(sheet) or [(0, 1)] * (len(sheet.columns) == 2)):
            return usual[0]
        return _required(sheet, names[0]), _required(sheet, names[1])


def _required(sheet: Sheet, name: str | int | None) -> int:
    if (column := sheet.lookup(name)) is None:
        found = f"Its columns are {listed(sheet.names, 12)}" if sheet.names else "It has no header"
        raise GdynError(f"{sheet.title} has no column {name}, which the model reads. {found}: add that one.")
    return column


def _fields(value: Any) -> dict[str, Any]:
    return {each.name: getattr(value, each.name) for each in fields(value)}


def _entries(block: np.ndarray | Entries, start: int) -> Entries:
    if isinstance(block, Entries):
        return block._replace(columns=block.columns + start)
    rows, columns = (places.astype(np.int32) for places in block.nonzero())
    return Entries(rows, columns + start, block[rows, columns])
