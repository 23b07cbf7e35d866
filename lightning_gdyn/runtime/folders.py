"""Making run folders."""

import itertools
import re
import tempfile
from os import PathLike
from pathlib import Path

from lightning_gdyn.files import writing

DEFAULT_ROOT = "runs"


def check_folder(folder: str | PathLike, shown: object = None) -> None:
    """Refuse, before any work is done, a folder that cannot be made or written to. Nothing is left behind."""
    path = Path(folder).expanduser().absolute()
    with writing(shown or f"under {folder}"):
        nearest = next(each for each in (path, *path.parents) if each.exists())
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as probe:
            probe.write(bytes(1 << 12))


def folder_name(title: str) -> str:
    """`title` in lower case, with a dash for whatever a file system might refuse."""
    return re.sub(r"[^\w.]+", "-", title.lower())


def new_run_folder(root: str | PathLike, title: str) -> Path:
    """Make `root/title-N` for the first N that is free, even among runs that start at once."""
    check_folder(root)
    with writing(f"under {root}"):
        for number in itertools.count():
            folder = Path(root, f"{folder_name(title)}-{number}").expanduser()
            try:
                folder.mkdir(parents=True)
            except FileExistsError:
                if not folder.parent.is_dir():
                    raise
                continue
            break
    return folder
