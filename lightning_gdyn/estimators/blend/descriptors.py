"""Short vectors that describe a node: its columns, its place in the graph, and its neighbours' columns and labels.

They come in blocks, each named by what it starts from and what is done to it, as in `text/smooth`.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from lightning_gdyn.estimators.blend import columns
from lightning_gdyn.estimators.blend.columns import orthonormal, principal_axes, standardized
from lightning_gdyn.estimators.blend.scope import BOTH, MOST_DIRECTIONS, Memory, Scope, way_back
from lightning_gdyn.estimators.blend.whole_graph import WholeGraph

OWN_COLUMNS, TEXT, NEAR_LABELS = "own columns", "text", "near labels"
STRUCTURE, NEIGHBORS_COLUMNS = "structure", "neighbours' columns"

SPARSE_KINDS = ("category", "text", "words")
WIDE_KINDS = (*SPARSE_KINDS, "vector", "many numbers")
PAGERANK_HOPS, PAGERANK_DAMPING = 12, 0.85
DIFFUSION_HOPS, DIFFUSION_DAMPING = 10, 0.9
POSITION_ROUNDS, POSITION_HOPS = 4, 6
# Neighbours' labels are described for this many of the commonest classes.
MAX_LABEL_COLUMNS = 32


def describe(scope: Scope, names: Sequence[str], rows: object = slice(None)) -> Tensor:
    """The named blocks side by side, for `rows`. A name that ends in `:k` means the first k columns, standardised."""
    parts = []
    for name in names:
        name, _, count = name.partition(":")
        part = block(scope, name)
        if count:
            key = f"{name}:{count}"
            part = scope.kept(key, lambda: standardized(scope, key, part[:, : int(count)]))  # noqa: B023
        parts.append(part[rows])  # type: ignore[index]
    return torch.cat(parts, 1) if len(parts) > 1 else parts[0]


def block(scope: Scope, name: str) -> Tensor:
    """One block, [size, d]. Each costs a few hops at most, and is computed once for a scope."""
    start, _, change = name.partition("/")
    if start == "labels":
        if name not in scope.of_labels:
            values = standardized(scope, name, _LABEL_BLOCKS[change](scope)).round_(decimals=3)
            if scope.informed:
                nodes, fuller = scope.informed
                values[nodes] = block(fuller, name)[nodes]
            scope.of_labels[name] = values
        return scope.of_labels[name]
    if not change:
        return scope.kept(name, lambda: columns.directions(scope, name) if name in WIDE_KINDS else _STARTS[name](scope))

    def changed() -> Tensor:
        x = _changed(scope, start, change)
        return normalize(x, eps=1e-6) if start in WIDE_KINDS else standardized(scope, name, x)

    return scope.kept(name, changed)


def source(name: str) -> str:
    """In plain words, what a block knows."""
    start, _, change = name.partition(":")[0].partition("/")
    if start in ("labels", "position", "structure"):
        return STRUCTURE if start == "structure" else NEAR_LABELS
    return NEIGHBORS_COLUMNS if change else TEXT if start in ("text", "words") else OWN_COLUMNS


def narrow_blocks(memory: Memory, own: bool = False) -> list[str]:
    """The blocks whose columns each mean something alone. With `own`, only those that read no neighbour's column."""
    names = [name for kind, name in (("number", "numbers"), ("category", "levels")) if kind in memory.groups]
    if not memory.ways:
        return names
    if own:
        return [*names, "structure"]
    names += ["structure", "structure/means", "structure/far", "structure/extremes"]
    if "numbers" in names and "many numbers" not in memory.groups:
        names += ["numbers/means", "numbers/far", *["numbers/extremes"] * (memory.directions == MOST_DIRECTIONS)]
    return names


def leading_blocks(memory: Memory, count: int) -> list[str]:
    """The first `count` directions of each wide group of columns, as they are and smoothed over the graph."""
    changes = ("", "/smooth") if memory.ways else ("",)
    return [f"{kind}{change}:{count}" for kind in WIDE_KINDS if kind in memory.groups for change in changes]


def label_blocks(memory: Memory, width: int) -> list[str]:
    """The blocks that read other nodes' labels, for targets with `width` columns."""
    gated = width <= 2 and "numbers/means" in narrow_blocks(memory)
    return ["labels/means", "labels/far", *["labels/gated"] * gated] if memory.ways else []


def _changed(scope: Scope, name: str, change: str) -> Tensor:
    x = block(scope, name)
    if change == "means":  # Over the neighbours along each way.
        return torch.cat([scope.hop(name, way, x, "row") for way in _separate_ways(scope)], 1)
    if change == "far":  # The mean of the neighbours' means.
        return scope.hop(f"{name} near", BOTH, scope.hop(name, BOTH, x, "row"), "row")
    if change == "extremes":
        return scope.extremes("degree", x[:, :1]) if name == "structure" else scope.extremes(name, x)
    if change == "smooth":  # A² · X
        return scope.hop(f"{name} after a hop", BOTH, scope.hop(name, BOTH, x))
    if change == "diffused":  # Personalised PageRank.

        def diffuse(graph: WholeGraph) -> Tensor:
            walked = x
            for _ in range(DIFFUSION_HOPS - 1):
                walked = graph.matrix(BOTH).multiply(walked).lerp_(x, 1 - DIFFUSION_DAMPING)
            return walked

        state = f"{name} diffusing"
        return scope.hop(state, BOTH, scope.state(state, diffuse)).lerp_(x, 1 - DIFFUSION_DAMPING)
    return scope.hop(name, scope.memory.ways[int(change)], x, "row")  # The mean along one way, given by its number.


def _separate_ways(scope: Scope) -> list[str]:
    """The directions and types of edge, or all edges as one if there are none of those."""
    return scope.memory.ways[1:] or scope.memory.ways


def _structure(scope: Scope) -> Tensor:
    """The logarithms of degree and PageRank along each way."""
    parts = [part for way in scope.memory.ways for part in (scope.degrees(way) + 0.5, _pagerank(scope, way))]
    return standardized(scope, "structure", torch.cat(parts, 1).log(), least_scale=0.1)


def _pagerank(scope: Scope, way: str) -> Tensor:
    def received(mean: Tensor) -> Tensor:
        return 1 - PAGERANK_DAMPING + PAGERANK_DAMPING * scope.degrees(way) * mean

    def shares(graph: WholeGraph) -> Tensor:
        sending = graph.degrees(way_back(way))
        sending = sending.where(sending > 0, 1)
        sent = 1 / sending
        for _ in range(PAGERANK_HOPS):
            sent = received(graph.matrix(way, "row").multiply(sent)) / sending
        return sent

    name = f"PageRank {way}"
    return received(scope.hop(name, way, scope.state(name, shares), "row"))


def _position(scope: Scope) -> Tensor:
    """The leading eigenvectors of A, by subspace iteration, in rows of length 1. Nodes of one community lie close.

    Degrees are raised by their mean first, or else each small component would take an eigenvector.
    """

    def eigenvectors(graph: WholeGraph) -> Tensor:
        degrees, hop = graph.degrees(BOTH) + 1, graph.matrix(BOTH)
        damping = (degrees / (degrees + degrees.mean())).sqrt()
        damping /= damping.max()
        width = graph.memory.directions // 2
        x = graph.random(width)
        for _ in range(POSITION_ROUNDS):
            for step in range(POSITION_HOPS):
                moved = hop.multiply(x * damping).mul_(damping)
                x = moved.add_(x) if step % 2 else moved  # Lazy steps keep negative eigenvalues out.
            x = orthonormal(x)
        x = x @ principal_axes(x.T @ hop.multiply(x * damping).mul_(damping), x)
        return pad(x, (0, width - x.shape[1]))  # A grown graph must give as many columns.

    return normalize(scope.hop("eigenvectors", BOTH, scope.state("eigenvectors", eigenvectors)), eps=1e-9)


def _sent_labels(scope: Scope) -> Tensor:
    return torch.cat([scope.labels[:, :-1][:, :MAX_LABEL_COLUMNS], scope.labels[:, -1:]], 1)


def _label_means(scope: Scope) -> Tensor:
    """The mean label of the labelled neighbours along each way, drawn towards 0 where they are few."""
    sent = _sent_labels(scope)
    sums = [scope.hop("labels", way, sent, "row") * scope.degrees(way) for way in _separate_ways(scope)]
    return torch.cat([total[:, :-1] / (total[:, -1:] + 1) for total in sums], 1)


def _far_labels(scope: Scope) -> Tensor:
    """The same two hops away, without the walks that return, so that no node sees its own label."""
    sent = _sent_labels(scope)
    far = scope.hop("labels near", BOTH, scope.hop("labels", BOTH, sent, "row"), "row")
    far -= sent * scope.echo(torch.ones_like(sent[:, :1]))
    return far[:, :-1] / (far[:, -1:] + 0.02)


def _gated_labels(scope: Scope) -> Tensor:
    """Each neighbour's numbers times the labels around that neighbour, without the node's own label.

    Where a column counts or averages the labels around a node, this shows how much of it the others leave unexplained.
    """
    numbers, sent = block(scope, "numbers"), _sent_labels(scope)
    near = scope.hop("labels", BOTH, sent, "row")[:, :-1]
    products = (near[:, :, None] * numbers[:, None]).flatten(1)
    own = (sent[:, :-1, None] * scope.echo(numbers)[:, None]).flatten(1)
    return scope.hop("labels gated", BOTH, products, "row") - own


_STARTS: dict[str, Callable[[Scope], Tensor]] = {
    "numbers": columns.normal_scores,
    "values": columns.values,
    "levels": columns.levels,
    "structure": _structure,
    "position": _position,
}
_LABEL_BLOCKS = {"means": _label_means, "far": _far_labels, "gated": _gated_labels}
