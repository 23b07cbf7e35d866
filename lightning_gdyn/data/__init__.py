"""DataModules: one file per source."""

from lightning_gdyn.data.geom_gcn import Actor, WebKB
from lightning_gdyn.data.heterophilous import Heterophilous
from lightning_gdyn.data.module import GraphData
from lightning_gdyn.data.ogb import OGB
from lightning_gdyn.data.perturbation import Perturbation
from lightning_gdyn.data.planetoid import Planetoid
from lightning_gdyn.data.pyg import FromPyG
from lightning_gdyn.data.sbm import SBM
from lightning_gdyn.data.shchur import Amazon, Coauthor
from lightning_gdyn.data.source import Source
from lightning_gdyn.data.splits import Split
from lightning_gdyn.data.tables import Tables

__all__ = [
    "OGB",
    "SBM",
    "Actor",
    "Amazon",
    "Coauthor",
    "FromPyG",
    "GraphData",
    "Heterophilous",
    "Perturbation",
    "Planetoid",
    "Source",
    "Split",
    "Tables",
    "WebKB",
]
