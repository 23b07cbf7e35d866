"""What an infinitely wide network is fed: the features, or one of the two featureless inputs of section 4.2."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from scipy.sparse import csr_array, eye_array

from lightning_gdyn.errors import require
from lightning_gdyn.features import NodeFeatures
from lightning_gdyn.graph import Adjacency, Graph, View
from lightning_gdyn.graph.graph import HostFeatures
from lightning_gdyn.runtime.memory import require_memory
from lightning_gdyn.settings import cache_key

Inputs = Literal["features", "identity", "spectral"]

# The kernel grows as the square of the features, and solvers square it again. Larger features are scaled down.
LARGEST_FEATURE = 1e6


def scaled_features(graph: Graph, train: View, features: NodeFeatures) -> HostFeatures:
    """X on every node of `graph`, in the units of the training graph."""
    x, fitted = features.on(graph, train).host_features(), features.on(train.graph, train)
    largest = fitted.cache.get("largest feature", lambda: float(abs(fitted.host_features()).max()))
    return x / largest if largest > LARGEST_FEATURE else x


def one_hot(graph: Graph, whole: Graph) -> csr_array:
    """A vector for each node of `graph`, with a 1 at its number in `whole`."""
    return eye_array(whole.num_nodes, format="csr")[whole.positions(graph.ids)]


def spectral_embedding(graph: Graph, adjacency: Adjacency) -> np.ndarray:
    """B = argmin ‖A − B · Bᵀ‖, so that B · Bᵀ is A without its negative eigenvalues. It costs O(n³), once."""
    require_memory(4 * 8 * graph.num_nodes**2, torch.device("cpu"), "A's spectrum", "Use other inputs, or LinearGNTK.")

    def build() -> np.ndarray:
        values, vectors = np.linalg.eigh(adjacency.matrix(graph.edges).toarray())
        return vectors[:, values > 0] * np.sqrt(values[values > 0])

    return graph.cache.get("spectral embedding", build, cache_key(adjacency))


def checked_inputs(inputs: str, allowed: Sequence[str], adjacency: Adjacency) -> str:
    require(inputs in allowed, f"inputs must be one of {', '.join(allowed)}.")
    require(inputs != "spectral" or adjacency.symmetric, "Spectral inputs need a symmetric adjacency. Use the default.")
    return inputs


def require_one_graph(rows: Graph, columns: Graph) -> None:
    require(rows is columns, "Spectral inputs belong to one graph, so they cannot be inductive. Use other inputs.")
