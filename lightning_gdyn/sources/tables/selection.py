"""Which columns become features, and why the others do not."""

from collections import defaultdict

import numpy as np

from lightning_gdyn.sources.tables import values as read
from lightning_gdyn.sources.tables.columns import Found, guess_features
from lightning_gdyn.sources.tables.features import Category, Feature, Number, Text
from lightning_gdyn.sources.tables.nodes import Rows
from lightning_gdyn.sources.tables.options import Options
from lightning_gdyn.sources.tables.sheet import folded, listed, name_words
from lightning_gdyn.sources.tables.values import Values

PARTS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "dev": 1, "test": 2, "testing": 2}
KIND_NAMES = {"number": "numeric", "category": "categorical", "text": "text", "vector": "vector"}
ID_WORDS = {"id", "idx", "row", "rownum", "key", "serial", "seq", "uid", "no", "nr", "number", "ref", "phone", "isbn"}
ID_WORDS |= {"hash", "uuid", "guid", "pk"}
# So many numbers that all differ and are evenly spaced are a counter, unless their name is that of a measure.
COUNTER_LENGTH = 50
MEASURE_WORDS = {"rank", "ranking", "place", "position", "percentile", "score", "age", "year", "day", "time"}
# A column called `valid` or `is_dev` is a mask only beside one that has a word of these.
MASK_WORDS = {"mask", "train", "val", "test", "labelled", "labeled"}
# A few nodes of which nothing is known, such as stray ids in the edges, are not what the labels are wanted for.
STRAY_NODES = 0.1
CHANCE = 0.01


def select_features(
    rows: Rows, columns: list[int], options: Options, labelled: np.ndarray, test: np.ndarray
) -> tuple[list[tuple[Feature, Values]], str]:
    """The features of `columns` in the order of their names, and a line that says what became of each column.

    Args:
        rows: The table of nodes.
        columns: Those that have no other role.
        options: The user's choices.
        labelled: A mask [n] of the nodes that have a label.
        test: A mask [n] of the test nodes of a split column. Whether they have a label makes no difference.
    """
    sheet = rows.sheet
    skip, keep, categorical, text = (
        set(sheet.find_all(getattr(options, option), f"--{option}"))
        for option in ("skip", "keep", "categorical", "text")
    )
    asked = keep | categorical | text
    found: dict[int, Found] = {}
    for column in columns:
        name = sheet.name(column)
        if column in skip:
            found[column] = "as asked"
        elif sheet.columns[column].null_count == len(sheet):
            found[column] = "empty"
        elif column in text:
            found[column] = [(Text(name), read.texts(rows, column))]
        elif column in categorical:
            found[column] = [(Category(name), read.categories(rows, column))]
        elif sheet.names and not sheet.names[column] and column not in keep:
            found[column] = "unnamed"
        else:
            found[column] = guess_features(rows, column, options.day_first)

    usable = {column: features[0] for column, features in found.items() if not isinstance(features, str)}
    keys = {column: _keys(values) for column, (_, values) in usable.items()}
    known, wanted = labelled & ~test, _to_predict(rows, list(keys.values()), ~labelled & ~test, test)
    masks = named_as_masks(sheet.names)
    for column, (feature, values) in usable.items():
        if _is_constant(keys[column][rows.listed]):
            found[column] = "constant"
        elif reason := (column not in asked and _bookkeeping(feature, values, masks)) or (
            column not in keep and _leak(keys[column], known, wanted)
        ):
            found[column] = f"{reason}; --keep overrides this"

    features: list[tuple[Feature, Values]] = []
    used, unused = defaultdict(list), defaultdict(list)
    for column, outcome in found.items():
        if isinstance(outcome, str):
            unused[outcome].append(sheet.name(column))
            continue
        features += outcome
        for feature, _ in outcome:
            used[KIND_NAMES[feature.kind]].append(feature.name)
    if sheet.names:
        features.sort(key=lambda pair: folded(pair[0].name))
    return features, features_line(used, unused)


def features_line(used: dict[str, list[str]], unused: dict[str, list[str]]) -> str:
    """From the columns' names by kind, and those of the skipped ones by reason."""
    parts = [f"{len(names):,} {kind} ({listed(names)})" for kind, names in used.items()] or ["none"]
    parts += [f"skipped {listed(names)} ({reason})" for reason, names in unused.items()]
    return f"Features: {'; '.join(parts)}."


def named_as_masks(names: list[str]) -> set[str]:
    """Those like `train_mask`, `is_test` or `val`."""
    words = {name: set(name_words(name)) - {"is", "in", "set"} for name in names}
    masks = {name for name in names if words[name] and words[name] <= MASK_WORDS | PARTS.keys()}
    return masks if any(words[name] & MASK_WORDS for name in masks) else set()


def _keys(values: Values) -> np.ndarray:
    """One number per node, equal for equal values and NaN for a blank."""
    return (values.by_node / np.sqrt(np.arange(values.by_node.shape[1]) + np.pi)).sum(1)


def _is_constant(keys: np.ndarray) -> bool:
    return bool((keys == keys[0]).all() or np.isnan(keys).all())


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


def _to_predict(rows: Rows, keys: list[np.ndarray], unlabelled: np.ndarray, test: np.ndarray) -> list[np.ndarray]:
    """Masks of the groups of nodes that a model will be asked about."""
    has_rows = (unlabelled & rows.listed).any()
    unlabelled = unlabelled & rows.listed if has_rows else unlabelled
    is_described = any(not np.isnan(column[unlabelled]).all() for column in keys)
    are_strays = not is_described and (not has_rows or len(keys) > 2) and unlabelled.mean() < STRAY_NODES
    counts = unlabelled.any() and not are_strays and (has_rows or not test.any())
    return [nodes for nodes, used in ((test, np.count_nonzero(test) > 2), (unlabelled, counts)) if used]


def _leak(keys: np.ndarray, known: np.ndarray, wanted: list[np.ndarray]) -> str | None:
    """A column that only tells labelled nodes apart would give a held-out score that the others never reach."""
    given = keys[known & ~np.isnan(keys)]
    share_filled = len(given) / max(int(known.sum()), 1)
    for nodes in wanted if share_filled else ():
        others = keys[nodes]
        present = others[~np.isnan(others)]
        if not len(present):
            if len(others) > 2 or share_filled == 1:
                return "blank on every node to be predicted"
        elif share_filled > 0.5 and len(present) < 0.05 * len(others):
            return "filled almost only where the label is"
        elif _is_constant(present):
            alike = np.count_nonzero(given == present[0])
            by_chance = ((alike + len(present)) / (len(given) + len(present))) ** (len(present) - 1)
            if by_chance < CHANCE or (not alike and len(present) > 2):
                return "constant on every node to be predicted"
    return None
