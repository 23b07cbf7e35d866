"""Finding the columns that hold the nodes' ids, in both tables, by what they have in common."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.sources.tables.nodes import whole_ids
from lightning_gdyn.sources.tables.options import Options
from lightning_gdyn.sources.tables.sheet import Column, Sheet, listed, matches, name_words

ID_NAMES = ("id", "node_id", "node")
END_NAMES = (("source", "target"), ("src", "dst"), ("from", "to"))
MORE_END_NAMES = (("src", "dest"), ("source", "destination"), ("src", "tgt"), ("start", "end"), ("head", "tail"))
ID_WORDS = {"id", "idx", "index", "node", "name", "key", "no", "unnamed"}
# Names of an edge's own properties.
PROPERTIES = {"edge", "row", "weight", "rating", "score", "count", "value", "amount", "distance", "sign", "type"}
PROPERTIES |= {"relation", "time", "timestamp", "date", "year"}
FRACTION_OR_DATE = r"^-?\d*[.,]\d+$|^\d+[-/.]\d+[-/.]\d+|^\d+:\d\d"
SAMPLE = 2000


class Overlap(NamedTuple):
    """What a column of the edge table shares with the nodes' ids.

    Attributes:
        named: A mask of the ids that it holds.
        precision: The share of its distinct values that are ids.
        jaccard: The values that both have, as a share of those that either has.
        is_counter: Whether it numbers the rows.
        is_unfit: Whether it holds no id, and fractions, dates, blanks or a constant.
    """

    named: np.ndarray
    precision: float
    jaccard: float
    is_counter: bool
    is_unfit: bool


def stem(name: str) -> list[str]:
    """The words of a column's name that say what it holds: `user` for `userId`."""
    return [word for word in name_words(name) if word not in ID_WORDS and not word.isdecimal()]


def named_ends(sheet: Sheet) -> list[tuple[int, int]]:
    """The pairs of columns that have the usual names of ends, such as `~from` and `~to` or `src_id` and `dst_id`."""
    stems = [stem(name) for name in sheet.names]
    pairs = [
        pair
        for names in (*END_NAMES, *MORE_END_NAMES)
        for pair in product(*([column for column, words in enumerate(stems) if words == [name]] for name in names))
    ]
    return sorted(pairs, key=lambda pair: sum(len(name_words(sheet.names[end])) for end in pair))


def find_ends(sheet: Sheet, ids: Column, options: Options) -> tuple[int, int]:
    """The columns of the edges' ends: those given, those with the usual names, or those that hold the nodes' `ids`."""
    source = None if options.source is None else sheet.find(options.source, "--source")
    target = None if options.target is None else sheet.find(options.target, "--target")
    if source is None or target is None:
        if options.legacy:
            named = [(sheet.named(pair[:1]), sheet.named(pair[1:])) for pair in END_NAMES]
            guess = next(((one, other) for one, other in named if one is not None and other is not None), (0, 1))
        else:
            guess = _guess(sheet, ids, _possible_ends(sheet, options))
        if source == guess[1] or target == guess[0]:
            guess = guess[::-1]
        source, target = guess[0] if source is None else source, guess[1] if target is None else target
    require(source != target, f"Both ends of the edges are {sheet.name(source)}. Give --source and --target.")
    return source, target


def _possible_ends(sheet: Sheet, options: Options) -> list[int]:
    """The columns that have no other role, less those named as an index or as a property of the edge."""
    taken = {sheet.lookup(options.weight), sheet.lookup(options.edge_type)}
    columns = [column for column, cells in enumerate(sheet.columns) if not pa.types.is_nested(cells.type)]
    for is_other in (
        lambda column: column in taken,
        lambda column: sheet.names and name_words(sheet.names[column]) in ([], ["id"], ["index"], ["unnamed", "0"]),
        lambda column: (words := stem(sheet.name(column))) and PROPERTIES.issuperset(words),
    ):
        if len(left := [column for column in columns if not is_other(column)]) >= 2:
            columns = left
    require(len(columns) >= 2, f"{sheet.title} needs two columns of ids. Give --source and --target.")
    return columns


def _guess(sheet: Sheet, ids: Column, columns: list[int]) -> tuple[int, int]:
    """The first two of `columns`, unless their names or their values say otherwise."""
    named = named_ends(sheet)
    if len(columns) == 2:
        return next((pair for pair in named if set(pair) == set(columns)), (columns[0], columns[1]))
    distinct = ids.unique()
    for pair in named:
        if any(pc.any(pc.is_in(distinct, whole_ids(sheet.text(end)[:100_000]))).as_py() for end in pair):
            return pair
    overlaps = {column: _overlap(whole_ids(sheet.text(column)), distinct) for column in columns}

    def best(among: list[int]) -> list[int]:
        return sorted(among, key=lambda column: -overlaps[column].jaccard)[:2]

    def coverage(pair: list[int]) -> int:
        return np.count_nonzero(overlaps[pair[0]].named | overlaps[pair[1]].named)

    def are_alike(pair: list[int]) -> bool:
        return overlaps[pair[1]].jaccard >= 0.25 * overlaps[pair[0]].jaccard > 0

    def unclear() -> GdynError:
        names = listed([sheet.name(column) for column in columns if overlaps[column].jaccard])
        return GdynError(f"{sheet.title}: each of {names} could hold the nodes' ids. Give --source and --target.")

    if len(fit := [column for column in columns if not overlaps[column].is_unfit]) >= 2:
        columns = fit
    if len(columns) > 2 and (counter := overlaps[columns[0]]).is_counter:
        # Either it numbers the edges, or each node has one edge, as in a table of children and parents.
        rest = best(columns[1:])
        precisions = [overlaps[column].precision for column in rest]
        holds_others = counter.precision < 0.5 * max(precisions)
        if holds_others or (are_alike(rest) and counter.precision < min(precisions)):
            columns = columns[1:]
        elif are_alike(rest) and overlaps[rest[1]].jaccard >= 0.6 * overlaps[rest[0]].jaccard:
            if coverage(rest) < coverage([columns[0], rest[0]]):
                raise unclear()
            columns = columns[1:]
    first, likeliest = best(columns[:2]), best(columns)
    weak, rival = overlaps[first[1]], overlaps[likeliest[1]]
    contradicted = weak.jaccard < 0.5 * rival.jaccard or weak.precision < 0.9 * rival.precision
    if set(first) != set(likeliest) and contradicted and (are_alike(likeliest) or not coverage(first)):
        is_far_behind = weak.jaccard < 0.4 * rival.jaccard and rival.jaccard > 0.7 * overlaps[likeliest[0]].jaccard
        if is_far_behind or weak.precision < 0.9 * rival.precision or coverage(likeliest) > coverage(first):
            first = likeliest
        elif coverage(likeliest) == coverage(first):
            raise unclear()
    return min(first), max(first)


def _overlap(cells: Column, ids: pa.Array) -> Overlap:
    distinct = cells.unique().drop_null()
    named = pc.is_in(ids, distinct).to_numpy(zero_copy_only=False)
    shared, is_counter = named.sum(), False
    if len(distinct) == len(cells) and matches(cells, r"^\d{1,15}$").all():
        is_counter = np.ptp(cells.cast(pa.int64()).to_numpy()) == len(cells) - 1
    is_unfit = not shared and (
        len(distinct) < 2 or 2 * cells.null_count > len(cells) or matches(cells, FRACTION_OR_DATE).mean() > 0.5
    )
    return Overlap(
        named, shared / max(len(distinct), 1), shared / (len(distinct) + len(ids) - shared), is_counter, is_unfit
    )


def find_key(sheet: Sheet, edges: Sheet, options: Options) -> int:
    """The column of ids in a table of nodes: the one given, named so or first, unless the edges name another's."""
    if options.id is not None:
        return sheet.find(options.id, "--id")
    usual = sheet.named(ID_NAMES) or 0
    if options.legacy:
        return usual
    given = [column for column in map(edges.lookup, (options.source, options.target)) if column is not None]
    ends = [whole_ids(edges.text(end)) for end in given or (named_ends(edges) or [_possible_ends(edges, options)])[0]]
    samples = [cells.take(np.arange(0, len(cells), len(cells) // SAMPLE + 1)).unique() for cells in ends]

    def share_of_ends(cells: Column) -> float:
        """How much of the two likeliest ends a column holds."""
        shares = [len(cells.filter(pc.is_in(cells, sample)).unique()) / len(sample) for sample in samples]
        return float(np.mean(sorted(shares)[-2:]))

    share = share_of_ends(whole_ids(sheet.text(usual)))
    is_index = bool(sheet.names) and name_words(sheet.names[usual]) in ([], ["index"], ["unnamed", "0"])
    for column, cells in enumerate(sheet.columns) if share < 0.95 or is_index else ():
        if column in (usual, sheet.lookup(options.label)) or cells.null_count or pa.types.is_nested(cells.type):
            continue
        if len(cells[:100].unique()) < len(cells[:100]) or len(sheet.columns) < 3:
            continue
        other = share_of_ends(cells := whole_ids(sheet.text(column)))
        if other and (other >= share if is_index else not share or other >= max(0.95, share + 0.05)):
            linked = np.logical_or.reduce([pc.is_in(cells, end).to_numpy() for end in ends])
            if linked.mean() > (0.5 if is_index else 0.9):
                sheet.notes.append(
                    f"{sheet.title}: the edges name the nodes by {sheet.name(column)}, not by {sheet.name(usual)}."
                )
                return column
    return usual
