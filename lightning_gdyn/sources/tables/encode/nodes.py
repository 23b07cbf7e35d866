"""Numbering the nodes that the two tables name."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gdyn.sources.tables.cells.numbers import whole_ids
from lightning_gdyn.sources.tables.cells.sheet import Column, Sheet, counted, encoded, filled, folded, in_order

TOTALS = ("total", "totals", "grand total", "sum")


@dataclass
class Rows:
    """A table whose rows describe numbered nodes.

    Attributes:
        sheet: The table of nodes.
        key: Its column of ids.
        ids: Each node's id, [n].
        of_row: The node that each row of `sheet` describes.
    """

    sheet: Sheet
    key: int
    ids: np.ndarray
    of_row: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def parsed(self) -> dict[tuple[int, type], Any]:
        """The values that inference has already read, by column and class of feature, so that none is read twice."""
        return {}

    @cached_property
    def listed(self) -> np.ndarray:
        """A mask [n] of the nodes that have a row."""
        return np.bincount(self.of_row, minlength=len(self)) > 0

    def gather(self, column: int, values: np.ndarray, cure: str = "Keep one of the rows.") -> np.ndarray:
        """Values by row, NaN where blank, as values by node, [n] or [n, k]. A node's rows must not disagree."""
        gathered = np.full((len(self), *values.shape[1:]), np.nan)
        if np.count_nonzero(self.listed) == len(values):
            gathered[self.of_row] = values
            return gathered
        blank = np.isnan(values).reshape(len(values), -1)
        rows = np.flatnonzero(~blank.all(1))
        nodes = self.of_row[rows]
        gathered[nodes[::-1]] = values[rows[::-1]]
        differ = (gathered[nodes] != values[rows]).reshape(blank[rows].shape) & ~blank[rows]
        if len(clashes := rows[differ.any(1)]):
            sheet, row = self.sheet, clashes[0]
            first = rows[nodes == self.of_row[row]][0]
            where = sheet.at(first) if sheet.parts else f"row {sheet.rows[first]}"
            sheet.refuse(
                row,
                f"node {sheet.cell(row, self.key)} has {sheet.cell(row, column)} for {sheet.name(column)}, "
                f"but {sheet.cell(first, column)} in {where}. {cure}",
            )
        return gathered


@dataclass
class Nodes(Rows):
    """Every node of the tables, numbered in the sorted order of their ids, and the ends of each edge, [2, e]."""

    pairs: np.ndarray

    @cached_property
    def linked(self) -> np.ndarray:
        """A mask [n] of the nodes that have an edge."""
        linked = np.zeros(len(self), bool)
        linked[self.pairs] = True
        return linked


def read_ids(sheet: Sheet, column: int, prefix: str = "", legacy: bool = False) -> Column:
    """A column of ids as text, each after `prefix`."""
    if sheet.columns[column].null_count:
        row = int(filled(sheet.columns[column]).argmin())
        sheet.refuse(row, f"{sheet.name(column)} is blank. Give the node's id, or delete the row.")
    ids = sheet.text(column) if legacy else whole_ids(sheet.text(column))
    return pc.binary_join_element_wise(prefix, ids, "") if prefix else ids


def number_nodes(nodes: Sheet, key: int, edges: Sheet) -> Nodes:
    """One pass over the ids of the table of nodes and of the `edges`' two ends."""
    codes, ids = _numbered(nodes.text(key), edges.columns)
    found = Nodes(nodes, key, ids.to_numpy(False), codes[: len(nodes)], codes[len(nodes) :].reshape(2, len(edges)))
    if (broken := pc.index(pc.match_substring(ids, "\n"), True).as_py()) >= 0:
        place = int((codes == broken).argmax())
        sheet, row = (nodes, place) if place < len(nodes) else (edges, (place - len(nodes)) % len(edges))
        sheet.refuse(row, "an id holds a line break. Look for a stray quote.")
    if len(edges):
        _refuse_no_match(found, edges)
    if not found.linked[last := found.of_row[-1]] and folded(found.ids[last]) in TOTALS:
        nodes.refuse(-1, "this looks like a row of totals, not a node. Delete it.")
    return found


def _numbered(listed: Column, ends: list[Column]) -> tuple[np.ndarray, pa.Array]:
    """The number of each id, and the distinct ids as text. Whole numbers are quicker to tell apart than their texts."""
    if not (pa.types.is_integer(ends[0].type) and (whole := _as_whole_numbers(listed))):
        texts = [chunk for cells in (listed, *ends) for chunk in cells.cast(pa.string()).chunks]
        return in_order(*encoded(pa.chunked_array(texts, pa.string())))
    parts = [chunk.to_numpy() for cells in (whole, *ends) for chunk in cells.chunks if len(chunk)]
    if min(map(np.min, parts)) < 0 or (largest := max(map(np.max, parts))) > sum(map(len, parts)):
        codes, distinct = pd.factorize(np.concatenate(parts))
        return in_order(codes, pa.array(distinct).cast(pa.string()))
    used = np.zeros(largest + 1, bool)  # Small ones need no hashing.
    for part in parts:
        used[part] = True
    numbers = used.cumsum(dtype=np.int32) - 1
    return np.concatenate([numbers.take(part) for part in parts]), pa.array(np.flatnonzero(used)).cast(pa.string())


def _as_whole_numbers(ids: Column) -> Column | None:
    """`None` unless each is written as a number would be, unlike 007."""
    with suppress(pa.ArrowInvalid):
        numbers = ids.cast(pa.int64())
        return numbers if numbers.cast(pa.string()).equals(ids) else None
    return None


def _refuse_no_match(nodes: Nodes, edges: Sheet) -> None:
    sheet, linked = nodes.sheet, nodes.linked
    if not (linked & nodes.listed).any():
        sheet.refuse(
            0,
            f"neither {sheet.cell(0, nodes.key)} nor any other id in {sheet.name(nodes.key)} is in {edges.title}, "
            f"whose ids are like {edges.cell(0, 0)}. Ids are compared as text: spell them alike, or name "
            "their columns with --id, --source and --target.",
        )


def note_strays(nodes: Nodes, edges: Sheet, has_table: np.ndarray) -> None:
    """Say which ids are in one table only. `has_table` marks the nodes [n] of the kinds that any table lists."""
    sheet, linked, unlisted = nodes.sheet, nodes.linked, has_table & ~nodes.listed
    if count := (nodes.listed & ~linked).sum():
        row = int(linked[nodes.of_row].argmin())
        first = f"{sheet.at(row)}: {sheet.cell(row, nodes.key)}"
        sheet.notes.append(f"{first} is not in {edges.title}; kept {counted(count, 'such node')}, without edges.")
    if count := unlisted.sum():
        row, end = divmod(int(unlisted[nodes.pairs].T.argmax()), 2)
        first = f"{edges.at(row)}: {edges.cell(row, end)}"
        edges.notes.append(f"{first} is not in {sheet.title}; kept {counted(count, 'such node')}, unlabelled.")
