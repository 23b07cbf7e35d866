"""The classes' names and descriptions, and the name of the model that reads them."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from lightning_gdyn.errors import require
from lightning_gdyn.sources.tables.cells.sheet import Sheet, filled, folded, shown
from lightning_gdyn.sources.tables.options import Options
from lightning_gdyn.sources.tables.read import opening
from lightning_gdyn.sources.tables.read.header import take_header

NAME_COLUMNS = ("class", "label", "name", "topic", "category")


def text_options(text_model: str | PathLike | None, classes: Any, options: Options) -> dict[str, Any]:
    """Both options as a run saves them, so that they hold in any folder and without the table of classes."""
    require(
        text_model is not None,
        "--classes needs a model that reads the names, such as --text_model sentence-transformers/all-MiniLM-L6-v2",
    )
    require(str(text_model).strip(), "--text_model is empty. Give a model's name or folder, or drop it.")
    folder = Path(str(text_model)).expanduser()
    name = str(folder.absolute() if folder.is_dir() else text_model)
    return {"text_model": name, "classes": None if classes is None else read_classes(classes, options)}


def read_classes(classes: Any, options: Options) -> dict[str, str]:
    """Each class's description, which may be empty, by its name.

    They are given as names, in a list or with commas between; as a mapping; or as a table, in a file or a frame.
    """
    pairs: Iterable[tuple[Any, Any]]
    if isinstance(classes, str) and "," in classes and not Path(classes[:255]).is_file():
        classes = [name for name in classes.split(",") if name.strip()]
    if isinstance(classes, str | PathLike):
        path = Path(classes).expanduser()
        require(path.suffix or path.exists(), f"--classes needs two names or more, or a file, and has only {classes}.")
        sheet = opening.open_file(path, options, {}, of_nodes=True)
        if sheet.layout.get("delimiter") == " ":  # It has one column, and names of several words.
            sheet = opening.open_file(path, options, {"delimiter": "\t"}, of_nodes=True)
        pairs = _rows(sheet)
    elif isinstance(table := opening.in_memory(classes), pd.DataFrame):
        pairs = _rows(opening.from_frame(table, "the table of classes"))
    else:
        pairs = classes.items() if isinstance(classes, Mapping) else [(name, "") for name in classes]
    found, seen = {}, set()
    for name, description in ((str(name).strip(), " ".join(str(text or "").split())) for name, text in pairs):
        require(name, "--classes has a class without a name. Name it, or delete it.")
        require(folded(name) not in seen, f"--classes has {shown(name)} twice. Keep one.")
        found[name] = description
        seen.add(folded(name))
    require(len(found) >= 2, "--classes needs two names or more, with commas between or one in each row.")
    return found


def _rows(sheet: Sheet) -> list[tuple[str, str]]:
    """A class is described by the column `description`, or else by all the other cells of its row."""
    take_header(sheet, [0], lambda row: not {*NAME_COLUMNS, "description"}.isdisjoint(row), [])
    key, described = sheet.named(NAME_COLUMNS), sheet.named(["description"])
    require(
        key is not None or described,
        f"{sheet.title} needs a header that says which column names the classes, such as: name,description",
    )
    key = key or 0
    if not (named := filled(sheet.columns[key])).all():
        sheet.refuse(int(named.argmin()), "the class has no name. Name it, or delete the row.")
    others = [at for at in range(len(sheet.columns)) if at != key] if described is None else [described]
    rows = zip(*(sheet.text(at).to_pylist() for at in (key, *others)), strict=True)
    return [(name, " ".join(filter(None, cells))) for name, *cells in rows]
