"""Workbooks and SQLite databases, which hold several tables."""

import datetime
import re
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.sources.tables.cells.sheet import folded, listed
from lightning_gdyn.sources.tables.read.limits import require_room

USUAL_NAMES = {"edges": ("edges", "edge", "links"), "nodes": ("nodes", "node", "vertices")}
# A sheet is read as a rectangle. Past this many cells, one in a hundred of them must be filled.
LARGE_SHEET, LEAST_FILLED = 2_000_000, 0.01
FILLED_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*(?<!/)>')
XML_INDEXES = ("workbook.xml", "_rels/workbook.xml.rels")
# What a cell takes while it is a Python object.
BYTES_PER_CELL = 100


def pick(path: Path, names: list[str], part: str | None, role: str, others: list[str]) -> str:
    """Of `names`, the one that `part` says, or the usual one for the edges or nodes; else the first of the `others`."""
    for wanted in (part,) if part else USUAL_NAMES[role]:
        if found := [name for name in names if name == wanted] or [n for n in names if folded(n) == folded(wanted)]:
            return found[0]
    if others and not part:
        return others[0]
    raise GdynError(
        f"{path.name} has no table called {part or role}. It has {listed(names, 12) or 'none'}: "
        f"name one, as in --{role} {path.name}:NAME, or give another file."
    )


def read_database(path: Path, part: str | None, role: str, by_name: bool) -> tuple[pd.DataFrame, str, list[str]]:
    """A table or view, its name, and the names of all. Unless it must be found `by_name`, an only table serves."""
    path.stat()  # SQLite does not say why it cannot open a file.
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
        listing = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
        names = [name for (name,) in database.execute(listing)]
        name = pick(path, names, part, role, [] if by_name or len(names) > 1 else names)
        quoted = '"' + name.replace('"', '""') + '"'
        (rows,) = database.execute(f"SELECT count(*) FROM {quoted}").fetchone()
        cursor = database.execute(f"SELECT * FROM {quoted}")
        columns = [column[0] for column in cursor.description]
        require_room(BYTES_PER_CELL * rows * len(columns), path.name)
        return pd.DataFrame(cursor.fetchall(), columns=columns, dtype=object), name, names


def read_workbook(
    path: Path, part: str | None, role: str, by_name: bool, as_seen: bool
) -> tuple[pd.DataFrame, str, list[str]]:
    """A sheet as the text that its CSV would hold, its name, and the names of all.

    Read `as_seen`, a hidden sheet is used only if `part` names it, and a cell that spans rows counts in each of them.
    """
    path.stat()
    with CalamineWorkbook.from_path(path) as book:
        usable = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        names = [
            each.name for each in book.sheets_metadata if part or not as_seen or (each.typ, each.visible) == usable
        ]
        name = pick(path, names, part or (None if as_seen else _as_before(names, role)), role, [] if by_name else names)
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            _refuse_stray_cells(path, name)
        merges = as_seen and path.suffix.lower() != ".ods"
        sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    require_room(BYTES_PER_CELL * sheet.total_height * sheet.total_width, path.name)
    frame = pd.DataFrame([[*map(_text, row)] for row in sheet.to_python(skip_empty_area=False)], dtype=object)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        if top < len(frame) and left < frame.shape[1]:
            frame.iloc[top : bottom + 1, left] = frame.iat[top, left]
    return frame.dropna(axis="columns", how="all"), name, names


def _as_before(names: list[str], role: str) -> str:
    """The sheet that stored runs were read from."""
    return next((name for name in names if folded(name) in (role, role[:-1])), names[0])


def _text(cell: Any) -> str | None:
    if type(cell) is datetime.date:
        cell = datetime.datetime.combine(cell, datetime.time())
    return None if cell == "" else str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def _refuse_stray_cells(path: Path, name: str) -> None:
    """calamine would first allocate the whole rectangle, so this looks at the sheet's own XML."""
    with zipfile.ZipFile(path) as archive:
        sheets, links = (ElementTree.fromstring(archive.read(f"xl/{each}")) for each in XML_INDEXES)
        sheet = next(each for each in sheets.iterfind(".//{*}sheet") if each.get("name") == name)
        link = next(value for key, value in sheet.items() if key.endswith("}id"))
        target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
        part = archive.getinfo(target[1:] if target.startswith("/") else f"xl/{target}")
        require_room(3 * part.file_size, path.name)
        xml = archive.read(part)
    if not (cells := FILLED_CELL.findall(xml)):
        return
    widest, lowest = max(cells, key=lambda cell: (len(cell[0]), cell[0])), cells[-1]
    width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(widest[0])))
    places = " and ".join(dict.fromkeys(b"".join(cell).decode() for cell in (widest, lowest)))
    require(
        width * int(lowest[1]) <= max(LARGE_SHEET, len(cells) / LEAST_FILLED),
        f"{path.name}: the sheet {name} is nearly empty, but reaches as far as {places}. Delete the stray cells.",
    )
