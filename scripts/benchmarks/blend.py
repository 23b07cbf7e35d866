"""`Blend` on block models of 100,000 and a million nodes, and `Trees`."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.harness import Case, Timing, clock
from benchmarks.suite_peers import Graph, trees
from lightning_gdyn.estimators import BoostedTrees, Estimator, KernelBlend
from lightning_gdyn.graph import Edges
from lightning_gdyn.sources import Problem, Source
from lightning_gdyn.sources.splits import Split
from lightning_gdyn.tasks import MultiClass

CLASSES, EDGES_PER_NODE, HOMOPHILY, LABELLED_SHARE, COLUMNS = 10, 10, 0.4, 0.2, 16


def block_model(nodes: int, columns: int) -> Problem:
    rng = np.random.default_rng(0)
    source, target = rng.integers(nodes, size=(2, nodes * EDGES_PER_NODE), dtype=np.int32)
    target += (source % CLASSES - target % CLASSES) * (rng.random(len(source), np.float32) < HOMOPHILY)
    edges = Edges.symmetric(Edges.from_pairs(np.stack([source, target]), nodes).undirected)
    labels, given = np.arange(nodes) % CLASSES, rng.random(nodes) < LABELLED_SHARE
    features = rng.standard_normal((nodes, columns), np.float32) + np.eye(CLASSES, columns, dtype=np.float32)[labels]
    data = Source(edges, labels, (lambda: features) if columns else None)
    split = Split(np.flatnonzero(given), labels[:0], np.flatnonzero(~given))
    return Problem(data, data.graph, MultiClass([str(number) for number in range(CLASSES)]), labels, split)


def fit(estimator: type[Estimator], nodes: int, columns: int, device: str) -> Timing:
    problem, start = block_model(nodes, columns), clock("cpu")
    fitted = estimator().fit(problem)
    return Timing(clock("cpu") - start, accuracy=fitted.score(problem.test))


def boosted_trees(nodes: int, columns: int, device: str) -> Timing:
    """The suite's LightGBM script."""
    problem = block_model(nodes, columns)
    table = pd.DataFrame(problem.graph.host_features() if columns else np.empty((nodes, 0))).rename(columns=str)
    links, start = problem.graph.edges.undirected.astype(float), clock("cpu")
    scores = trees(Graph("multiclass", links, table, problem.split.train, problem.targets.double().numpy()))
    return Timing(clock("cpu") - start, accuracy=(scores.argmax(1) == problem.labels)[problem.split.test].mean())


SIZES = {"100k": 100_000, "1m": 1_000_000}
CASES = [
    *(
        Case(
            f"blend-{size}-nodes-{columns}-columns",
            "fit",
            partial(fit, KernelBlend, nodes, columns),
            partial(boosted_trees, nodes, columns) if size == "100k" else None,
            repeats=1,
        )
        for size, nodes in SIZES.items()
        for columns in (0, COLUMNS)
    ),
    Case(
        "trees-100k-nodes",
        "fit",
        partial(fit, BoostedTrees, 100_000, COLUMNS),
        partial(boosted_trees, 100_000, COLUMNS),
        repeats=1,
    ),
]
