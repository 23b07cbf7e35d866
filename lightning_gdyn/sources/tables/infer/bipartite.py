"""Two kinds of node whose ids overlap, such as users and items that both count from 1."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gdyn.errors import GdynError
from lightning_gdyn.sources.tables.cells.names import LABEL_NAMES, stem
from lightning_gdyn.sources.tables.cells.numbers import whole_ids
from lightning_gdyn.sources.tables.cells.sheet import Column, Sheet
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


def find_prefixes(
    edges: Sheet,
    ends: tuple[int, int],
    sheets: list[Sheet],
    keys: list[int],
    options: Options,
    former: list[str] | None,
) -> Reading:
    """What goes before the ids of the two "ends" and of each table of "nodes". The kind with the labels has nothing."""
    prefixes, sides = ["", ""], [0] * len(sheets)
    if options.bipartite is None and not options.legacy and len(edges):
        _refuse_two_numberings(edges, ends)
    elif options.bipartite and (former or _ends_overlap(edges, ends)):
        sides = [_side(sheet, key, edges, ends) for sheet, key in zip(sheets, keys, strict=True)]
        has_labels = [sheet.lookup(options.label, *LABEL_NAMES) is not None for sheet in sheets]
        other = 1 - sides[int(np.argmax(has_labels))]
        prefixes[other] = f"{edges.name(ends[other])}:"
        prefixes = former or prefixes
    return {"ends": prefixes, "nodes": [prefixes[side] for side in sides]}


def _refuse_two_numberings(edges: Sheet, ends: tuple[int, int]) -> None:
    """Ask for `--bipartite` where the ends share ids, and their names or their ranges say that they are two kinds."""
    if _are_two_numberings(edges, ends):
        raise GdynError(
            f"{edges.title}: {edges.name(ends[0])} and {edges.name(ends[1])} look like two kinds of node that use the "
            "same numbers. Give --bipartite true to keep them apart, or --bipartite false if equal ids are one node."
        )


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
        source, target = (whole_ids(edges.text(end)).cast(pa.int64()).to_numpy(False) for end in ends)
    except pa.ArrowInvalid:
        return None
    if source.dtype.kind != "i" or target.dtype.kind != "i":  # Blanks are refused later, with their row.
        return None
    counts = pd.concat([pd.Series(end).value_counts(sort=False) for end in (source, target)], axis=1, sort=True)
    as_source, as_target = counts.fillna(0).to_numpy().T
    return Degrees(counts.index.to_numpy(), as_source, as_target, int((source == target).sum()))


def _side(sheet: Sheet, key: int, edges: Sheet, ends: tuple[int, int]) -> int:
    """Which end, 0 or 1, a table of nodes describes: the one that it is named after, or else the one more like it."""
    for name in (sheet.names[key] if sheet.names else "", sheet.title.split(".")[0]):
        words = {word.removesuffix("s") for word in _nouns(name)}
        alike = [not words.isdisjoint(word.removesuffix("s") for word in _nouns(edges.name(end))) for end in ends]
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
