"""Writing tables of results."""

import re
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.files import replacing

if TYPE_CHECKING:
    import pandas as pd

WORKBOOKS = (".xls", ".xlsx", ".xlsm", ".xlsb", ".ods", ".numbers")
# A spreadsheet runs a cell that starts so, unless the whole cell is a plain number.
FORMULA_START = r"(?:\s*[=+\-@]|[\t\r])"
FORMULA = re.compile(rf"(?![+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?\Z){FORMULA_START}")


def check_output(path: str | PathLike, inputs: Iterable[str | PathLike] = ()) -> None:
    """Refuse, before any work is done, an output that is a folder, a workbook or one of the inputs."""
    target = Path(path)
    require(target.suffix.lower() not in WORKBOOKS, f"{path} names a workbook, which gdyn cannot write. Use .csv.")
    require(not target.is_dir(), f"{path} is a folder; name a file to write.")
    for source in map(Path, inputs):
        require(
            not (target.exists() and source.exists() and target.samefile(source)),
            f"{path} is an input; write to another file.",
        )


def write_table(table: "pd.DataFrame", path: str | PathLike) -> None:
    """Write atomically: Parquet exactly; else CSV or TSV, with a `'` before text that looks like a formula."""
    suffixes = [suffix.lower() for suffix in Path(path).suffixes]
    try:
        with replacing(Path(path)) as draft:
            if suffixes[-1:] == [".parquet"]:
                table.to_parquet(draft, index=False)
                return
            text = dict(table.select_dtypes(exclude=["number", "bool"]).astype("string[pyarrow]").items())
            risky = [name for name in text if text[name].str.match(FORMULA_START).any()]
            safe = table.assign(**{name: text[name].map(_inert, na_action="ignore") for name in risky})
            # Python 3.11 quotes a carriage return only where it is part of the line end.
            returns = any(cells.str.contains("\r", regex=False).any() for cells in text.values())
            separator, ending = "\t" if ".tsv" in suffixes else ",", "\r\n" if returns else "\n"
            safe.rename(columns=_inert).to_csv(draft, index=False, sep=separator, lineterminator=ending)
    except OSError as error:
        raise GdynError(f"Cannot write {path} ({error.strerror}). Choose another file.") from error


def as_lines(table: "pd.DataFrame") -> str:
    """For a terminal, where a user's control characters must stay text."""

    def cell(value: object) -> str:
        text = f"{value:.4g}" if isinstance(value, float) else str(value)
        return text if text.isprintable() else repr(text)

    return table.map(cell).to_string(index=False, max_colwidth=60)


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell
