"""What a file's name says: its format, its compression, the sheet or table that is meant, and what that is called."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

from lightning_gdyn.runtime.output import WORKBOOKS

# Tables by their names. That of an only table is blank.
type Named = dict[str, Any]

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zip")
DATABASES = (".db", ".sqlite", ".sqlite3", ".db3")
CONTAINERS = (*WORKBOOKS, *DATABASES)
NAMED_PART = re.compile(rf"(.+?(?:{'|'.join(map(re.escape, CONTAINERS))})):(.+)", re.IGNORECASE | re.DOTALL)


def format_of(path: Path) -> str:
    """The suffix that names a file's format, before any of compression."""
    path = Path(file_and_part(path)[0].name.lower())
    return (path.with_suffix("") if path.suffix in COMPRESSIONS else path).suffix


def file_and_part(path: Path) -> tuple[Path, str | None]:
    """`book.xlsx:Vertices` as the file and the name of its sheet or table."""
    named = NAMED_PART.fullmatch(str(path))
    return (Path(named[1]), named[2]) if named and Path(named[1]).is_file() else (path, None)


def named_tables(given: Any, role: str, names_one: bool = False) -> Named:
    """From one table, a list or a dict of them, or the names of several files with commas between.

    A file gives its table its own name. Paths become absolute, so that a checkpoint finds its tables from any folder.
    An only table has a name only if `names_one`.
    """
    if isinstance(given, str) and "," in given and not _names_one_file(given):
        given = [name.strip() for name in given.split(",")]
    if (
        isinstance(given, dict)
        and given
        and all(is_table(each) or _exists(each) or (names_one and isinstance(each, list)) for each in given.values())
    ):
        return {str(name) * (names_one or len(given) > 1): _absolute(table) for name, table in given.items()}
    are_several = isinstance(given, list | tuple) and (
        role == "nodes" or any(isinstance(each, str) or is_table(each) for each in given[:1])
    )
    tables = [_absolute(table) for table in (given if are_several else [given]) if table is not None]
    named: Named = {}
    for place, table in enumerate(tables, 1):
        name = file_and_part(table)[1] or table.name.split(".")[0] if isinstance(table, Path) else f"{role} {place}"
        named[f"{name} {place}" if name in named or not name else name] = table
    return {"": tables[0]} if len(tables) == 1 and not names_one else named


def is_table(table: Any) -> bool:
    is_frame = hasattr(table, "__arrow_c_stream__") and getattr(table, "ndim", 2) == 2
    return is_frame or isinstance(table, PathLike)


def _exists(name: Any) -> bool:
    return isinstance(name, str) and bool(Path(name).suffix) and file_and_part(Path(name).expanduser())[0].exists()


def _absolute(table: Any) -> Any:
    return Path(table).expanduser().absolute() if isinstance(table, str | PathLike) else table


def _names_one_file(name: str) -> bool:
    """The name of a file or of a sheet may hold a comma, but then no other file's name follows it."""
    file, part = file_and_part(Path(name).expanduser())
    return file.exists() and not any(_exists(each.strip()) for each in (part or "").split(",")[1:])
