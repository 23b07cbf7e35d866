"""The role of each column in a table of edges."""

from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

import numpy as np

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.sources.tables.cells.sheet import Sheet, is_position, listed
from lightning_gdyn.sources.tables.encode.events import EachRow, EdgeTable
from lightning_gdyn.sources.tables.infer.columns import guess_kind
from lightning_gdyn.sources.tables.infer.roles import find_weight
from lightning_gdyn.sources.tables.infer.selection import COLUMN_OPTIONS, infer_kinds
from lightning_gdyn.sources.tables.options import Choice, Options, Reading, pieces, settled

ROLES = ("source", "target", "weight", "edge_type", "edge_time")
# A column's kind is guessed from at most about so many rows.
SAMPLE = 100_000


@dataclass
class EdgeSheet:
    """A table of edges while it is read.

    Attributes:
        name: The name of its relation. It is blank for an only table.
        sheet: Its cells.
        options: The user's options, as they apply to this table.
        reading: Its part of the reading.
        former: How it was read for an earlier fit.
        ends: The columns of its ends, once they are known.
    """

    name: str
    sheet: Sheet
    options: Options
    reading: Reading
    former: EdgeTable | None
    ends: tuple[int, int] = (0, 1)

    def table(self, prefixes: list[str], kinds: list[int], describes: bool) -> EdgeTable:
        """Its columns' roles. The others are read as they were formerly, or else as they seem to be."""
        sheet, options, former = self.sheet, self.options, self.former
        weight = settled(self.reading, "weight", find_weight, sheet, options.weight)
        choices: dict[str, Choice] = {"weight": None if former and options.weight is None else weight}
        choices |= {"edge_type": options.edge_type, "edge_time": options.edge_time}
        roles = {role: sheet.find(choice, f"--{role}") for role, choice in choices.items() if choice is not None}
        roles |= {"source": self.ends[0], "target": self.ends[1]}
        names: dict[str, Any] = {role: sheet.choice(column) for role, column in roles.items()}
        table = EdgeTable(self.name, **names, prefixes=prefixes, kinds=kinds)
        if former:
            return replace(table, columns=former.columns, units=former.units)
        if describes and options.version > 2 and len(sheet):
            return replace(table, columns=self._columns(roles))
        return replace(table, edge_time=None)

    def _columns(self, roles: dict[str, int]) -> list[Reading]:
        """Numbers, dates and categories. A column that cannot be read is skipped, since the graph does without it."""
        rows = np.arange(0, len(self.sheet), len(self.sheet) // SAMPLE + 1)
        sheet = replace(self.sheet, columns=[cells.take(rows) for cells in self.sheet.columns], notes=[])
        sheet.rows, found = sheet.rows[rows], []
        own: dict[str, Any] = {name: _named_in([sheet], getattr(self.options, name)) for name in COLUMN_OPTIONS}
        options, recorded = replace(self.options, **own), self.reading.setdefault("edge_columns", [])
        for column in sorted(set(range(len(sheet.columns))) - {*roles.values()}):
            try:
                kind = infer_kinds(EachRow(sheet), [column], options, recorded)[column]
            except GdynError as error:
                self.sheet.notes.append(f"{sheet.name(column)} is skipped. {error}")
                continue
            if kind.get("kind") in ("number", "code", "date", "category") and len(sheet.columns[column].unique()) > 1:
                found.append({"column": sheet.choice(column)} | kind)
        if (time := roles.get("edge_time")) is not None:
            kind = settled(self.reading, "edge_time", guess_kind, EachRow(sheet), time, options.day_first)
            is_time = kind.get("kind") in ("number", "code", "date")
            require(
                is_time, f"--edge_time needs numbers or dates, and {sheet.name(time)} of {sheet.title} has neither."
            )
            found.append({"column": sheet.choice(time)} | kind | {"kind": kind["kind"].replace("code", "number")})
        return found


def edge_sheets(
    sheets: dict[str, Sheet], options: Options, reading: Reading, formers: list[EdgeTable] | None
) -> list[EdgeSheet]:
    """Among several tables, an option such as `--source payer,user` gives each the first of its names that it has."""
    pairs = list(zip(sheets.items(), formers or repeat(None), strict=False))
    if len(sheets) == 1:
        return [EdgeSheet("", sheet, options, reading, former) for (_, sheet), former in pairs]
    for role in ROLES if not formers else ():
        lacking = [
            name
            for name in pieces(getattr(options, role))
            if all(each.lookup(name) is None for each in sheets.values())
        ]
        require(not lacking, f"No table of edges has a column {listed(lacking)}. Give --{role} another.")
    found = []
    for (name, sheet), former in pairs:
        own: dict[str, Any] = {
            role: getattr(former, role)
            if former
            else next((each for each in pieces(getattr(options, role)) if sheet.lookup(each) is not None), None)
            for role in ROLES
        }
        part = reading.setdefault("relations", {}).setdefault(name, {})
        found.append(EdgeSheet(former.name if former else name, sheet, replace(options, **own), part, former))
    return found


def for_nodes(options: Options, nodes: Sheet, edges: list[Sheet]) -> Options:
    """The options without the columns that only the edges have."""
    lists: dict[str, Any] = {name: getattr(options, name) for name in COLUMN_OPTIONS}
    for name, choices in lists.items():
        lists[name] = [each for each in choices if nodes.lookup(each) is not None or not _named_in(edges, [each])]
    return replace(options, **lists)


def _named_in(sheets: list[Sheet], choices: list[str | int]) -> list[str | int]:
    """The `choices` that name a column of these `sheets`. A number always means a column of the nodes."""
    return [each for each in choices if not is_position(each) and any(one.lookup(each) is not None for one in sheets)]
