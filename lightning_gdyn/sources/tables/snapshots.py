"""The graph of timed events as it was when its labels came."""

import logging
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, hstack

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Graph
from lightning_gdyn.graph.graph import HostFeatures
from lightning_gdyn.graph.growth import Growth
from lightning_gdyn.graph.past import Snapshot
from lightning_gdyn.sources.problem import Problem
from lightning_gdyn.sources.tables.cells.sheet import counted
from lightning_gdyn.sources.tables.encode.edges import edge_list, merged
from lightning_gdyn.sources.tables.encode.events import Events
from lightning_gdyn.sources.tables.encode.summaries import Summary, summarised
from lightning_gdyn.sources.tables.stages import TableSource

log = logging.getLogger(__name__)

SNAPSHOTS = 6


def with_past(problem: Problem) -> Problem:
    """The problem on a graph that knows its past. Each snapshot costs about as much as the graph itself.

    A training or test node has exactly the edges from before its time. Its neighbours are as they were at the last
    snapshot before that. The snapshots share out these nodes evenly.
    """
    source, train = problem.source, problem.split.train
    assert isinstance(source, TableSource)
    assert source.times is not None
    require(
        not np.isnan(source.times[train]).any(),
        "--edge_time with --time needs a time for each labelled node, and more than one class. Drop either flag.",
    )
    nodes = np.union1d(train, problem.split.test)
    nodes, until = nodes[~np.isnan(source.times[nodes])], np.full(len(source.times), -np.inf)
    until[nodes] = source.times[nodes]
    _check_times(source.events, until)
    starts = np.unique(np.quantile(until[nodes], np.arange(SNAPSHOTS) / SNAPSHOTS, method="lower"))
    places, features = np.searchsorted(starts, until, "right") - 1, _features(source, until)
    past = [
        _snapshot(problem, source, start, np.where(places == place, until, -np.inf), features)
        for place, start in enumerate(starts)
    ]
    return problem.with_graph(problem.graph.with_past(past))


def _check_times(tables: list[Events], until: np.ndarray) -> None:
    timed = [(each.times, until[each.pairs]) for each in tables if each.table.edge_time]
    require(
        any((times < ends).any() for times, ends in timed),
        "No labelled node has an edge from before its --time. Give both times in one unit, or drop --edge_time.",
    )
    if ties := sum(int((times == ends).any(0).sum()) for times, ends in timed):
        log.warning(
            f"At the very time of a labelled end there are {counted(ties, 'row')} of edges, which count as later. "
            "If they were known before the label, make --time a little later."
        )


def _snapshot(
    problem: Problem, source: TableSource, start: float, until: np.ndarray, features: HostFeatures | None
) -> Snapshot:
    """The graph before `start`. The nodes that have a finite time in `until` [n] join it, with their `features`."""
    assert source.encoder
    assert source.times is not None
    relations, size, how = (
        source.encoder.relations,
        len(until),
        (source.encoder.weighting, source.encoder.options.directed),
    )
    edges, types = merged([each.at(each.times < start) for each in source.events], size, relations, *how)
    then = _features(source, np.full(size, start))
    load = None if then is None else lambda: then
    graph = Graph(edges.with_types(types).in_unit(problem.weight_unit), load, blocks=source.feature_blocks)

    rows, own = np.flatnonzero(np.isfinite(until)), []
    for events in source.events:
        for end in (0, 1):
            own.append(events.at((events.times < until[events.pairs[end]]) & np.not_equal(*events.pairs)))
            own[-1].pairs[end] = size + np.searchsorted(rows, own[-1].pairs[end])
    pairs, weights, codes, names = edge_list(own, *how)
    features = None if features is None else features[rows]
    shape = size, 0 if features is None else features.shape[1]
    named = np.array(names)[codes] if relations else None
    growth = Growth.from_pairs(lambda: graph, shape, problem.weight_unit, features, pairs, weights, named, len(rows))
    train = problem.split.train
    return Snapshot(graph, train[source.times[train] < start], rows, features, growth.neighbors, growth.edges)


def _features(source: TableSource, until: np.ndarray) -> HostFeatures | None:
    """The features [n, d], where the summaries are those of each node's rows before its time in `until` [n]."""
    assert source.encoder
    present = source.graph.host_features() if source.features else None
    summaries = [each for each in source.encoder.features if isinstance(each, Summary)]
    if present is None or not summaries:
        return present
    values = summarised(summaries, source.events, len(until), until)
    then = replace(source.encoder, features=[*summaries]).matrix(values)
    parts = present[:, : -then.shape[1]], then
    return csr_array(hstack([*map(csr_array, parts)])) if isinstance(present, csr_array) else np.hstack(parts)
