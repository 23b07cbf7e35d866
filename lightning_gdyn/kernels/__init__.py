"""Similarities between nodes."""

from lightning_gdyn.features import Neighborhoods, NodeFeatures, Smoothed
from lightning_gdyn.graph.operators import Dense, Operator
from lightning_gdyn.kernels.adjacency_power import AdjacencyPower
from lightning_gdyn.kernels.algebra import DegreeScaled, Product, Scaled, Sum
from lightning_gdyn.kernels.directed import Directed
from lightning_gdyn.kernels.features import FeatureKernel
from lightning_gdyn.kernels.gaussian import Gaussian
from lightning_gdyn.kernels.infinite import (
    DecoupledGNTK,
    InfiniteAPPNP,
    InfiniteGCN,
    InfiniteMLP,
    InfiniteNetwork,
    InfinitePMLP,
    InfiniteSGC,
    LinearGNTK,
    TwoLayerGNTK,
)
from lightning_gdyn.kernels.kernel import Kernel
from lightning_gdyn.kernels.linear import Cosine, DotProduct
from lightning_gdyn.kernels.matern import Matern
from lightning_gdyn.kernels.metapath import Metapath
from lightning_gdyn.kernels.pagerank import PersonalizedPageRank
from lightning_gdyn.kernels.pairwise import PairwiseKernel
from lightning_gdyn.kernels.shared_walks import SharedWalks
from lightning_gdyn.kernels.sigmoid import Sigmoid

__all__ = [
    "AdjacencyPower",
    "Cosine",
    "DecoupledGNTK",
    "DegreeScaled",
    "Dense",
    "Directed",
    "DotProduct",
    "FeatureKernel",
    "Gaussian",
    "InfiniteAPPNP",
    "InfiniteGCN",
    "InfiniteMLP",
    "InfiniteNetwork",
    "InfinitePMLP",
    "InfiniteSGC",
    "Kernel",
    "LinearGNTK",
    "Matern",
    "Metapath",
    "Neighborhoods",
    "NodeFeatures",
    "Operator",
    "PairwiseKernel",
    "PersonalizedPageRank",
    "Product",
    "Scaled",
    "SharedWalks",
    "Sigmoid",
    "Smoothed",
    "Sum",
    "TwoLayerGNTK",
]
