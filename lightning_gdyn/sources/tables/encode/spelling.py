"""Ids that the two tables seem to write differently, which would cut nodes off from their edges."""

from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gdyn.errors import GdynError
from lightning_gdyn.sources.tables.cells.sheet import Sheet, matches, shown
from lightning_gdyn.sources.tables.encode.nodes import Nodes

# Among very many short ids, a few differ only in letter case by chance.
CASE_TWINS = 0.05


def refuse_other_spellings(nodes: Nodes, edges: Sheet) -> None:
    """Stop if an id that only the edges have looks like a listed one, or if one table counts from 0 and one from 1."""
    ids, alone = pa.array(nodes.ids, pa.string()), nodes.listed & ~nodes.linked
    _refuse_exponents(nodes, edges, ids)
    if nodes.listed.all() and not (nodes.sheet.parts and alone.any()):
        return
    _refuse_lists(nodes, edges, ids)
    # A spreadsheet drops leading zeros and adds thousands marks, and pandas adds a decimal point.
    numbers = pc.replace_substring_regex(
        ids, r"^0*(\d+)(\.0+)?$|^(\d{1,3})[,.' ](\d{3})(?:[,.' ](\d{3}))?$", r"\1\3\4\5"
    )
    _refuse_twins(nodes, edges, numbers, ~nodes.listed, nodes.listed)
    if nodes.sheet.parts:
        _refuse_twins(nodes, edges, numbers, alone, nodes.linked)
    if not alone.any():
        return
    _refuse_twins(nodes, edges, pc.utf8_lower(ids), ~nodes.listed, alone, CASE_TWINS * alone.sum())
    strays = {*np.flatnonzero(~nodes.listed)}, {*np.flatnonzero(alone)}
    counts_up = (nodes.ids[0], nodes.ids[-1]) == ("0", str(len(nodes) - 1))
    for first, last, (in_edges, in_nodes) in ((0, len(nodes) - 1, (0, 1)), (len(nodes) - 1, 0, (1, 0))):
        if counts_up and len(nodes) > 3 and strays == ({first}, {last}):
            raise GdynError(
                f"{edges.title} seems to count nodes from {in_edges}, and {nodes.sheet.title} from {in_nodes}. "
                f"Number them alike; or, if they are alike, give node {first} a row."
            )


def _refuse_exponents(nodes: Nodes, edges: Sheet, ids: pa.Array) -> None:
    """A spreadsheet rounds long ids to 1.23457E+11, which merges nodes. R may write 100000 as 1e+05."""
    rounded = matches(ids, r"^\d[.,]\d{4,5}E\+[1-9]\d$")
    in_one_file = matches(ids, r"^\d([.,]\d+)?[eE]\+\d\d$") & (nodes.listed != nodes.linked) & ~nodes.listed.all()
    if (found := rounded | in_one_file).any():
        _refuse(nodes, edges, found, "is a number in scientific notation. Export the ids in full, as text.")


def _refuse_lists(nodes: Nodes, edges: Sheet, ids: pa.Array) -> None:
    """Stop if most ids that only the edges have are lists of ids, as in a column of each node's friends."""
    found, listed = matches(ids, "[|;, ]") & ~nodes.listed, ids.filter(pa.array(nodes.listed))
    for all_but_one in (r"^[\[('\"]*([^|;, '\"]*).*$", r"^.*[|;, ]['\"]*([^\])'\"]*).*$") if found.any() else ():
        found &= pc.is_in(pc.replace_substring_regex(ids, all_but_one, r"\1"), listed).to_numpy(False)
    if found.sum() > np.count_nonzero(~nodes.listed) / 2 > 1:
        _refuse(nodes, edges, found, "looks like a list of ids. Give each edge a row of its own.")


def _refuse_twins(
    nodes: Nodes, edges: Sheet, keys: pa.Array, strays: np.ndarray, others: np.ndarray, allowed: float = 0
) -> None:
    """Stop if more than `allowed` of the `strays`, a mask [n], have the key of one of the `others`."""
    known = keys.filter(pa.array(others))
    twins = pc.is_in(keys, known).to_numpy(zero_copy_only=False) & strays
    if twins.sum() > allowed:
        node = int(twins.argmax())
        twin = nodes.ids[others][pc.index(known, keys[node]).as_py()]
        title = edges.title if nodes.listed[node] else nodes.sheet.title
        cure = "" if nodes.listed[node] else "; or, if these are two nodes, give each a row"
        problem = f"is not in {title}, but {shown(twin)} is. Write the ids alike in both files, with any leading zeros"
        _refuse(nodes, edges, twins, f"{problem}{cure}.")


def _refuse(nodes: Nodes, edges: Sheet, found: np.ndarray, problem: str) -> NoReturn:
    """Point at the first row that has the first node of the mask `found`."""
    node = int(found.argmax())
    sheet, rows = (nodes.sheet, nodes.of_row == node) if nodes.listed[node] else (edges, (nodes.pairs == node).any(0))
    sheet.refuse(int(rows.argmax()), f"{shown(nodes.ids[node])} {problem}")
