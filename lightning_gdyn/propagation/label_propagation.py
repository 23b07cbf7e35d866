"""Label propagation."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from torch import Tensor

from lightning_gdyn.graph import Adjacency, Graph
from lightning_gdyn.graph.receptive import own_block


def propagate_labels(
    graph: Graph, adjacency: Adjacency, rows: np.ndarray, targets: Tensor, alpha: float, clip: bool
) -> Iterator["Spread"]:
    """F ← α · A · F + (1 − α) · [Y, 0] from F₀ = [Y, 0] (eq. 3), for ever, in O(edges · c) a step.

    `targets` [m, c] belong to `rows`; unknown ones send nothing. With `clip`, F is held to [0, 1] after each step.
    """
    partition, everyone = graph.partition, np.arange(graph.num_nodes)
    hop = own_block(graph, adjacency, everyone, everyone).scaled(alpha)
    own_targets = partition.share(rows).take(targets.nan_to_num(0))
    sources = graph.placement.tensor(partition.own(rows) - partition.span.start)
    scores = targets.new_zeros(len(hop), own_targets.shape[1]).index_copy_(0, sources, own_targets)
    restart = _Restart(scores, 1 - alpha)
    for unreached in _unreached(graph, adjacency, rows, alpha):
        scores = restart.add_to(hop.multiply(scores))
        yield Spread(scores.clamp_(0, 1) if clip else scores, unreached)


class Spread(NamedTuple):
    """This process's part of F [n, c], and a mask [n] of the nodes that no label has reached."""

    scores: Tensor
    unreached: Tensor

    @staticmethod
    def reader(graph: Graph, rows: np.ndarray, prior: Tensor) -> Callable[["Spread"], Tensor]:
        """A function that gives F on `rows`, with `prior` [c] where no label has come."""
        partition, tensor = graph.partition, graph.placement.tensor
        share, own, nodes = partition.share(rows), tensor(partition.own(rows) - partition.span.start), tensor(rows)
        missed = lru_cache(1)(lambda unreached: unreached[nodes].nonzero()[:, 0])

        def read(spread: Spread) -> Tensor:
            scores = share.join(spread.scores.index_select(0, own), len(prior))
            places = missed(spread.unreached)
            return scores.index_put_((places,), prior) if len(places) else scores

        return read


class _Restart:
    """Adds a fixed matrix; on the CPU entry by entry where it is mostly zeros, as one-hot labels are."""

    def __init__(self, matrix: Tensor, scale: float) -> None:
        mostly_zeros = matrix.is_cpu and matrix.count_nonzero() < matrix.numel() / 20
        self.entries = matrix.view(-1).nonzero()[:, 0] if mostly_zeros else None
        self.values = scale * (matrix if self.entries is None else matrix.view(-1)[self.entries])

    def add_to(self, scores: Tensor) -> Tensor:
        if self.entries is None:
            return scores.add_(self.values)
        scores.view(-1).scatter_add_(0, self.entries, self.values)
        return scores


def _unreached(graph: Graph, adjacency: Adjacency, rows: np.ndarray, alpha: float) -> Iterator[Tensor]:
    """After each step, the nodes with no walk from a label. Only their rows are looked at, so it soon costs nothing."""
    links, reached = adjacency.links(graph.edges), np.zeros(graph.num_nodes, bool)
    reached[rows] = True
    waiting, changed = np.flatnonzero(~reached), True
    while True:
        if changed:
            arrived = (links[waiting] @ reached > 0) & (alpha > 0 and adjacency.laziness < 1)
            reached[waiting[arrived]] = True
            waiting, changed = waiting[~arrived], bool(arrived.any())
            mask = graph.placement.tensor(~reached)
        yield mask
