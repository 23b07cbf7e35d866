"""What the training labels say of how to read the edges: their weighting, their columns and their directions.

Each reading is judged by a quick model, so that the blend is fitted only once.
"""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import nnls
from scipy.stats import rankdata
from torch import Tensor

from lightning_gdyn.estimators.blend.recipes import Recipes, relations_of
from lightning_gdyn.estimators.training_set import TrainingSet
from lightning_gdyn.features import Leading
from lightning_gdyn.features.descriptor import EDGES_COLUMNS
from lightning_gdyn.features.kinds import columns_by_kind
from lightning_gdyn.graph import Adjacency, Graph, KnownNodes
from lightning_gdyn.runtime.progress import step
from lightning_gdyn.sources import Problem
from lightning_gdyn.sources.tables.encode.edges import weightings
from lightning_gdyn.sources.tables.encode.summaries import summaries_of, summarised
from lightning_gdyn.sources.tables.encoder import Encoder
from lightning_gdyn.sources.tables.snapshots import with_past
from lightning_gdyn.sources.tables.stages import TableSource

log = logging.getLogger(__name__)

# The quick model takes at most so many labels, and so many columns of the targets and of each wide group of features.
MOST_LABELS, MOST_COLUMNS = 20_000, 16
# Beyond so many labels, those of one fold are enough to judge by.
MANY_LABELS = 1 << 14
HOPS = (1, 2, 4, 8)
RIDGES = np.logspace(-3, 2, 6)
# A weighting must remove this share of the error, since the blend finds a smaller gain in the summaries by itself.
LEAST_GAIN = 0.02
# Summaries must lower the error by so many standard errors. Those of pure noise lower it by about one.
SUMMARIES_SURE = 2
# Directions are advised only if they remove this share of the error, by so many standard errors. On more edges than
# this they are not tried, since advice is not worth seconds.
ADVISED_GAIN, SURE, MOST_ADVISED_EDGES = 0.05, 3, 1 << 22
# If this share of the edges run from the lower id, or from the higher, that is how they were exported.
ORDERED_SHARE = 0.8


@step("Choosing how to weight the edges")
def with_chosen_edges(problem: Problem) -> Problem:
    """The problem with its tables' edges read as best predicts held-out training labels, or as they were in time."""
    source = problem.source
    if isinstance(source, TableSource) and source.is_timed:
        return with_past(problem)
    if not (isinstance(source, TableSource) and (encoder := _open_to_choice(source))):
        return problem
    if encoder.weighting != encoder.options.weighting:  # An earlier run chose it.
        source = source.with_edges(encoder.options.weighting)
        problem = replace(problem, source=source, graph=source.graph.in_unit())
    names = [] if encoder.options.weighting else weightings(source.events, source.edges)
    may_drop = "summary" in columns_by_kind(KnownNodes(problem.graph)) and not encoder.options.keep
    if not (names or may_drop):
        return problem
    judge = _QuickModel(problem)
    given = judge.errors(problem.graph)
    chosen = _best_weighting(source, judge, given, names)
    # The summaries go or stay together, since a column may matter only beside another.
    if may_drop and _evidence(judge.errors(problem.graph, summaries=False), given) < SUMMARIES_SURE:
        line = "The edges' other columns are left out, as they do not predict held-out labels; --keep overrides this."
        chosen = replace(chosen.without_summaries(), summary=[*chosen.summary, line])
    if chosen is source:
        return problem
    log.info("\n".join(chosen.summary[len(source.summary) :]))
    unit = problem.weight_unit if chosen.edges is source.edges else None
    return replace(problem, source=chosen, graph=chosen.graph.in_unit(unit))


def _open_to_choice(source: TableSource) -> Encoder | None:
    """Its encoder, unless there are no edges, later ones would mislead the choice, or a release's rules read them."""
    is_open = source.edges.incoming.nnz and not source.is_timed
    return source.encoder if is_open and source.encoder and source.encoder.options.version > 2 else None


def _best_weighting(source: TableSource, judge: _QuickModel, given: np.ndarray, names: list[str]) -> TableSource:
    """Another must gain more than the best of k would by chance, which is √(2 · log(1 + k)) standard errors.

    Each costs O(rows · log rows) to build, and eight hops.
    """
    best, least = source, (1 - LEAST_GAIN) * given.mean()
    for name in names:
        other = source.with_edges(name)
        errors = judge.errors(other.graph.in_unit())
        if errors.mean() < least and _evidence(given, errors) > math.sqrt(2 * math.log(1 + len(names))):
            line = f"Weighting: {name}, which predicts held-out labels best; --weighting given overrides this."
            best, least = replace(other, summary=[*source.summary, line]), (1 - LEAST_GAIN) * errors.mean()
    return best


@step("Trying the edges' directions")
def advise_on_directions(problem: Problem) -> None:
    if (
        problem.graph.edges.incoming.nnz <= MOST_ADVISED_EDGES
        and (gain := gain_from_directions(problem)) > ADVISED_GAIN
    ):
        log.warning(
            f"The edges' directions tell the labels apart: in a quick model they remove {gain:.0%} of the "
            "error. Give --directed true to use them."
        )


def gain_from_directions(problem: Problem) -> float:
    """The share of the held-out squared error that `--directed` would remove, or 0 if chance could explain it."""
    source = problem.source
    if not (isinstance(source, TableSource) and (encoder := _open_to_choice(source))) or encoder.options.directed:
        return 0.0
    # An export of an undirected graph may list each edge from the lower id, or both ways.
    orders = np.less_equal, np.greater_equal
    if any(
        all(np.sum(order(*each.pairs)) >= ORDERED_SHARE * len(each.relations) for each in source.events)
        for order in orders
    ):
        return 0.0
    graph = source.with_edges(encoder.weighting, directed=True).graph.in_unit()
    if graph.edges.incoming.nnz == graph.edges.undirected.nnz:
        return 0.0
    judge = _QuickModel(problem)
    values = summarised(summaries_of(source.events, directed=True), source.events, graph.num_nodes)
    ranks = [rankdata(np.nan_to_num(each.by_node[judge.rows], nan=-np.inf), axis=0) for each in values]
    without = judge.errors(problem.graph)
    errors = judge.errors(graph, [np.hstack(ranks)] if ranks else [])
    return float(1 - errors.mean() / without.mean()) if _evidence(without, errors) > SURE else 0.0


def _evidence(before: np.ndarray, after: np.ndarray) -> float:
    """By how many standard errors the errors [m] have fallen."""
    gains = before - after
    return float(gains.mean() * math.sqrt(len(gains) - 1) / (gains.std() + 1e-6))


def _by_degree(graph: Graph, relation: Adjacency) -> np.ndarray:
    """[n, 6]: functions of the degree, and their means over neighbours. Summaries of mere noise would tell these."""
    degrees = relation.degrees(graph.edges)
    own = graph.placement.tensor(np.column_stack([np.log(degrees), degrees**-0.5, degrees**-2.0]))
    return torch.cat([own, graph.adjacency(relation.mean).multiply(own)], 1).double().numpy()


class _QuickModel:
    """Ŷ = Σ θₖ · Ŷₖ with θ ≥ 0, where each Ŷₖ is a ridge regression, by leave-one-out, on one block of descriptors.

    The blocks are a node's columns, their means over its neighbours, its degrees, and the mean label at each of `HOPS`.
    Those labels come from the other folds, and are also taken as they are.
    """

    def __init__(self, problem: Problem) -> None:
        training = TrainingSet(problem.train, problem.task)
        nodes, recipes, folds = training.nodes, Recipes(training.nodes), training.folds.split()
        folds = folds[:1] if len(training) > MANY_LABELS else folds
        judged = np.flatnonzero(np.any([fold.mask for fold in folds], 0))[:MOST_LABELS]
        commonest = training.targets.square().sum(0).argsort(descending=True, stable=True)[:MOST_COLUMNS].tolist()
        self.sent = torch.stack([training.without(fold).nodes.labels[:, [*commonest, -1]] for fold in folds], 1)
        self.rows, self.folds = training.view.rows[judged], np.argmax([fold.mask for fold in folds], 0)[judged]
        self.targets = training.targets[judged][:, commonest].double().numpy()
        parts = [*recipes.numbers, *(Leading(each, MOST_COLUMNS) for each in recipes.wide)]
        self.columns = [(each.source == EDGES_COLUMNS, each.values(nodes)) for each in parts]

    def errors(
        self,
        graph: Graph,
        blocks: Sequence[np.ndarray] = (),
        summaries: bool = True,
    ) -> np.ndarray:
        """Each label's squared error [m], from each relation of this `graph` and from any further `blocks` [m, d]."""
        relations = relations_of(graph.edges)
        degrees = np.column_stack([_by_degree(graph, each)[self.rows] for each in relations])
        near = [labels for each in relations for labels in self._near_labels(graph, each)]
        columns = [x for is_summary, x in self.columns if summaries or not is_summary]
        means = [graph.adjacency(each.mean).multiply(x) for each in relations for x in columns]
        blocks = [*blocks, degrees, *near, *(x[self.rows].double().numpy() for x in (*columns, *means))]
        design = np.column_stack([each.ravel() for each in (*near, *map(self._left_out, blocks))])
        errors = design @ nnls(design, self.targets.ravel())[0] - self.targets.ravel()
        return np.square(errors).reshape(self.targets.shape).sum(1)

    def _near_labels(self, graph: Graph, relation: Adjacency) -> Iterator[np.ndarray]:
        x: Tensor = self.sent.flatten(1)
        for hop in range(1, HOPS[-1] + 1):
            x = graph.adjacency(relation.mean if hop == 1 else relation).multiply(x)
            if hop in HOPS:
                received = x.view_as(self.sent)[self.rows, self.folds].double().numpy()
                yield received[:, :-1] / (received[:, -1:] + received[:, -1].mean() / 4 + 1e-30)

    def _left_out(self, block: np.ndarray) -> np.ndarray:
        """Leave-one-out predictions [m, c] from a `block` [m, d], under the best of the `RIDGES`."""
        block = block - block.mean(0)
        axes, sizes, _ = np.linalg.svd(block / np.maximum(block.std(0), 1e-6), full_matrices=False)
        options = []
        for ridge in RIDGES * len(block):
            shrunk = axes * (sizes**2 / (sizes**2 + ridge))
            leverage = (shrunk * axes).sum(1, keepdims=True)
            options.append((shrunk @ (axes.T @ self.targets) - leverage * self.targets) / (1 - leverage))
        return min(options, key=lambda each: np.square(each - self.targets).sum())
