"""Edges in PyG's form."""

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from lightning_gdyn.graph.placement import Placement


def edge_index(incoming: csr_array, placement: Placement) -> tuple[Tensor, Tensor | None]:
    """The (source, target) pairs [2, e] of a matrix with a row for each target, and their weights [e] if it has any."""
    edges = incoming.tocoo()
    weights = None if edges.dtype == bool else placement.tensor(edges.data)
    return placement.tensor(np.stack([edges.col, edges.row]).astype(np.int64)), weights
