"""The empirical NTK, alignments, homophily and bounds."""

from lightning_gdyn.analysis.graph_labels import homophily_by_hop, label_distances, risk_bound
from lightning_gdyn.analysis.ideal import BayesOptimal, IdealKernel
from lightning_gdyn.analysis.matrix import KernelMatrix
from lightning_gdyn.analysis.measures import Alignments, alignment, alignments, drift, homophily, top_eigenvalues
from lightning_gdyn.analysis.ntk import EmpiricalNTK
from lightning_gdyn.analysis.sketch import Estimate

__all__ = [
    "Alignments",
    "BayesOptimal",
    "EmpiricalNTK",
    "Estimate",
    "IdealKernel",
    "KernelMatrix",
    "alignment",
    "alignments",
    "drift",
    "homophily",
    "homophily_by_hop",
    "label_distances",
    "risk_bound",
    "top_eigenvalues",
]
