"""The kernels of infinitely wide networks.

A block between two sets of nodes touches only their receptive fields. To predict n nodes from m training nodes takes
this memory:

- `InfiniteMLP`, `InfiniteSGC`, `InfiniteAPPNP` and a two-layer `InfiniteGCN`: one to three n × m matrices.
- A three-layer `InfiniteGCN`: four matrices of n × (the training nodes and their neighbours).
- Deeper ones: several n × n matrices.
- `TwoLayerGNTK`: the entries of A² or A³ next to the training nodes.
- `DecoupledGNTK` and `LinearGNTK`: linear in the edges.
"""

from lightning_gdyn.kernels.infinite.featureless import DecoupledGNTK, LinearGNTK, TwoLayerGNTK
from lightning_gdyn.kernels.infinite.networks import (
    InfiniteAPPNP,
    InfiniteGCN,
    InfiniteMLP,
    InfiniteNetwork,
    InfiniteSGC,
)
from lightning_gdyn.kernels.infinite.pmlp import InfinitePMLP

__all__ = [
    "DecoupledGNTK",
    "InfiniteAPPNP",
    "InfiniteGCN",
    "InfiniteMLP",
    "InfiniteNetwork",
    "InfinitePMLP",
    "InfiniteSGC",
    "LinearGNTK",
    "TwoLayerGNTK",
]
