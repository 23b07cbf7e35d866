"""A node described by the columns of its edges."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from lightning_gdyn.sources.tables.encode.events import Events
from lightning_gdyn.sources.tables.encode.features import Number, commonest
from lightning_gdyn.sources.tables.encode.values import Values

# Of a column of categories, so many of the commonest each get their share of a node's rows.
MOST_SHARES = 8
# So many standard errors are beyond chance.
SURE = 3
OF_ROWS = ("count", "mean repeats", "most repeats")
OF_NUMBERS = ("mean", "least", "greatest", "deviation")


@dataclass(frozen=True)
class Summary(Number):
    """A statistic of the rows of one table that have the node at one of the `ends`. It costs O(rows · log rows).

    Attributes:
        table: The table's place.
        ends: 0 for the source and 1 for the target.
        column: The column, or `None` for the rows themselves.
        statistic: For rows their `count`, and the `mean repeats` and `most repeats` with one partner. For numbers their
            `mean`, `least`, `greatest`, `deviation` or `sum`. For categories, how many are `distinct`, or the `share`
            of one `category`.
    """

    kind = "summary"
    table: int = 0
    ends: list[int] = field(default_factory=list)
    column: str | None = None
    statistic: str = "count"
    category: str | None = None


def summaries_of(tables: Sequence[Events], directed: bool) -> list[Summary]:
    """Those of every table that has columns. Its ends count apart if it is `directed`, or if they are of two kinds."""
    found = []
    for place, events in enumerate(tables):
        table = events.table
        is_apart = directed or table.kinds[0] != table.kinds[1]
        for ends in ([[0], [1]] if is_apart else [[0, 1]]) if table.columns else ():
            rows = (table.name or "edges") + f" as {(table.source, table.target)[ends[0]]}" * is_apart
            for column, statistic, category in _statistics(events):
                name = " ".join(filter(None, [statistic, column, category and repr(category), "of", rows]))
                found.append(
                    Summary(name, table=place, ends=ends, column=column, statistic=statistic, category=category)
                )
    return found


def _statistics(events: Events) -> Iterator[tuple[str | None, str, str | None]]:
    yield from ((None, each, None) for each in OF_ROWS)
    for column in sorted({*events.numbers, *events.categories}):
        if column in events.numbers:
            yield from ((column, each, None) for each in (*OF_NUMBERS, *["sum"] * (column in events.table.units)))
        if values := events.categories.get(column):
            yield column, "distinct", None
            counts = np.bincount(values.codes()[1], minlength=len(values.names))
            yield from ((column, "share", values.names[code]) for code in commonest(counts, 1, MOST_SHARES))


def without_telling_ages(summaries: list[Summary], tables: Sequence[Events], times: np.ndarray) -> list[Summary]:
    """The `summaries`, but for the ages of edges if the labels' `times` [n] follow their own nodes' edges.

    A fraud is found soon after it acts, so its edges are young then. That says nothing of a node that is scored today.
    A sign test compares the age of each node's latest edge at its own time with that at another label's time.
    """
    rows = np.flatnonzero(~np.isnan(times))
    rows, others = rows[np.argsort(times[rows], kind="stable")], times.copy()
    others[rows] = np.roll(times[rows], len(rows) // 2)
    ages = [each for each in summaries if each.column and each.column == tables[each.table].table.edge_time]
    ages = [each for each in ages if each.statistic != "deviation"]
    latest = [each for each in ages if each.statistic == "least"]
    own, other = (
        np.nan_to_num([each.by_node[rows, 0] for each in summarised(latest, tables, len(times), until)], nan=np.inf)
        for until in (times, others)
    )
    younger, older = (own < other).sum(-1), (own > other).sum(-1)
    are_telling = np.any(younger - older > SURE * np.sqrt(younger + older))
    return [each for each in summaries if not (are_telling and each in ages)]


def summarised(
    summaries: Sequence[Summary], tables: Sequence[Events], size: int, until: np.ndarray | float | None = None
) -> list[Values]:
    """The values of `size` nodes. A node without rows has a count and a sum of 0, and is otherwise blank.

    With `until`, a time for all nodes or for each, only the rows before it count, and their times become ages.
    """
    found, until = [], None if until is None else np.broadcast_to(until, size)
    for (place, ends), of_ends in groupby(summaries, lambda each: (each.table, each.ends)):
        events = tables[place]
        nodes = _end_to_end([events.pairs[end] for end in ends]).astype(np.intp)
        kept = slice(None) if until is None else np.tile(events.times, len(ends)) < until[nodes]
        nodes = nodes[kept]
        for column, group in groupby(of_ends, lambda each: each.column):
            wanted, columns = [(each.statistic, each.category) for each in group], {}
            if column is None:
                columns = _of_rows(nodes, _end_to_end([events.pairs[1 - end] for end in ends])[kept], size)
            if column in events.numbers:
                numbers = _end_to_end([events.numbers[column]] * len(ends))[kept]
                if until is not None and column == events.table.edge_time:
                    numbers = until[nodes] - numbers
                columns |= _of_numbers(nodes, numbers, size)
            if values := events.categories.get(str(column)):
                codes = _end_to_end([values.by_node[:, 0]] * len(ends))[kept]
                columns |= _of_categories(nodes, codes, values.names, [name for _, name in wanted if name], size)
            found += [columns[key] if key in columns else np.full(size, np.nan) for key in wanted]
    return [Values(values[:, None], np.zeros(size, bool)) for values in found]


type Columns = dict[tuple[str, str | None], np.ndarray]


def _end_to_end(parts: list[np.ndarray]) -> np.ndarray:
    """An only part is not copied."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _of_rows(nodes: np.ndarray, partners: np.ndarray, size: int) -> Columns:
    pairs = nodes * size
    pairs += partners
    pairs.sort()
    repeated, repeats = np.unique(pairs[1:][pairs[1:] == pairs[:-1]], return_counts=True)
    counts = np.bincount(nodes, minlength=size)
    distinct, most = counts - np.bincount(repeated // size, repeats, size), counts.clip(max=1)
    np.maximum.at(most, repeated // size, repeats + 1)
    columns = counts, counts / distinct.clip(min=1), most
    return {(name, None): column.astype(float) for name, column in zip(OF_ROWS, columns, strict=True)}


def _of_numbers(nodes: np.ndarray, values: np.ndarray, size: int) -> Columns:
    """Moments are taken about each node's least value, so that neither an offset nor rounding gives a deviation."""
    if (blank := np.isnan(values)).any():
        nodes, values = nodes[~blank], values[~blank]
    counts, least, greatest = np.bincount(nodes, minlength=size), np.full(size, np.inf), np.full(size, -np.inf)
    np.minimum.at(least, nodes, values)
    np.maximum.at(greatest, nodes, values)
    least[counts == 0] = greatest[counts == 0] = np.nan
    above, divisors = least[nodes], np.where(counts, counts, np.nan)
    first = np.bincount(nodes, np.subtract(values, above, out=above), size) / divisors
    second = np.bincount(nodes, np.square(above, out=above), size) / divisors
    columns = least + first, least, greatest, np.sqrt((second - first**2).clip(min=0))
    named = dict(zip(OF_NUMBERS, columns, strict=True), sum=np.nan_to_num(columns[0] * counts))
    return {(name, None): column for name, column in named.items()}


def _of_categories(nodes: np.ndarray, codes: np.ndarray, names: Sequence[str], wanted: list[str], size: int) -> Columns:
    nodes, codes = nodes[~np.isnan(codes)], codes[~np.isnan(codes)].astype(np.int64)
    counts, number = np.bincount(nodes, minlength=size), {name: code for code, name in enumerate(names)}
    shares: Columns = {
        ("share", name): np.bincount(nodes[codes == number.get(name, -1)], minlength=size)
        / np.where(counts, counts, np.nan)
        for name in wanted
    }
    distinct = np.bincount(np.unique(codes * size + nodes) % size, minlength=size)
    return shares | {("distinct", None): distinct.astype(float)}
