"""The nodes that a blend scores, and how they hear from their neighbours.

Each descriptor and each member is written once, against a `Scope`. On the whole graph the scope records what the nodes
send, and for new nodes it plays that back. So scoring a new node costs as much as its own edges.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from lightning_gdyn.graph import Adjacency, Placement, SparseMatrix
from lightning_gdyn.graph.graph import HostFeatures

T = TypeVar("T")
Normalization = Literal["symmetric", "row"]

# A way is a set of edges to hop along: one of these three, or `TYPED` followed by the name of a type of edge.
BOTH, FORWARD, BACKWARD, TYPED = "both", "forward", "backward", "type "
WAY_BACK = {FORWARD: BACKWARD, BACKWARD: FORWARD}
# Descriptors keep this many directions of wide columns, or fewer on a graph so large that memory is short.
MOST_DIRECTIONS = 128


def adjacency_of(way: str, normalization: Normalization = "symmetric") -> Adjacency:
    """The papers' A, with self-loops, or with `row` the mean over a node's neighbours, without the node itself."""
    direction: Any = way if way in WAY_BACK else BOTH
    return Adjacency(normalization, self_loops=normalization == "symmetric", direction=direction)


def way_back(way: str) -> str:
    """The way whose symmetric adjacency is the transpose of this one's."""
    return WAY_BACK.get(way, way)


@dataclass
class Memory:
    """What a blend keeps of the graph that it was fitted on.

    Attributes:
        ways: The sets of edges that members hop along. It is empty for a graph without edges.
        groups: The numbers of the feature columns of each kind: `number`, `category`, `text` and `vector`.
        directions: How many leading directions stand for a wide group of columns.
        weight_unit: The edge weight that counts as 1.
        constants: What was learned from the columns, such as quantiles and scales, by name.
        states: What the nodes send to their neighbours, by name. Each has a row for every node.
    """

    ways: list[str]
    groups: dict[str, Tensor]
    directions: int
    weight_unit: float = 1.0
    constants: dict[str, Tensor] = field(default_factory=dict)
    states: dict[str, Tensor] = field(default_factory=dict)


class Scope(ABC):
    """Some nodes, with their own features and their edges.

    Attributes:
        size: The number of nodes.
        labels: The nodes' centred targets, beside a column that is 1 where a node has a label: [size, c + 1].
        of_labels: The descriptors that have been computed from those labels.
        informed: Nodes that take those descriptors from another scope, which has more labels, and that scope.
    """

    size: int
    labels: Tensor
    informed: "tuple[np.ndarray, Scope] | None" = None

    def __init__(self, memory: Memory, placement: Placement, features: HostFeatures | None) -> None:
        self.memory, self.placement, self.features = memory, placement, features
        self.of_labels: dict[str, Tensor] = {}
        self._kept: dict[Any, Any] = {}

    def kept(self, key: Any, build: Callable[[], T]) -> T:
        """What `build` returns, built once for this scope."""
        if key not in self._kept:
            self._kept[key] = build()
        return self._kept[key]

    def constant(self, name: str, learn: Callable[[], Tensor]) -> Tensor:
        """A value that is learned on the first graph, and used as it is on any other."""
        if name not in self.memory.constants:
            self.memory.constants[name] = learn()
        return self.memory.constants[name]

    def hop(self, name: str, way: str, x: Tensor, normalization: Normalization = "symmetric") -> Tensor:
        """What each node receives along `way` if each sends its row of `x` [size, c], which is known as `name`."""
        return self.matrix(way, normalization).multiply(self.senders(name, x))

    def walked(self, name: str, path: Sequence[str], start: Callable[[Any], Tensor], fill: float = 0.0) -> Tensor:
        """What the nodes receive along the ways of `path` from `start`, which gives [n, c] for the `WholeGraph`.

        New nodes take the last two hops themselves. If there are no others, they start with the value `fill`.
        """
        early = path[:-2]
        x = self.state(name, lambda graph: graph.walk(early).multiply(start(graph)), None if early else fill)
        for way, sent in zip(path[-2:], (name, f"{name}, a hop later"), strict=False):
            x = self.hop(sent, way, x)
        return x

    def extremes(self, name: str, x: Tensor) -> Tensor:
        """Each column's maximum over a node's neighbours, then those of its negative: [size, 2 · c]. Else 0."""
        links, sent = self.matrix(BOTH, "row"), self.senders(name, x)
        signed = torch.cat([sent, -sent], 1)
        return embedding_bag(links.indices, signed, links.offsets, mode="max", include_last_offset=True)

    @abstractmethod
    def matrix(self, way: str, normalization: Normalization) -> SparseMatrix:
        """One hop, as [size, senders]."""

    @abstractmethod
    def senders(self, name: str, x: Tensor) -> Tensor:
        """The rows of all the nodes that send, [senders, c], given those of this scope's own nodes."""

    @abstractmethod
    def degrees(self, way: str) -> Tensor:
        """The weight of the edges that each node hears from: [size, 1]."""

    @abstractmethod
    def state(self, name: str, compute: Callable[[Any], Tensor], fill: float | None = None) -> Tensor:
        """A value [size, c] that `compute` needs the `WholeGraph` for.

        A new node takes `fill`, or else its neighbours' mean, where values count as growing with √(degree + 1).
        """

    @abstractmethod
    def echo(self, x: Tensor) -> Tensor:
        """Σⱼ Pᵢⱼ · Pⱼᵢ · xⱼ, where P is the mean over neighbours: the part of two hops that returns to the node."""
