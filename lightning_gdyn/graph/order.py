"""An order of the nodes that follows from the data, so that their numbering changes no fold and no random vector."""

import numpy as np
from scipy.sparse import csr_array

from lightning_gdyn.graph.graph import Graph
from lightning_gdyn.runtime.memory import looked_up

REFINEMENTS = 3


def shuffled_nodes(graph: Graph, marks: np.ndarray | None, seed: int) -> np.ndarray:
    """The nodes, sorted by a Weisfeiler–Lehman hash of their `marks` [n], features and surroundings. It costs O(edges).

    The order and units of the columns do not count. Nodes that the hash cannot tell apart are shuffled by number.
    """
    marks = np.zeros(graph.num_nodes) if marks is None else marks
    keys = _mixed(marks.astype(np.uint64) + _mixed(np.array([seed], np.uint64)))
    if graph.has_features:
        keys = _mixed(keys + _feature_keys(graph.host_features()))
    links = graph.edges.undirected
    linked = np.diff(links.indptr) > 0
    for _ in range(REFINEMENTS if links.nnz else 0):
        keys[linked] += np.add.reduceat(looked_up(_mixed(keys), links.indices), links.indptr[:-1][linked])
    return np.lexsort((_mixed(np.arange(graph.num_nodes, dtype=np.uint64) + np.uint64(seed)), _mixed(keys)))


def _feature_keys(features: np.ndarray | csr_array) -> np.ndarray:
    """For each node, a sum over its columns: of how common the column is if sparse, or else of the value's rank."""
    if isinstance(features, csr_array):
        counts = np.bincount(features.indices, minlength=features.shape[1]).astype(np.uint64)
        sums = np.concatenate([np.zeros(1, np.uint64), _mixed(counts)[features.indices].cumsum()])
        return np.diff(sums[features.indptr])
    keys = np.zeros(len(features), np.uint64)
    for column in features.T:
        values = np.ascontiguousarray(column)
        middle = np.partition(values, len(values) // 2)[len(values) // 2]
        above = values > middle
        keys += above * _mixed(np.array([values[above].size + 1], np.uint64)) + (values < middle)
    return keys


def _mixed(keys: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser, which scatters unsigned 64-bit integers."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))
