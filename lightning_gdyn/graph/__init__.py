"""The graph, its views, and the one sparse product."""

from lightning_gdyn.graph.adjacency import Adjacency
from lightning_gdyn.graph.edges import Edges
from lightning_gdyn.graph.graph import Graph
from lightning_gdyn.graph.known_nodes import KnownNodes
from lightning_gdyn.graph.nodes import Nodes, NodeView
from lightning_gdyn.graph.operators import Dense, Operator
from lightning_gdyn.graph.placement import Placement
from lightning_gdyn.graph.sparse import SparseMatrix
from lightning_gdyn.graph.view import View

__all__ = [
    "Adjacency",
    "Dense",
    "Edges",
    "Graph",
    "KnownNodes",
    "NodeView",
    "Nodes",
    "Operator",
    "Placement",
    "SparseMatrix",
    "View",
]
