"""Dates and times as people write them."""

import contextlib
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from lightning_gdyn.errors import GdynError
from lightning_gdyn.sources.tables.cells.numbers import STRAY_WORDS, gaps
from lightning_gdyn.sources.tables.cells.sheet import Column, Sheet, counted, filled, matches

MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DAY, YEAR, CLOCK = r"\d\d?(st|nd|rd|th|\.)?", r"\d\d(\d\d)?", r"(,? |T| at )\d\d?:\d\d.{0,24}"
YEAR_FIRST = rf"^\d{{4}}([-/.]\d\d?[-/.]\d\d?({CLOCK})?|-(0\d|1[012]))$"
# A version such as 1.2.10 is no date.
YEAR_LAST = rf"^(\d\d?[-/]\d\d?[-/]{YEAR}|\d\d?\.\d\d?\.\d{{4}}|\d\d\.\d\d\.\d\d)({CLOCK})?$"
MONTH_NAMED = (
    rf"(?i)^([a-z]{{3,9}},? )?(({DAY}[- /]?{MONTH},?[- /]?{YEAR}|{MONTH} ({DAY},? )?\d{{4}})({CLOCK})?"
    rf"|{MONTH} +{DAY}{CLOCK})$"
)
ZONES = {"-0800": "PST", "-0700": "PDT|MST", "-0600": "MDT|CST", "-0500": "CDT|EST", "-0400": "EDT"}
ZONES |= {"+0100": "CET|MEZ|BST", "+0200": "CEST|MESZ|EET", "+0300": "EEST|MSK", "+0900": "JST|KST"}
# Rarer forms, and the usual form that each is rewritten to.
REWRITES = {
    r"^(\d{4})[年년.] ?(\d\d?)[月월.] ?(\d\d?)[日일.]": r"\1-\2-\3",
    r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)": r"\1-\2-\3T\4:\5:\6",
    r"^(0\d|1[012])/((19|20)\d\d)$": r"\2-\1",
    r"(?i)^(([01]\d|2[0-3]):[0-5]\d|\d:[0-5]\d:[0-5]\d)(:[0-5]\d)?$|^1?\d(:[0-5]\d){1,2} ?[ap]m$": r"1970-01-01 \0",
    # Java and JavaScript name the zone after its offset.
    r"(\d)(?: ?(?:GMT|UTC))?([-+]\d\d:?\d\d)(?:\[.+\]| \(.+\))$|(\d) ?(?:GMT|UTC)([-+]\d\d:?\d\d)$": r"\1\2\3\4",
} | {rf"(:\d\d(?: ?[AP]M)?) (?:{names})\b": rf"\1 {offset}" for offset, names in ZONES.items()}
RARER_FORM = "|".join(f"(?:{pattern})" for pattern in REWRITES)
TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


class Dates(NamedTuple):
    """Seconds since 1970 [rows], NaN where blank; and whether the day comes first, if the column shows it."""

    seconds: np.ndarray
    day_first: bool | None


def read_dates(sheet: Sheet, column: int, day_first: bool | None, required: bool = False) -> Dates | None:
    """A column's dates, in UTC if they have no zone. `None` if it holds something else, unless they are `required`."""
    cells = sheet.columns[column]
    cells = cells if pa.types.is_temporal(cells.type) else sheet.text(column)  # A whole number is no date.
    for kind in (cells.type if pa.types.is_timestamp(cells.type) else pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return Dates(cells.cast(kind).cast(pa.int64()).to_numpy() / TICKS_PER_SECOND[kind.unit], day_first)
    text = sheet.text(column)
    for pattern, usual in REWRITES.items() if matches(text, RARER_FORM).any() else ():
        text = pc.replace_substring_regex(text, pattern, usual)
    forms = [matches(text, pattern) for pattern in (YEAR_FIRST, YEAR_LAST, MONTH_NAMED)]
    dated = np.logical_or.reduce(forms)
    if not (required or dated.any()):
        return None
    written = filled(text) & ~gaps(text)
    if not required and dated.sum() < (1 - STRAY_WORDS) * written.sum():
        return None
    if forms[1].any():
        day_first = _day_first(sheet, column, text.filter(pa.array(forms[1])), day_first)
    seconds = np.full(len(cells), np.nan)
    for rows, starts_with_day in zip(forms, (False, bool(day_first), False), strict=True):
        if rows.any():
            seconds[rows] = _parsed(text.filter(pa.array(rows)), starts_with_day)
    if not required and np.isnan(seconds).all():
        return None
    if (strays := written & np.isnan(seconds)).any():
        row = int(strays.argmax())
        sheet.notes.append(
            f"{sheet.at(row)}: {sheet.cell(row, column)} is not a date; "
            f"left {counted(strays.sum(), 'such cell')} of {sheet.name(column)} blank."
        )
    return Dates(seconds, day_first)


def _day_first(sheet: Sheet, column: int, text: Column, given: bool | None) -> bool | None:
    """A number past 12 settles the order, and so do full stops, as in 01.02.2024, and a day that is always 1."""
    parts = pc.extract_regex(text, r"^(?P<first>\d+).(?P<second>\d+)")
    first, second = (pc.struct_field(parts, name).cast(pa.int64()).to_numpy() for name in ("first", "second"))
    if (first > 12).any() != (second > 12).any():
        return bool((first > 12).any())
    if given is not None or (first == second).all():
        return given
    if matches(text, r"^\d+\.").all():
        return True
    if any((ones == 1).all() and len(np.unique(other)) > 3 for ones, other in ((first, second), (second, first))):
        sheet.notes.append(f"{sheet.title}: each date in {sheet.name(column)} is read as the first of a month.")
        return bool((first == 1).all())
    raise GdynError(
        f"{sheet.title}: dates such as {text[int((first != second).argmax())].as_py()} in {sheet.name(column)} may "
        "start with the day or the month. Give --day_first true or false, or --skip it."
    )


def _parsed(text: Column, day_first: bool) -> np.ndarray:
    """Each distinct text is parsed once: quickly in the first one's format, and one by one where that fails."""
    codes, distinct = pd.factorize(text.to_numpy())
    seconds = np.full(len(distinct), np.nan)
    with warnings.catch_warnings(action="ignore"):
        for form in (guess_datetime_format(min(distinct), dayfirst=day_first), "mixed"):
            if form and (left := np.isnan(seconds)).any():
                moments = pd.to_datetime(distinct[left], format=form, dayfirst=day_first, utc=True, errors="coerce")
                seconds[left] = (moments.tz_localize(None).to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return seconds[codes]
