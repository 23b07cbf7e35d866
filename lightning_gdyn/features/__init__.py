"""What describes a node: its columns, its place in the graph, and its neighbours' columns and labels."""

from lightning_gdyn.features.aggregates import Diffused, NeighborExtremes, NeighborMeans, Propagated, TwoHopMeans
from lightning_gdyn.features.base import NodeFeatures
from lightning_gdyn.features.columns import CommonCategories, NormalScores, RawNumbers, Standardized
from lightning_gdyn.features.combinations import Joined, Leading, Rescaled
from lightning_gdyn.features.components import Bag, Components
from lightning_gdyn.features.descriptor import Descriptor
from lightning_gdyn.features.labels import GatedLabels, NeighborLabels, TwoHopLabels
from lightning_gdyn.features.neighborhoods import Neighborhoods
from lightning_gdyn.features.smoothed import Smoothed
from lightning_gdyn.features.structure import Centrality, InverseWalkLengths, Position
from lightning_gdyn.features.text_model import TextModel
from lightning_gdyn.features.text_vectors import TextVectors
from lightning_gdyn.features.triangles import Triangles

__all__ = [
    "Bag",
    "Centrality",
    "CommonCategories",
    "Components",
    "Descriptor",
    "Diffused",
    "GatedLabels",
    "InverseWalkLengths",
    "Joined",
    "Leading",
    "NeighborExtremes",
    "NeighborLabels",
    "NeighborMeans",
    "Neighborhoods",
    "NodeFeatures",
    "NormalScores",
    "Position",
    "Propagated",
    "RawNumbers",
    "Rescaled",
    "Smoothed",
    "Standardized",
    "TextModel",
    "TextVectors",
    "Triangles",
    "TwoHopLabels",
    "TwoHopMeans",
]
