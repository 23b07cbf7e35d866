"""A labelled graph as tensors and plain values, and back."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array, triu
from torch import Tensor

from lightning_gdyn.graph.edges import Edges
from lightning_gdyn.graph.graph import FeatureBlock, Graph, HostFeatures
from lightning_gdyn.graph.past import Snapshot
from lightning_gdyn.graph.view import View

State = dict[str, Any]


def view_state(view: View) -> State:
    """The view's graph, rows and labels. The graph becomes one of its own, and not a part of a larger one."""
    return _graph_state(view.graph) | {"rows": torch.from_numpy(view.rows), "labels": view.labels}


def view_from_state(state: State) -> View:
    return View(_graph(state), state["rows"].numpy(), state["labels"])


def _graph_state(graph: Graph) -> State:
    return {
        "edges": _edges_state(graph.edges),
        "features": _matrix_state(graph.host_features()) if graph.has_features else None,
        "blocks": [
            [block.name, block.kind, block.columns.start, block.columns.stop, *block.fences] for block in graph.blocks
        ],
        "past": [*map(_snapshot_state, graph.past)],
    }


def _graph(state: State) -> Graph:
    features, blocks = (
        state["features"],
        [FeatureBlock(name, kind, slice(start, stop), (*more,)) for name, kind, start, stop, *more in state["blocks"]],
    )
    graph = Graph(_edges(state["edges"]), None if features is None else lambda: _matrix(features), blocks=blocks)
    return graph.with_past([*map(_snapshot, state.get("past", ()))])


def _snapshot_state(snapshot: Snapshot) -> State:
    arrays = {name: value for name, value in vars(snapshot).items() if isinstance(value, np.ndarray | csr_array)}
    parts = {"graph": _graph_state(snapshot.graph), "edges": _edges_state(snapshot.edges)}
    return parts | {"arrays": {name: _matrix_state(value) for name, value in arrays.items()}}


def _snapshot(state: State) -> Snapshot:
    arrays: State = {"features": None} | {name: _matrix(value) for name, value in state["arrays"].items()}
    return Snapshot(_graph(state["graph"]), edges=_edges(state["edges"]), **arrays)


def _edges_state(edges: Edges) -> State:
    """Edges that go both ways are held once."""
    links = edges.incoming
    is_symmetric = links is edges.undirected or (
        links.nnz == edges.undirected.nnz and not (links != edges.undirected).nnz
    )
    return {
        "links": _matrix_state(csr_array(triu(links, format="csr")) if is_symmetric else links),
        "symmetric": is_symmetric,
        "types": {name: _edges_state(each) for name, each in edges.types.items()},
    }


def _edges(state: State) -> Edges:
    links = csr_array(_matrix(state["links"]))
    edges = Edges.symmetric(links + links.T.tocsr()) if state["symmetric"] else Edges(links)
    return edges.with_types({name: _edges(each) for name, each in state["types"].items()})


def _matrix_state(matrix: HostFeatures) -> State | Tensor:
    if not isinstance(matrix, csr_array):
        return _tensor(matrix)
    parts = {"values": matrix.data, "indices": matrix.indices, "offsets": matrix.indptr}
    return {name: _tensor(part) for name, part in parts.items()} | {"shape": list(matrix.shape)}


def _matrix(state: State | Tensor) -> HostFeatures:
    if isinstance(state, Tensor):
        return state.numpy()
    return csr_array(tuple(state[name].numpy() for name in ("values", "indices", "offsets")), tuple(state["shape"]))


def _tensor(array: np.ndarray) -> Tensor:
    return torch.from_numpy(np.require(array, requirements=["C", "W"]))
