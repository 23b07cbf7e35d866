"""Which columns may be features: not those that say how the table was made."""

import numpy as np

from lightning_gdyn.sources.tables.cells.names import PARTS
from lightning_gdyn.sources.tables.cells.sheet import name_words
from lightning_gdyn.sources.tables.encode.features import Category, Feature, Number
from lightning_gdyn.sources.tables.encode.nodes import Rows
from lightning_gdyn.sources.tables.encode.selection import features_of, is_constant, keys_of
from lightning_gdyn.sources.tables.encode.values import Values
from lightning_gdyn.sources.tables.infer.columns import guess_kind
from lightning_gdyn.sources.tables.options import Options, Reading, settled

COLUMN_OPTIONS = ("skip", "keep", "categorical", "text")
ID_WORDS = {"id", "idx", "row", "rownum", "key", "serial", "seq", "uid", "no", "nr", "number", "ref", "phone", "isbn"}
ID_WORDS |= {"hash", "uuid", "guid", "pk"}
# So many numbers that all differ and are evenly spaced are a counter, unless their name is that of a measure.
COUNTER_LENGTH = 50
MEASURE_WORDS = {"rank", "ranking", "place", "position", "percentile", "score", "age", "year", "day", "time"}
# A column called `valid` or `is_dev` is a mask only beside one that has a word of these.
MASK_WORDS = {"mask", "train", "val", "test", "labelled", "labeled"}


def infer_kinds(rows: Rows, columns: list[int], options: Options, recorded: list[Reading]) -> dict[int, Reading]:
    """Each column's "kind" and settings, or why it is "skipped". Those not yet `recorded` are inferred."""
    sheet, kinds = rows.sheet, dict[int, Reading]()
    skip, keep, categorical, text = ({*sheet.find_all(getattr(options, name), f"--{name}")} for name in COLUMN_OPTIONS)
    masks, by_name = named_as_masks(sheet.names), {kind["column"]: kind for kind in recorded}
    for column in columns:
        if column in skip:
            kinds[column] = {"skipped": "as asked"}
        elif sheet.columns[column].null_count == len(sheet):
            kinds[column] = {"skipped": "empty"}
        elif column in text or column in categorical:
            kinds[column] = {"kind": "text" if column in text else "category"}
        elif sheet.names and not sheet.names[column] and column not in keep:
            kinds[column] = {"skipped": "unnamed"}
        else:
            evidence = rows, column, options.day_first, None if column in keep else masks
            kinds[column] = settled(by_name, sheet.choice(column), _kind, *evidence)
    recorded[:] = ({"column": name} | kind for name, kind in by_name.items())
    return kinds


def _kind(rows: Rows, column: int, day_first: bool | None, masks: set[str] | None) -> Reading:
    """`masks` is `None` for a column that is to be kept whatever it looks like."""
    kind = guess_kind(rows, column, day_first)
    if "kind" in kind and masks is not None:
        feature, values = features_of(rows, column, kind)[0]
        if (reason := _bookkeeping(feature, values, masks)) and not is_constant(keys_of(values)[rows.listed]):
            return {"skipped": f"{reason}; --keep overrides this"}
    return kind


def named_as_masks(names: list[str]) -> set[str]:
    """Those like `train_mask`, `is_test` or `val`."""
    words = {name: set(name_words(name)) - {"is", "in", "set"} for name in names}
    masks = {name for name in names if words[name] and words[name] <= MASK_WORDS | PARTS.keys()}
    return masks if any(words[name] & MASK_WORDS for name in masks) else set()


def _bookkeeping(feature: Feature, values: Values, masks: set[str]) -> str | None:
    """Masks, splits, row numbers and further ids say how the table was made, and nothing of the node."""
    if type(feature) is Category and set(values.names) <= PARTS.keys():
        return "a split"
    if type(feature) is not Number:
        return None
    numbers = values.by_node[~np.isnan(values.by_node)]
    distinct = np.unique(numbers)
    if len(distinct) <= 2:
        return "a mask" if feature.name in masks else None
    if len(distinct) < len(numbers):
        return None
    words, steps = name_words(feature.name), np.diff(distinct)
    is_counter = (
        len(distinct) >= COUNTER_LENGTH and np.ptp(steps) <= 0.01 * steps[0] and MEASURE_WORDS.isdisjoint(words)
    )
    has_id_name = words and (words[-1] in ID_WORDS or words[0] in ("id", "unnamed") or {*words} <= {"node", "index"})
    return "numbers like ids" if is_counter or (has_id_name and not (distinct % 1).any()) else None
