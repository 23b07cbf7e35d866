"""Checksums by which a checkpoint recognises its data, without holding a copy."""

import zlib

import numpy as np
from scipy.sparse import csr_array

from lightning_gdyn.graph import Graph
from lightning_gdyn.sources.problem import Problem


def checksum(*arrays: np.ndarray) -> int:
    total = 0
    for array in arrays:
        total = zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data, total)
    return total


def edges_checksum(graph: Graph) -> int:
    """The same for the same undirected edges, in whatever order or direction they were listed."""
    return graph.cache.get("edges checksum", lambda: _matrix_checksum(graph.edges.undirected))


def directions_checksum(graph: Graph) -> int:
    return graph.cache.get("directions checksum", lambda: _matrix_checksum(graph.edges.incoming))


def features_checksum(graph: Graph) -> int:
    def compute() -> int:
        features = graph.host_features()
        return _matrix_checksum(features) if isinstance(features, csr_array) else checksum(features)

    return graph.cache.get("features checksum", compute)


def scales_checksum(problem: Problem) -> int | None:
    """Covers what set the features' scales and categories; `None` if features are taken as they come."""
    if not problem.source.scaled_by_nodes or problem.source.is_one_hot(problem.graph):
        return None
    if problem.source.summary_scales is not None:
        return problem.source.summary_scales
    is_partial = problem.inductive or problem.earlier is not None
    return features_checksum(problem.train.graph if is_partial else problem.graph)


def training_checksum(problem: Problem) -> int:
    """Covers the edges, nodes and labels that a fit sees, and nothing of the test labels."""
    views = [problem.train, problem.val]
    edges = np.array([edges_checksum(view.graph) for view in views])
    return checksum(
        edges, *(array for view in views for array in (view.ids.astype(np.int64), view.labels.cpu().numpy()))
    )


def _matrix_checksum(matrix: csr_array) -> int:
    matrix.sort_indices()
    return checksum(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data)
