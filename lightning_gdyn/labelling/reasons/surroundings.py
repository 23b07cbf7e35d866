"""One node, scored again with something about it removed."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from lightning_gdyn.estimators import Predictor
from lightning_gdyn.estimators.stack.predictor import stacked_outputs
from lightning_gdyn.features.labels import LabelDescriptor
from lightning_gdyn.graph import Graph, KnownNodes, NodeView
from lightning_gdyn.graph.graph import HostFeatures, stacked
from lightning_gdyn.graph.growth import Growth
from lightning_gdyn.graph.new_nodes import NewNodes
from lightning_gdyn.graph.recording import Key, Recording
from lightning_gdyn.labelling.model import Arrivals, Labelling
from lightning_gdyn.labelling.reasons.reason import Removal

# Of the new nodes near a new one, so many are copied with it.
MOST_OWN = 64


class Surroundings:
    """A known node or a new one, and all that lies within two hops. Here it is node 0.

    Args:
        model: The labelling.
        predictor: Its blend.
        row: The node.
        new: The new nodes that it is one of, if it is new.

    Attributes:
        numbers: Each node's number in the whole graph, where new nodes come last.
        known_numbers: The same with 0 for a new node.
        ids: Each one's id.
        kinds: The number of each one's kind.
        edges: Those among them.
        own: How many of the first nodes are scored together: the node, and the new ones near it.
        near: How many are those or their neighbours.
    """

    def __init__(self, model: Labelling, predictor: Predictor, row: NodeView, new: Arrivals | None = None) -> None:
        self.predictor, self.row, self.known = predictor, row, predictor.training.nodes
        links, size = row.graph.edges.undirected, self.known.size

        def widened(nodes: np.ndarray, least: int = 0) -> np.ndarray:
            found = np.setdiff1d(links[nodes].indices, nodes)
            return np.r_[nodes, found[found >= least]]

        own = widened(widened(row.rows, size), size)[:MOST_OWN] if new else row.rows
        self.numbers = widened(near := widened(own))
        self.own, self.near, self.edges = len(own), len(near), row.graph.edges.among(self.numbers)
        self.is_known = self.numbers < size
        self.known_numbers = known = self.numbers * self.is_known
        self.ids, self.kinds = np.array(model.ids[known]), 0 * known if model.kinds is None else model.kinds[known]
        if new:
            places = self.numbers[~self.is_known] - size
            self.ids[~self.is_known], self.kinds[~self.is_known] = new.ids[places], new.kinds[places]

    @cached_property
    def features(self) -> np.ndarray:
        """The node's own, [d]."""
        rows = self.row.graph.host_features()[self.numbers[:1]]
        return (rows.toarray() if isinstance(rows, csr_array) else rows)[0]

    @cached_property
    def as_new(self) -> Tensor:
        """The blend's outputs for a new node, as `predict_new` has them, [1, w]."""
        return stacked_outputs(self.predictor.members, self.predictor.stack, self.row)[0]

    def outputs(self, removals: Sequence[Removal], places: np.ndarray) -> Tensor:
        """The blend's outputs for the node after each removal, [removals, w]. The first must remove nothing.

        The neighbours send what they sent, but for hidden labels. `places` [n] gives each labelled node's place in the
        training set. A member that cannot replay its fit stays as it is.
        """
        stack, copies = self.predictor.stack, Copies(self, removals)
        hiding = [number for number, each in enumerate(removals) if len(each.hidden)]
        groups = [copies.placement.tensor(places[self.numbers[removals[number].hidden]]) for number in hiding]
        total = stack.bias.repeat(len(removals), 1)
        for number, each in enumerate(self.predictor.members):
            outputs = each.outputs(copies.view(slice(len(removals))) if each.member.replays else self.row)
            changes = each.member.without_labels(each, self.row, groups) if groups and each.member.replays else None
            if changes is not None:
                outputs[hiding] += changes
            total += stack.part(number, outputs).nan_to_num(0, 0, 0)
        return total if self.is_known[0] else total + (self.as_new - total[0])

    def without_labels(self, hidden: np.ndarray) -> KnownNodes:
        """These nodes as a graph of their own, with the labels that the model saw less the `hidden` ones."""
        is_shown = self.is_known.copy()
        is_shown[hidden] = False
        numbers, shown = (self.known.placement.tensor(each) for each in (self.known_numbers, is_shown))
        return self._nodes.with_labels(lambda: self.known.labels[numbers] * shown[:, None])

    @cached_property
    def _nodes(self) -> KnownNodes:
        whole = self.row.graph
        features = (lambda: whole.host_features()[self.numbers]) if whole.has_features else None
        graph = Graph(self.edges, features, placement=self.known.placement, blocks=whole.blocks)
        return KnownNodes(graph, Recording(dict(self.predictor.recording.statistics)))


class Copies(NewNodes):
    """One copy of a node for each removal, as new nodes that do not hear each other. They come first, in that order."""

    def __init__(self, around: Surroundings, removals: Sequence[Removal]) -> None:
        predictor = around.predictor
        super().__init__(_copied(around, removals), predictor.recording, predictor.placement, len(predictor.stack.bias))
        self.around = around
        self._hiding = {at: around.without_labels(each.hidden) for at, each in enumerate(removals) if len(each.hidden)}
        self._whole, self._count = around.without_labels(removals[0].hidden), len(removals)

    def state(
        self, key: Key, compute: Callable[[Any], Tensor], fill: float | None = None, original: bool = False
    ) -> Tensor:
        """A known node has its own, and need not guess it from its neighbours."""
        if not self.around.is_known[0]:
            return super().state(key, compute, fill, original)
        return self.recorded(key)[int(self.around.numbers[0])].to(self.placement.dtype).repeat(self.size, 1)

    def kept[T](self, key: Hashable, build: Callable[[], T], reads_labels: bool = False) -> T:
        """What the labels around a copy say is worked out in the surroundings, where some can be hidden."""

        def with_hidden() -> Any:
            assert isinstance(key, LabelDescriptor)
            values, whole = key.compute(self), key.values(self._whole)[0]
            if self.around.is_known[0]:  # The neighbours' messages hold its own label, if it has one.
                values += whole - values[0]
            for number, nodes in self._hiding.items():
                values[number] += key.values(nodes)[0] - whole
            return values

        return super().kept(key, with_hidden if isinstance(key, LabelDescriptor) else build, reads_labels)


def _copied(around: Surroundings, removals: Sequence[Removal]) -> Growth:
    """Copy c of own node o is new node o · copies + c."""
    size, own, count = around.known.size, around.own, len(removals)
    pairs, *columns = around.edges.among(np.arange(around.near)).listed()
    edges = np.flatnonzero((pairs < own).any(0) & ((pairs < own) | around.is_known[pairs]).all(0))
    pairs, copies = pairs[:, edges], []
    for copy, removal in enumerate(removals):
        numbers = np.where(around.is_known[: around.near], around.numbers[: around.near], -1)
        numbers[:own] = size + np.arange(own) * count + copy
        swapped = numbers.copy()
        swapped[removal.cut] = -1 if removal.stand_ins is None else removal.stand_ins
        copies.append(np.where((pairs == 0).any(0), swapped[pairs], numbers[pairs]))
    kept = (np.hstack(copies) >= 0).all(0)
    weights, types = (None if column is None else np.tile(column[edges], count)[kept] for column in columns)
    features = _features(around, removals) if around.predictor.columns else None
    parts = features, np.hstack(copies)[:, kept], weights, types, own * count
    return Growth.from_pairs(lambda: around.known.graph, (size, around.predictor.columns), 1.0, *parts)


def _features(around: Surroundings, removals: Sequence[Removal]) -> HostFeatures:
    whole = around.row.graph.host_features()
    first = np.stack([around.features if each.features is None else each.features for each in removals])
    return stacked([first, whole[np.repeat(around.numbers[1 : around.own], len(removals))]])
