"""Which labels to hide together, so that a hidden one is as far from the others as an unlabelled node is from all.

This is nearest-neighbour distance matching (Milà et al. 2022; Linnenbrink et al. 2024), by columns and by neighbours.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest

import numpy as np
import torch
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree
from torch import Tensor

from lightning_gdyn.features import Descriptor
from lightning_gdyn.graph import KnownNodes
from lightning_gdyn.runtime.tall import product

# So many labelled nodes are compared with so many others. Each label may be grouped with its nearest so many.
SAMPLE, NEAREST = 512, 32
# Labels are linked if they are more alike than this share of the other nodes are to their nearest label, in turn.
LEVELS = (0.98, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.02)
# Labels lie close if, at some level, more of them pass it by this share and so many standard errors.
LEAST_EXCESS, STANDARD_ERRORS = 0.03, 3.5
# A neighbour that more labels share than this says little, and would make the work quadratic.
MOST_SHARERS = 128
# Columns are compared among at most so many labels at a time, which lie side by side along one direction.
WINDOW, BLOCK_ROWS = 8192, 256
UNLIKE = -1e9

type Likeness = Callable[[np.ndarray, bool], Iterator[tuple[np.ndarray, Tensor, Tensor]]]
"""For places among the labelled nodes and then the others, in blocks: those places, and for each its likeness to some
labels with their places, both [rows, any]. Unless asked to be exact, it may miss labels that are not very alike."""


def label_groups(
    nodes: KnownNodes, labelled: np.ndarray, rest: np.ndarray, columns: Sequence[Descriptor], tested: int = SAMPLE
) -> np.ndarray | None:
    """The group [m] of each of the `labelled` nodes, or `None` if they lie no closer together than the `rest` do.

    The most alike are joined first, until a label's nearest outside its group is no nearer than the nearest label of a
    node in `rest`. Both lists are shuffled. The test is on the first `tested` labels, and costs O(512 · m · d).
    Grouping costs O(m · 8192 · d) at most.
    """
    if (count := len(labelled)) < 2 or len(rest) < 2:
        return None
    tested = min(count, tested, SAMPLE)
    rows = np.r_[labelled, _of_like_degree(nodes, labelled[:tested], rest)]
    measures = [_by_columns(nodes, rows, count, columns)] if columns else []
    measures += (
        [_by_neighbors(nodes, rows, count, own) for own in (False, True)] if nodes.graph.edges.incoming.nnz else []
    )
    close: list[tuple[float, int, Likeness, np.ndarray]] = []
    for likeness in measures:
        own, others = (
            _nearest(likeness, places, 1, exact=True)[0][:, 0]
            for places in (np.arange(tested), np.arange(count, len(rows)))
        )
        if excess := _excess(own, others):
            close.append((-excess, len(close), likeness, np.sort(others)))
    if not close:
        return None
    groups = DisjointSet(range(count))
    joins = [_joins(groups, *_nearest(each, np.arange(count), NEAREST), usual) for _, _, each, usual in sorted(close)]
    list(zip_longest(*joins))  # Level by level and the plainest measure first, so that weak links fill up no group.
    return np.unique(_roots(groups), return_inverse=True)[1] if groups.n_subsets < count else None


def _of_like_degree(nodes: KnownNodes, labelled: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """Some of the `rest`, with about the degrees of the `labelled`. Hubs are like each other wherever they lie."""
    degrees, count = np.diff(nodes.graph.edges.undirected.indptr), min(SAMPLE, (len(rest) + 1) // 2)
    rest, steps = rest[np.argsort(degrees[rest], kind="stable")], np.arange(count)
    wanted = np.quantile(degrees[labelled], (steps + 0.5) / count, method="nearest")
    places = np.maximum.accumulate(degrees[rest].searchsorted(wanted) - steps).clip(max=len(rest) - count)
    return rest[places + steps]


def _excess(own: np.ndarray, others: np.ndarray) -> float:
    """By what share more labels than other nodes pass the levels, on average; or 0 if chance could explain that.

    Two labels are often each other's nearest, so they count as half as many.
    """
    levels = np.quantile(others, LEVELS, method="higher")
    found, usual = ((each[:, None] > levels).mean(0) for each in (own, others))
    pooled = (found * len(own) + usual * len(others) + 1) / (len(own) + len(others) + 2)
    errors = np.sqrt(pooled * (1 - pooled) * (2 / len(own) + 1 / len(others)))
    is_sure = (found - usual > LEAST_EXCESS + STANDARD_ERRORS * errors).any()
    return float((found - usual).clip(min=0).mean() * is_sure)


def _joins(groups: DisjointSet, likeness: np.ndarray, nearest: np.ndarray, usual: np.ndarray) -> Iterator[None]:
    """Kruskal's algorithm on each label's `nearest` [m, k], a level at a time. No group passes an eighth of many."""
    count, distinct = len(nearest), np.unique(likeness)
    largest = max(count // 8, min(8, count // 3))
    owners, places = np.nonzero(likeness > usual[0])
    lengths = len(distinct) - distinct.searchsorted(likeness[owners, places])
    tree = minimum_spanning_tree(csr_array((lengths, (owners, nearest[owners, places])), (count, count))).tocoo()
    order, done = np.argsort(tree.data, kind="stable"), 0
    links, strengths = np.column_stack(tree.coords)[order], distinct[-tree.data[order].astype(int)]
    for level in np.quantile(usual, LEVELS, method="higher"):
        for one, other in links[done : (done := int(np.sum(strengths > level)))].tolist():
            if groups.subset_size(one) + groups.subset_size(other) <= largest:
                groups.merge(one, other)
        yield
        roots = _roots(groups)
        outside = np.where(roots[nearest] == roots[:, None], UNLIKE, likeness).max(1)
        if np.mean(usual.searchsorted(outside) + usual.searchsorted(outside, "right")) <= len(usual):
            return


def _roots(groups: DisjointSet) -> np.ndarray:
    return np.array([groups[place] for place in groups], int)


def _nearest(likeness: Likeness, places: np.ndarray, most: int, exact: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The likeness of a run of `places` to their nearest labels but themselves, and those labels: both [rows, most]."""
    found, nearest = np.full((len(places), most), UNLIKE), np.zeros((len(places), most), int)
    for rows, values, labels in likeness(places, exact):
        values.masked_fill_(labels == torch.from_numpy(rows)[:, None], UNLIKE)
        values, order = values.max(1, keepdim=True) if most == 1 else values.topk(min(most, values.shape[1]))
        rounded = values.double().round(decimals=4).numpy()
        is_nearer = rounded[:, 0] > found[rows - places[0], 0]  # A row may come again, with other labels.
        where = rows[is_nearer] - places[0], slice(order.shape[1])
        found[where], nearest[where] = rounded[is_nearer], labels.gather(1, order).numpy()[is_nearer]
    return found, nearest


def _by_columns(nodes: KnownNodes, rows: np.ndarray, count: int, columns: Sequence[Descriptor]) -> Likeness:
    """Less the squared distance, in which each descriptor counts about alike."""
    view = nodes.view(rows)
    parts = [each.rows(view).float().cpu() for each in columns]
    points = torch.cat([part / part.var(0).sum().sqrt().clamp(min=1e-3) for part in parts], 1)
    squares = points.square().sum(1)

    def likeness(places: np.ndarray, exact: bool) -> Iterator[tuple[np.ndarray, Tensor, Tensor]]:
        along = np.arange(count) if exact else points[:count].sum(1).argsort(stable=True).numpy()
        for window in np.array_split(along, 1 + count // WINDOW):
            labels, others, lengths = torch.from_numpy(window), points[window].T, squares[window]
            for block in _blocks(places if exact else window):
                values = product(2 * points[block], others).sub_(lengths).sub_(squares[block, None])
                yield block, values, labels.expand_as(values)

    return likeness


def _by_neighbors(nodes: KnownNodes, rows: np.ndarray, count: int, with_own: bool) -> Likeness:
    """The cosine of two neighbourhoods, where a neighbour counts less the more it has.

    Copies have the same neighbours. Housemates have the same neighbourhood `with_own` node.
    """
    links = nodes.graph.edges.undirected
    own = csr_array((np.full(len(rows), with_own), rows, np.arange(len(rows) + 1)), (len(rows), nodes.size))
    around = (links[rows].astype(bool) + own).astype(np.float32)
    around.data /= np.sqrt(np.diff(links.indptr)[around.indices] + 1, dtype=np.float32)
    around.data /= np.repeat(np.sqrt(around.power(2).sum(1)), np.diff(around.indptr))
    around.data[np.bincount(around[:count].indices, minlength=nodes.size)[around.indices] > MOST_SHARERS] = 0
    around.eliminate_zeros()
    labelled = around[:count].T.tocsr()

    def likeness(places: np.ndarray, exact: bool) -> Iterator[tuple[np.ndarray, Tensor, Tensor]]:
        for block in _blocks(places):
            shared = around[block] @ labelled
            lengths = np.diff(shared.indptr)
            is_set = np.arange(max(1, lengths.max())) < lengths[:, None]
            values, labels = np.full(is_set.shape, UNLIKE, np.float32), np.zeros(is_set.shape, int)
            values[is_set], labels[is_set] = shared.data, shared.indices
            yield block, torch.from_numpy(values), torch.from_numpy(labels)

    return likeness


def _blocks(places: np.ndarray) -> list[np.ndarray]:
    return np.array_split(places, 1 + len(places) // BLOCK_ROWS)
