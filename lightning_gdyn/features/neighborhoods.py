"""Features that show a kernel a node and its neighbourhoods separately."""

import weakref
from collections.abc import Callable

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.features.base import NodeFeatures
from lightning_gdyn.features.points import Frame, leading_directions
from lightning_gdyn.graph import Adjacency, Graph, Placement, View
from lightning_gdyn.graph.graph import HostFeatures
from lightning_gdyn.graph.hops import power
from lightning_gdyn.graph.known_nodes import standardized_labels
from lightning_gdyn.settings import cache_key

QUANTILES = 1024
# Wider features are replaced by this many of their leading singular directions.
MAX_COLUMNS = 32
MEAN = Adjacency("row", self_loops=False)

Step = Callable[[np.ndarray], np.ndarray]


class Neighborhoods(NodeFeatures):
    """Side by side: Z, P · Z, … Pᴷ · Z; M, P · M, … Pᴷ⁻¹ · M; and the training labels one and two hops away.

    Z is [X, degree], P takes the mean over a node's neighbours, and M is the maximum of Z over them. Hops that blend
    these lose what heterophilous graphs depend on. Each column becomes its standardised rank in the training graph.
    It costs O(K · edges · d), for d up to 32. Use it with a kernel whose own `hops` are 0.

    Args:
        hops: K.
        labels: Whether to include the labels. No node sees its own, so a training node looks like any other.
    """

    def __init__(self, hops: int = 3, labels: bool = True) -> None:
        require(hops >= 1, f"Neighborhoods need at least one hop, not {hops}.")
        self.hops, self.labels = hops, labels
        self.reads = frozenset({"features", "labels"} if labels else {"features"})

    def of(self, graph: Graph, fitted: Graph) -> HostFeatures:
        return self.on(graph, View(fitted)).host_features()

    def on(self, graph: Graph, train: View) -> Graph:
        version = cache_key(self), weakref.ref(train) if self.labels else None

        def fit() -> tuple[_Ranks, Graph]:
            columns = self._columns(train.graph, train)
            ranks = _Ranks(columns)
            return ranks, train.graph.with_features(ranks(columns))

        ranks, fitted = train.graph.cache.get("neighborhoods", fit, version)
        return fitted if graph is train.graph else graph.with_features(ranks(self._columns(graph, train)))

    def _columns(self, graph: Graph, train: View) -> np.ndarray:
        """[columns, n]. They are worked out in float64 and then rounded, so that equal means tie."""
        exact, links = graph.to(Placement(dtype=torch.float64)), graph.edges.undirected
        hop, degrees = power(MEAN, 1, View(exact), View(exact)), np.diff(links.indptr)

        def mean(values: np.ndarray) -> np.ndarray:
            return (hop @ torch.from_numpy(values)).numpy()

        def walk(values: np.ndarray) -> np.ndarray:  # A lone node is its own neighbour.
            return np.where(degrees[:, None] > 0, mean(values), values)

        own = np.column_stack([_narrowed(graph, train.graph), np.log1p(degrees)])
        parts = [*_walked(walk, own, self.hops), *_walked(walk, _maxima(links, own), self.hops - 1)]
        if self.labels:
            matrix = exact.adjacency(MEAN).host
            parts += _nearby_labels(mean, matrix.multiply(matrix.T).sum(1), _centred_labels(graph, train))
        return np.vstack([part.T.astype(np.float32) for part in parts])


class _Ranks:
    """Turns columns [d, n] into features [n, d]: their ranks among those `fitted`, with variance 1 there."""

    def __init__(self, fitted: np.ndarray) -> None:
        self.quantiles = np.sort(fitted)[:, np.linspace(0, fitted.shape[1] - 1, QUANTILES).round().astype(int)]
        self.scales = self._ranks(self.quantiles).std(0).clip(min=1)

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        return self._ranks(columns) / self.scales

    def _ranks(self, columns: np.ndarray) -> np.ndarray:
        ranks = [
            quantiles.searchsorted(column) + quantiles.searchsorted(column, "right") - QUANTILES
            for quantiles, column in zip(self.quantiles, columns, strict=True)
        ]
        return np.stack(ranks, 1, dtype=np.float32)


def _narrowed(graph: Graph, fitted: Graph) -> np.ndarray:
    """The features, dense, near 1 in size, and at most `MAX_COLUMNS` wide."""
    frame = Frame.of_distances(fitted.host_features())
    features = frame(graph.host_features(), np.float64)
    if features.shape[1] <= MAX_COLUMNS:
        return features.toarray() if isinstance(features, csr_array) else features

    def directions() -> np.ndarray:
        return leading_directions(frame(fitted.host_features(), np.float64), MAX_COLUMNS)

    return features @ fitted.cache.get("singular directions", directions)


def _walked(mean: Step, values: np.ndarray, hops: int) -> list[np.ndarray]:
    walked = [values]
    for _ in range(hops):
        walked.append(mean(walked[-1]))
    return walked


def _maxima(edges: csr_array, values: np.ndarray) -> np.ndarray:
    """Each column's maximum over a node's neighbours, or a lone node's own value."""
    edges = edges + diags_array(np.diff(edges.indptr) == 0, format="csr", dtype=bool)
    return np.stack([np.maximum.reduceat(column[edges.indices], edges.indptr[:-1]) for column in values.T.copy()], 1)


def _centred_labels(graph: Graph, train: View) -> np.ndarray:
    """[n, c]: the standardised training labels, with classes one-hot, and 0 where there is none."""
    if not hasattr(train, "labels"):
        raise GdynError("This kernel is shown no training labels here. Set the Neighborhoods' `labels` to false.")
    labels = standardized_labels(train.labels.cpu())
    values = np.zeros((graph.num_nodes, labels.shape[1]))
    values[graph.positions(train.ids)] = labels.numpy()
    return values


def _nearby_labels(mean: Step, returning: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """P · Y, and P² · Y without the walks that return. Rounding removes the trace that their subtraction leaves."""
    near = mean(labels)
    return [near.round(9), (mean(near) - returning[:, None] * labels).round(9)]
