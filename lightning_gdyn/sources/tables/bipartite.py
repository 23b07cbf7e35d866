"""Two kinds of node whose ids overlap, such as users and items that both count from 1."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gdyn.errors import GdynError
from lightning_gdyn.sources.tables.ends import stem
from lightning_gdyn.sources.tables.nodes import whole_ids
from lightning_gdyn.sources.tables.sheet import Column, Sheet, encoded, matches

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


def refuse_two_numberings(edges: Sheet, ends: tuple[int, int]) -> None:
    """Ask for `--bipartite` where the ends share ids, and their names or their ranges say that they are two kinds."""
    one, other = (set(stem(edges.names[end])) if edges.names else set() for end in ends)
    if (one and other and (one <= other or other <= one)) or any(map(PEERS.match, one | other)):
        return
    named_apart = bool(one and other and one & THINGS != other & THINGS)
    surely_apart = named_apart and all(words & (THINGS | ACTORS) for words in (one, other))
    columns = [whole_ids(edges.text(end)) for end in ends]
    if not all(matches(cells[:100], r"^\d{1,15}$").all() and not cells.null_count for cells in columns):
        return
    loops = pc.sum(pc.equal(*columns)).as_py()
    if not named_apart and loops < 3:
        return
    codes, ids = encoded(pa.chunked_array([*columns[0].chunks, *columns[1].chunks]))
    degrees = [np.bincount(part, minlength=len(ids)) for part in codes.reshape(2, -1)]
    # Two numberings pair equal numbers by chance. A graph on one seldom joins a node to itself.
    expected_loops = float(degrees[0] @ degrees[1]) / len(edges)
    if not expected_loops or (not surely_apart and not loops and expected_loops > 7):
        return
    fewer, more = sorted(map(np.count_nonzero, degrees))
    if not named_apart:
        smaller = min(degrees, key=np.count_nonzero) > 0
        digits = ids.filter(pa.array(smaller))
        counts_up = (
            pc.all(pc.ascii_is_decimal(digits)).as_py() and pc.max(digits.cast(pa.float64())).as_py() <= 1.1 * fewer
        )
        if not (counts_up and more >= 1.2 * fewer and expected_loops / 3 <= loops <= 3 * expected_loops):
            return
    raise GdynError(
        f"{edges.title}: {edges.name(ends[0])} and {edges.name(ends[1])} look like two kinds of node that use the same "
        "numbers. Give --bipartite true to keep them apart, or --bipartite false if equal ids are one node."
    )


def find_side(sheet: Sheet, key: int, edges: Sheet, ends: tuple[int, int]) -> int:
    """Which end, 0 or 1, a table of nodes describes: the one that it is named after, or else the one more like it."""
    for name in (sheet.names[key] if sheet.names else "", sheet.title.split(".")[0]):
        words = {word.removesuffix("s") for word in stem(name)}
        alike = [not words.isdisjoint(word.removesuffix("s") for word in stem(edges.name(end))) for end in ends]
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


def ends_overlap(edges: Sheet, ends: tuple[int, int]) -> bool:
    return bool(pc.any(pc.is_in(*(whole_ids(edges.text(end)).unique() for end in ends))).as_py())
