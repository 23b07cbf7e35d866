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
# Arrow finds the columns that may hold one. It knows fewer spaces than Python does.
MAY_BE_FORMULA = r"^(?:[\pZ\pC]*[=+\-@]|[\t\r])"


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
        _write_delimited(table, draft, "\t" if ".tsv" in suffixes else ",")


def _write_delimited(table: pd.DataFrame, path: Path, separator: str) -> None:
    """Arrow writes ten times as fast as pandas. It quotes all text or none, so it quotes only if some cell needs it."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv
    from pandas.io.common import get_handle

    def holds(cells: pa.Array, pattern: str) -> bool:
        return pa.types.is_large_string(cells.type) and bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())

    def spelled(cells: pd.Series) -> pa.Array:
        if cells.dtype.kind in "iuf":
            numbers = pa.array(cells, from_pandas=True)
            is_whole = (
                cells.dtype.kind == "f" and ((cells.round() == cells) & (cells.abs() < 2**53) | cells.isna()).all()
            )
            return numbers.cast(pa.int64()) if is_whole else numbers  # A long id would get an exponent.
        text = cells.astype("string[pyarrow]")
        is_risky = holds(pa.array(text, pa.large_string()), MAY_BE_FORMULA)
        return pa.array(text.map(_inert, na_action="ignore") if is_risky else text, pa.large_string(), from_pandas=True)

    names, special = [str(_inert(name)) for name in table], f'[{separator}"\r\n]'
    columns = [spelled(cells) for _, cells in table.items()]
    options = pyarrow.csv.WriteOptions(
        delimiter=separator,
        quoting_style="needed" if any(holds(cells, special) for cells in columns) else "none",
        quoting_header="needed" if holds(pa.array(names, pa.large_string()), special) else "none",
    )
    with get_handle(path, "wb", compression="infer", is_text=False) as file:
        pyarrow.csv.write_csv(pa.table(columns, names), file.handle, options)


def as_lines(table: pd.DataFrame) -> str:
    """For a terminal, where a user's control characters must stay text."""

    def cell(value: object) -> str:
        text = f"{value:.4g}" if isinstance(value, float) else str(value)
        return text if text.isprintable() else repr(text)

    return table.map(cell).to_string(index=False, max_colwidth=60)


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell
