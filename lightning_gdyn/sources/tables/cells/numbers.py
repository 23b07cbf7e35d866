"""Numbers as people write them."""

import contextlib
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gdyn.sources.tables.cells.sheet import Column, Sheet, as_text, encoded, filled, folded, matches, nulled

# As pandas, a spreadsheet and `numpy.savetxt` write a whole number that was stored as a float.
WHOLE_FLOAT = r"^-?\d+([.,]0+|\.\d{15,}e\+\d\d)$"
# These are nobody's name, as `NA`, `None` and `-` may be.
UNKNOWN = r"n/a|<na>|\\n|\?|#(n/a|div/0!|value!|ref!|num!|name\?|null!)"
GAP = re.compile(rf"na|nan|null|none|[-–—.]|{UNKNOWN}")
# By decimal mark. The other mark, a space or an apostrophe may part the thousands.
NUMBER = {
    mark: rf"^[-+]?((\d+|[1-9]\d{{0,2}}([{other} ']\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"
    for mark, other in (".,", ",.")
}
# A column of numbers with a few words in it is a mistake; with more words than this share, it is something else.
STRAY_WORDS = 0.25
CURRENCY = (
    r"((US|[ACR]|AU|CA|HK|NZ)?\p{Sc}|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|BRL|SEK|NOK|DKK|PLN|kr\.?|zł|Rs\.?|円|元)"
)


class Numbers(NamedTuple):
    """A column's values [rows], NaN for a gap or a word; a mask [rows] of the words; and its decimal mark."""

    values: np.ndarray
    words: np.ndarray
    mark: str = "."


def gaps(text: Column) -> np.ndarray:
    """A mask of the cells that say `NA`, `-` or the like."""
    return matches(text, f"(?i)^({GAP.pattern})$")


def is_gap(cell: str) -> bool:
    return bool(GAP.fullmatch(folded(cell)))


def is_number(cell: str) -> bool:
    return any(re.match(pattern, cell) for pattern in NUMBER.values())


def read_numbers(sheet: Sheet, column: int, decimal: str | None = None, currencies: bool = True) -> Numbers:
    """A column as numbers.

    Args:
        sheet: The table.
        column: Its column.
        decimal: The decimal mark, if neither the sheet nor the cells show it.
        currencies: Whether to read the names and rarer signs of currencies, and (1.5) and 1.5- as −1.5.
    """
    cells, decimal = sheet.columns[column], sheet.decimal or decimal
    if cells.type != pa.string() or decimal != ",":
        with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return Numbers(cells.cast(pa.float64(), safe=False).to_numpy(), np.zeros(len(cells), bool))
    codes, distinct = encoded(sheet.text(column))
    written = pa.chunked_array([distinct, pa.nulls(1, pa.string())])
    text = _plain(written, currencies)
    fits = {mark: matches(text, pattern) for mark, pattern in NUMBER.items()}
    counts = {mark: fits[mark][codes].sum() for mark in NUMBER}
    mark = max(NUMBER, key=lambda mark: (counts[mark], mark == (decimal or ".")))
    if not decimal and counts["."] == counts[","]:
        # Dollars, pounds and yen are written with a decimal point.
        unclear = (fits[mark] & matches(text, ",") & ~matches(written, "^[-(]?[$£¥]"))[codes]
        if unclear.any():
            sheet.refuse(
                unclear.argmax(),
                f"the comma in {sheet.cell(unclear.argmax(), column)} ({sheet.name(column)}) may mark decimals or "
                "thousands. Give the decimal mark: --decimal , or --decimal .",
            )
    words = filled(text) & ~fits[mark] & ~gaps(text)
    return Numbers(_values(text, fits[mark], mark)[codes], words[codes], mark)


def require_numbers(sheet: Sheet, column: int, values: np.ndarray, bad: np.ndarray, cure: str) -> None:
    """Refuse the first cell that is `bad` or infinite."""
    bad = bad | np.isinf(values)
    if bad.any():
        row = int(bad.argmax())
        cell = sheet.cell(row, column) if filled(sheet.columns[column])[row] else "a blank"
        sheet.refuse(row, f"{sheet.name(column)} holds numbers, and {cell} is not a usable one. {cure}")


def _plain(text: Column, currencies: bool) -> Column:
    """Without full-width digits, typographic minus signs, currency signs and per cent signs."""
    text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
    if currencies:
        text = pc.replace_substring_regex(text, r"^\((.*\d.*)\)$", r"-\1")
        text = pc.replace_substring_regex(text, r"^([\d., ']*\d[.,]\d+)-$", r"-\1")
        text = pc.replace_substring_regex(text, rf"^(-?){CURRENCY} ?(-?\d)", r"\1\4")
        text = pc.replace_substring_regex(text, rf"(\d) ?{CURRENCY}$", r"\1")
    return pc.replace_substring_regex(text, r"[$€£¥] ?| ?[$€£¥%]$", "")


def _values(text: Column, fits: np.ndarray, mark: str) -> np.ndarray:
    digits = pc.replace_substring_regex(nulled(text, ~fits), rf"[^-+\deE{mark}]", "")
    return pc.replace_substring(digits, mark, ".").cast(pa.float64()).to_numpy()


def whole_ids(text: Column) -> Column:
    """`2.0` is `2`, where a whole column is written so."""
    if not len(text) or not matches(text[:1], WHOLE_FLOAT)[0] or not matches(text, WHOLE_FLOAT).all():
        return text
    if not matches(text, "e").any():
        return pc.replace_substring_regex(text, r"[.,]0+$", "")
    return as_text(pc.replace_substring(text, ",", ".").cast(pa.float64()))
