"""A graph as it was read, before any split is chosen."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array, eye_array, issparse

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.graph import Edges, Graph
from lightning_gdyn.graph.graph import FeatureBlock, HostFeatures
from lightning_gdyn.sources.splits import Split
from lightning_gdyn.tasks.task import TaskKind

# Wide features with fewer non-zeros than this are faster as a sparse matrix.
SPARSE_DENSITY = 0.15
SPARSE_MIN_COLUMNS = 64


@dataclass
class Source:
    """What a data set reads.

    Attributes:
        edges: The edges.
        labels: Class numbers [n], negative where unknown; or values [n] or [n, c], NaN where unknown.
        features: Returns the features [n, d], dense or sparse. It is called only if a model needs them.
        splits: The public splits, if any.
        kind: The task, where the source knows it.
        columns: The names of the classes, labels or quantities, where the source knows them.
        ids: The nodes' names, where they are not their numbers.
        feature_blocks: What the features' columns mean, where the source knows it.
        relations: The edges of each type, by its name, where there are several. `edges` holds them all.
        times: Each node's time [n], NaN where blank: the number given, or seconds since 1970 for a date.
        audited: A mask [n] of the nodes that were drawn at random to be labelled, if the user has marked them.
        kinds: The number of each node's kind [n], such as account or device, where there are several.
        summary_scales: Where some features summarise the edges, and so change as edges come, a checksum of the scales.
    """

    scaled_by_nodes: ClassVar[bool] = False
    """Whether the features took their scales and categories from these nodes, so that other nodes would give others."""

    edges: Edges
    labels: np.ndarray
    features: Callable[[], HostFeatures] | None = None
    splits: Sequence[Split] = ()
    kind: TaskKind | None = None
    columns: list[str] | None = None
    ids: np.ndarray | None = None
    feature_blocks: Sequence[FeatureBlock] = ()
    relations: Mapping[str, Edges] = field(default_factory=dict)
    times: np.ndarray | None = None
    audited: np.ndarray | None = None
    kinds: np.ndarray | None = None
    summary_scales: int | None = None

    def __post_init__(self) -> None:
        nodes = self.edges.num_nodes
        require(len(self.labels) == nodes, f"There are {len(self.labels)} labels for {nodes} nodes; give one each.")

    def of_same_kind(self, nodes: np.ndarray) -> np.ndarray:
        """A mask [n] of the nodes of any kind that these `nodes` have. Those of the labelled kind are predicted."""
        return np.ones(len(self.labels), bool) if self.kinds is None else np.isin(self.kinds, self.kinds[nodes])

    @cached_property
    def graph(self) -> Graph:
        return Graph(self._typed_edges, self._loader, blocks=self.feature_blocks)

    @property
    def feature_seconds(self) -> float:
        """How long the features took to load, or 0 until they are needed."""
        return self._loader.seconds if self._loader else 0.0

    @cached_property
    def one_hot_graph(self) -> Graph:
        """The graph with the identity matrix as its features."""
        return Graph(self._typed_edges, lambda: eye_array(self.edges.num_nodes, format="csr", dtype=np.float32))

    def is_one_hot(self, graph: Graph) -> bool:
        return graph.load_features is self.one_hot_graph.load_features

    @cached_property
    def _typed_edges(self) -> Edges:
        return self.edges.with_types(self.relations) if self.relations else self.edges

    @cached_property
    def _loader(self) -> _FeatureLoader | None:
        return _FeatureLoader(self.features, self.edges.num_nodes) if self.features else None


class _FeatureLoader:
    """Loads features and times that. It is apart from the source, so that a graph does not refer back to its source."""

    def __init__(self, load: Callable[[], HostFeatures], num_nodes: int) -> None:
        self.load, self.num_nodes, self.seconds = load, num_nodes, 0.0

    def __call__(self) -> HostFeatures:
        start = time.perf_counter()
        features = _prepared(self.load(), self.num_nodes)
        self.seconds = time.perf_counter() - start
        return features


def class_names(labels: np.ndarray) -> list[str]:
    """Names for classes that only have numbers."""
    return [str(number) for number in range(int(labels.max(initial=1)) + 1)]


def row_normalized(features: csr_array) -> csr_array:
    """Each row divided by its sum, in float64; rows that sum to zero stay as they are."""
    features = features.astype(np.float64)
    sums = features.sum(1)
    features.data /= np.repeat(np.where(sums == 0, 1, sums), np.diff(features.indptr))
    return features


def _prepared(features: HostFeatures, num_nodes: int) -> HostFeatures:
    shape = list(features.shape)
    require(len(shape) == 2 and shape[0] == num_nodes, f"Features need shape [{num_nodes}, d], and have {shape}.")
    if features.dtype not in (np.float32, np.float64):
        features = features.astype(np.float32)
    if issparse(features) or (
        shape[1] >= SPARSE_MIN_COLUMNS and np.count_nonzero(features) < SPARSE_DENSITY * features.size
    ):
        features = csr_array(features)
    values = features.data if isinstance(features, csr_array) else features
    if not np.isfinite([values.min(initial=0), values.max(initial=0)]).all():  # A mapped file is not copied.
        entries = csr_array(features).tocoo()
        bad = np.flatnonzero(~np.isfinite(entries.data))[0]
        raise GdynError(
            f"Node {entries.row[bad]} has the feature {entries.data[bad]} in column {entries.col[bad]}. "
            "Features must be finite: fill the gap."
        )
    return features
