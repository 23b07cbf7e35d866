"""Groups of a grid's points, each of which gets a winner of its own, and their short names."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from lightning_gdyn.errors import require
from lightning_gdyn.settings import PACKAGE, Configurable, class_path, describe
from lightning_gdyn.sources import Dataset
from lightning_gdyn.workflows.sweep.grid import Point

# A model that wraps another, through one of these arguments, is named after both.
WRAPPED = ("backbone", "network")

Spelling = Callable[[str], str]


def group_points(points: list[Point], by: str | Sequence[str] | None) -> dict[str, list[int]]:
    """The numbers of the points in each group, by its name. Points that have the same class at a key are alike."""
    keys = [key.replace(".init_args", "") for key in ([by] if isinstance(by, str) else by or ())]
    known = dict.fromkeys(key for point in points for key in point.settings)
    for key in keys:
        require(key in known, f"Cannot group by {key}, which is not among the grid's keys ({', '.join(known)}).")

    def name(point: Point, spell: Spelling) -> str:
        return ", ".join(_name_at(point, key, spell) for key in keys if key in point.settings) or "others" * bool(keys)

    groups: dict[tuple[str, str], list[int]] = {}
    for number, point in enumerate(points):
        groups.setdefault((name(point, _short), name(point, str)), []).append(number)
    # Classes that share a name, such as our GCN and PyG's, are told apart by their import paths.
    counts = Counter(short for short, _ in groups)
    return {short if counts[short] == 1 else full: members for (short, full), members in groups.items()}


def distinctive_settings(point: Point, others: list[Point]) -> str:
    """The settings in which `point` differs from some of the `others`, as in `hops=4, step_size=0.5`."""
    own, theirs = _leaves(point.settings), [_leaves(other.settings) for other in others]
    differing = {key: value for key, value in own.items() if any(each.get(key, ...) != value for each in theirs)}
    return ", ".join(f"{key.rpartition('.')[2]}={cell(value)}" for key, value in differing.items())


def cell(value: Any) -> Any:
    """A described setting as a number or a line of text."""
    if isinstance(value, dict) and "class_path" in value:
        arguments = ", ".join(f"{name}={cell(item)}" for name, item in value.get("init_args", {}).items())
        return f"{value['class_path'].rpartition('.')[2]}({arguments})"
    return value if isinstance(value, int | float | str) else json.dumps(value)


def _name_at(point: Point, key: str, spell: Spelling) -> str:
    section, *path = key.split(".")
    value = getattr(point, section)
    for name in path:
        value = value.init_args.get(name) if isinstance(value, Configurable) else None
    if isinstance(value, Configurable):
        return _class_name(value, spell)
    given = point.settings[key]
    return given if isinstance(given, str) else f"{key.rpartition('.')[2]}={cell(given)}"


def _class_name(value: Any, spell: Spelling) -> str:
    """An object's class, with the network that it wraps and any parts of the user's own."""
    if isinstance(value, Dataset):
        return value.title
    if not isinstance(value, Configurable):
        return spell(describe(value, lambda each: class_path(type(each))))
    wrapped = [value.init_args[name] for name in WRAPPED if value.init_args.get(name) is not None]
    others = [item for name, item in value.init_args.items() if name not in WRAPPED]
    parts = ", ".join(_class_name(part, spell) for part in (*wrapped, *_plugins(others)))
    return spell(class_path(type(value))) + (f"({parts})" if parts else "")


def _plugins(value: Any) -> list[Configurable]:
    """The objects of the user's own classes in some settings, at any depth."""
    if isinstance(value, list | tuple):
        return [plugin for item in value for plugin in _plugins(item)]
    if not isinstance(value, Configurable):
        return []
    return _plugins(list(value.init_args.values())) if class_path(type(value)).startswith(f"{PACKAGE}.") else [value]


def _short(path: str) -> str:
    return path.rpartition(".")[2]


def _leaves(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Settings by dotted key, with a class as its name and its arguments under it."""
    leaves = {}
    for key, value in settings.items():
        if isinstance(value, dict) and "class_path" in value:
            leaves[prefix + key] = value["class_path"].rpartition(".")[2]
            leaves |= _leaves(value.get("init_args", {}), f"{prefix}{key}.")
        else:
            leaves[prefix + key] = value
    return leaves
