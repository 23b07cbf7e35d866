"""The nodes and graphs that a kernel is measured on."""

import numpy as np
import torch

from lightning_gdyn.data import GraphData, Perturbation
from lightning_gdyn.errors import require
from lightning_gdyn.graph import Edges, View
from lightning_gdyn.sources.labels import labelled

type OtherGraph = Perturbation | GraphData | Edges


def seen_nodes(data: GraphData) -> View:
    """The training and validation nodes with their labels, on the graph that validation sees."""
    graph = data.val.graph
    rows = graph.positions(np.concatenate([data.train.ids, data.val.ids]))
    return _by_label(View(graph, rows, torch.cat([data.train.labels, data.val.labels])))


def all_labelled_nodes(data: GraphData) -> View:
    """Every node that has a label of the task, test nodes too."""
    known = labelled(data.problem.labels, data.task.kind)
    rows = np.flatnonzero(known & (data.problem.labels < data.task.width) if data.problem.labels.ndim == 1 else known)
    graph = data.everyone.graph if data.inductive else data.val.graph
    return _by_label(View(graph, rows, torch.from_numpy(data.problem.labels[rows])))


def with_other_edges(other: OtherGraph, view: View, num_nodes: int) -> View:
    """`view` with other edges among the `num_nodes` nodes of the whole graph."""
    if isinstance(other, Perturbation):
        return View(other.with_settings(apply_to="both").graph(view.graph, "training"), view.rows, view.labels)
    edges = other if isinstance(other, Edges) else other.everyone.graph.edges
    require(
        edges.num_nodes == num_nodes,
        f"One of NTKTracker's graphs has {edges.num_nodes:,} nodes, and the data has {num_nodes:,}. "
        "Give other edges on the same nodes.",
    )
    return View(view.graph.with_edges(edges.among(view.graph.ids)), view.rows, view.labels)


def _by_label(view: View) -> View:
    """In the order of a heat map: by class, or by the first column of labels and then the next."""
    order = np.lexsort(view.labels.numpy().reshape(len(view), -1).T[::-1])
    return View(view.graph, view.rows[order], view.labels[order])
