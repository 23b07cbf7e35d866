"""Telling numbers, dates, vectors, categories and text apart."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gdyn.errors import GdynError
from lightning_gdyn.sources.tables.cells.dates import read_dates
from lightning_gdyn.sources.tables.cells.numbers import STRAY_WORDS, require_numbers
from lightning_gdyn.sources.tables.cells.sheet import Column, matches, name_words
from lightning_gdyn.sources.tables.encode import values as read
from lightning_gdyn.sources.tables.encode.features import Date, Number, Text, Vector
from lightning_gdyn.sources.tables.encode.nodes import Rows
from lightning_gdyn.sources.tables.encode.values import Values
from lightning_gdyn.sources.tables.options import Reading

CODE_WORDS = {"zip", "zipcode", "postcode", "postal", "plz", "fips", "code", "id", "category", "type", "group"}
FEW_CATEGORIES = 20
# Text that seldom repeats is worth keeping if this share of the cells have a word in common with another.
SHARING = 0.1
# A category's name is seldom longer.
SENTENCE_WORDS = 5
# The mean step between codes, in smallest steps. It is no simple fraction, so that rounding never decides.
HOLES = np.e
HASH = r"^[0-9a-fA-F-]{16,}$"


def guess_kind(rows: Rows, column: int, day_first: bool | None) -> Reading:
    """A column's "kind" and settings, or why it is "skipped". The values read on the way go into `rows.parsed`."""
    sheet = rows.sheet
    cells = sheet.columns[column]
    if not read.is_list(cells):
        if pa.types.is_nested(cells.type) or pa.types.is_binary(cells.type) or pa.types.is_large_binary(cells.type):
            return {"skipped": "not numbers or text"}
        if found := _numbers(rows, column):
            return found
        if dates := read_dates(sheet, column, day_first):
            rows.parsed[column, Date] = Values.of(rows, column, dates.seconds)
            return {"kind": "date", "day_first": dates.day_first}
    elif pa.types.is_nested(cells.type.value_type):
        return {"skipped": "not numbers or text"}
    vectors = read.read_vectors(cells)
    if vectors is not None and not _are_tags(vectors[~np.isnan(vectors).all(1)]):
        rows.parsed[column, Vector] = Values.of(rows, column, vectors)
        return {"kind": "vector", "length": vectors.shape[1]}
    if vectors is None and read.holds_fractions(cells):
        return {"skipped": "lists of unequal length"}
    return _categories_or_text(rows, column)


def _numbers(rows: Rows, column: int) -> Reading | None:
    sheet = rows.sheet
    cells, name = sheet.columns[column], sheet.name(column)
    if cells.type == pa.string() and pc.mean(pc.binary_length(cells)).as_py() > 30:
        return None
    found = read.numbers_or_flags(sheet, column)
    if found.words.sum() > STRAY_WORDS * (found.words | ~np.isnan(found.values)).sum():
        return None
    if found.words.any() and _are_mixed_codes(sheet.text(column), found.words, name):
        return {"kind": "category"}
    cure = f"Correct it or leave it blank, or give --categorical, --text or --skip {sheet.flag(column)}."
    require_numbers(sheet, column, found.values, found.words, cure)
    values = rows.parsed[column, Number] = Values.of(rows, column, found.values)
    are_codes = _are_codes(values.by_node[~np.isnan(values.by_node)], name)
    return {"kind": "code" if are_codes else "number", "decimal": found.mark}


def _are_mixed_codes(cells: Column, words: np.ndarray, name: str) -> bool:
    """Sizes such as 38 and XL, or postcodes such as 10001 and 60614-1234, and not numbers with a typing error."""
    words_repeat = words.sum() >= 3 * len(cells.filter(pa.array(words)).unique())
    return not CODE_WORDS.isdisjoint(name_words(name)) or (words_repeat and len(cells.unique()) <= FEW_CATEGORIES)


def _are_codes(numbers: np.ndarray, name: str) -> bool:
    """Codes repeat, and have a code's name or wide holes between them. A quantity that repeats fills its range.

    Neither sign depends on the numbers' unit or offset.
    """
    distinct, counts = np.unique(numbers, return_counts=True)
    if len(distinct) < 3 or len(numbers) < 3 * len(distinct):
        return False
    if not CODE_WORDS.isdisjoint(name_words(name)):
        return True
    central = (counts.cumsum() > 0.1 * len(numbers)) & (counts.cumsum() - counts < 0.9 * len(numbers))
    steps = np.diff(distinct[central])
    return np.mean(counts == 1) <= 0.2 and len(steps) > 1 and steps.mean() > HOLES * steps.min()


def _are_tags(vectors: np.ndarray) -> bool:
    """Lists of word numbers or tag numbers may happen to be equally long, but no list holds one twice."""
    ordered = np.sort(vectors[:, :100])
    return vectors.shape[1] > 3 and bool(((ordered % 1 == 0) & (ordered >= 0)).all() and np.diff(ordered).all())


def _categories_or_text(rows: Rows, column: int) -> Reading:
    """Text has words that recombine. Names that repeat whole are categories."""
    sheet, name = rows.sheet, rows.sheet.name(column)
    try:
        words = read.texts(rows, column)
    except GdynError:  # A node's rows disagree. Its categories must agree, and remarks on each row need not.
        cells = read.as_words(sheet, column)
        if pc.count_distinct(cells).as_py() > max(FEW_CATEGORIES, (len(cells) - cells.null_count) / 2):
            return {"skipped": "differs between a node's rows"}
        return {"kind": "category"}
    assert words.counts is not None
    codes = words.codes()[1]
    # Cells that hold the same words count as one.
    signatures = words.counts @ np.random.default_rng(0).random(len(words.names))
    counts = words.counts[np.unique(signatures, return_index=True)[1]]
    distinct, lengths = counts.shape[0], np.diff(counts.indptr)
    repeats = distinct <= len(codes) / 2
    text = Text(name).fit(words, np.arange(len(rows)))
    in_several = np.bincount(counts.indices, minlength=1)
    shared = np.count_nonzero((in_several > 1) & (in_several < distinct))
    recombines = shared > 1 and 2 * shared > len(words.names) and len(words.names) < distinct
    if repeats and lengths.mean() < SENTENCE_WORDS and not recombines and not read.is_list(sheet.columns[column]):
        return {"kind": "category"}
    is_hash = not repeats and matches(read.as_words(sheet, column), HASH).sum() >= len(codes)
    several_words = np.count_nonzero(lengths > 1) > distinct / 2 or recombines or read.is_list(sheet.columns[column])
    if text.width and not is_hash and (several_words or distinct > FEW_CATEGORIES):
        is_shared = text.columns_of(words.names) >= 0
        if np.count_nonzero((words.counts @ is_shared)[codes]) >= SHARING * len(codes):
            rows.parsed[column, Text] = words
            return {"kind": "text"}
    if distinct <= FEW_CATEGORIES and distinct < len(codes):
        return {"kind": "category"}
    return {"skipped": "names that seldom repeat"}
