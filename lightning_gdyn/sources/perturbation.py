"""Seeded damage to a graph or its labels."""

from typing import Literal

import numpy as np
from scipy.sparse import coo_array

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Edges, Graph
from lightning_gdyn.settings import Configurable


class Perturbation(Configurable):
    """Drops edges, adds random ones and thins the training labels.

    Args:
        drop_edges: The chance that an edge goes, in both directions. What a smaller chance drops, a larger drops too.
        add_edges: How many random undirected edges to add, as a multiple of those that the graph had.
        drop_labels: The share of training labels to hide. Their nodes stay in the graph.
        apply_to: Whose edges change: those of `training` (with validation), of `inference` (test and predict), or both.
        seed: Fixes all three.
    """

    def __init__(
        self,
        drop_edges: float = 0.0,
        add_edges: float = 0.0,
        drop_labels: float = 0.0,
        apply_to: Literal["training", "inference", "both"] = "both",
        seed: int = 0,
    ) -> None:
        require(0 <= drop_edges <= 1 and 0 <= drop_labels <= 1, "drop_edges and drop_labels must lie between 0 and 1.")
        require(0 <= add_edges <= 100, f"add_edges must lie between 0 and 100, not {add_edges}.")
        require(apply_to in ("training", "inference", "both"), "apply_to must be training, inference or both.")
        require(seed >= 0, f"seed cannot be negative, and is {seed}.")
        self.drop_edges, self.add_edges, self.drop_labels = drop_edges, add_edges, drop_labels
        self.apply_to, self.seed = apply_to, seed

    def graph(self, graph: Graph, side: Literal["training", "inference"]) -> Graph:
        if self.apply_to not in (side, "both") or not (self.drop_edges or self.add_edges):
            return graph
        version = (self.drop_edges, self.add_edges, self.seed)
        return graph.cache.get("perturbed", lambda: graph.with_edges(self._edges(graph)), version)

    def training_nodes(self, nodes: np.ndarray) -> np.ndarray:
        kept = round((1 - self.drop_labels) * len(nodes))
        return nodes if kept == len(nodes) else np.sort(np.random.default_rng(self.seed).permutation(nodes)[:kept])

    def _edges(self, graph: Graph) -> Edges:
        old = graph.edges.incoming.tocoo()
        kept = _pair_lottery(graph.ids[old.row], graph.ids[old.col], self.seed) >= self.drop_edges
        remaining = coo_array((old.data[kept], (old.row[kept], old.col[kept])), old.shape).tocsr()
        count = round(self.add_edges * graph.edges.undirected.nnz / 2)
        pairs = np.random.default_rng(self.seed).integers(graph.num_nodes, size=(2, count))
        return Edges(remaining.maximum(Edges.from_pairs(pairs, graph.num_nodes).undirected))


def _pair_lottery(left: np.ndarray, right: np.ndarray, seed: int) -> np.ndarray:
    """A number in [0, 1) for each unordered pair, by the SplitMix64 hash: no edge's fate depends on another edge."""
    keys = (np.minimum(left, right) << 32 | np.maximum(left, right)).astype(np.uint64)
    keys ^= np.random.SeedSequence(seed).generate_state(1, np.uint64)
    keys = (keys ^ keys >> 30) * 0xBF58476D1CE4E5B9
    keys = (keys ^ keys >> 27) * 0x94D049BB133111EB
    return ((keys ^ keys >> 31) >> 11) / 2**53
