"""Finding the columns that hold the nodes' ids, in both tables, by what they have in common."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.sources.tables.cells.names import END_NAMES, FILLER_WORDS, ID_NAMES, named_ends, stem
from lightning_gdyn.sources.tables.cells.numbers import is_number, whole_ids
from lightning_gdyn.sources.tables.cells.sheet import Column, Sheet, as_text, listed, matches, name_words, shown
from lightning_gdyn.sources.tables.infer.edge_tables import EdgeSheet
from lightning_gdyn.sources.tables.infer.overlap import Overlap, holds_both_ends, likeliest_ends, may_be_two_kinds
from lightning_gdyn.sources.tables.options import Options, pieces

# Names of an edge's own properties.
PROPERTIES = {"edge", "row", "weight", "rating", "score", "count", "value", "amount", "distance", "sign", "type"}
PROPERTIES |= {"quantity", "qty", "price"}
PROPERTIES |= {"relation", "layer", "time", "timestamp", "ts", "date", "year", "month", "week", "day", "hour", "step"}
SAMPLE = 2000


def find_ends(sheet: Sheet, ids: Column, options: Options) -> tuple[int, int]:
    """The columns of the edges' ends: those given, those with the usual names, or those that hold the nodes' `ids`."""
    source = None if options.source is None else sheet.find(options.source, "--source")
    target = None if options.target is None else sheet.find(options.target, "--target")
    if source is None or target is None:
        if options.legacy:
            named = [(sheet.named(pair[:1]), sheet.named(pair[1:])) for pair in END_NAMES]
            guess = next(((one, other) for one, other in named if one is not None and other is not None), (0, 1))
        else:
            guess = _guess(sheet, ids, _possible_ends(sheet, options), options.version)
        if source == guess[1] or target == guess[0]:
            guess = guess[::-1]
        source, target = guess[0] if source is None else source, guess[1] if target is None else target
    require(source != target, f"Both ends of the edges are {sheet.name(source)}. Give --source and --target.")
    return source, target


def _possible_ends(sheet: Sheet, options: Options) -> list[int]:
    """The columns that have no other role, less those named as an index or as a property of the edge."""
    taken = {sheet.lookup(options.weight), sheet.lookup(options.edge_type), sheet.lookup(options.edge_time)}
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


def _guess(sheet: Sheet, ids: Column, columns: list[int], version: int) -> tuple[int, int]:
    """The first two of `columns`, unless their names or their values say otherwise."""
    named = named_ends(sheet)
    if len(columns) == 2 or not len(sheet):
        return next((pair for pair in named if set(pair) == set(columns)), (columns[0], columns[1]))
    distinct, top = ids.unique(), replace(sheet, columns=[cells[:100_000] for cells in sheet.columns])
    for pair in named:
        if any(pc.any(pc.is_in(distinct, whole_ids(top.text(end)))).as_py() for end in pair):
            return pair
    overlaps = [Overlap.of(column, whole_ids(sheet.text(column)), distinct) for column in columns]
    if version > 2:
        _refuse_prefix(sheet, [each.column for each in overlaps if not each.jaccard], distinct)
        # Keys into two tables, such as `orderID` and `productID`, of which the nodes may be just one.
        keys = [each for each in overlaps if _is_key(sheet.name(each.column))]
        are_keys = len(keys) == 2 and not any(each.is_unfit or each.is_counter for each in keys)
        if are_keys and max(overlaps, key=lambda each: each.jaccard) in keys and not holds_both_ends(overlaps):
            return keys[0].column, keys[1].column
    if (ends := likeliest_ends(overlaps)) is None or (version > 2 and may_be_two_kinds(overlaps, ends)):
        names = listed([sheet.name(each.column) for each in overlaps if each.jaccard or each.is_other_kind])
        raise GdynError(f"{sheet.title}: each of {names} could hold the nodes' ids. Give --source and --target.")
    one, other = sorted(end.column for end in ends)
    return one, other


def _is_key(name: str) -> bool:
    return bool(stem(name)) and not {"id", "key"}.isdisjoint(name_words(name))


def _refuse_prefix(sheet: Sheet, columns: list[int], ids: pa.Array) -> None:
    """Stop if two of the `columns`, which hold no id, would hold ids but for the same prefix."""
    found = []
    for cells in (sheet.text(column)[:SAMPLE].drop_null() for column in columns):
        if len(cells) and (prefix := re.match(r".*[:/#]|\D+(?=\d)", cells[0].as_py())):
            rest = pc.utf8_slice_codeunits(cells, len(prefix[0]))
            if pc.all(pc.starts_with(cells, prefix[0])).as_py() and pc.any(pc.is_in(ids, rest)).as_py():
                require(
                    prefix[0] not in found,
                    f"{sheet.title} writes {shown(prefix[0])} before its ids, as in {shown(cells[0].as_py())}, and "
                    "the table of nodes does not. Write the ids alike in both.",
                )
                found.append(prefix[0])


def find_keys(sheets: list[Sheet], edges: list[EdgeSheet], options: Options, is_later: bool) -> list[str | None]:
    """The column of ids in each table of nodes; `None` where the rows' numbers serve.

    Its name may differ between the tables, and if this `is_later` than a first reading, between then and now.
    """
    names = [options.id, *pieces(options.id)] if len(sheets) > 1 else [options.id]
    given = [next((name for name in names if sheet.lookup(name) is not None), None) for sheet in sheets]
    fallback = None if is_later or any(name is not None for name in given) else options.id
    found: list[str | None] = []
    for sheet, name in zip(sheets, given, strict=True):
        nearest = edges[0] if len(edges) == 1 else max(edges, key=partial(_shared_ids, sheet))
        own = replace(nearest.options, id=fallback if name is None else name)
        has_ids = len(nearest.sheet) or own.id is not None or _has_ids(sheet)
        found.append(sheet.choice(_find_key(sheet, nearest.sheet, own)) if has_ids else None)
    return found


def _shared_ids(sheet: Sheet, edges: EdgeSheet) -> int:
    """The most cells, among the first rows of one column of `edges`, that the usual column of ids holds."""
    columns = [sheet.columns[sheet.named(ID_NAMES) or 0], *(cells[:SAMPLE] for cells in edges.sheet.columns)]
    if pa.types.is_nested(columns[0].type):
        return 0
    ids, *others = (whole_ids(as_text(cells)) for cells in columns if not pa.types.is_nested(cells.type))
    return max((len(ids.filter(pc.is_in(ids, cells))) for cells in others), default=0)


def _has_ids(sheet: Sheet) -> bool:
    """Where there are no edges to go by: whether a column is named as ids are, or the first names the rows."""
    first, words = sheet.columns[0], name_words(sheet.name(0))
    differ = len(sheet.columns) > 1 and not pa.types.is_nested(first.type) and len(first.unique()) == len(sheet)
    is_named_so = bool(sheet.names) and not (words and FILLER_WORDS.isdisjoint(words))
    return sheet.named(ID_NAMES) is not None or (differ and (is_named_so or _could_be_ids(sheet.text(0))))


def _could_be_ids(cells: Column) -> bool:
    """Single words, or whole numbers that count up."""
    if matches(cells, r"^\d{1,15}$").all():
        return bool((np.diff(cells.cast(pa.int64()).to_numpy()) == 1).all())
    return bool(matches(cells, r"^\S*\pL\S*$").all()) and not any(map(is_number, cells[:SAMPLE].to_pylist()))


def _find_key(sheet: Sheet, edges: Sheet, options: Options) -> int:
    """The column of ids in a table of nodes: the one given, named so or first, unless the edges name another's."""
    if options.id is not None:
        return sheet.find(options.id, "--id")
    usual = sheet.named(ID_NAMES) or 0
    if options.legacy or not len(edges):
        return usual
    given = [column for column in map(edges.lookup, (options.source, options.target)) if column is not None]
    named = [end for pair in named_ends(edges)[:1] for end in pair]
    ends, rows = given or named or _possible_ends(edges, options), np.arange(0, len(edges), len(edges) // SAMPLE + 1)
    sampled = replace(edges, columns=[cells.take(rows) for cells in edges.columns])
    samples = [whole_ids(sampled.text(end)).unique() for end in ends]

    def share_of_ends(cells: Column) -> float:
        """How much of the two likeliest ends a column holds."""
        shares = [len(cells.filter(pc.is_in(cells, sample)).unique()) / len(sample) for sample in samples]
        return float(np.mean(sorted(shares)[-2:]))

    share = 0.0 if pa.types.is_nested(sheet.columns[usual].type) else share_of_ends(whole_ids(sheet.text(usual)))
    is_index = bool(sheet.names) and name_words(sheet.names[usual]) in ([], ["index"], ["unnamed", "0"])
    for column, cells in enumerate(sheet.columns) if share < 0.95 or is_index else ():
        if column in (usual, sheet.lookup(options.label)) or cells.null_count or pa.types.is_nested(cells.type):
            continue
        if len(cells[:100].unique()) < len(cells[:100]) or (share and len(sheet.columns) < 3):
            continue
        other = share_of_ends(cells := whole_ids(sheet.text(column)))
        if other and (other >= share if is_index else not share or other >= max(0.95, share + 0.05)):
            linked = np.logical_or.reduce([pc.is_in(cells, whole_ids(edges.text(end))).to_numpy() for end in ends])
            if linked.mean() > (0.5 if is_index else 0.9):
                sheet.notes.append(
                    f"{sheet.title}: the edges name the nodes by {sheet.name(column)}, not by {sheet.name(usual)}."
                )
                return column
    return usual
