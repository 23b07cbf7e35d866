"""Cutting repeated hops down to the nodes that matter."""

import numpy as np
from scipy.sparse import csr_array

from lightning_gdyn.graph.adjacency import Adjacency
from lightning_gdyn.graph.graph import Graph
from lightning_gdyn.graph.sparse import SparseMatrix

# A hop that needs more than this share of the nodes takes them all, and shares the whole matrix.
WHOLE_GRAPH_SHARE = 0.85


def hop_matrices(
    graph: Graph, adjacency: Adjacency, hops: int, rows: np.ndarray, columns: np.ndarray
) -> list[SparseMatrix]:
    """Matrices whose product, the first applied first, is Aᴷ[rows, columns] for K = `hops`.

    Hop k keeps the nodes that are within k hops of a column and K − k hops of a row. Costs O(K · edges).
    """
    everyone = np.arange(graph.num_nodes)
    if hops == 0:
        if np.array_equal(rows, columns):
            return []
        identity = csr_array((np.ones(len(everyone)), everyone, np.arange(len(everyone) + 1)))
        return [graph.placement.sparse(identity[rows][:, columns])]
    matrix = graph.adjacency(adjacency)
    reached = _spread(matrix.host, columns, hops - 1)
    needed = _spread(matrix.host.T, rows, hops - 1)
    between = [np.flatnonzero(ahead & behind) for ahead, behind in zip(reached, reversed(needed), strict=True)]
    layers = [columns, *(everyone if len(kept) > WHOLE_GRAPH_SHARE * len(everyone) else kept for kept in between), rows]
    return [block(graph, matrix, layers[hop + 1], layers[hop]) for hop in range(hops)]


def receptive_field(graph: Graph, adjacency: Adjacency, hops: int, rows: np.ndarray) -> list[np.ndarray]:
    """The nodes that `rows` depend on after 0, 1, … `hops` hops. Each list starts with the one before it."""
    matrix = graph.adjacency(adjacency).host
    fields, seen = [rows], _mask(rows, graph.num_nodes)
    fresh = rows
    for _ in range(hops):
        fresh = np.flatnonzero(_mask(matrix[fresh].indices, graph.num_nodes) & ~seen)
        seen[fresh] = True
        fields.append(np.concatenate([fields[-1], fresh]) if len(fresh) else fields[-1])
    return fields


def block(graph: Graph, matrix: SparseMatrix, rows: np.ndarray, columns: np.ndarray) -> SparseMatrix:
    """`matrix[rows, columns]`; the matrix itself where that is all of it."""
    everyone = np.arange(graph.num_nodes)
    host = matrix.host if np.array_equal(rows, everyone) else matrix.host[rows]
    host = host if np.array_equal(columns, everyone) else host[:, columns]
    if host is matrix.host:
        return matrix
    return graph.placement.sparse(host, matrix.symmetric and np.array_equal(rows, columns))


def _spread(matrix: csr_array, start: np.ndarray, hops: int) -> list[np.ndarray]:
    """Masks that cover the nodes 1, 2, … `hops` products away from `start`."""
    masks = [_mask(start, matrix.shape[0])]
    for _ in range(hops):
        nearly_all = masks[-1].mean() > WHOLE_GRAPH_SHARE
        masks.append(np.ones_like(masks[-1]) if nearly_all else matrix @ masks[-1].astype(matrix.dtype) > 0)
    return masks[1:]


def _mask(nodes: np.ndarray, size: int) -> np.ndarray:
    mask = np.zeros(size, bool)
    mask[nodes] = True
    return mask
