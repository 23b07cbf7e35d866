"""Small problems whose labels are known to follow from one thing."""

import numpy as np
from scipy.sparse import csr_array, hstack

from lightning_gdyn.graph import Edges
from lightning_gdyn.sources import FeatureBlock, Problem, Source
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


def communities(count=200, classes=3, degree=4, homophily=0.7, seed=0, shift=0, columns=4):
    """Directed edges [2, e], classes [n] and weakly informative columns. Edges lead to the class `shift` further on."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    source, target = rng.integers(count - classes, size=(2, count * degree))
    target += ((source + shift - target) % classes) * (rng.random(len(source)) < homophily)
    features = rng.normal(size=(count, columns)) + np.eye(classes, columns)[labels]
    return np.stack([source, target]), labels, features


def both_ways(pairs):
    return np.hstack([pairs, pairs[::-1]])


class Tables:
    """Nodes with every kind of column, and directed, weighted edges of two types. The first 120 are labelled."""

    def __init__(self, count=240, classes=2):
        rng = np.random.default_rng(0)
        self.pairs, self.labels, numbers = communities(count, classes, degree=8, homophily=0.4)
        self.pairs = np.hstack([self.pairs, [range(count - classes, count), range(classes)]])  # None is alone.
        words = rng.random((count, 30)) < 0.1 + 0.1 * (np.arange(30) % classes == self.labels[:, None])
        parts = {"number": numbers, "category": np.eye(3)[rng.integers(3, size=count)], "text": words}
        self.features = hstack([csr_array(part * 1.0) for part in parts.values()], "csr")
        ends = np.cumsum([0, *(part.shape[1] for part in parts.values())]).tolist()
        self.blocks = [FeatureBlock(kind, kind, slice(*ends[at : at + 2])) for at, kind in enumerate(parts)]
        self.weights = rng.uniform(100, 300, self.pairs.shape[1])
        self.types = rng.choice(["a", "b"], self.pairs.shape[1])

    def problem(self, count):
        """The first `count` nodes."""
        kept = (count > self.pairs).all(0)
        pairs, weights = self.pairs[:, kept], self.weights[kept]
        types = Edges.from_pairs(pairs, count, weights, self.types[kept]).types
        parts = pairs, self.labels[:count], self.features[:count], np.arange(120), weights
        return problem_of(*parts, feature_blocks=self.blocks, relations=types)

    def later(self, count):
        """The arguments of `predict_new` for the nodes after the first `count`."""
        kept = (count <= self.pairs).any(0)
        return self.features[count:], self.pairs[:, kept], self.weights[kept], self.types[kept]

    def copy_of(self, node, count):
        """The same for one new node that has the columns and the edges of `node`."""
        own = (count > self.pairs).all(0) & ((node == self.pairs).sum(0) == 1)
        pairs = np.where(self.pairs[:, own] == node, count, self.pairs[:, own])
        return self.features[[node]], pairs, self.weights[own], self.types[own]
