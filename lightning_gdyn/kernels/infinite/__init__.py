"""The kernels of infinitely wide networks."""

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
