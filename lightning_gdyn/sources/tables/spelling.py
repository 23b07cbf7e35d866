"""Ids that the two tables seem to write differently, which would cut nodes off from their edges."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gdyn.errors import GdynError
from lightning_gdyn.sources.tables.nodes import Nodes
from lightning_gdyn.sources.tables.sheet import Column, Sheet, matches, shown

# Among very many short ids, a few differ only in letter case by chance.
CASE_TWINS = 0.05


def refuse_other_spellings(nodes: Nodes, edges: Sheet) -> None:
    """Stop if an id that only the edges have looks like a listed one, or if one table counts from 0 and one from 1."""
    ids, alone = pa.array(nodes.ids, pa.string()), nodes.listed & ~nodes.linked
    _refuse_exponents(nodes, edges, pa.chunked_array([ids]))
    if nodes.listed.all():
        return
    # A spreadsheet drops leading zeros, and pandas adds a decimal point.
    _refuse_twins(nodes, edges, pc.replace_substring_regex(ids, r"^0*(\d+)(\.0+)?$", r"\1"), nodes.listed, 0)
    if not alone.any():
        return
    _refuse_twins(nodes, edges, pc.utf8_lower(ids), alone, CASE_TWINS * alone.sum())
    strays = {*np.flatnonzero(~nodes.listed)}, {*np.flatnonzero(alone)}
    counts_up = (nodes.ids[0], nodes.ids[-1]) == ("0", str(len(nodes) - 1))
    for first, last, (in_edges, in_nodes) in ((0, len(nodes) - 1, (0, 1)), (len(nodes) - 1, 0, (1, 0))):
        if counts_up and len(nodes) > 3 and strays == ({first}, {last}):
            raise GdynError(
                f"{edges.title} seems to count nodes from {in_edges}, and {nodes.sheet.title} from {in_nodes}. "
                f"Number them alike; or, if they are alike, give node {first} a row."
            )


def _refuse_exponents(nodes: Nodes, edges: Sheet, ids: Column) -> None:
    """A spreadsheet rounds long ids to 1.23457E+11, which merges nodes. R may write 100000 as 1e+05."""
    rounded = matches(ids, r"^\d[.,]\d{4,5}E\+[1-9]\d$")
    in_one_file = matches(ids, r"^\d([.,]\d+)?[eE]\+\d\d$") & (nodes.listed != nodes.linked) & ~nodes.listed.all()
    if (rounded | in_one_file).any():
        node = int((rounded | in_one_file).argmax())
        sheet, rows = (
            (nodes.sheet, nodes.of_row == node) if nodes.listed[node] else (edges, (nodes.pairs == node).any(0))
        )
        sheet.refuse(
            int(rows.argmax()),
            f"the id {shown(nodes.ids[node])} is a number in scientific notation. Export the ids in full, as text.",
        )


def _refuse_twins(nodes: Nodes, edges: Sheet, keys: pa.Array, candidates: np.ndarray, allowed: float) -> None:
    """Stop if more than `allowed` unlisted nodes have the key of one of the `candidates`."""
    known = keys.filter(pa.array(candidates))
    twins = pc.is_in(keys, known).to_numpy(zero_copy_only=False) & ~nodes.listed
    if twins.sum() > allowed:
        node = int(twins.argmax())
        twin = nodes.ids[candidates][pc.index(known, keys[node]).as_py()]
        edges.refuse(
            int((nodes.pairs == node).any(0).argmax()),
            f"{shown(nodes.ids[node])} is not in {nodes.sheet.title}, but {shown(twin)} is. Write the ids alike in "
            "both files, with any leading zeros; or, if these are two nodes, give each a row.",
        )
