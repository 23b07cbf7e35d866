"""Similarities between nodes."""

from lightning_gdyn.kernels.adjacency_power import AdjacencyPower
from lightning_gdyn.kernels.infinite import *  # noqa: F403
from lightning_gdyn.kernels.kernel import Kernel
from lightning_gdyn.kernels.operators import Dense, Operator
from lightning_gdyn.kernels.pagerank import PersonalizedPageRank

__all__ = ["AdjacencyPower", "Dense", "Kernel", "Operator", "PersonalizedPageRank"]
