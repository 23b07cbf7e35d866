"""Matrices, arrays, NetworkX graphs and graph files, as frames of edges and nodes."""

import io
import json
import re
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.sources.tables.cells.sheet import Sheet
from lightning_gdyn.sources.tables.options import Options
from lightning_gdyn.sources.tables.paths import format_of
from lightning_gdyn.sources.tables.read import pajek
from lightning_gdyn.sources.tables.read.delimited import decode
from lightning_gdyn.sources.tables.read.limits import unpacked

PAJEK_SUFFIXES = (".net", ".paj", ".pajek")
GRAPH_SUFFIXES = (*PAJEK_SUFFIXES, ".graphml", ".gexf", ".gml", ".json", ".mtx", ".npy", ".npz")
# How a node or an edge is drawn says nothing of it.
DRAWING = ("viz", "graphics", "LabelGraphics")
PAJEK_DRAWING = ("x", "y", "shape")


def is_networkx(graph: Any) -> bool:
    return hasattr(type(graph), "is_directed") and hasattr(type(graph), "adj")


def is_adjacency(edges: Any) -> bool:
    """A sparse matrix, or a square array. Three rows of three may be weighted edges, and two of two are pairs."""
    if scipy.sparse.issparse(edges):
        return True
    if isinstance(edges, pd.DataFrame):
        is_square = edges.shape[0] == edges.shape[1] and list(edges.index) == list(edges.columns)
        return is_square and (not isinstance(edges.index, pd.RangeIndex) or is_adjacency(edges.to_numpy()))
    if not isinstance(edges, np.ndarray) or edges.shape != (len(edges),) * 2 or edges.dtype.kind not in "biuf":
        return False
    return len(edges) > 3 or (len(edges) == 3 and bool((edges == edges.T).all() or np.isin(edges, (0, 1)).all()))


def edge_frame(edges: Any, options: Options = Options()) -> Any:
    """A matrix, a NetworkX graph, pairs [e, 2] or an edge index [2, e] as a frame; anything else as it is."""
    if is_adjacency(edges):
        require(edges.shape[0] == edges.shape[1], f"An adjacency matrix is square, and this is {list(edges.shape)}.")
        names = edges.index.to_numpy() if isinstance(edges, pd.DataFrame) else np.arange(edges.shape[0])
        entries = scipy.sparse.csr_array(edges).tocoo()
        weights = {} if (entries.data == 1).all() else {"weight": entries.data}
        return pd.DataFrame({"source": names[entries.row], "target": names[entries.col]} | weights)
    if is_networkx(edges):
        if options.directed and options.version > 2:
            edges = edges.to_directed(as_view=True)  # An undirected edge leads both ways.
        rows = [data | {"source": str(one), "target": str(other)} for one, other, data in edges.edges(data=True)]
        frame = pd.DataFrame(rows or None, columns=None if rows else ["source", "target"])
        return _with_defaults(frame, edges, "edge_default", options).fillna({"weight": 1})
    if isinstance(edges, np.ndarray):
        require(edges.ndim == 2, f"An array of edges has shape [e, 2], [2, e] or [n, n], not {list(edges.shape)}.")
        return pd.DataFrame(edges.T if len(edges) == 2 and edges.shape[1] != 2 else edges)
    if isinstance(edges, list) and edges and isinstance(edges[0], list | tuple) and len(edges[0]) > 3:
        return edge_frame(np.array(edges)) if len(edges) in (2, len(edges[0])) else pd.DataFrame(edges)
    return pd.DataFrame(edges) if isinstance(edges, list) else edges


def written_matrix(sheet: Sheet) -> np.ndarray | pd.DataFrame | None:
    """The edge index [2, e] or the adjacency matrix in a text file, which may name its rows and columns."""
    rows, width = len(sheet), len(sheet.columns)
    if sheet.names or width < 4 or rows not in (2, width, width + 1):
        return None
    cells = np.array([column.to_pylist() for column in sheet.columns], object).T
    numbers = pd.to_numeric(cells.ravel(), errors="coerce").reshape(cells.shape)
    if rows == 2:
        return cells if width > 4 and (numbers % 1 == 0).all() else None
    if rows == width and (cells[0, 1:] == cells[1:, 0]).all() and len(set(cells[0, 1:])) == width - 1:
        names, numbers = cells[0, 1:], numbers[1:, 1:]
    else:
        names, numbers = (cells[0], numbers[1:]) if rows > width else (np.arange(width), numbers)
    is_matrix = len(set(names)) == len(names) and not np.isnan(numbers).any()
    is_matrix = is_matrix and ((numbers == numbers.T).all() or (numbers == 0).mean() >= 0.5 or not numbers.trace())
    return pd.DataFrame(numbers, names, names) if is_matrix else None


def node_frame(graph: Any, options: Options) -> pd.DataFrame:
    """The nodes of a NetworkX graph, with their attributes."""
    frame = pd.DataFrame([data for _, data in graph.nodes(data=True)], pd.Index(map(str, graph), name="id"))
    return _with_defaults(frame, graph, "node_default", options)


def _with_defaults(frame: pd.DataFrame, graph: Any, key: str, options: Options) -> pd.DataFrame:
    """NetworkX leaves the default values of GraphML and GEXF among the graph's own attributes."""
    for name, value in graph.graph.get(key, {}).items() if options.version > 2 else ():
        if value != "":
            frame[name] = frame[name].where(frame[name].notna(), value) if name in frame else value
    return frame


def read_graph(path: Path, ids: Collection[str], options: Options) -> tuple[Any, pd.DataFrame | None]:
    """A graph file's edges, and its nodes if it lists them.

    Such files number their nodes and may name them too. The `ids` of the user's table of nodes say which to go by.
    """
    suffix = format_of(path)
    try:
        graph = _parse(path, options)
    except GdynError:
        raise
    except Exception as error:  # Each parser has errors of its own, from `KeyError` to `StopIteration`.
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())[:100] or "it is damaged"
        raise GdynError(f"Cannot read {path} ({reason}). Check the path and the file.") from error
    if suffix == ".mtx":
        graph = edge_frame(scipy.sparse.csr_array(graph))
        graph[["source", "target"]] += "0" not in ids  # The file counts from 1, and SciPy from 0.
    if not is_networkx(graph):
        return graph, None
    require(len(graph), f"There are no nodes in {path.name}. Export it again.")
    drawing = [*DRAWING, *(PAJEK_DRAWING if suffix in PAJEK_SUFFIXES else ())]
    edges = edge_frame(graph, options).drop(columns=list(DRAWING), errors="ignore")
    nodes = node_frame(graph, options).drop(columns=drawing, errors="ignore")
    namings = {"": pd.Series(nodes.index, nodes.index)}
    for name in nodes.columns.intersection(["label", "id", "name"]):
        if nodes[name].notna().all() and nodes[name].astype(str).is_unique:
            namings[name] = nodes[name].astype(str)
    # NetworkX writes a node's name as its label in GML, and an id of its own making.
    usual = "label" if suffix == ".gml" else ""
    names = namings[max(namings, key=lambda name: (namings[name].isin(ids).sum(), name == usual))]
    edges = edges.assign(source=edges["source"].map(names), target=edges["target"].map(names))
    return edges, nodes.drop(columns=list(namings)[1:]).set_axis(pd.Index(names, name="id"))


def _parse(path: Path, options: Options) -> Any:
    """A NetworkX graph, a matrix, an array or a frame."""
    import networkx as nx  # Slow to import, and tables do without.

    content, suffix = unpacked(path), format_of(path)
    readers: dict[str, Any] = {".graphml": nx.read_graphml, ".gexf": nx.read_gexf, ".npy": np.load}
    readers |= {".npz": scipy.sparse.load_npz, ".mtx": partial(scipy.io.mmread, spmatrix=False)}
    if suffix in readers:
        return readers[suffix](io.BytesIO(content))
    text = decode(content, path.name, options.encoding if options.version > 2 else "utf-8")
    if suffix == ".gml":  # Published files repeat edges, which NetworkX accepts only in a multigraph.
        return nx.parse_gml(re.sub(r"(?m)^\s*graph\s*\[", r"\g<0> multigraph 1 ", text, count=1), None)
    if suffix in PAJEK_SUFFIXES:
        return nx.parse_pajek(pajek.as_one_section(text, options.directed) if options.version > 2 else text)
    data = json.loads(text)
    if "nodes" not in data:
        return pd.DataFrame(data, dtype=object)
    return nx.node_link_graph(data, directed=True, edges="links" if "links" in data else "edges")
