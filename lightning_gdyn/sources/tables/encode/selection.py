"""The features of the columns, less those that tell nothing of the nodes to be predicted."""

from collections import defaultdict

import numpy as np

from lightning_gdyn.errors import require
from lightning_gdyn.sources.tables.cells.sheet import folded, listed
from lightning_gdyn.sources.tables.encode.features import Category, Code, Date, Feature, Number, Text, Vector
from lightning_gdyn.sources.tables.encode.nodes import Rows
from lightning_gdyn.sources.tables.encode.values import Values
from lightning_gdyn.sources.tables.options import Options, Reading

# What a column of each kind becomes.
KINDS: dict[str, tuple[type[Feature], ...]] = {
    "number": (Number,),
    "code": (Number, Code),
    "date": (Date,),
    "vector": (Vector,),
    "category": (Category,),
    "text": (Text,),
}
KIND_NAMES = {"number": "numeric", "category": "categorical", "text": "text", "vector": "vector"}
# A few nodes of which nothing is known, such as stray ids in the edges, are not what the labels are wanted for.
STRAY_NODES = 0.1
CHANCE = 0.01


def select_features(
    rows: Rows, kinds: dict[int, Reading], options: Options, labelled: np.ndarray, test: np.ndarray, asked: np.ndarray
) -> tuple[list[tuple[Feature, Values]], str]:
    """The features in the order of their columns' names, and a line that says what became of each column.

    Args:
        rows: The table of nodes.
        kinds: For each column without another role, its "kind" and settings, or why it is "skipped".
        options: The user's choices.
        labelled: A mask [n] of the nodes that have a label.
        test: A mask [n] of the test nodes of a split column. Whether they have a label makes no difference.
        asked: A mask [n] of the nodes of the kind that is predicted.
    """
    sheet = rows.sheet
    keep = sheet.find_all(options.keep, "--keep")
    found = {column: features_of(rows, column, kind) for column, kind in kinds.items() if "kind" in kind}
    keys = {column: keys_of(features[0][1]) for column, features in found.items()}
    known, wanted = labelled & ~test, _to_predict(rows, list(keys.values()), asked & ~labelled & ~test, test)
    features: list[tuple[Feature, Values]] = []
    unused = defaultdict(list)
    for column, kind in kinds.items():
        if column not in found:
            unused[kind["skipped"]].append(sheet.name(column))
        elif is_constant(keys[column][rows.listed]):
            unused["constant"].append(sheet.name(column))
        elif column not in keep and (reason := _leak(keys[column], known, wanted)):
            unused[f"{reason}; --keep overrides this"].append(sheet.name(column))
        else:
            features += found[column]
    line = features_line([feature for feature, _ in features], unused)
    return sorted(features, key=lambda pair: folded(pair[0].name)) if sheet.names else features, line


def features_of(rows: Rows, column: int, kind: Reading) -> list[tuple[Feature, Values]]:
    """A column's features before they are fitted, each with its values."""
    name, settings = (
        rows.sheet.name(column),
        {key: value for key, value in kind.items() if key not in ("column", "kind")},
    )
    require(kind["kind"] in KINDS, f"The reading calls {name} a {kind['kind']}. Use one of {', '.join(KINDS)}.")
    features = [each(name, **settings) for each in KINDS[kind["kind"]]]
    for feature in features:
        if (column, type(feature)) not in rows.parsed:
            rows.parsed[column, type(feature)] = feature.read(rows, column)
    return [(feature, rows.parsed[column, type(feature)]) for feature in features]


def features_line(features: list[Feature], unused: dict[str, list[str]]) -> str:
    """From the features, and the names of the skipped columns by reason."""
    used = defaultdict(list)
    for feature in features:
        used[KIND_NAMES[feature.kind]].append(feature.name)
    parts = [f"{len(names):,} {kind} ({listed(names)})" for kind, names in used.items()] or ["none"]
    parts += [f"skipped {listed(names)} ({reason})" for reason, names in unused.items()]
    return f"Features: {'; '.join(parts)}."


def keys_of(values: Values) -> np.ndarray:
    """One number per node, equal for equal values and NaN for a blank."""
    return (values.by_node / np.sqrt(np.arange(values.by_node.shape[1]) + np.pi)).sum(1)


def is_constant(keys: np.ndarray) -> bool:
    return bool((keys == keys[0]).all() or np.isnan(keys).all())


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
        elif is_constant(present):
            alike = np.count_nonzero(given == present[0])
            by_chance = ((alike + len(present)) / (len(given) + len(present))) ** (len(present) - 1)
            if by_chance < CHANCE or (not alike and len(present) > 2):
                return "constant on every node to be predicted"
    return None
