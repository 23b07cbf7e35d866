"""Small problems whose labels are known to follow from one thing."""

import numpy as np

from lightning_gdyn.graph import Edges
from lightning_gdyn.sources import Problem, Source
from lightning_gdyn.sources.splits import Split
from lightning_gdyn.tasks import Binary, MultiClass, MultiLabel, Regression


def problem_of(pairs, labels, features=None, train=None, weights=None, **known):
    """The first half of the nodes train unless `train` says otherwise, and the others are test nodes."""
    count = len(labels)
    train = np.arange(count // 2) if train is None else np.sort(train)
    edges = Edges.from_pairs(np.reshape(pairs, (2, -1)).astype(int), count, weights)
    source = Source(edges, labels, None if features is None else lambda: features, **known)
    names = [str(number) for number in range(max(2, labels.max() + 1) if labels.ndim == 1 else labels.shape[1])]
    if labels.ndim == 1:
        task = (Binary if len(names) == 2 else MultiClass)(names)
    elif np.isin(np.nan_to_num(labels), (0, 1)).all():
        task = MultiLabel(names)
    else:
        task = Regression(names, [0.0] * len(names), [1.0] * len(names))
    split = Split(train, train[:0], np.setdiff1d(np.arange(count), train))
    return Problem(source, source.graph.in_unit(), task, labels, split).with_split(split)


def communities(count=200, classes=3, degree=4, homophily=0.7, seed=0, shift=0):
    """Directed edges [2, e], classes [n] and weakly informative columns. Edges lead to the class `shift` further on."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    source, target = rng.integers(count - classes, size=(2, count * degree))
    target += ((source + shift - target) % classes) * (rng.random(len(source)) < homophily)
    features = rng.normal(size=(count, 4)) + np.eye(classes, 4)[labels]
    return np.stack([source, target]), labels, features


def both_ways(pairs):
    return np.hstack([pairs, pairs[::-1]])
