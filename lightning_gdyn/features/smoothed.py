"""Denoised features, for homophilous graphs with few labels."""

from lightning_gdyn.errors import require
from lightning_gdyn.features.base import NodeFeatures
from lightning_gdyn.features.points import leading_directions, unit_rows
from lightning_gdyn.graph import Adjacency, Graph, View
from lightning_gdyn.graph.graph import HostFeatures
from lightning_gdyn.graph.pagerank import personalized_pagerank


class Smoothed(NodeFeatures):
    """X's leading singular directions, spread by personalised PageRank. Rows get length 1 before and after each stage.

    The kernel then compares whole neighbourhoods, where its own hops would average comparisons of single nodes; so
    use it with a kernel whose `hops` are 0. It costs O(hops · edges · components), after one randomised SVD.

    Args:
        components: How many directions to keep.
        alpha: The chance that a walk goes on. At 1 the spreading is Aᴷ.
        hops: K.
    """

    def __init__(self, components: int = 128, alpha: float = 0.9, hops: int = 10) -> None:
        require(components >= 1, f"components must be at least 1, not {components}.")
        require(0 <= alpha <= 1, f"alpha must lie between 0 and 1, not {alpha}.")
        require(hops >= 0, f"hops cannot be negative, and is {hops}.")
        self.components, self.alpha, self.hops = components, alpha, hops

    def of(self, graph: Graph, fitted: Graph) -> HostFeatures:
        directions = fitted.cache.get(
            "directions of unit rows",
            lambda: leading_directions(unit_rows(fitted.host_features()), self.components),
            self.components,
        )
        reduced = graph.placement.tensor(unit_rows(unit_rows(graph.host_features()) @ directions))
        spreading = personalized_pagerank(Adjacency(), self.alpha, self.hops, View(graph), View(graph))
        return unit_rows((spreading @ reduced).numpy(force=True))
