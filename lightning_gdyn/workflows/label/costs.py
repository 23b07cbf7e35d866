"""How long a fit should take on two cores, from sizes alone, so that a busy machine makes the same plan."""

import math
from dataclasses import dataclass

from scipy.sparse import issparse

from lightning_gdyn.sources import Problem

# Seconds.
FIT, STEP, EPOCH = 0.02, 2e-4, 2e-3
SPARSE_ENTRY, SPARSE_TERM, DENSE_TERM, ELEMENT = 1.2e-9, 0.08e-9, 0.02e-9, 2e-9
SLICED_ENTRY, RANKED_SCORE = 15e-9, 30e-9
# A hop slows down by this factor as its operand outgrows the cache.
CACHE_BYTES, CACHE_PENALTY = 64e6, 2.0


@dataclass(frozen=True)
class Costs:
    """The sizes of a problem, and the seconds that follow from them.

    Attributes:
        nodes: n.
        entries: Of the adjacency.
        labels: How many nodes are labelled.
        width: The columns of scores.
        features: The columns of features.
        feature_entries: Their non-zeros, if they are sparse; else all entries.
        sparse: Whether they are.
        ranked: Whether the metric sorts the scores.
    """

    nodes: int
    entries: int
    labels: int
    width: int
    features: int
    feature_entries: int
    sparse: bool
    ranked: bool

    @classmethod
    def of(cls, data: Problem, labels: int) -> "Costs":
        graph, task = data.graph, data.task
        matrix = graph.host_features() if data.source.features else None
        features, entries = (0, 0) if matrix is None else (matrix.shape[1], matrix.size)
        sizes = graph.num_nodes, graph.edges.undirected.nnz + graph.num_nodes, labels, task.width
        return cls(*sizes, features, entries, issparse(matrix), task.metric.name == "roc_auc")

    def hop(self, width: int) -> float:
        misses = 1 + CACHE_PENALTY * min(1, 4 * self.nodes * (4 + width) / CACHE_BYTES)
        return self.entries * (SPARSE_ENTRY + SPARSE_TERM * width) * misses + ELEMENT * self.nodes * width

    def transform(self, width: int) -> float:
        """X · W."""
        return self.feature_entries * (SPARSE_ENTRY + SPARSE_TERM * width if self.sparse else DENSE_TERM * (width + 16))

    def validation(self, steps: int) -> float:
        return steps * self.labels / 5 * self.width * (RANKED_SCORE if self.ranked else 2 * ELEMENT)

    def lp(self, steps: int) -> float:
        return FIT + (steps + 3) * (STEP + self.hop(self.width)) + self.validation(steps)

    def rp(self, steps: int, hops: int, middle: float = 0) -> float:
        """With a kernel of so many `hops`, and a `middle` factor whose product takes these seconds."""
        products = min(steps, 4 * math.sqrt(steps)) + 1
        product = 5 * STEP + hops * self.hop(self.width) + middle + 8 * ELEMENT * self.labels * self.width
        step_size = 16 * (hops * self.hop(1) + middle)
        return (
            FIT + SLICED_ENTRY * self.entries * min(hops, 4) + step_size + products * product + self.validation(steps)
        )

    def neighborhoods(self, steps: int, columns: int, rank: int | None) -> float:
        """RP with a Gaussian kernel, whole or of low `rank`, on so many `columns` that describe neighbourhoods."""
        entries = self.nodes * (rank or self.nodes / 2)
        building = 30 * self.hop(columns) + entries * (ELEMENT + DENSE_TERM * (columns + (rank or 0)))
        return building + self.rp(steps, 0, 2 * entries * DENSE_TERM * max(self.width, 12))

    def network(self, epochs: int, hidden: int, wide_hops: int, narrow_hops: int, share: float = 1) -> float:
        """An epoch is three passes, two to train and one to validate, over this `share` of the nodes."""
        dense = self.transform(hidden) + self.nodes * hidden * (ELEMENT + DENSE_TERM * self.width)
        hops = wide_hops * self.hop(hidden) + narrow_hops * self.hop(self.width)
        return FIT + epochs * (EPOCH + 3 * (share * dense + hops)) + self.validation(epochs)
