"""DataModules. Each is the data set of the same name in `sources`, with Lightning's data loaders."""

from lightning_gdyn import sources
from lightning_gdyn.data.module import FromProblem, GraphData
from lightning_gdyn.sources import Perturbation, Source, Split

__all__ = [
    "OGB",
    "SBM",
    "Actor",
    "Amazon",
    "Coauthor",
    "FromProblem",
    "FromPyG",
    "GraphData",
    "Heterophilous",
    "Perturbation",
    "Planetoid",
    "PyGDataset",
    "Source",
    "Split",
    "Tables",
    "WebKB",
]


class Planetoid(sources.Planetoid, GraphData):
    """Cora, CiteSeer and PubMed, with the public split."""


class Amazon(sources.Amazon, GraphData):
    """Computers and Photo."""


class Coauthor(sources.Coauthor, GraphData):
    """CS and Physics."""


class WebKB(sources.WebKB, GraphData):
    """Texas, Cornell and Wisconsin."""


class Actor(sources.Actor, GraphData):
    """Actors who share a Wikipedia page."""


class Heterophilous(sources.Heterophilous, GraphData):
    """roman-empire, amazon-ratings, minesweeper, tolokers and questions."""


class OGB(sources.OGB, GraphData):
    """ogbn-arxiv, ogbn-proteins and ogbn-products."""


class SBM(sources.SBM, GraphData):
    """A generated graph, from homophilic to heterophilic."""


class Tables(sources.Tables, GraphData):
    """Your own graph: an edge list, and a table of nodes with some labels."""


class PyGDataset(sources.PyGDataset, GraphData):
    """Any of PyG's node-level data sets, by its class."""


class FromPyG(sources.FromPyG, GraphData):
    """A PyG `Data`, from Python."""
