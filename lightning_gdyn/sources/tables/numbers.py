"""Numbers as people write them."""

import contextlib
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gdyn.sources.tables.sheet import Column, Sheet, filled, folded, nulled

# These are nobody's name, as `NA`, `None` and `-` may be.
UNKNOWN = r"n/a|<na>|\\n|\?|#(n/a|div/0!|value!|ref!|num!|name\?|null!)"
GAP = re.compile(rf"na|nan|null|none|[-–—.]|{UNKNOWN}")
# By decimal mark. The other mark, a space or an apostrophe may part the thousands.
NUMBER = {
    mark: rf"^[-+]?((\d+|[1-9]\d{{0,2}}([{other} ']\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"
    for mark, other in (".,", ",.")
}


def is_gap(cell: str) -> bool:
    return bool(GAP.fullmatch(folded(cell)))


def is_number(cell: str) -> bool:
    return any(re.match(pattern, cell) for pattern in NUMBER.values())


def read_numbers(sheet: Sheet, column: int) -> tuple[np.ndarray, np.ndarray]:
    """A column's values [rows], NaN for a gap or a word; and a mask [rows] of the words."""
    cells = sheet.columns[column]
    if cells.type != pa.string() or sheet.decimal != ",":
        with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return cells.cast(pa.float64(), safe=False).to_numpy(), np.zeros(len(cells), bool)
    text = _plain(sheet.text(column))
    fits = {mark: _matches(text, pattern) for mark, pattern in NUMBER.items()}
    values = {mark: _values(text, fits[mark], mark) for mark in NUMBER}
    mark = max(NUMBER, key=lambda mark: (fits[mark].sum(), mark == (sheet.decimal or ".")))
    if not sheet.decimal and fits["."].sum() == fits[","].sum():
        unclear = fits[mark] & _matches(text, ",")
        if unclear.any():
            sheet.refuse(
                unclear.argmax(),
                f"the comma in {sheet.cell(unclear.argmax(), column)} ({sheet.name(column)}) may mark decimals or "
                "thousands. Give the decimal mark: --decimal , or --decimal .",
            )
    return values[mark], filled(cells) & ~fits[mark] & ~_matches(text, f"(?i)^({GAP.pattern})$")


def require_numbers(sheet: Sheet, column: int, values: np.ndarray, bad: np.ndarray, cure: str) -> None:
    """Refuse the first cell that is `bad` or infinite."""
    bad = bad | np.isinf(values)
    if bad.any():
        row = int(bad.argmax())
        cell = sheet.cell(row, column) if filled(sheet.columns[column])[row] else "a blank"
        sheet.refuse(row, f"{sheet.name(column)} holds numbers, and {cell} is not a usable one. {cure}")


def _plain(text: Column) -> Column:
    """Without full-width digits, typographic minus signs, currency signs and per cent signs."""
    text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
    return pc.replace_substring_regex(text, r"[$€£¥] ?| ?[$€£¥%]$", "")


def _matches(text: Column, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy()


def _values(text: Column, fits: np.ndarray, mark: str) -> np.ndarray:
    digits = pc.replace_substring_regex(nulled(text, ~fits), rf"[^-+\deE{mark}]", "")
    return pc.replace_substring(digits, mark, ".").cast(pa.float64()).to_numpy()
