"""Training, validation and test nodes."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lightning_gdyn.errors import GdynError, require


class Split(NamedTuple):
    """Node numbers, ascending."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray

    @classmethod
    def of(cls, num_nodes: int, *parts: ArrayLike) -> Split:
        """From a mask or a list of node numbers for each part. Parts that overlap are refused."""
        split = cls(*(_nodes(np.asarray(part), name, num_nodes) for name, part in zip(cls._fields, parts, strict=True)))
        for (first, one), (second, other) in combinations(split._asdict().items(), 2):
            shared = one[np.isin(one, other)]
            if len(shared):
                raise GdynError(
                    f"The {first} and {second} splits overlap in {len(shared)} nodes, such as node {shared[0]}. "
                    "Put each node in one split only."
                )
        return split


def split_by_fraction(nodes: np.ndarray, train: float, val: float, rng: np.random.Generator) -> Split:
    """Shares of `nodes`; the rest is test."""
    require(
        min(train, val) >= 0 and train + val <= 1 + 1e-9,
        f"train_fraction ({train}) and val_fraction ({val}) must not be negative, nor add up to more than 1.",
    )
    cuts = [round(train * len(nodes)), round((train + val) * len(nodes))]
    return Split(*map(np.sort, np.split(rng.permutation(nodes), cuts)))


def split_per_class(nodes: np.ndarray, classes: np.ndarray, train: int, val: int, rng: np.random.Generator) -> Split:
    """So many of `nodes` from each class, training first where a class is small; the rest is test."""
    require(min(train, val) >= 0, "train_per_class and val_per_class cannot be negative.")
    ranks = ranks_within(classes[nodes], rng)
    return Split(nodes[ranks < train], nodes[(ranks >= train) & (ranks < train + val)], nodes[ranks >= train + val])


def ranks_within(classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each item's place, from 0, in a random order of its class."""
    order = np.lexsort((rng.random(len(classes)), classes))
    ranks = np.empty(len(classes), np.int64)
    ranks[order] = np.arange(len(classes)) - np.searchsorted(classes[order], classes[order])
    return ranks


def _nodes(part: np.ndarray, name: str, num_nodes: int) -> np.ndarray:
    if part.dtype != bool:
        require(
            not part.size or 0 <= part.min() <= part.max() < num_nodes,
            f"The {name} split names a node that does not exist: nodes run from 0 to {num_nodes - 1}.",
        )
        part = np.bincount(part.astype(np.int64).ravel(), minlength=num_nodes) > 0
    require(part.shape == (num_nodes,), f"The {name} mask has shape {list(part.shape)}; it needs one entry per node.")
    return np.flatnonzero(part)
