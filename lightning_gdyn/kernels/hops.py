"""Powers of the adjacency as operators."""

import numpy as np

from lightning_gdyn.graph import Adjacency, Graph, View
from lightning_gdyn.graph.receptive import hop_matrices
from lightning_gdyn.kernels.operators import Chain, Identity, Operator, Sparse


def hops_between(graph: Graph, adjacency: Adjacency, hops: int, rows: np.ndarray, columns: np.ndarray) -> Operator:
    """Aᴷ[rows, columns] within one graph."""
    factors = [Sparse(matrix) for matrix in hop_matrices(graph, adjacency, hops, rows, columns)]
    return Chain(factors) if factors else Identity(len(rows))


def power(adjacency: Adjacency, hops: int, rows: View, columns: View) -> Operator:
    """Aᴷ[rows, columns]. Between two graphs it is A_rows^⌈K/2⌉ · A_columns^⌊K/2⌋ (appendix C.1)."""
    if rows.graph is columns.graph:
        return hops_between(rows.graph, adjacency, hops, rows.rows, columns.rows)
    everyone = View(columns.graph)
    sent = hops_between(columns.graph, adjacency, hops // 2, everyone.rows, columns.rows)
    received = hops_between(rows.graph, adjacency, hops - hops // 2, rows.rows, rows.graph.positions(everyone.ids))
    return Chain([sent, received])
