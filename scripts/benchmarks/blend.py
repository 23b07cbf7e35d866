"""`Blend` on block models of 100,000 and a million nodes: the fit, and one new node."""

from functools import partial

import numpy as np

from benchmarks.harness import Case, Timing, clock
from lightning_gdyn.estimators import KernelBlend
from lightning_gdyn.graph import Edges
from lightning_gdyn.sources import Problem, Source
from lightning_gdyn.sources.splits import Split
from lightning_gdyn.tasks import MultiClass

CLASSES, EDGES_PER_NODE, HOMOPHILY, LABELLED_SHARE, COLUMNS = 10, 10, 0.4, 0.2, 16
NEW_EDGES, NEW_REPEATS = 20, 50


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


def fit(nodes: int, columns: int, device: str) -> Timing:
    problem, start = block_model(nodes, columns), clock("cpu")
    KernelBlend().fit(problem)
    return Timing(clock("cpu") - start)


def new_node(nodes: int, device: str) -> Timing:
    predictor, rng = KernelBlend().fit(block_model(nodes, COLUMNS)).predictor, np.random.default_rng(0)
    seconds = []
    for _ in range(NEW_REPEATS):
        features, neighbors = rng.standard_normal((1, COLUMNS), np.float32), rng.integers(nodes, size=NEW_EDGES)
        start = clock("cpu")
        predictor.predict_new(features, [neighbors, np.full(NEW_EDGES, nodes)])
        seconds.append(clock("cpu") - start)
    return Timing(float(np.median(seconds)))


SIZES = {"100k": 100_000, "1m": 1_000_000}
CASES = [
    *(
        Case(f"blend-{size}-nodes-{columns}-columns", "fit", partial(fit, nodes, columns), repeats=1)
        for size, nodes in SIZES.items()
        for columns in (0, COLUMNS)
    ),
    Case("blend-new-node-of-10k", "node", partial(new_node, 10_000), repeats=1),
    Case("blend-new-node-of-1m", "node", partial(new_node, 1_000_000), repeats=1),
]
