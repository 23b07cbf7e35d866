"""How the labels of nearby nodes compare: they share a class exactly, but have merely close quantities."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import bdtrc

# At most so many labelled nodes are looked at, each with so many of the labelled nodes that are nearest to it.
SAMPLE, NEAREST = 1000, 3
# A walk is not followed further once it is less likely than this, which bounds the work whatever the degrees.
LEAST_CHANCE = 1e-4
SHUFFLES = 500
SIGNIFICANCE = 0.005


def nearby_labels(labels: np.ndarray, graph: csr_array) -> np.ndarray:
    """The labels' ranks [2, p] in pairs of nodes that a lazy walk of three steps often joins. NaN is no label."""
    known = ~np.isnan(labels)
    starts = np.flatnonzero(known)[:: np.count_nonzero(known) // SAMPLE + 1]
    degrees, graph = np.diff(graph.indptr) + 1, graph.astype(bool, copy=False)
    walk = csr_array((np.ones(len(starts), np.float32), starts, np.arange(len(starts) + 1)), (len(starts), len(labels)))
    for _ in range(3):
        moving = walk.copy()
        moving.data /= degrees[moving.indices]
        moving.data[moving.data < LEAST_CHANCE] = 0
        moving.eliminate_zeros()
        walk = walk + moving @ graph
    reached = walk.tocoo()
    counts = known[reached.col] & (starts[reached.row] != reached.col)
    start, end, chance = starts[reached.row[counts]], reached.col[counts], reached.data[counts]
    order = np.lexsort((end, -chance / degrees[end], start))
    pairs = np.array([start[order], end[order]])
    is_nearest = np.arange(len(order)) - np.searchsorted(pairs[0], pairs[0]) < NEAREST
    pairs = np.unique(np.sort(pairs[:, is_nearest], 0), axis=1)
    return np.unique(labels[pairs], return_inverse=True)[1].reshape(2, -1)


def are_equal(pairs: np.ndarray) -> bool:
    """Whether pairs have equal ranks more often than by chance, and far more often than they have adjacent ones."""
    sizes = np.bincount(pairs.ravel(), minlength=1)
    commonest = sizes.argmax()  # It is set aside, since amounts pile up at 0.
    pairs, sizes[commonest] = pairs[:, (pairs != commonest).all(0)], 0
    if not pairs.size:
        return False
    shares = sizes / sizes.sum()
    equal, adjacent = (np.count_nonzero(abs(pairs[0] - pairs[1]) == distance) for distance in (0, 1))
    chance_equal, chance_adjacent = shares @ shares, 2 * shares[1:] @ shares[:-1]
    beyond_chance = bdtrc(equal - 1, pairs.shape[1], chance_equal)
    beyond_adjacent = bdtrc(equal - 1, equal + adjacent, 1.5 * chance_equal / (1.5 * chance_equal + chance_adjacent))
    return bool(beyond_chance < SIGNIFICANCE and beyond_adjacent < 4 * SIGNIFICANCE)


def are_close(pairs: np.ndarray) -> bool:
    """Whether the unequal pairs correlate more than they would if the values were in some other order."""
    unequal, repeats = np.unique(np.sort(pairs, 0)[:, pairs[0] != pairs[1]], axis=1, return_counts=True)
    if len(repeats) < 10:
        return False
    orders = np.tile(np.arange(pairs.max() + 1, dtype=np.float32), (SHUFFLES + 1, 1))
    orders[1:] = np.random.default_rng(0).permuted(orders[1:], axis=1)
    shares, ranks = repeats / repeats.sum(), orders[:, unequal]
    centred = ranks - (ranks.mean(1) @ shares)[:, None, None]
    own, *shuffled = (centred.prod(1) @ shares) / ((centred**2).mean(1) @ shares)
    return bool(own > 0.1 and np.mean(np.array(shuffled) >= own - 1e-6) < SIGNIFICANCE)
