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

# A spreadsheet runs a cell that starts so, unless the whole cell is a plain number.
FORMULA = re.compile(r"^(?![+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?\Z)(?=\s*[=+\-@]|[\t\r])")


def check_output(path: str | PathLike, inputs: Iterable[str | PathLike] = ()) -> None:
    """Refuse, before any work is done, an output that is a folder or one of the inputs."""
    target = Path(path)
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
            text = table.select_dtypes(exclude=["number", "bool"])
            safe = table.assign(**{name: text[name].map(_inert, na_action="ignore") for name in text})
            safe.rename(columns=_inert).to_csv(draft, index=False, sep="\t" if ".tsv" in suffixes else ",")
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
