"""Kinds of node, such as accounts and devices, as the ids that the tables share show them."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from lightning_gdyn.sources.tables.cells.names import END_NAMES, LABEL_NAMES
from lightning_gdyn.sources.tables.cells.sheet import Sheet, folded, listed
from lightning_gdyn.sources.tables.encode.events import EdgeTable
from lightning_gdyn.sources.tables.options import Options

PLAIN_ENDS = (*END_NAMES, ("column 1", "column 2"), ("0", "1"))


@dataclass(frozen=True)
class NodeTable:
    """How one table of nodes is read.

    Attributes:
        name: The name of its file, or of its sheet or table there.
        key: Its column of ids.
        kind: The number of the kind of node that it describes.
        prefix: What goes before its ids.
        columns: For each of its columns, the name that it has among those of all the tables.
    """

    name: str
    kind: int = 0
    prefix: str = ""
    key: str | None = None
    columns: dict[str, str] = field(default_factory=dict)

    def renamed(self, sheet: Sheet) -> Sheet:
        return replace(sheet, names=[self.columns.get(folded(name), name) for name in sheet.names])


class Kinds(NamedTuple):
    """The number of the kind of each node [n], of each table of nodes, and of each end of each table of edges."""

    nodes: np.ndarray
    tables: list[int]
    ends: list[int]


def find_kinds(size: int, tables: list[np.ndarray], columns: list[set[str]], ends: list[np.ndarray]) -> Kinds:
    """From the nodes that the `tables` list, the names of their `columns`, and the nodes at the `ends` of the edges.

    Tables that share ids are of one kind. So are those that share columns, as a training and a test table do, unless
    each has ends of its own. An end is of the kind that most of its listed ids have, or else of that of an end that it
    shares ids with. Any other is a kind of its own. A node that no table lists has the kind of its end.
    """
    holds, count = np.zeros((len(tables) + len(ends), size), np.float32), len(tables)
    for row, nodes in zip(holds, [*tables, *ends], strict=True):
        row[nodes] = 1
    shared = holds @ holds.T
    at_ends = shared[:count, count:] > 0
    is_linked = at_ends.any(1)
    are_alike = np.array([[bool(one & other) or not (one and other) for other in columns] for one in columns])
    are_alike &= (at_ends @ at_ends.T) | ~np.outer(is_linked, is_linked)
    of_tables = connected_components(are_alike | (shared[:count, :count] > 0) | (not is_linked.any()))[1]
    of_ends = np.where(at_ends.any(0), of_tables[shared[:count, count:].argmax(0)], -1)
    groups = connected_components(shared[count:, count:] > 0)[1]
    for end in np.flatnonzero(of_ends < 0):
        known = of_ends[(groups == groups[end]) & (of_ends >= 0)]
        of_ends[end] = known[0] if len(known) else 1 + max(*of_tables, *of_ends)
    of_nodes = np.zeros(size, np.int16)
    for row, kind in zip(holds[::-1], np.r_[of_tables, of_ends][::-1], strict=True):
        of_nodes[row > 0] = kind
    return Kinds(of_nodes, of_tables.tolist(), of_ends.tolist())


def distinct_kinds(kinds: Kinds, known: np.ndarray, edges: list[EdgeTable], options: Options) -> np.ndarray | None:
    """Each node's kind [n], or `None` if there is but one. `known` marks the labelled nodes.

    Ends such as `source` and `target` are one kind if nothing says otherwise and no node would be left to predict.
    """
    is_plain = len({*kinds.tables}) == 1 and not (options.kinds or options.bipartite)
    is_plain &= all((folded(each.source), folded(each.target)) in PLAIN_ENDS for each in edges)
    return None if not kinds.nodes.any() or (is_plain and known[kinds.nodes == kinds.tables[0]].all()) else kinds.nodes


def labelled_table(sheets: list[Sheet], options: Options) -> int:
    """The place of the first table that has a column named as the labels are, or else 0."""
    return int(np.argmax([sheet.lookup(options.label, *LABEL_NAMES) is not None for sheet in sheets]))


def node_tables(
    sheets: list[Sheet], keys: list[int], kinds: list[int], prefixes: list[str], options: Options
) -> list[NodeTable]:
    """A column that two kinds have is two columns. That of the kind without labels is called `devices.age`."""
    main, tables = kinds[labelled_table(sheets, options)], []
    labels = {folded(str(name)) for name in (options.label, *LABEL_NAMES)}
    for sheet, key, kind, prefix in zip(sheets, keys, kinds, prefixes, strict=True):
        others = {folded(name) for each, its in zip(sheets, kinds, strict=True) if its != kind for name in each.names}
        clashes, owner = others - labels if kind != main else set(), sheets[kinds.index(kind)].stem
        names = [name for column, name in enumerate(sheet.names) if column != key and name]
        columns = {folded(name): f"{owner}.{name}" if folded(name) in clashes else name for name in names}
        tables.append(NodeTable(sheet.stem, kind, prefix, sheet.choice(key), columns))
    return tables


def kinds_line(kinds: Kinds, tables: list[NodeTable], edges: list[EdgeTable], asked: np.ndarray) -> str:
    """A kind is called after its first table, or else its first end. `asked` marks the nodes [n] that are predicted."""
    pairs = [(each.kind, each.name) for each in tables]
    pairs += [pair for each in edges for pair in zip(each.kinds, (each.source, each.target), strict=True)]
    names, counts = dict(reversed(pairs)), np.bincount(kinds.nodes)
    parts = [f"{names[kind]} ({counts[kind]:,})" for kind in np.flatnonzero(counts)]
    predicted = [names[kind] for kind in np.unique(kinds.nodes[asked])]
    return f"Kinds of node: {listed(parts)}. Only those of {listed(predicted)} are predicted."
