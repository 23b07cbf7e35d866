"""The labels that a blend's members learn from."""

import copy
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.estimators.folds import PARTS, Fold, Folds
from lightning_gdyn.estimators.grouping import label_groups
from lightning_gdyn.features import Descriptor
from lightning_gdyn.graph import Graph, KnownNodes, NodeView, View
from lightning_gdyn.graph.recording import Recording
from lightning_gdyn.tasks import Task
from lightning_gdyn.tasks.coding import Coding

GROUPS = ("groups",)


class TrainingSet:
    """The labels of a training view, in an order and in folds that follow from the data. It holds no other label.

    Args:
        train: The view.
        task: What its labels mean.
        seed: The seed of the folds and of the random vectors.
        coding: That of an earlier fit, to keep.
        recording: What to keep of an earlier fit's.

    Attributes:
        nodes: Every node of the graph, with these labels.
        unlabelled: The same nodes without them.
        view: The labelled nodes, shuffled. Their `rows` are their numbers.
        places: Each one's place in `train`.
        labels: Their labels.
        codings: The ways to turn them into the members' columns that are worth trying. `coding` is the one in use.
        encoded: The same in the members' columns, NaN where unknown: [m, w].
        targets: Those less their `mean` and over their `scale`, and 0 where unknown.
        width: w.
    """

    def __init__(
        self, train: View, task: Task, seed: int = 0, coding: Coding | None = None, recording: Recording | None = None
    ) -> None:
        graph, self.task, self.seed = _renumbered(train.graph), task, seed
        self.placement, marks = graph.placement, np.zeros(graph.num_nodes, np.int64)
        marks[train.rows] = _label_marks(train.labels.numpy(force=True))
        self.unlabelled = KnownNodes(graph, recording, seed, marks)
        self.places = np.argsort(np.argsort(self.unlabelled.order)[train.rows])
        self.labels, self._is_sample = train.labels[self.places], False
        self.codings = [coding] if coding else Coding.candidates(task, task.encode(self.labels, self.placement.dtype))
        self._encode(self.codings[0])
        groups = self.unlabelled.recording.originals.get(GROUPS)
        self.folds = Folds.stratified(
            self.strata, self.placement, None if groups is None else groups.numpy(force=True).astype(int)
        )
        self._label(train.rows[self.places])

    def __len__(self) -> int:
        return len(self.view)

    @property
    def strata(self) -> np.ndarray:
        """What the folds each get an even share of: the class, or the first column's value, [m]."""
        return (self.targets.argmax(1) if self.coding.link == "softmax" else self.targets[:, 0]).numpy(force=True)

    @property
    def judged(self) -> np.ndarray:
        """A mask [h] of the held-out labels whose class is still shown while they are hidden. No member can get the
        others right, so they tell nothing about it."""
        judged = np.zeros(len(self), bool)
        classes = self.labels.numpy(force=True) if self.labels.ndim == 1 else np.zeros(len(self), int)
        for fold in self.folds.split():
            judged[fold.mask] = np.isin(classes[fold.mask], classes[~fold.mask])
        return judged[self.folds.held]

    def coded(self, coding: Coding) -> TrainingSet:
        """The same labels and folds under another coding."""
        other = copy.copy(self)
        other._encode(coding)
        other._label(self.view.rows)
        return other

    def group(
        self, columns: Sequence[Descriptor], rest: np.ndarray | None = None, audited: np.ndarray | None = None
    ) -> None:
        """Hide together the labels that are more alike, by these `columns` or by neighbours, than other nodes are.

        The mask `rest` [n] may limit those other nodes. The labels in the mask `audited` [n] each stay alone,
        unless they too lie close to others.
        """
        nodes, rows = self.unlabelled, self.view.rows
        is_rest = np.isin(nodes.order, rows, invert=True) & (rest is None or rest[nodes.order])
        others, is_audited = nodes.order[is_rest], np.zeros(len(rows), bool) if audited is None else audited[rows]
        places = np.argsort(~is_audited, kind="stable")
        found = label_groups(nodes, rows[places], others, columns, is_audited.sum()) if is_audited.any() else None
        if found is None:
            places = np.flatnonzero(~is_audited)
            found = label_groups(nodes, rows[places], others, columns)
        if found is not None:
            groups = found.max() + 1 + np.arange(len(rows))
            groups[places] = found
            nodes.recording.originals[GROUPS] = torch.from_numpy(groups.astype(np.int32))
            self.folds = Folds.stratified(self.strata, self.placement, groups)
            self._label(rows)

    def subset(self, mask: np.ndarray) -> View:
        """The labelled nodes in a `mask` [m] with their labels, ascending, as an estimator takes them."""
        places = np.flatnonzero(mask)[np.argsort(self.view.rows[mask])]
        return View(self.nodes.graph, self.view.rows[places], self.labels[places])

    def without(self, fold: Fold) -> TrainingSet:
        """The other labels, on the same scale, for a fit that is judged on `fold`.

        Where the folds are complete, the nodes of the fold are described as they are in this set, and so as fully as a
        node that is predicted will be. No other node hears of their labels.
        """
        if self._is_sample:
            return self._among(~fold.mask, fold.shown, self.nodes)
        other = self._among(~fold.mask, fold.shown, None)
        other.nodes.with_all_labels = self.nodes.with_all_labels or self.nodes
        if self.folds.is_complete:
            other.nodes.described_by.append((self._index[fold.hidden], lambda: self.nodes))
        return other

    def sampled(self, count: int) -> tuple[TrainingSet, np.ndarray]:
        """About `count` of the labels, and their places.

        They are whole groups, or else are taken from each class in turn, up to a quarter, so that a rare one counts.
        Their nodes are described by the other labels alone, so one pass over the graph serves all their folds.
        """
        folds = self.folds
        if folds.groups is None:
            classes = self.labels.numpy(force=True) if self.labels.ndim == 1 else np.zeros(len(self), int)
            sizes = np.bincount(classes)
            ranks = np.argsort(np.argsort(classes, kind="stable")) - (sizes.cumsum() - sizes)[classes]
            turns = np.where(4 * ranks < sizes[classes], ranks, len(self))
            is_taken = np.argsort(np.argsort(turns, kind="stable")) < count
        else:
            firsts = np.unique(folds.groups, return_index=True)[1][folds.groups]
            is_taken = firsts <= np.sort(firsts)[count]
        is_other = ~is_taken if folds.together is None else ~(is_taken | folds.together)
        places, others = np.flatnonzero(is_taken), self.placement.tensor(np.flatnonzero(is_other))
        nodes = _with_some(self.unlabelled, self._index, self.targets, others)
        sample = self._among(is_taken, self.placement.tensor(places), nodes)
        if folds.together is not None and 0 < folds.together[places].sum() < len(places):
            sample.folds = sample.folds.holding_out(folds.together[places])
        sample._is_sample = True
        return sample, places

    def view_of(self, nodes: KnownNodes, fold: Fold | None = None) -> NodeView:
        """All these labelled nodes, or those that a `fold` hides, as some of other `nodes` of the same graph."""
        view = nodes.view(self.view.rows[fold.mask if fold else slice(None)])
        view.index = self._index[fold.hidden] if fold else self._index
        return view

    def gain(self, scores: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:
        """The share of the squared targets at `rows` that the best positive multiple of their `scores` explains."""
        targets = self.targets[rows]
        if self.coding.link == "softmax":  # Only the direction of a row decides its class.
            scores = torch.nn.functional.normalize(scores, eps=1e-30)
        agreement = (scores * targets).sum().clamp(min=0)
        return agreement.square() / (scores.square().sum() * targets.square().sum()).clamp(min=1e-30)

    def _among(self, mask: np.ndarray, places: Tensor, nodes: KnownNodes | None) -> TrainingSet:
        """The labels in a `mask` [m], which are at these `places`. Unless `nodes` are given, no others are shown."""
        other = copy.copy(self)
        other.labels, other.encoded = self.labels[places], self.encoded[places]
        other.targets, other.places = self.targets[places], self.places[mask]
        other.folds = self.folds.among(mask)
        other._label(self.view.rows[mask], self._index[places])
        if nodes:
            other.nodes, other.view = nodes, other.view_of(nodes)
        return other

    def _encode(self, coding: Coding) -> None:
        self.coding, self.encoded = coding, coding.encode(self.task.encode(self.labels, self.placement.dtype))
        self.mean = self.encoded.nanmean(0).nan_to_num()
        centred = (self.encoded - self.mean).nan_to_num()
        self.scale = float(centred.square().mean().sqrt()) or 1.0
        self.targets, self.width = centred / self.scale, centred.shape[1]

    def _label(self, rows: np.ndarray, index: Tensor | None = None) -> None:
        """Only the whole training set, which comes without an `index`, records what its labels send."""
        unlabelled, targets, places = (
            self.unlabelled,
            self.targets,
            self.placement.tensor(rows) if index is None else index,
        )
        self.nodes = unlabelled.with_labels(lambda: unlabelled.labelled(places, targets), records=index is None)
        self.view, self._index = self.nodes.view(rows), places
        self.view.index = places
        if self.folds.groups is not None:  # A labelled node hears no label of its own part, and so none of its group.
            self.nodes.described_by += [
                (places[part.hidden], partial(_with_some, unlabelled, places, targets, part.shown))
                for part in self.folds.among(slice(None)).split(PARTS)
            ]


def _with_some(unlabelled: KnownNodes, places: Tensor, targets: Tensor, shown: Tensor) -> KnownNodes:
    return unlabelled.with_labels(lambda: unlabelled.labelled(places[shown], targets[shown]), records=False)


def _renumbered(graph: Graph) -> Graph:
    """The same graph as one of its own, and not as a part of a larger one."""
    if graph.ids[-1] == graph.num_nodes - 1:
        return graph
    return Graph(graph.edges, graph.load_features, blocks=graph.blocks).to(graph.placement)


def _label_marks(labels: np.ndarray) -> np.ndarray:
    """A positive number for each label that depends neither on the classes' names nor on a quantity's unit."""
    _, kinds, counts = np.unique(np.nan_to_num(labels), axis=0, return_inverse=True, return_counts=True)
    return counts[kinds.ravel()]
