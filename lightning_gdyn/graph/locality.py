"""Numbering nodes so that neighbours lie close together in memory."""

import numpy as np
from scipy.sparse import csr_array

from lightning_gdyn.graph.edges import Edges
from lightning_gdyn.graph.graph import Graph
from lightning_gdyn.runtime.memory import looked_up

# Below this many nodes, the rows that a product gathers are in the cache anyway.
MIN_NODES = 50_000


def renumbered(graph: Graph) -> tuple[Graph, np.ndarray]:
    """The graph's undirected edges in an order that speeds products up, and each node's number there. Costs O(edges).

    A graph that is small, or whose rows are divided among devices, stays as it is.
    """
    if graph.num_nodes < MIN_NODES or graph.partition.by_rows:
        return graph, np.arange(graph.num_nodes)

    def build() -> tuple[Graph, np.ndarray]:
        order = _by_hub(graph.edges.undirected)
        numbers = np.argsort(order).astype(np.int32)
        rows = graph.edges.undirected[order]
        links = csr_array((rows.data, looked_up(numbers, rows.indices), rows.indptr), rows.shape)
        return Graph(Edges.symmetric(links), placement=graph.placement), numbers

    return graph.cache.get("renumbered", build)


def _by_hub(links: csr_array) -> np.ndarray:
    """Nodes grouped by their best-connected neighbour, and groups by that one's: a cheap stand-in for communities."""
    degrees = np.diff(links.indptr)
    by_degree = np.argsort(-degrees, kind="stable")
    ranks, linked = np.argsort(by_degree).astype(np.int32), degrees > 0
    hubs = ranks.copy()
    hubs[linked] = np.minimum(
        ranks[linked], np.minimum.reduceat(looked_up(ranks, links.indices), links.indptr[:-1][linked])
    )
    return np.lexsort((ranks, hubs, hubs[by_degree[hubs]]))
