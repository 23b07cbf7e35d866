"""What the edges say of the labels, before any model is fitted."""

import math

import numpy as np
import torch
from scipy.sparse.csgraph import dijkstra
from torch import Tensor

from lightning_gdyn.analysis.ideal import targets
from lightning_gdyn.errors import require
from lightning_gdyn.graph import Adjacency, View
from lightning_gdyn.graph.hops import power
from lightning_gdyn.tasks import Task

WALK = Adjacency("row", self_loops=False)
# Nodes are split in halves until about this many have been, or this many times.
SPLIT_NODES, MAX_SPLITS = 50_000, 32


def risk_bound(train: View, task: Task, alpha: float = 0.9, delta: float = 0.05) -> float:
    """Eq. 16 without its hidden constant: √(1 − α · ⟨A, Θ*⟩ / ‖Y‖²) + √(log(1 / δ) / m), in O(edges · c).

    It bounds, with chance 1 − δ, the risk of regression with LP's kernel (I − α · A)⁻¹. A and Y are those of the m
    rows of `train`, and ‖Y‖² = m for classes. It is NaN if Y is zero.
    """
    require(0 <= alpha < 1 and 0 < delta < 1, "alpha and delta must lie between 0 and 1.")
    y = targets(train, task)
    smoothness = float((y * (power(Adjacency(), 1, train, train) @ y)).sum() / y.square().sum())
    return math.sqrt(1 - alpha * smoothness) + math.sqrt(math.log(1 / delta) / len(train))


def homophily_by_hop(view: View, task: Task, hops: int = 4) -> list[float]:
    """For k from 1 to `hops`, the correlation of the labels at the two ends of a random walk of k steps.

    Only walks between two different rows of `view` count. It is 1 if they always end in their own class, 0 if by
    chance, negative if less often, and NaN with no such walk or one class. At k = 1 it is Newman's assortativity. For
    more steps, random halves of the rows send to each other, which leaves out returns. Costs O(hops · edges · c).
    """
    graph, rng = view.graph, np.random.default_rng(0)
    y = targets(view, task)
    y = y - y.mean(0)
    moments = torch.cat([y, y.square().sum(1, keepdim=True), torch.ones_like(y[:, :1])], 1)
    rows, walk = graph.placement.tensor(view.rows), graph.adjacency(WALK)
    degrees = graph.placement.tensor(graph.edges.undirected.sum(1).astype(np.float64))[rows, None]

    def sums(senders: Tensor, receivers: Tensor, steps: int) -> Tensor:
        """Over the walks of each length: Σ y · y′, Σ (|y|² + |y′|²) / 2, Σ 1 and Σ (y + y′) / 2."""
        walked, found = y.new_zeros(graph.num_nodes, moments.shape[1]).index_copy_(0, rows, moments * senders), []
        for _ in range(steps):
            walked = walk.multiply(walked)
            arrived = walked[rows] * (degrees * receivers)
            both = (arrived + arrived[:, -1:] * moments).sum(0, dtype=torch.float64) / 2
            found.append(torch.cat([(arrived[:, :-2] * y).sum(dtype=torch.float64)[None], both[-2:], both[:-2]]))
        return torch.stack(found)

    splits = min(MAX_SPLITS, math.ceil(SPLIT_NODES / graph.num_nodes))
    halves = graph.placement.tensor(rng.random((splits, len(view), 1)) < 0.5)
    totals = torch.stack([sums(half, ~half, hops) for half in halves]).sum(0)
    totals[0] = sums(moments[:, -1:], moments[:, -1:], 1)[0]
    means = totals / totals[:, 2:3]
    chance = means[:, 3:].square().sum(1)
    variance = means[:, 1] - chance
    return ((means[:, 0] - chance) / variance).where(variance > 1e-5 * means[:, 1], math.nan).tolist()


def label_distances(train: View) -> np.ndarray:
    """Each node's number of hops to the nearest row of `train`, or infinity: [n], in O(edges · log n)."""
    return dijkstra(train.graph.edges.undirected, indices=train.rows, unweighted=True, min_only=True)
