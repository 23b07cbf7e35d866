"""The labels that a blend learns from, and their folds."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.estimators.blend.coding import Coding
from lightning_gdyn.estimators.blend.columns import column_groups
from lightning_gdyn.estimators.blend.order import shuffled_nodes
from lightning_gdyn.estimators.blend.scope import BACKWARD, BOTH, FORWARD, MOST_DIRECTIONS, TYPED, Memory
from lightning_gdyn.estimators.blend.whole_graph import WholeGraph
from lightning_gdyn.graph import Edges, Graph
from lightning_gdyn.sources import Problem

# Members merge these into 6, 4 or 2 folds as their cost demands, so that coarser folds hold finer ones whole.
FOLDS = 12
MAX_RELATIONS = 6
# Wide columns keep as many leading directions as make about this many values in all, and no fewer than this.
DIRECTION_VALUES, FEWEST_DIRECTIONS = 1 << 25, 32


class Study:
    """A problem's training labels, in an order and in folds that follow from the data. It reads no other label.

    Args:
        problem: The problem.
        seed: The seed of the folds and of the random vectors.
        earlier: The memory and the coding of an earlier fit, whose columns are then read in the same way.

    Attributes:
        scope: Every node of the training graph.
        nodes: The labelled nodes, shuffled: [m].
        encoded: Their labels in the members' columns, NaN where unknown: [m, w].
        targets: The same less their `mean` and over their `scale`, and 0 where unknown.
        ranks: Each one's place when they are sorted by label, so that every kth of them make a stratified fold.
        fold: The fold in which each is held out, or −1 if it never is.
        separable: Whether a held-out node may be predicted from the rest of its own fold, by leave-one-out.
        refitting: Whether there was an earlier fit.
    """

    def __init__(self, problem: Problem, seed: int, earlier: tuple[Memory, Coding] | None = None) -> None:
        self.problem, train = problem, problem.train
        graph, self.placement = train.graph, train.graph.placement
        marks = np.zeros(graph.num_nodes, np.int64)
        marks[train.rows] = _label_marks(train.labels.cpu().numpy())
        order = shuffled_nodes(graph, marks, seed)
        shuffle = np.argsort(np.argsort(order)[train.rows])
        self.nodes, self.labels, targets = train.rows[shuffle], train.labels[shuffle], problem.targets[shuffle]
        self.coding = earlier[1] if earlier else Coding.of(problem.task, targets)
        self.encoded = self.coding.encode(targets)
        self.mean = self.encoded.nanmean(0).nan_to_num()
        centred = (self.encoded - self.mean).nan_to_num()
        self.scale = float(centred.square().mean().sqrt()) or 1.0
        self.targets, self.width = centred / self.scale, centred.shape[1]

        strata = self.targets.argmax(1) if self.coding.link == "softmax" else self.targets[:, 0]
        self.ranks = np.argsort(np.argsort(strata.cpu().numpy(), kind="stable"))
        self.fold, self.separable = self.ranks % FOLDS, True

        # The types of edge are those of the source, so they do not hold for a part or a perturbation of its graph.
        relations = problem.source.relations if graph.edges is problem.graph.edges else {}
        memory = replace(earlier[0], states={}) if earlier else _memory(problem, graph, dict(relations))
        memory.weight_unit, self.refitting = problem.source.edges.median_weight or 1.0, earlier is not None
        self.scope = WholeGraph(memory, graph, relations, order, seed)
        self.scope.labels = self.sent(np.ones(len(self), bool))

    def __len__(self) -> int:
        return len(self.nodes)

    @property
    def held(self) -> np.ndarray:
        """The places in `nodes` of those that are held out in some fold: [h]."""
        return np.flatnonzero(self.fold >= 0)

    def hold_out(self, nodes: np.ndarray) -> None:
        """Replace the folds by one, of the labelled `nodes`, which are predicted from the other labels alone."""
        chosen = np.isin(self.problem.train.graph.ids[self.nodes], nodes)
        require(0 < chosen.sum() < len(self), "Hold out some of the labelled nodes, but not all of them.")
        self.fold, self.separable = np.where(chosen, 0, -1), False

    def folds(self, count: int) -> list[np.ndarray]:
        """Up to `count` masks [m] that share out the held-out nodes. `count` must divide `FOLDS`."""
        masks = [(self.fold >= 0) & (self.fold % count == number) for number in range(count)]
        return [mask for mask in masks if mask.any()]

    def gathered(self, masks: list[np.ndarray], parts: list[Tensor]) -> Tensor:
        """The scores [h, w] of the held-out nodes, from those of the nodes in each mask."""
        return torch.cat(parts)[np.argsort(np.concatenate([np.flatnonzero(mask) for mask in masks]))]

    def sent(self, shown: np.ndarray) -> Tensor:
        """The `labels` of a scope in which only the mask `shown` [m] has labels."""
        return self.scope.scattered(self.nodes[shown], torch.nn.functional.pad(self.targets[shown], (0, 1), value=1))

    def hiding(self, mask: np.ndarray) -> WholeGraph:
        """The scope in which no other node sees the labels of `mask` [m].

        If they are `separable` they see each other's, since a node that is predicted sees every label but its own.
        """
        scope = self.scope.with_labels(self.sent(~mask))
        scope.informed = (self.nodes[mask], self.scope) if self.separable else None
        return scope

    def gain(self, scores: Tensor, rows: np.ndarray) -> float:
        """The share of the squared targets of `rows` that the best positive multiple of their `scores` explains."""
        targets = self.targets[rows]
        if self.coding.link == "softmax":  # Only the direction of a row decides its class.
            scores = torch.nn.functional.normalize(scores, eps=1e-30)
        agreement = (scores * targets).sum().clamp(min=0)
        return float(agreement.square() / (scores.square().sum() * targets.square().sum()).clamp(min=1e-30))


def _label_marks(labels: np.ndarray) -> np.ndarray:
    """A positive number for each label that depends neither on the classes' names nor on a quantity's unit."""
    _, kinds, counts = np.unique(np.nan_to_num(labels), axis=0, return_inverse=True, return_counts=True)
    return counts[kinds.ravel()]


def _memory(problem: Problem, graph: Graph, relations: dict[str, Edges]) -> Memory:
    edges, ways = graph.edges, []
    if edges.incoming.nnz:
        directed = edges.incoming.nnz < edges.undirected.nnz
        largest = sorted(relations, key=lambda name: (-relations[name].incoming.nnz, name))[:MAX_RELATIONS]
        ways = [BOTH, *[FORWARD, BACKWARD] * directed, *[TYPED + name for name in largest] * (len(relations) > 1)]
    directions = int(np.clip(DIRECTION_VALUES // graph.num_nodes // 16 * 16, FEWEST_DIRECTIONS, MOST_DIRECTIONS))
    blocks = problem.source.feature_blocks if problem.graph.load_features is problem.source.graph.load_features else ()
    return Memory(ways, column_groups(graph, blocks, directions // 2), directions)
