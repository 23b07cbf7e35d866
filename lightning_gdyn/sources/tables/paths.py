"""What a file's name says: its format, its compression, and the sheet or table that is meant."""

import re
from pathlib import Path

from lightning_gdyn.runtime.output import WORKBOOKS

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
