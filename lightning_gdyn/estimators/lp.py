"""Label propagation."""

import logging
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache, partial
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.estimators.fitted import Contributions, Fitted, NewScores, State
from lightning_gdyn.estimators.history import History
from lightning_gdyn.estimators.iterative import (
    IterativeEstimator,
    ScoredSteps,
    report_unreached,
    training_mean,
    validation_scorer,
)
from lightning_gdyn.estimators.replay import Replay
from lightning_gdyn.graph import Adjacency, Graph, View
from lightning_gdyn.graph.growth import Growth
from lightning_gdyn.graph.hops import hop_matrix, restarting_walk
from lightning_gdyn.graph.receptive import unreached_by_hop
from lightning_gdyn.kernels import PersonalizedPageRank
from lightning_gdyn.propagation import Patience
from lightning_gdyn.runtime.memory import tile_entries
from lightning_gdyn.sources import Problem
from lightning_gdyn.tasks import Accuracy, MultiClass

log = logging.getLogger(__name__)

OVERFLOW_ADVICE = "Normalise the adjacency, or lower alpha."
# Steps are validated together while their F has this many entries in all, and so stays in the cache. They are reported
# together up to about this many (edge, column) pairs, or as many as were taken before.
BLOCK_ENTRIES, REPORTED_WORK = 1 << 20, 5e8
BLOCK_STEPS = 32


class LabelPropagation(IterativeEstimator):
    """Label propagation (eq. 3): F ← α · A · F + (1 − α) · [Y, 0], from F = [Y, 0], in O(edges · c) a step.

    Its whole state is a number of steps, which it runs on each stage's own graph.

    Args:
        alpha: α.
        adjacency: How A is normalised. PyG's form has no self-loops; OGB's also normalises by column. Both clip.
        clip: Hold F to [0, 1] after each step.
        average: Divide each score by the weight of the labels that have arrived, which makes it their weighted mean.
            By default for every task but one class among many, where it would change no prediction.
    """

    patience = Patience(steps=30, factor=2)

    def __init__(
        self,
        alpha: float = 0.9,
        adjacency: Adjacency = Adjacency(),
        clip: bool = False,
        average: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(0 <= alpha <= 1, f"alpha must lie between 0 and 1, not {alpha}.")
        self.alpha, self.adjacency, self.clip, self.average = alpha, adjacency, clip, average

    @property
    def reads(self) -> frozenset[str]:
        return self.adjacency.reads

    def restore(self, problem: Problem, state: State) -> FittedLP:
        return FittedLP(LabelWalk(self, problem, "averaged" in state), int(state["steps"]))

    def scored_steps(self, problem: Problem, history: History, max_epochs: int) -> Iterator[ScoredSteps]:
        require(not self.clip or problem.task.kind != "regression", "Quantities cannot be clipped; drop --model.clip.")
        averaged = problem.task.sizes_matter if self.average is None else self.average
        walk = LabelWalk(self, problem, "averaged" in history.best.state() if history.best else averaged)
        task, graph, scorer = problem.task, problem.val.graph, validation_scorer(problem)
        top_class_only = isinstance(task, MultiClass) and type(task.metric) is Accuracy
        read = walk.reader(problem.val, divided=not top_class_only)
        entries = tile_entries(BLOCK_ENTRIES, graph.placement.device)
        size = max(1, min(BLOCK_STEPS, entries // (graph.num_nodes * walk.sent.shape[1])))
        reused = size > 2  # Reusing the memory of F means copying the last and best of each block.
        spreads = islice(enumerate(walk.on(graph, size if reused else None), 1), history.progress.step, self.last_step)
        most = REPORTED_WORK / ((graph.edges.undirected.nnz + 4 * graph.num_nodes) * task.width)

        def blocks() -> Iterator[ScoredSteps]:
            reported = history.progress.step
            while not self.finished(history):
                if block := dict(islice(spreads, size)):
                    values = scorer(read(list(block.values()))).tolist()
                    cheap = max(block) - reported < min(most, max(BLOCK_STEPS, reported))
                    reported = reported if cheap else max(block)
                    yield ScoredSteps(dict(zip(block, values, strict=True)), partial(at, block), cheap)
                else:
                    require(history.best, f"LP overflowed in its first step. {OVERFLOW_ADVICE}")
                    history.diverged = True
                    log.warning(f"LP overflowed; keeping step {self.kept(history).step}. {OVERFLOW_ADVICE}")

        def at(block: dict[int, Spread], step: int) -> FittedLP:
            values, unreached = block[step]
            return FittedLP(walk, step, {graph: Spread(values.clone() if reused else values, unreached)})

        return blocks()


class Spread(NamedTuple):
    """This process's part of F after some steps, and a mask [n] of the nodes that no label has reached."""

    values: Tensor
    unreached: Tensor


class LabelWalk:
    """LP's steps on one problem.

    Attributes:
        averaged: Whether a score is divided by the weight of the labels that have arrived.
        sent: What each training node sends: its targets [m, c], then any columns that count that weight. Classes need
            none, since their columns add up to it. Other tasks need one, or one for each target if some are unknown.
    """

    def __init__(self, lp: LabelPropagation, problem: Problem, averaged: bool) -> None:
        self.lp, self.problem, self.averaged, self.sent = lp, problem, averaged, problem.targets.nan_to_num(0)
        if averaged and not isinstance(problem.task, MultiClass):
            known = problem.targets.isfinite()
            self.sent = torch.cat([self.sent, known[:, :1] if known.all() else known], 1)

    def on(self, graph: Graph, kept: int | None = 1) -> Iterator[Spread]:
        """F after each step on `graph`, for ever or until it overflows. Only the last `kept` are not overwritten."""
        lp, partition, everyone = self.lp, graph.partition, np.arange(graph.num_nodes)
        rows, hop = graph.positions(self.problem.train.ids), hop_matrix(graph, lp.adjacency, everyone, everyone)
        own = partition.share(rows).take(self.sent)
        sources = graph.placement.tensor(partition.own(rows) - partition.span.start)
        start = own.new_zeros(len(hop), own.shape[1]).index_copy_(0, sources, own)
        moves = lp.alpha > 0 and lp.adjacency.laziness < 1
        masks = unreached_by_hop(graph, lp.adjacency, rows, moves)
        for values, unreached in zip(restarting_walk(hop.scaled(lp.alpha), start, lp.alpha, kept), masks, strict=False):
            values = values.clamp_(0, 1) if lp.clip else values
            if lp.adjacency.normalization == "none":  # No other A can make F grow without bound.
                total, group = values.abs().sum(), graph.placement.group
                if not (group.sum(total) if group.size > 1 else total).isfinite():
                    return
            yield Spread(values, unreached)

    def reader(self, view: View, divided: bool = True) -> Callable[[list[Spread]], Tensor]:
        """A function that gives the scores [steps, rows, c] on `view`: the training mean where no label has come.

        Scores that are not `divided` by the weight of the labels still have the right top class.
        """
        partition, tensor, rows = view.graph.partition, view.graph.placement.tensor, view.rows
        share, own, nodes = partition.share(rows), tensor(partition.own(rows) - partition.span.start), tensor(rows)
        missed, mean = lru_cache(1)(lambda unreached: unreached[nodes].nonzero()[:, 0]), training_mean(self.problem)

        def read(spreads: list[Spread]) -> Tensor:
            values = torch.stack([share.join(each.values.index_select(0, own), self.sent.shape[1]) for each in spreads])
            if self.averaged and divided:
                return self.means(values)
            if not values.is_cpu:  # Listing the missed nodes would make the host wait.
                unreached = torch.stack([each.unreached[nodes] for each in spreads])
                return mean.to(values).where(unreached[..., None], values)
            done = 0
            for _, alike in groupby(spreads, lambda spread: id(spread.unreached)):
                count = len(list(alike))
                values[done : done + count, missed(spreads[done].unreached)] = mean.to(values.dtype)
                done += count
            return values

        return read

    def means(self, values: Tensor) -> Tensor:
        """F over the weight of the labels that have arrived, or the training mean where none has: [..., c]."""
        weights, mean = self.weights(values), training_mean(self.problem)
        return torch.where(weights > 0, values[..., : len(mean)] / weights, mean.to(weights.dtype))

    def weights(self, values: Tensor) -> Tensor:
        """The weight of the labels that have arrived in F, as [..., 1] or [..., c].

        For classes it is in float64, so that shares near 1 keep their order as well as those near 0 do.
        """
        width = self.problem.task.width
        if values.shape[-1] > width:
            return values[..., width:]
        return values.double() @ values.new_ones(width, 1, dtype=torch.float64)


class FittedLP(Fitted):
    """A number of LP's steps. It keeps F for the graph that was validated on, and walks any other again."""

    def __init__(self, walk: LabelWalk, step: int, spreads: dict[Graph, Spread] | None = None) -> None:
        super().__init__(walk.lp, walk.problem, step)
        self.walk, self._spreads = walk, spreads or {}

    def state(self) -> State:
        return {"steps": torch.tensor(self.step)} | ({"averaged": True} if self.walk.averaged else {})

    def predict(self, graph: Graph) -> Tensor:
        spread = self._spreads.get(graph) or next(islice(self.walk.on(graph), self.step - 1, None), None)
        if spread is None:
            raise GdynError(f"LP overflows on this graph before step {self.step}. {OVERFLOW_ADVICE}")
        report_unreached(self, graph, spread.unreached)
        return self.walk.reader(View(graph))([spread])[0]

    @property
    def replays(self) -> bool:
        return not self.walk.lp.clip

    def score_new(self, growth: Growth) -> NewScores:
        if growth.in_graph or not self.replays:
            return super().score_new(growth)
        values = self._replay(growth)
        unreached = ~values.any(1)
        mean = training_mean(self.problem).to(values.dtype)
        return NewScores(
            self.walk.means(values) if self.walk.averaged else mean.where(unreached[:, None], values), unreached
        )

    @property
    def _kernel(self) -> PersonalizedPageRank:
        """Unclipped LP is this kernel times the targets."""
        return PersonalizedPageRank(self.walk.lp.alpha, self.step, self.walk.lp.adjacency)

    @cached_property
    def _replay(self) -> Replay:
        return Replay(self._kernel, self.problem.train, self.walk.sent)

    def validation_scores(self) -> Tensor:
        val = self.problem.val
        return self.walk.reader(val)([self._spreads[val.graph]])[0] if self._spreads else super().validation_scores()

    def explain(self, node: int, column: int) -> Contributions:
        walk = self.walk
        if walk.lp.clip:
            return super().explain(node, column)
        view = View(self.problem.everyone.graph, np.array([node]))
        row = self._kernel.bind(view, self.problem.train).T.multiply(walk.sent.new_ones(1, 1))
        weight = float(walk.weights(row.T @ walk.sent).expand(1, self.task.width)[0, column]) if walk.averaged else 1
        return Contributions(row[:, 0] * walk.sent[:, column] / (weight or 1), 0.0)
