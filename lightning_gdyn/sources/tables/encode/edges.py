"""The rows of the tables of edges as one graph, under any of several weightings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Edges
from lightning_gdyn.sources.tables.cells.sheet import Sheet, counted, listed
from lightning_gdyn.sources.tables.encode.events import Events
from lightning_gdyn.sources.tables.options import Options

# A weighting that adds up a column over each pair's rows is called by this and the column's name.
SUM = "sum:"
# An amount is held between these multiples of the median, so that no edge is lost and none drowns all the others.
AMOUNT_RANGE = 1e-3, 1e6
LONG_LIST, CHANCE_REPEATS = 1 << 20, 0.005


class EdgeList(NamedTuple):
    """The `pairs` [2, e], any `weights` [e], and the `relations` [e] as places among their `names`."""

    pairs: np.ndarray
    weights: np.ndarray | None
    relations: np.ndarray
    names: list[str]


def merged(
    tables: Sequence[Events], size: int, relations: Sequence[str], weighting: str | None, directed: bool
) -> tuple[Edges, dict[str, Edges]]:
    """All the edges among `size` nodes, and those of each of these `relations`."""
    pairs, weights, codes, names = edge_list(tables, weighting, directed)

    def of_rows(rows: np.ndarray | slice) -> Edges:
        edges = Edges.from_pairs(pairs[:, rows], size, None if weights is None else weights[rows])
        return edges if directed else Edges.symmetric(edges.undirected)

    places = {name: place for place, name in enumerate(names)}
    return of_rows(slice(None)), {name: of_rows(codes == places.get(name, -1)) for name in relations}


def weightings(tables: Sequence[Events], edges: Edges | None = None) -> list[str]:
    """The ways to weight these rows, beside `given`. With their `edges` as given, only those that may differ."""
    weights = {each.table.weight for each in tables if each.weights is not None}
    names = ["equal", "inverse"] * bool(weights and (edges is None or np.ptp(edges.incoming.data) > 0))
    has_repeats = edges is None or _has_repeats(tables, edges)
    columns = {name for each in tables for name in each.table.units if has_repeats or name not in weights}
    return names + ["count"] * has_repeats + sorted(SUM + name for name in columns)


def _has_repeats(tables: Sequence[Events], edges: Edges) -> bool:
    """Whether some pairs have more rows than others. A few in a long list are chance, and not worth sorting it."""
    rows = sum(len(each.relations) for each in tables)
    if rows > LONG_LIST and rows < (1 + CHANCE_REPEATS) * edges.undirected.nnz / 2:
        return False
    counts = edge_list(tables, "count", directed=False).weights
    return counts is not None and bool(len(counts) and np.ptp(counts))


def edge_list(tables: Sequence[Events], weighting: str | None, directed: bool) -> EdgeList:
    """The rows of all the `tables`. Under `count` or a sum, those of one pair and relation become one."""
    weighting, names = weighting or "given", [name for each in tables for name in each.names]
    starts = np.cumsum([0, *(len(each.names) for each in tables)]).tolist()
    if weighting != "given":  # A row of weight 0 is no edge, however the others are weighted.
        tables = [each if each.weights is None or each.weights.all() else each.at(each.weights > 0) for each in tables]
    pairs = tables[0].pairs if len(tables) == 1 else np.hstack([each.pairs for each in tables])
    relations = np.concatenate([each.relations + start for each, start in zip(tables, starts, strict=False)])
    if weighting == "equal" or (weighting == "given" and all(each.weights is None for each in tables)):
        return EdgeList(pairs, None, relations, names)
    weights = np.concatenate([_weights(each, weighting) for each in tables])
    if weighting in ("given", "inverse") or not len(weights):
        return EdgeList(pairs, weights, relations, names)
    one, other = pairs if directed else (pairs.min(0), pairs.max(0))
    keys = np.ravel_multi_index((relations, one, other), (len(names), *[int(pairs.max()) + 1] * 2))
    order = np.argsort(keys)
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    return EdgeList(pairs[:, order[firsts]], np.add.reduceat(weights[order], firsts), relations[order[firsts]], names)


def _weights(events: Events, weighting: str) -> np.ndarray:
    """Each row's weight. Those of several tables are each in their own median, so that they can be compared."""
    table, column = events.table, weighting.removeprefix(SUM)
    if weighting.startswith(SUM) and column in table.units and column in events.numbers:
        return np.nan_to_num(events.numbers[column] / table.units[column], nan=1).clip(*AMOUNT_RANGE)
    if weighting == "count" or events.weights is None:
        return np.ones(len(events.relations))
    unit = table.units.get(str(table.weight), 1.0)
    if weighting == "inverse":
        return unit / events.weights
    return events.weights / unit if table.name else events.weights


def require_weighting(weighting: str | None, tables: Sequence[Events]) -> None:
    known = list(dict.fromkeys(["given", "equal", *weightings(tables)]))
    require(weighting in (None, *known), f"--weighting must be one of {listed(known, 12)} here, not {weighting}.")


def edges_line(
    events: Events, sheet: Sheet, edges: Edges, relations: dict[str, Edges], options: Options, notes: list[str]
) -> str:
    """What became of one table's rows. The `notes` gain those that were left out or merged."""
    table, (source, target), weights, directed = events.table, events.pairs, events.weights, options.directed
    own = [relations[name] for name in events.names if name in relations] if table.name else [edges]
    count = sum(each.incoming.nnz for each in own) // (1 if directed else 2)
    described = [each["column"] for each in table.columns]
    used = {table.source, table.target, table.weight, table.edge_type, *described}
    unused = [sheet.name(column) for column in range(len(sheet.columns)) if sheet.choice(column) not in used]
    void = source == target if weights is None else (source == target) | (weights == 0)
    if void.any():
        rows = counted(void.sum(), "row")
        weightless = "" if weights is None else ", or with weight 0"
        notes.append(f"{sheet.at(void.argmax())}: left out {rows} from a node to itself{weightless}.")
    if repeats := len(sheet) - void.sum() - count:
        largest = "; the largest weight counts" * (weights is not None and options.weighting in (None, "given"))
        notes.append(f"{sheet.title}: merged {counted(repeats, 'row')} into an edge listed before{largest}.")
    line = (
        f"Edges: {count:,}, {'directed' if directed else 'undirected'}, "
        f"from {table.source} to {table.target} of {sheet.title}"
        + ("" if table.weight is None else f", weighted by {table.weight}")
        + ("" if table.edge_time is None else f", timed by {table.edge_time}")
        + (f", in {len(events.names)} relations ({listed(events.names)})" if len(events.names) > 1 else "")
        + (f"; described by {listed(described)}" if described else "")
        + (f"; skipped {listed(unused)}." if unused else ".")
    )
    return line if len(sheet) else "Edges: none."
