"""Nodes that join a graph after a model has been fitted on it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from lightning_gdyn.errors import require
from lightning_gdyn.graph.edges import Edges
from lightning_gdyn.graph.graph import Graph, HostFeatures, stacked
from lightning_gdyn.graph.view import View

log = logging.getLogger(__name__)

# Weights and features that differ by less than this share differ by rounding.
ROUNDING = 1e-5


@dataclass
class Growth:
    """New nodes with their features and edges. Build it with `from_pairs` or `within`.

    Attributes:
        features: Theirs, [k, d], if the known nodes have any.
        neighbors: The known nodes that they link to, ascending.
        edges: The edges among those and the new nodes, which are numbered in that order.
        build_view: Gives `view`.
        in_graph: Whether they came in a whole graph, so that `view` costs no more than reading them did.
    """

    features: HostFeatures | None
    neighbors: np.ndarray
    edges: Edges
    build_view: Callable[[], View]
    in_graph: bool = False

    def __len__(self) -> int:
        return self.edges.num_nodes - len(self.neighbors)

    @cached_property
    def view(self) -> View:
        """The new nodes in the grown graph, for a model that cannot replay its fit. It costs O(all edges)."""
        return self.build_view()

    @classmethod
    def from_pairs(
        cls,
        known: Callable[[], Graph],
        shape: tuple[int, int],
        weight_unit: float,
        features: HostFeatures | None,
        pairs: ArrayLike,
        weights: ArrayLike | None = None,
        relations: ArrayLike | None = None,
        count: int | None = None,
    ) -> Growth:
        """From the arguments of `Fitted.predict_new`, for the `known` graph with this `shape` of nodes and columns."""
        (size, columns), pairs = shape, np.asarray(pairs, np.int64).reshape(2, -1)
        count = count if features is None else features.shape[0]
        require(count, "Give at least one new node: its features, or else their count.")
        assert count
        found = 0 if features is None else features.shape[1]
        require(found == columns or not columns, f"New nodes need {columns} columns, and have {found}.")
        require(
            not pairs.size or 0 <= pairs.min() <= pairs.max() < size + count,
            f"An edge names a node that does not exist: known and new nodes run from 0 to {size + count - 1}.",
        )
        features = features if columns else None
        neighbors, edges = _around(size, count, pairs, weights, relations)
        edges = edges.in_unit(weight_unit)
        return cls(features, neighbors, edges, lambda: _joined(known(), features, neighbors, edges))

    @classmethod
    def within(cls, graph: Graph, known: np.ndarray, new: np.ndarray, ids: np.ndarray) -> Growth:
        """The nodes `new` of a `graph` that holds the known nodes, which had these `ids`, at the places `known`.

        A node may be in both. It then hears as a new node does, and sends what it sent.
        """
        receivers = np.full(graph.num_nodes, -1)
        receivers[new] = len(known) + np.arange(len(new))
        senders = receivers.copy()
        senders[known] = np.arange(len(known))
        (source, target), *columns = graph.edges.listed()
        pairs = np.hstack([[senders[source], receivers[target]], [receivers[source], senders[target]]])
        kept = (pairs >= 0).all(0)
        weights, types = (None if column is None else np.tile(column, 2)[kept] for column in columns)

        def view() -> View:
            order = np.r_[known, np.setdiff1d(np.arange(graph.num_nodes), known, assume_unique=True)]
            features = graph.host_features()[order] if graph.has_features else None
            return View(_grown(graph, ids, graph.edges.among(order), features), np.argsort(order)[new])

        features = graph.host_features()[new] if graph.has_features else None
        return cls(features, *_around(len(known), len(new), pairs[:, kept], weights, types), view, in_graph=True)


def _around(
    size: int, count: int, pairs: np.ndarray, weights: ArrayLike | None, types: ArrayLike | None
) -> tuple[np.ndarray, Edges]:
    """The `neighbors` and `edges` of `count` new nodes, which `pairs` numbers after the `size` known ones."""
    neighbors = np.unique(pairs[pairs < size])
    local = np.where(pairs < size, np.searchsorted(neighbors, pairs), pairs - size + len(neighbors))
    return neighbors, Edges.from_pairs(local, len(neighbors) + count, weights, types)


def _joined(known: Graph, features: HostFeatures | None, neighbors: np.ndarray, edges: Edges) -> View:
    log.info("This model cannot replay its fit for new nodes, so it is run on the whole graph with them in it.")
    size = known.num_nodes + edges.num_nodes - len(neighbors)
    numbers = np.r_[neighbors, known.num_nodes : size]

    def joined(old: Edges, new: Edges) -> Edges:
        links = new.incoming.tocoo()
        kept = np.maximum(links.row, links.col) >= len(neighbors)
        added = csr_array((links.data[kept], (numbers[links.row[kept]], numbers[links.col[kept]])), (size, size))
        offsets = np.pad(old.incoming.indptr, (0, size - old.num_nodes), "edge")
        earlier = csr_array((old.incoming.data, old.incoming.indices, offsets), added.shape)
        types = {name: joined(each, new.of_type(name)) for name, each in old.types.items()}
        return Edges(earlier + added).with_types(types)

    if features is not None:
        features = stacked([known.host_features(), features])
    return View(_grown(known, known.ids, joined(known.edges, edges), features), numbers[len(neighbors) :])


def _grown(like: Graph, ids: np.ndarray, edges: Edges, features: HostFeatures | None) -> Graph:
    """The graph of these `edges`, whose first nodes have the `ids`."""
    ids = np.r_[ids, ids[-1] + 1 + np.arange(edges.num_nodes - len(ids))]
    return Graph(edges, None if features is None else lambda: features, ids, like.placement, like.blocks)


def changed_nodes(graph: Graph, known_graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    """The places in `graph` of the nodes of `known_graph`, and of those that are new or have other known neighbours."""
    known = graph.positions(known_graph.ids)
    now, then = (np.diff(edges.undirected.indptr) for edges in (graph.edges.among(known), known_graph.edges))
    return known, np.setdiff1d(np.arange(graph.num_nodes), known[now == then], assume_unique=True)


def differing_nodes(graph: Graph, earlier: Graph, places: np.ndarray) -> np.ndarray:
    """A mask of the nodes of `earlier` that have other features or edges in `graph`, where they are at `places`."""

    def differences(now: HostFeatures, then: HostFeatures) -> HostFeatures:
        return abs(now - then) > ROUNDING * (abs(now) + abs(then))

    differs = np.diff(graph.edges.undirected.indptr)[places] != np.diff(earlier.edges.undirected.indptr)
    among = graph.edges.among(places)
    for now, then in [(among.of_type(name), each) for name, each in earlier.edges.types.items()] or [
        (among, earlier.edges)
    ]:
        links = differences(now.incoming.astype(float), then.incoming.astype(float))
        differs |= links.sum(0) + links.sum(1) > 0
    if earlier.has_features:
        differs |= differences(graph.host_features()[places], earlier.host_features()).sum(1) > 0
    return differs
