"""The scope of every node of the graph that a blend is fitted on."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.estimators.blend.scope import (
    BOTH,
    MOST_DIRECTIONS,
    TYPED,
    Memory,
    Normalization,
    Scope,
    adjacency_of,
    way_back,
)
from lightning_gdyn.graph import Edges, Graph, SparseMatrix, View
from lightning_gdyn.graph.hops import power
from lightning_gdyn.graph.operators import Chain, Identity, Operator


class WholeGraph(Scope):
    """Every node of a graph. What the nodes send is recorded in `memory`.

    Args:
        memory: Where constants and states are kept.
        graph: The graph, on its device.
        relations: The edges of each type.
        order: The nodes in a shuffled order that does not depend on how they are numbered.
        seed: The seed of the random vectors.
    """

    def __init__(
        self, memory: Memory, graph: Graph, relations: Mapping[str, Edges], order: np.ndarray, seed: int
    ) -> None:
        super().__init__(memory, graph.placement, graph.host_features() if memory.groups else None)
        self.size, self.order, self.seed = graph.num_nodes, order, seed
        self._records_labels = True
        self._graph, nothing = graph, Edges.from_pairs(np.empty((2, 0), int), graph.num_nodes)
        self._typed = {
            way: graph.with_edges(relations.get(way.removeprefix(TYPED), nothing).in_unit(memory.weight_unit))
            for way in memory.ways
            if way.startswith(TYPED)
        }
        for way in memory.ways or [BOTH]:
            memory.states[f"degrees {way}"] = self.degrees(way)

    def with_labels(self, labels: Tensor) -> "WholeGraph":
        """The same nodes under other labels. It shares the descriptors that read none, and records no labels."""
        other = copy.copy(self)
        other.labels, other.of_labels, other._records_labels = labels, {}, False
        return other

    def graph(self, way: str = BOTH) -> Graph:
        return self._typed.get(way, self._graph)

    def matrix(self, way: str, normalization: Normalization = "symmetric") -> SparseMatrix:
        return self.graph(way).adjacency(adjacency_of(way, normalization))

    def senders(self, name: str, x: Tensor) -> Tensor:
        if self._records_labels or not name.startswith("labels"):
            self.memory.states[name] = x
        return x

    def degrees(self, way: str) -> Tensor:
        def count() -> Tensor:
            links = adjacency_of(way).links(self.graph(way).edges)
            return self.placement.tensor(links.sum(1, dtype=np.float64))[:, None]

        return self.kept(("degrees", way), count)

    def state(self, name: str, compute: Callable[["WholeGraph"], Tensor], fill: float | None = None) -> Tensor:
        if name not in self.memory.states:
            self.memory.states[name] = compute(self)
        return self.memory.states[name]

    def echo(self, x: Tensor) -> Tensor:
        mean, degrees = self.matrix(BOTH, "row"), self.degrees(BOTH)
        return degrees * mean.with_values(mean.values.square()).multiply(x / degrees.where(degrees > 0, 1))

    def scattered(self, nodes: np.ndarray | Tensor, rows: Tensor) -> Tensor:
        """[n, c], with `rows` at `nodes` and 0 elsewhere."""
        everyone = rows.new_zeros(self.size, rows.shape[1])
        everyone[nodes] = rows
        return everyone

    def random(self, width: int) -> Tensor:
        """Gaussian vectors [n, width]. A node's vector does not depend on its number."""
        vectors = np.empty((self.size, width), np.float32)
        vectors[self.order] = np.random.default_rng(self.seed).standard_normal(vectors.shape, np.float32)
        return self.placement.tensor(vectors)

    def walk(self, path: Sequence[str], among: np.ndarray | None = None) -> Operator:
        """The hops along the ways of `path`, first to last, as [n, n] or as the block `among` some nodes."""
        if among is None:
            return Chain([self.matrix(way) for way in path] or [Identity(self.size)])
        legs = [(way, len(list(hops))) for way, hops in groupby(path)]
        if self.memory.directions < MOST_DIRECTIONS:  # Single hops share the one matrix, and a power would copy it.
            legs = [(way, 1) for way in path]
        factors = []
        for leg, (way, hops) in enumerate(legs):
            receivers = View(self.graph(way), among if leg == len(legs) - 1 else None)
            factors.append(power(adjacency_of(way), hops, receivers, View(self.graph(way), None if leg else among)))
        return Chain(factors) if len(factors) > 1 else factors[0]

    @cached_property
    def leading_eigenvector(self) -> Tensor:
        """√degree at length 1, as [n, 1]. Many hops over all edges tend to it."""
        return torch.nn.functional.normalize((self.degrees(BOTH) + 1).sqrt(), dim=0)


def there_and_back(half: Sequence[str]) -> list[str]:
    """The path of B · Bᵀ, where B hops along `half`."""
    return [*map(way_back, reversed(half)), *half]
