"""Kinds of node whose ids overlap, such as users and items that both count from 1."""

import re
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.sources.tables.cells.names import stem
from lightning_gdyn.sources.tables.cells.numbers import whole_ids
from lightning_gdyn.sources.tables.cells.sheet import Column, Sheet, as_text, folded, listed, matches
from lightning_gdyn.sources.tables.encode.kinds import labelled_table
from lightning_gdyn.sources.tables.infer.edge_tables import EdgeSheet
from lightning_gdyn.sources.tables.options import Options, Reading

# Words for what is rated, bought or joined; for who does so; and, by how they start, for a node of the same kind.
THINGS = {"item", "product", "movie", "film", "book", "song", "track", "artist", "album", "game", "video", "anime"}
THINGS |= {"business", "merchant", "store", "shop", "restaurant", "venue", "course", "tag", "group", "recipe", "app"}
THINGS |= {"paper", "article", "post", "page", "repo", "project", "event", "disease", "drug", "device", "word", "sku"}
THINGS |= {"journal", "company", "club", "school", "hotel", "place", "topic", "job", "skill", "card", "channel"}
ACTORS = {"user", "customer", "client", "member", "person", "author", "actor", "student", "patient", "reviewer"}
ACTORS |= {"buyer", "reader", "viewer", "listener", "player", "account", "gene", "document", "doc", "visitor"}
PEERS = re.compile(
    "friend|follow|contact|neighbo|parent|child|manage|boss|cit(e|ing)|ref|other|link|relat|similar|trust|partner"
    "|invit|recommend|next|prev|mention|reply|also|depend"
)
KINDS = THINGS | ACTORS
KONECT_BIPARTITE = re.compile(r"% ?bip\b")
# A few ids may be consecutive by chance.
MIN_NUMBERING = 10


class Degrees(NamedTuple):
    """The sorted ids [k], how often each is a source [k] and a target [k], and how many edges have equal ends."""

    ids: np.ndarray
    source: np.ndarray
    target: np.ndarray
    loops: int


def find_prefixes(edges: list[EdgeSheet], sheets: list[Sheet], keys: list[int], options: Options) -> Reading:
    """What goes before the ids of all the "ends" and of each table of "nodes". The kind with the labels has nothing."""
    ends, nodes = [""] * 2 * len(edges), [""] * len(sheets)
    sheet, pair, former = edges[0].sheet, edges[0].ends, edges[0].former
    if options.bipartite and not options.kinds and (any(former.prefixes) if former else _ends_overlap(sheet, pair)):
        sides = [_side(each, key, sheet, pair) for each, key in zip(sheets, keys, strict=True)]
        other = 1 - sides[labelled_table(sheets, options)]
        ends[other] = f"{sheet.name(pair[other])}:"
        ends = former.prefixes if former else ends
        return {"ends": ends, "nodes": [ends[side] for side in sides]}
    if options.kinds:
        ends, nodes = _named_kinds(edges, sheets, keys, options, is_later=bool(former))
    if former:
        return {"ends": [prefix for each in edges if each.former for prefix in each.former.prefixes], "nodes": nodes}
    if options.bipartite is None and not options.legacy:
        _refuse_shared_numbers(edges, ends, sheets, keys, options)
    return {"ends": ends, "nodes": nodes}


def _named_kinds(
    edges: list[EdgeSheet], sheets: list[Sheet], keys: list[int], options: Options, is_later: bool
) -> tuple[list[str], list[str]]:
    """The prefixes that `--kinds` gives. A table of nodes goes by the name of its ids, or else by its own."""
    entries = [entry.rpartition("=") for entry in options.kinds]
    kinds, used = {folded(column): kind.strip() for column, _, kind in entries}, set()
    require(all([*kinds, *kinds.values()]), "Write --kinds as COLUMN=KIND, as in device_id=devices,logins.to=devices.")

    def kind_of(table: str, column: str) -> str:
        used.update(found := [name for name in map(folded, (f"{table}.{column}", column)) if name in kinds])
        return kinds[found[0]] if found else ""

    ends = [kind_of(each.sheet.stem, each.sheet.name(end)) for each in edges for end in each.ends]
    by_name = {folded(kind): kind for kind in kinds.values()}
    nodes = [
        kind_of(sheet.stem, sheet.name(key)) or by_name.get(folded(sheet.stem), "")
        for sheet, key in zip(sheets, keys, strict=True)
    ]
    unused = listed([name for name in kinds if name not in used])
    require(is_later or not unused, f"--kinds names {unused}, which is neither an end of the edges nor a table's ids.")
    main = nodes[labelled_table(sheets, options)]
    prefixes = [f"{kind}:" * (kind not in ("", main)) for kind in (*ends, *nodes)]
    return prefixes[: len(ends)], prefixes[len(ends) :]


def _refuse_shared_numbers(
    edges: list[EdgeSheet], prefixes: list[str], sheets: list[Sheet], keys: list[int], options: Options
) -> None:
    """Ask where two ends share whole numbers, and their names or their ranges say that they are two kinds."""
    ends = [(each.sheet, end) for each in edges for end in each.ends]
    for one, other in combinations(range(len(ends)), 2):
        (sheet, end), (other_sheet, other_end) = ends[one], ends[other]
        if prefixes[one] != prefixes[other] or not (len(sheet) and len(other_sheet)):
            continue
        names = sheet.name(end), other_sheet.name(other_end)
        if sheet is other_sheet and _are_two_numberings(sheet, (end, other_end)):
            flag = "--bipartite true or " * (len(edges) == 1)
        elif options.version > 2 and _name_two_kinds(names, sheets, keys) and _share_numbers(ends[one], ends[other]):
            flag = ""
        else:
            continue
        raise GdynError(
            f"{' and '.join(dict.fromkeys([sheet.title, other_sheet.title]))}: {names[0]} and {names[1]} look like two "
            f"kinds of node that use the same numbers. Give {flag}--kinds COLUMN=KIND for each end, with a table of "
            "nodes' name as its kind, to keep them apart; or --bipartite false if equal ids are one node."
        )


def _name_two_kinds(names: tuple[str, str], sheets: list[Sheet], keys: list[int]) -> bool:
    """Whether two ends are named after different tables of nodes, or as different things."""
    one, other = map(_singular, names)
    if one <= other or other <= one or any(map(PEERS.match, one | other)):
        return False
    tables = [_singular(sheet.stem) | _singular(sheet.name(key)) for sheet, key in zip(sheets, keys, strict=True)]
    named = [{place for place, words in enumerate(tables) if words & end} for end in (one, other)]
    are_things = bool(one & KINDS and other & KINDS and one & THINGS != other & THINGS)
    return are_things or (all(named) and named[0].isdisjoint(named[1]))


def _share_numbers(*ends: tuple[Sheet, int]) -> bool:
    one, other = (whole_ids(as_text(pa.chunked_array([sheet.columns[end].unique()]))) for sheet, end in ends)
    return bool(matches(one.filter(pc.is_in(one, other)), r"^\d+$").any())


def _singular(name: str) -> set[str]:
    return {word.removesuffix("s") for word in _nouns(name)}


def _are_two_numberings(edges: Sheet, ends: tuple[int, int]) -> bool:
    one, other = (_nouns(edges.names[end]) if edges.names else set() for end in ends)
    if (one and other and (one <= other or other <= one)) or any(map(PEERS.match, one | other)):
        return False
    if (degrees := _degrees(edges, ends)) is None or not (degrees.source @ degrees.target):
        return False
    named_apart = bool(one and other and one & THINGS != other & THINGS)
    if KONECT_BIPARTITE.match(edges.heading) or (named_apart and one & KINDS and other & KINDS):
        return True
    # Two numberings pair equal numbers by chance. A graph on one seldom joins a node to itself.
    loops, expected_loops = degrees.loops, float(degrees.source @ degrees.target) / len(edges)
    fewer, more = sorted((degrees.ids[degrees.source > 0], degrees.ids[degrees.target > 0]), key=len)
    differ_in_size = len(more) >= 1.2 * len(fewer)
    if named_apart:
        return loops > 0 or expected_loops < (7 if differ_in_size else 2)
    if loops >= 3:
        return differ_in_size and fewer[-1] <= 1.1 * len(fewer) and expected_loops / 3 <= loops <= 3 * expected_loops
    both_count_up = all(
        ids[0] == fewer[0] <= 1 and np.ptp(ids) + 1 == len(ids) >= MIN_NUMBERING for ids in (fewer, more)
    )
    return differ_in_size and both_count_up and expected_loops < 3 * (loops + 1)


def _nouns(name: str) -> set[str]:
    """What a column's name says that it holds: `user` for `userId`, `userid` or `users`."""
    return {short if (short := re.sub("(id|s)$", "", word)) in KINDS else word for word in stem(name)}


def _degrees(edges: Sheet, ends: tuple[int, int]) -> Degrees | None:
    """`None` unless the ids are whole numbers."""
    try:
        source, target = (_whole_numbers(edges, end) for end in ends)
    except pa.ArrowInvalid:
        return None
    if source.dtype.kind != "i" or target.dtype.kind != "i":  # Blanks are refused later, with their row.
        return None
    loops = int((source == target).sum())
    if min(source.min(), target.min()) >= 0 and (size := int(max(source.max(), target.max())) + 1) < len(source):
        as_source, as_target = (np.bincount(end, minlength=size).astype(float) for end in (source, target))
        ids = np.flatnonzero(as_source + as_target)
        return Degrees(ids, as_source[ids], as_target[ids], loops)
    counts = pd.concat([pd.Series(end).value_counts(sort=False) for end in (source, target)], axis=1, sort=True)
    as_source, as_target = counts.fillna(0).to_numpy().T
    return Degrees(counts.index.to_numpy(), as_source, as_target, loops)


def _whole_numbers(edges: Sheet, end: int) -> np.ndarray:
    cells = edges.columns[end]
    return (cells if pa.types.is_integer(cells.type) else whole_ids(edges.text(end))).cast(pa.int64()).to_numpy(False)


def _side(sheet: Sheet, key: int, edges: Sheet, ends: tuple[int, int]) -> int:
    """Which end, 0 or 1, a table of nodes describes: the one that it is named after, or else the one more like it."""
    for name in (sheet.names[key] if sheet.names else "", sheet.title.split(".")[0]):
        alike = [not _singular(name).isdisjoint(_singular(edges.name(end))) for end in ends]
        if sum(alike) == 1:
            return alike.index(True)
    ids = whole_ids(sheet.text(key)).unique()

    def likeness(cells: Column) -> tuple[float, float]:
        distinct = whole_ids(cells).unique()
        shared = pc.sum(pc.is_in(ids, distinct)).as_py()
        return shared, -len(distinct) if shared == len(distinct) else -np.inf

    one, other = (likeness(edges.text(end)) for end in ends)
    if one == other:
        sheet.notes.append(
            f"{sheet.title} is taken to describe {edges.name(ends[0])}; if not, name its ids {edges.name(ends[1])}."
        )
    return int(other > one)


def _ends_overlap(edges: Sheet, ends: tuple[int, int]) -> bool:
    return bool(pc.any(pc.is_in(*(whole_ids(edges.text(end)).unique() for end in ends))).as_py())
