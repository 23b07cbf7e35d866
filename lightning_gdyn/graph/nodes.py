"""Nodes that pass messages: those of the graph that a model was fitted on, or new ones.

Features and kernels are written once, against `Nodes`. `KnownNodes` record what they send, and `NewNodes` replay it. So
scoring a new node costs as much as its own edges.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.graph.adjacency import Adjacency
from lightning_gdyn.graph.graph import Graph, HostFeatures
from lightning_gdyn.graph.placement import Placement
from lightning_gdyn.graph.recording import Key, Recording
from lightning_gdyn.graph.sparse import SparseMatrix
from lightning_gdyn.graph.view import View
from lightning_gdyn.runtime.cache import Cache

ALL_EDGES = Adjacency()


class Nodes(ABC):
    """Some nodes, with their own features and their edges.

    Attributes:
        size: The number of nodes.
        recording: What the known nodes have sent.
        cache: What has been computed for these nodes.
        label_cache: The same, for what reads `labels`.
    """

    def __init__(self, size: int, recording: Recording, placement: Placement) -> None:
        self.size, self.recording, self.placement = size, recording, placement
        self.cache, self.label_cache = Cache(), Cache()

    @property
    @abstractmethod
    def graph(self) -> Graph:
        """A graph that holds these nodes. For new ones it costs O(edges) to build."""

    @property
    @abstractmethod
    def rows(self) -> np.ndarray:
        """Their numbers in that graph."""

    @property
    @abstractmethod
    def features(self) -> HostFeatures:
        """Their own features: [size, d]."""

    @property
    @abstractmethod
    def labels(self) -> Tensor:
        """Their centred targets, beside a column that is 1 where a node has a label: [size, c + 1]."""

    @abstractmethod
    def matrix(self, adjacency: Adjacency) -> SparseMatrix:
        """One hop, as [size, senders]."""

    @abstractmethod
    def senders(self, key: Key, x: Tensor) -> Tensor:
        """The rows of all the nodes that send, [senders, c], given those of these nodes."""

    @abstractmethod
    def degrees(self, adjacency: Adjacency) -> Tensor:
        """The weight of the edges that each node hears from, without a self-loop: [size, 1]."""

    @abstractmethod
    def statistic[T](self, key: Key, learn: Callable[[Any], T]) -> T:
        """What `learn` makes of the first `KnownNodes`. Any other nodes use it as it is."""

    @abstractmethod
    def recorded(self, key: Key, compute: Callable[[Any], Tensor]) -> Tensor:
        """What `compute` makes of the `KnownNodes`."""

    @abstractmethod
    def state(
        self, key: Key, compute: Callable[[Any], Tensor], fill: float | None = None, original: bool = False
    ) -> Tensor:
        """A value [size, c] that `compute` needs all the `KnownNodes` for.

        A new node takes `fill`, or else its known neighbours' mean, where values count as growing with √(degree + 1).
        An `original` value is saved with the model, in 16 bits.
        """

    @abstractmethod
    def self_influence(self, x: Tensor, relation: Adjacency = ALL_EDGES) -> Tensor:
        """Σⱼ Pᵢⱼ · Pⱼᵢ · xⱼ for the mean P along an undirected `relation`: what two hops return to a known node."""

    def hop(self, key: Key, adjacency: Adjacency, x: Tensor) -> Tensor:
        """What each node receives if each sends its row of `x` [size, c], which is known by `key`."""
        return self.matrix(adjacency).multiply(self.senders(key, x))

    def walk(self, key: Key, path: Sequence[Adjacency], start: Callable[[Any], Tensor], fill: float = 0.0) -> Tensor:
        """What the nodes receive along `path` from `start`, which gives [n, c] for the `KnownNodes`.

        New nodes take the last two hops themselves. If there are no others, they start with the value `fill`.
        """

        def early(known: Nodes) -> Tensor:
            x = start(known)
            for adjacency in path[:-2]:
                x = known.matrix(adjacency).multiply(x)
            return x

        x = self.state((*key, 0), early, None if path[:-2] else fill)
        for taken, adjacency in enumerate(path[-2:]):
            x = self.hop((*key, taken), adjacency, x)
        return x

    def extremes(self, key: Key, x: Tensor) -> Tensor:
        """Each column's maximum over a node's neighbours, then those of its negative: [size, 2 · c]. Else 0."""
        sent = self.senders(key, x)
        return self.matrix(ALL_EDGES.mean).maxima(torch.cat([sent, -sent], 1))

    def kept[T](self, key: Hashable, build: Callable[[], T], reads_labels: bool = False) -> T:
        """What `build` returns, built once for these nodes."""
        return (self.label_cache if reads_labels else self.cache).get(key, build)

    def view(self, chosen: np.ndarray | slice = slice(None)) -> NodeView:
        return NodeView(self, chosen)


class NodeView(View):
    """Some of the `nodes`, as the view that a kernel takes. What does not ask for its `graph` costs no more than they.

    Attributes:
        chosen: Their places among the nodes.
    """

    def __init__(self, nodes: Nodes, chosen: np.ndarray | slice) -> None:
        self.nodes, self.chosen, self._labels, self.cache = nodes, chosen, None, Cache()

    def __len__(self) -> int:
        return len(range(self.nodes.size)[self.chosen] if isinstance(self.chosen, slice) else self.chosen)

    @property
    def graph(self) -> Graph:  # type: ignore[override]
        return self.nodes.graph

    @cached_property
    def rows(self) -> np.ndarray:
        return self.nodes.rows[self.chosen]

    @cached_property
    def index(self) -> Tensor | slice:
        """What picks these rows from a tensor that has one for each of the `nodes`."""
        return self.chosen if isinstance(self.chosen, slice) else self.nodes.placement.tensor(self.chosen)

    def part(self, places: slice) -> NodeView:
        """A run of these rows."""
        if isinstance(self.chosen, slice):
            span = range(self.nodes.size)[self.chosen][places]
            return NodeView(self.nodes, slice(span.start, span.stop))
        part = NodeView(self.nodes, self.chosen[places])
        assert isinstance(self.index, Tensor)
        part.index = self.index[places]
        return part

    def split(self, size: int) -> list[NodeView]:
        """These rows in runs of `size`."""
        return [self.part(slice(start, start + size)) for start in range(0, len(self), size)]

    def scattered(self, values: Tensor) -> Tensor:
        """[nodes, c], with `values` at these rows and 0 elsewhere."""
        everyone = values.new_zeros(self.nodes.size, values.shape[1])
        everyone[self.index] = values
        return everyone
