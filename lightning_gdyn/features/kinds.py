"""Which of a graph's columns are numbers, categories, text or vectors."""

from typing import Literal

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.graph import KnownNodes, Nodes
from lightning_gdyn.graph.graph import HostFeatures

Kind = Literal["number", "category", "text", "vector", "summary", "words", "many numbers"]
"""A `summary` is a number that describes a node's edges, and `words` are counts that lack a weighting. `many numbers`
are so many that they also count as one vector."""

NUMBER_KINDS: tuple[Kind, ...] = ("number", "summary")
SPARSE_KINDS: tuple[Kind, ...] = ("category", "text", "words")
WIDE_KINDS: tuple[Kind, ...] = (*SPARSE_KINDS, "vector", "many numbers")
KINDS = ("kinds",)
# Up to this many columns of unknown meaning are taken as separate numbers, and more as one vector or text.
MAX_SEPARATE = 64
# Columns of unknown meaning are words if none is negative and fewer than this share of their values is set.
WORDS_DENSITY = 0.5
# Wide columns keep as many components as make about this many values in all, between these bounds.
COMPONENT_VALUES, FEWEST_COMPONENTS, MOST_COMPONENTS = 1 << 25, 32, 128


def component_count(num_nodes: int) -> int:
    """How many principal components stand for a wide group of columns."""
    return int(np.clip(COMPONENT_VALUES // num_nodes // 16 * 16, FEWEST_COMPONENTS, MOST_COMPONENTS))


def columns_by_kind(nodes: Nodes) -> dict[Kind, Tensor]:
    """The numbers of the feature columns of each kind that the graph has."""
    return nodes.statistic(KINDS, _grouped)


def columns_of(nodes: Nodes, kind: Kind) -> HostFeatures:
    """The nodes' own columns of one kind: [size, d]."""
    groups = columns_by_kind(nodes)
    require(kind in groups, f"The graph has no columns of the kind {kind}. It has: {', '.join(groups) or 'none'}.")
    columns = groups[kind].numpy(force=True)
    if len(columns) == nodes.features.shape[1]:
        return nodes.features
    adjacent = columns[-1] - columns[0] + 1 == len(columns)
    return nodes.features[:, slice(columns[0], columns[-1] + 1) if adjacent else columns]


def _grouped(known: KnownNodes) -> dict[Kind, Tensor]:
    graph = known.graph
    if not graph.has_features or not known.features.shape[1]:
        return {}
    features, groups = known.features, dict[Kind, np.ndarray]()
    everything = np.arange(features.shape[1])
    if not graph.blocks:
        values = features.data if isinstance(features, csr_array) else features
        words = values.min(initial=0) >= 0 and np.count_nonzero(values) < WORDS_DENSITY * np.prod(features.shape)
        groups["number" if len(everything) <= MAX_SEPARATE else "words" if words else "vector"] = everything
    for block in graph.blocks:
        groups[block.kind] = np.concatenate([groups.get(block.kind, everything[:0]), everything[block.columns]])
    # The components of many numbers take hops in their stead. Of very many, nothing else is used.
    most = component_count(known.size) // 2
    if len(groups.get("summary", ())) > MAX_SEPARATE:
        groups["number"] = np.concatenate([groups.get("number", everything[:0]), groups.pop("summary")])
    if len(groups.get("number", ())) > most:
        groups["many numbers"] = groups["number"] if len(groups["number"]) <= 4 * most else groups.pop("number")
    return {kind: torch.from_numpy(columns) for kind, columns in groups.items() if len(columns)}
