"""Writing results: text and tables."""

import re
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from lightning_gdyn.errors import require
from lightning_gdyn.files import replacing, writing
from lightning_gdyn.runtime.folders import check_folder
from lightning_gdyn.runtime.progress import step

if TYPE_CHECKING:
    import pandas as pd

WORKBOOKS = (".xls", ".xlsx", ".xlsm", ".xlsb", ".ods", ".numbers")
# A spreadsheet runs a cell that starts so, unless the whole cell is a plain number.
FORMULA_START = r"(?:\s*[=+\-@]|[\t\r])"
FORMULA = re.compile(rf"(?![+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?\Z){FORMULA_START}")


def check_output(path: str | PathLike, inputs: Iterable[str | PathLike] = ()) -> None:
    """Refuse, before any work is done, an output that is a folder, a workbook or an input, or cannot be written."""
    target = Path(path)
    require(target.suffix.lower() not in WORKBOOKS, f"{path} names a workbook, which gdyn cannot write. Use .csv.")
    check_folder(target.parent, shown=path)
    with writing(path):
        if not target.exists():
            return
    require(target.is_file(), f"{path} is a {'folder' if target.is_dir() else 'device'}; name a file to write.")
    for source in map(Path, inputs):
        require(not (source.exists() and target.samefile(source)), f"{path} is an input; write to another file.")


def write_text(path: str | PathLike, text: str) -> None:
    """Write atomically, in UTF-8."""
    with replacing(Path(path)) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace")


@step("Writing the table")
def write_table(table: pd.DataFrame, path: str | PathLike) -> None:
    """Write atomically: Parquet exactly; else CSV or TSV, with a `'` before text that looks like a formula."""
    suffixes = [suffix.lower() for suffix in Path(path).suffixes]
    with replacing(Path(path)) as draft:
        if suffixes[-1:] == [".parquet"]:
            table.to_parquet(draft, index=False)
            return
        text = dict(table.select_dtypes(exclude=["number", "bool"]).astype("string[pyarrow]").items())
        risky = [name for name in text if text[name].str.match(FORMULA_START).any()]
        safe = table.assign(**{name: text[name].map(_inert, na_action="ignore") for name in risky})
        separator = "\t" if ".tsv" in suffixes else ","
        safe.rename(columns=_inert).to_csv(draft, index=False, sep=separator, lineterminator="\n")


def as_lines(table: pd.DataFrame) -> str:
    """For a terminal, where a user's control characters must stay text."""

    def cell(value: object) -> str:
        text = f"{value:.4g}" if isinstance(value, float) else str(value)
        return text if text.isprintable() else repr(text)

    return table.map(cell).to_string(index=False, max_colwidth=60)


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell
