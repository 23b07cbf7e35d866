"""Powers of the adjacency as operators."""

from itertools import pairwise

import numpy as np

from lightning_gdyn.graph import Adjacency, Graph, View
from lightning_gdyn.graph.receptive import hop_matrices, nodes_between, own_block
from lightning_gdyn.kernels.operators import Chain, Divided, Identity, Operator, Sparse


def hops_between(graph: Graph, adjacency: Adjacency, hops: int, rows: np.ndarray, columns: np.ndarray) -> Operator:
    """Aᴷ[rows, columns] within one graph."""
    if hops == 0:
        picks = hop_matrices(graph, adjacency, 0, rows, columns)
        return Sparse(picks[0]) if picks else Identity(len(rows))
    layers = nodes_between(graph, adjacency, hops, rows, columns)
    factors = [hop(graph, adjacency, after, before) for before, after in pairwise(layers)]
    return divided(Chain(factors), graph, rows, columns)


def power(adjacency: Adjacency, hops: int, rows: View, columns: View) -> Operator:
    """Aᴷ[rows, columns]. Between two graphs it is A_rows^⌈K/2⌉ · A_columns^⌊K/2⌋ (appendix C.1)."""
    if rows.graph is columns.graph:
        return hops_between(rows.graph, adjacency, hops, rows.rows, columns.rows)
    everyone = View(columns.graph)
    sent = hops_between(columns.graph, adjacency, hops // 2, everyone.rows, columns.rows)
    received = hops_between(rows.graph, adjacency, hops - hops // 2, rows.rows, rows.graph.positions(everyone.ids))
    return Chain([sent, received])


def hop(graph: Graph, adjacency: Adjacency, rows: np.ndarray, columns: np.ndarray) -> Operator:
    """This process's part of A[rows, columns]."""
    # Every process must plan alike, so the cost is that of the whole, estimated from the smaller side's edges.
    offsets = adjacency.links(graph.edges).indptr
    fewer = min(rows, columns, key=len)
    return Sparse(
        own_block(graph, adjacency, rows, columns), int((offsets[fewer + 1] - offsets[fewer]).sum()) + len(rows)
    )


def divided(part: Operator, graph: Graph, rows: np.ndarray, columns: np.ndarray) -> Operator:
    """The whole operator [rows, columns], from each process's `part` of it."""
    if graph.placement.team.size == 1:
        return part
    return Divided(part, (len(rows), len(columns)), graph.partition.share(rows), graph.partition.share(columns))
