"""Label propagation."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from lightning_gdyn.graph import Adjacency, Graph, SparseMatrix


def propagate_labels(
    graph: Graph, adjacency: Adjacency, rows: np.ndarray, targets: Tensor, alpha: float, clip: bool
) -> Iterator[tuple[Tensor, Tensor]]:
    """F ← α · A · F + (1 − α) · [Y, 0] from F₀ = [Y, 0] (eq. 3), for ever, in O(edges · c) a step.

    Yields F [n, c] and a mask [n] of the nodes that no label has reached. `targets` [m, c] belong to `rows`;
    unknown ones send nothing. With `clip`, F is held to [0, 1] after each step.
    """
    whole = graph.adjacency(adjacency)
    hop = whole.with_values(whole.values * alpha)
    targets = targets.nan_to_num(0)
    sources = graph.placement.tensor(rows)
    scores = targets.new_zeros(graph.num_nodes, targets.shape[1]).index_copy_(0, sources, targets)
    restart = _Restart(scores * (1 - alpha))
    for unreached in _unreached(whole, rows, alpha):
        scores = restart.add_to(hop.multiply(scores))
        yield scores.clamp_(0, 1) if clip else scores, unreached


class _Restart:
    """Adds a fixed matrix; entry by entry where it is mostly zeros, as one-hot labels are."""

    def __init__(self, matrix: Tensor) -> None:
        self.values, self.entries = matrix, None
        if matrix.count_nonzero() < matrix.numel() / 20:
            self.entries = matrix.view(-1).nonzero()[:, 0]
            self.values = matrix.view(-1)[self.entries]

    def add_to(self, scores: Tensor) -> Tensor:
        if self.entries is None:
            return scores.add_(self.values)
        scores.view(-1).scatter_add_(0, self.entries, self.values)
        return scores


def _unreached(adjacency: SparseMatrix, rows: np.ndarray, alpha: float) -> Iterator[Tensor]:
    """After each step, the nodes with no walk from a label. Only their rows are looked at, so it soon costs nothing."""
    matrix: csr_array = adjacency.host
    reached = np.zeros(matrix.shape[0], matrix.dtype)
    reached[rows] = 1
    waiting, changed = np.flatnonzero(reached == 0), True
    while True:
        if changed:
            arrived = (matrix[waiting] @ reached > 0) & (alpha > 0)
            reached[waiting[arrived]] = 1
            waiting, changed = waiting[~arrived], bool(arrived.any())
            mask = torch.from_numpy(reached == 0).to(adjacency.values.device)
        yield mask
