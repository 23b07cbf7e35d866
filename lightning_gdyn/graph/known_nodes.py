"""The nodes of the graph that a model is fitted on."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.graph.adjacency import Adjacency
from lightning_gdyn.graph.graph import Graph, HostFeatures
from lightning_gdyn.graph.nodes import ALL_EDGES, Nodes
from lightning_gdyn.graph.order import shuffled_nodes
from lightning_gdyn.graph.recording import Key, Recording
from lightning_gdyn.graph.sparse import SparseMatrix
from lightning_gdyn.graph.view import NoLabelsError, View
from lightning_gdyn.runtime.cache import Cache

ORDER = ("order",)


class KnownNodes(Nodes):
    """Every node of a graph. What they send is recorded.

    Args:
        graph: The graph, on its device.
        recording: Where it is recorded. What that holds already is used as it is.
        seed: The seed of the `order` and of the random vectors.
        marks: A number for each node that tells it from others, and so helps to shuffle them.

    Attributes:
        order: The nodes in a shuffled order that does not depend on how they are numbered.
        described_by: Pairs of some of the nodes, and what gives the same graph under the labels that describe those.
        with_all_labels: If some labels are hidden, the same nodes with them all.
    """

    def __init__(
        self, graph: Graph, recording: Recording | None = None, seed: int = 0, marks: np.ndarray | None = None
    ) -> None:
        super().__init__(graph.num_nodes, recording or Recording(), graph.placement)
        self._graph, self.seed, self._marks = graph, seed, marks
        self._labels: Callable[[], Tensor] | None = None
        self._records = True
        self.described_by: list[tuple[Tensor, Callable[[], KnownNodes]]] = []
        self.with_all_labels: KnownNodes | None = None

    @staticmethod
    def of(train: View) -> KnownNodes:
        """The nodes of the graph of a training view, with its labels. Every call for one view gives the same."""
        if isinstance(nodes := getattr(train, "nodes", None), KnownNodes):
            return nodes

        def build() -> KnownNodes:
            known, rows = KnownNodes(train.graph), train.rows
            if not hasattr(train, "labels"):
                return known
            labels = train.labels
            return known.with_labels(lambda: known.labelled(known.placement.tensor(rows), standardized_labels(labels)))

        return train.cache.get("known nodes", build)

    def with_labels(self, labels: Callable[[], Tensor], records: bool = True) -> KnownNodes:
        """The same nodes, whose `labels` that function gives. They share all that reads none."""
        other = copy.copy(self)
        other._labels, other.label_cache, other._records, other.described_by = labels, Cache(), records, []
        return other

    def unrecorded(self) -> KnownNodes:
        """The same nodes, statistics and labels, with none of their messages sent yet."""
        other = copy.copy(self)
        other.recording, other.cache, other.label_cache = replace(self.recording, messages={}), Cache(), Cache()
        return other

    def forget(self) -> None:
        """Drop what has been computed, but for the recording."""
        self.cache.clear()
        self.label_cache.clear()

    def forgetter(self) -> Callable[[], None]:
        """What drops all that is computed and sent from now on, but for the statistics."""
        slots, sent = {*self.cache}, {*self.recording.messages}

        def forget() -> None:
            self.cache.clear(but=slots)
            self.label_cache.clear()
            for key in self.recording.messages.keys() - sent:
                del self.recording.messages[key]

        return forget

    def labelled(self, rows: Tensor, targets: Tensor) -> Tensor:
        """The `labels` [n, c + 1] that nodes have if those at `rows` have these `targets`."""
        labels = torch.zeros(self.size, targets.shape[1] + 1, dtype=self.placement.dtype, device=targets.device)
        return labels.index_copy_(0, rows, torch.nn.functional.pad(targets.to(labels), (0, 1), value=1))

    @property
    def graph(self) -> Graph:
        return self._graph

    @cached_property
    def rows(self) -> np.ndarray:
        return np.arange(self.size)

    @property
    def features(self) -> HostFeatures:
        return self._graph.host_features()

    @property
    def labels(self) -> Tensor:
        if self._labels is None:
            raise NoLabelsError("These features read the training labels, and are shown none here. Use others.")
        return self.label_cache.get("labels", self._labels)

    @property
    def order(self) -> np.ndarray:
        def shuffle() -> np.ndarray:
            if ORDER not in self.recording.originals:
                order = shuffled_nodes(self._graph, self._marks, self.seed)
                self.recording.originals[ORDER] = torch.from_numpy(order.astype(np.int32))
            return self.recording.originals[ORDER].numpy(force=True).astype(np.int64)

        return self.kept(ORDER, shuffle)

    def random(self, width: int) -> Tensor:
        """Gaussian vectors [n, width]. A node's vector does not depend on its number."""
        vectors = np.empty((self.size, width), np.float32)
        vectors[self.order] = np.random.default_rng(self.seed).standard_normal(vectors.shape, np.float32)
        return self.placement.tensor(vectors)

    def random_signs(self, width: int) -> Tensor:
        """The same with entries of ±1. They are the generator's raw bits, which NumPy keeps in every version."""
        words = np.random.PCG64(self.seed).random_raw((self.size, -(-width // 64))).astype("<u8")
        bits = np.empty((self.size, width), np.uint8)
        bits[self.order] = np.unpackbits(words.view(np.uint8), axis=1, count=width)
        return self.placement.tensor(bits).to(self.placement.dtype).mul_(2).sub_(1)

    def matrix(self, adjacency: Adjacency) -> SparseMatrix:
        self.degrees(adjacency.reversed)  # New nodes will normalise by them.
        return self._graph.adjacency(adjacency)

    def senders(self, key: Key, x: Tensor) -> Tensor:
        if key not in self.recording.originals and (self._records or key not in self.recording.messages):
            self.recording.messages[key] = x
        return x

    def degrees(self, adjacency: Adjacency) -> Tensor:
        def count(_: KnownNodes) -> Tensor:
            return self.placement.tensor(adjacency.links(self._graph.edges).sum(1, dtype=np.float64))[:, None]

        return self.recorded((adjacency.mean, "degrees"), count)

    def statistic[T](self, key: Key, learn: Callable[[KnownNodes], T]) -> T:
        if key not in self.recording.statistics:
            self.recording.statistics[key] = learn(self)
        return self.recording.statistics[key]

    def recorded(self, key: Key, compute: Callable[[KnownNodes], Tensor]) -> Tensor:
        if (value := self.recording.message(key)) is None:
            value = self.recording.messages[key] = compute(self)
        return value

    def state(
        self, key: Key, compute: Callable[[KnownNodes], Tensor], fill: float | None = None, original: bool = False
    ) -> Tensor:
        self.degrees(ALL_EDGES)  # New nodes will weigh their neighbours by them.
        if original and key not in self.recording.originals:
            self.recording.originals[key] = compute(self).bfloat16()
        return self.recorded(key, compute).to(self.placement.dtype)

    def self_influence(self, x: Tensor, relation: Adjacency = ALL_EDGES) -> Tensor:
        mean, degrees = self.matrix(relation.mean), self.degrees(relation)
        return degrees * mean.with_values(mean.values.square()).multiply(x / degrees.where(degrees > 0, 1))


def standardized_labels(labels: Tensor) -> Tensor:
    """[m, c] in float64: each column of labels with the mean 0 and variance 1, classes one-hot, and 0 where unknown."""
    values = (torch.nn.functional.one_hot(labels) if labels.ndim == 1 else labels).double()
    values = values - values.nanmean(0)
    return (values / values.square().nanmean(0).sqrt()).nan_to_num(0)
