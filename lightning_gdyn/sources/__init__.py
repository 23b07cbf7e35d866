"""Benchmarks, a generated graph and users' tables, each read into a `Problem`."""

from lightning_gdyn.sources.dataset import Dataset
from lightning_gdyn.sources.geom_gcn import Actor, WebKB
from lightning_gdyn.sources.heterophilous import Heterophilous
from lightning_gdyn.sources.ogb import OGB
from lightning_gdyn.sources.perturbation import Perturbation
from lightning_gdyn.sources.planetoid import Planetoid
from lightning_gdyn.sources.problem import Problem
from lightning_gdyn.sources.pyg import FromPyG
from lightning_gdyn.sources.pyg_dataset import PyGDataset
from lightning_gdyn.sources.sbm import SBM
from lightning_gdyn.sources.shchur import Amazon, Coauthor
from lightning_gdyn.sources.source import FeatureBlock, Source
from lightning_gdyn.sources.splits import Split
from lightning_gdyn.sources.tables import Tables

__all__ = [
    "OGB",
    "SBM",
    "Actor",
    "Amazon",
    "Coauthor",
    "Dataset",
    "FeatureBlock",
    "FromPyG",
    "Heterophilous",
    "Perturbation",
    "Planetoid",
    "Problem",
    "PyGDataset",
    "Source",
    "Split",
    "Tables",
    "WebKB",
]
