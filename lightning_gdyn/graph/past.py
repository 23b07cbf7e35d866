"""Nodes as they were at their own times, so that what happened to them later can teach nothing."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from lightning_gdyn.graph.edges import Edges
from lightning_gdyn.graph.graph import Graph, HostFeatures
from lightning_gdyn.graph.growth import Growth
from lightning_gdyn.graph.known_nodes import KnownNodes
from lightning_gdyn.graph.new_nodes import NewNodes
from lightning_gdyn.graph.recording import Recording
from lightning_gdyn.graph.view import View


@dataclass(frozen=True)
class Snapshot:
    """A graph at an earlier time, and the nodes whose own times lie between that and the next snapshot's.

    Each of those joins it as a new node would, with the features and edges that it had at its own time.

    Attributes:
        graph: All n nodes, with the edges and features that they had then.
        was_labelled: The nodes whose labels were known by then.
        rows: The k nodes that join it.
        features: Theirs, [k, d].
        neighbors: The nodes that they link to, ascending.
        edges: The edges between those and the k nodes, which are numbered in that order.
    """

    graph: Graph
    was_labelled: np.ndarray
    rows: np.ndarray
    features: HostFeatures | None
    neighbors: np.ndarray
    edges: Edges


def as_they_were(nodes: KnownNodes, labels: bool) -> Iterator[tuple[np.ndarray, KnownNodes, NewNodes]]:
    """For each snapshot of the graph of `nodes`: its `rows`, all its nodes, and those rows as new nodes among them.

    They take the statistics of `nodes`, and with `labels` those of their labels that were known by then.
    """
    for place, snapshot in enumerate(nodes.graph.past):
        graph = snapshot.graph.to(nodes.placement)
        then = nodes.kept(("past", place), partial(KnownNodes, graph, Recording(nodes.recording.statistics)))
        if labels:
            rows = nodes.placement.tensor(snapshot.was_labelled)
            then = then.with_labels(partial(then.labelled, rows, nodes.labels[rows, :-1]))
        growth = Growth(snapshot.features, snapshot.neighbors, snapshot.edges, partial(View, graph, snapshot.rows))
        width = nodes.labels.shape[1] - 1 if labels else 0
        yield snapshot.rows, then, NewNodes(growth, then.recording, nodes.placement, width)
