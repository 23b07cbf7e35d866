"""GraphSAGE, of Hamilton et al. (2017)."""

from typing import Any

from lightning_gdyn.graph import Adjacency
from lightning_gdyn.networks.gcn import GCN


class SAGE(GCN):
    """H ← σ(mean of the neighbours' H · W + H · R + b), in O(edges · hidden + n · hidden²) a layer.

    It is PyG's `GraphSAGE`: no neighbours are sampled, and rows are not scaled to length 1. Edges weight the mean.

    Args:
        root_weight: Whether the term H · R is there.
        adjacency: How neighbours are combined.
    """

    def __init__(
        self,
        *,
        root_weight: bool = True,
        adjacency: Adjacency = Adjacency(normalization="row", self_loops=False),
        **kwargs: Any,
    ) -> None:
        super().__init__(root_weight=root_weight, adjacency=adjacency, **kwargs)
