"""Numbering the nodes that the two tables name."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gdyn.sources.tables.sheet import Sheet, counted, encoded, filled, folded, in_order

TOTALS = ("total", "totals", "grand total", "sum")


@dataclass
class Nodes:
    """Every node of either table, numbered in the sorted order of their ids.

    Attributes:
        sheet: The table of nodes.
        key: Its column of ids.
        ids: Each node's id, [n].
        of_row: The node that each row of `sheet` describes.
        pairs: The ends of each edge, [2, e].
    """

    sheet: Sheet
    key: int
    ids: np.ndarray
    of_row: np.ndarray
    pairs: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def listed(self) -> np.ndarray:
        """A mask [n] of the nodes that have a row."""
        return np.bincount(self.of_row, minlength=len(self)) > 0

    def gather(self, column: int, values: np.ndarray, cure: str = "Keep one of the rows.") -> np.ndarray:
        """Values by row, NaN where blank, as values by node [n]. A node's rows must not disagree."""
        rows = np.flatnonzero(~np.isnan(values))
        nodes, gathered = self.of_row[rows], np.full(len(self), np.nan)
        gathered[nodes[::-1]] = values[rows[::-1]]
        if len(clashes := rows[gathered[nodes] != values[rows]]):
            sheet, row = self.sheet, clashes[0]
            first = rows[nodes == self.of_row[row]][0]
            sheet.refuse(
                row,
                f"node {sheet.cell(row, self.key)} has {sheet.cell(row, column)} for {sheet.name(column)}, "
                f"but {sheet.cell(first, column)} in row {sheet.rows[first]}. {cure}",
            )
        return gathered


def number_nodes(nodes: Sheet, key: int, edges: Sheet, ends: tuple[int, int]) -> Nodes:
    """One pass of hashing over the ids of both tables, which are compared as text."""
    places = [(nodes, key), (edges, ends[0]), (edges, ends[1])]
    for sheet, column in places:
        if sheet.columns[column].null_count:
            row = int(filled(sheet.columns[column]).argmin())
            sheet.refuse(row, f"{sheet.name(column)} is blank. Give the node's id, or delete the row.")
    chunks = [chunk for sheet, column in places for chunk in sheet.text(column).chunks]
    codes, ids = in_order(*encoded(pa.chunked_array(chunks, pa.string())))
    found = Nodes(nodes, key, ids.to_numpy(False), codes[: len(nodes)], codes[len(nodes) :].reshape(2, -1))
    if (broken := pc.index(pc.match_substring(ids, "\n"), True).as_py()) >= 0:
        place = int((codes == broken).argmax())
        sheet, row = (nodes, place) if place < len(nodes) else (edges, (place - len(nodes)) % len(edges))
        sheet.refuse(row, "an id holds a line break. Look for a stray quote.")
    _compare(found, edges, ends)
    return found


def _compare(nodes: Nodes, edges: Sheet, ends: tuple[int, int]) -> None:
    """Say which ids are in one table only, and refuse tables that share none."""
    sheet, linked = nodes.sheet, np.zeros(len(nodes), bool)
    linked[nodes.pairs] = True
    if not (linked & nodes.listed).any():
        sheet.refuse(
            0,
            f"neither {sheet.cell(0, nodes.key)} nor any other id in {sheet.name(nodes.key)} is in {edges.title}, "
            f"whose ids are like {edges.cell(0, ends[0])}. Ids are compared as text: spell them alike, or name "
            "their columns with --id, --source and --target.",
        )
    if not linked[last := nodes.of_row[-1]] and folded(nodes.ids[last]) in TOTALS:
        sheet.refuse(-1, "this looks like a row of totals, not a node. Delete it.")
    if count := (nodes.listed & ~linked).sum():
        row = int(linked[nodes.of_row].argmin())
        first = f"{sheet.at(row)}: {sheet.cell(row, nodes.key)}"
        sheet.notes.append(f"{first} is not in {edges.title}; kept {counted(count, 'such node')}, without edges.")
    if count := (linked & ~nodes.listed).sum():
        row, end = divmod(int(nodes.listed[nodes.pairs].T.argmin()), 2)
        first = f"{edges.at(row)}: {edges.cell(row, ends[end])}"
        edges.notes.append(f"{first} is not in {sheet.title}; kept {counted(count, 'such node')}, unlabelled.")
