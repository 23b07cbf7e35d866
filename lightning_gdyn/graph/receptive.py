"""Cutting repeated hops down to the nodes that matter."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from lightning_gdyn.graph.adjacency import Adjacency
from lightning_gdyn.graph.graph import Graph

# A hop that needs more than this share of the work takes every node, and shares the whole matrix.
WHOLE_GRAPH_SHARE = 0.85

# A GPU is told for so many hops at once which nodes they reach.
HOPS_AN_UPLOAD = 32


def nodes_between(
    graph: Graph, adjacency: Adjacency, hops: int, rows: np.ndarray, columns: np.ndarray
) -> list[np.ndarray]:
    """The nodes that Aᴷ[rows, columns] passes through after 0, 1, … K ≥ 1 hops, from `columns` to `rows`.

    Hop k keeps those within k hops of a column and K − k hops of a row. Costs O(K · edges) at most.
    """
    links, everyone = adjacency.links(graph.edges), np.arange(graph.num_nodes)
    senders = adjacency.reversed.links(graph.edges)
    reached, needed = _spread(senders, columns, hops - 1), _spread(links, rows, hops - 1)
    between = [ahead & behind for ahead, behind in zip(reached, reversed(needed), strict=True)]
    return [columns, *(everyone if _nearly_all(links, kept) else np.flatnonzero(kept) for kept in between), rows]


def receptive_field(graph: Graph, adjacency: Adjacency, hops: int, rows: np.ndarray) -> list[np.ndarray]:
    """The nodes that `rows` depend on after 0, 1, … `hops` hops. Each list starts with the one before it."""
    links = adjacency.links(graph.edges)
    fields, seen, fresh = [rows], _mask(rows, graph.num_nodes), rows
    for _ in range(hops):
        fresh = _next_ring(links, fresh, seen)
        fields.append(np.concatenate([fields[-1], fresh]) if len(fresh) else fields[-1])
    return fields


def unreached_by_hop(graph: Graph, adjacency: Adjacency, rows: np.ndarray, moves: bool = True) -> Iterator[Tensor]:
    """After each hop, a mask [n] of the nodes that no walk from `rows` has reached. It soon costs nothing."""
    links, reached = adjacency.links(graph.edges), _mask(rows, graph.num_nodes)
    waiting, arrivals = np.flatnonzero(~reached), np.where(reached, np.int32(0), np.iinfo(np.int32).max)
    ahead, latest = 1 if graph.placement.device.type == "cpu" else HOPS_AN_UPLOAD, 0
    for first in itertools.count(1, ahead):
        for hop in range(first, first + ahead):
            if latest == hop - 1 and (arrived := (links[waiting] @ reached > 0) & moves).any():
                reached[waiting[arrived]], arrivals[waiting[arrived]] = True, hop
                waiting, latest = waiting[~arrived], hop
        if first <= max(latest, 1):
            on_device = graph.placement.tensor(arrivals)
        for hop in range(first, first + ahead):
            if hop <= max(latest, 1):
                mask = on_device > hop
            yield mask


def is_all(nodes: np.ndarray, count: int) -> bool:
    """Whether `nodes` are 0 to `count` − 1, in that order."""
    return len(nodes) == count and np.array_equal(nodes, np.arange(count))


def _spread(links: csr_array, start: np.ndarray, hops: int) -> list[np.ndarray]:
    """Masks that cover the nodes within 1, 2, … `hops` links of `start`."""
    masks, seen, fresh = [], _mask(start, links.shape[0]), start
    for _ in range(hops):
        if _nearly_all(links, seen):
            seen[:] = True
        else:
            fresh = _next_ring(links, fresh, seen)
        masks.append(seen.copy())
    return masks


def _nearly_all(links: csr_array, mask: np.ndarray) -> bool:
    work = np.diff(links.indptr) + 1
    return work[mask].sum() > WHOLE_GRAPH_SHARE * work.sum()


def _next_ring(links: csr_array, ring: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The nodes that `ring` links to and that are not yet in the mask `seen`, which gains them."""
    fresh = np.flatnonzero(_mask(links[ring].indices, len(seen)) & ~seen)
    seen[fresh] = True
    return fresh


def _mask(nodes: np.ndarray, size: int) -> np.ndarray:
    mask = np.zeros(size, bool)
    mask[nodes] = True
    return mask
