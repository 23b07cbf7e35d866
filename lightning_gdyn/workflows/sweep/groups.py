"""Groups of a grid's points, each of which gets a winner of its own, and their short names."""

import json
from collections.abc import Sequence
from typing import Any

from lightning_gdyn.errors import require
from lightning_gdyn.settings import Configurable, describe
from lightning_gdyn.sources import Dataset
from lightning_gdyn.workflows.sweep.grid import Point

# A model that wraps another, through one of these arguments, is named after both.
WRAPPED = ("backbone", "network")


def group_points(points: list[Point], by: str | Sequence[str] | None) -> dict[str, list[int]]:
    """The numbers of the points in each group, by its name. Points that have the same class at a key are alike."""
    keys = [key.replace(".init_args", "") for key in ([by] if isinstance(by, str) else by or ())]
    known = dict.fromkeys(key for point in points for key in point.settings)
    for key in keys:
        require(key in known, f"Cannot group by {key}, which is not among the grid's keys ({', '.join(known)}).")
    groups: dict[str, list[int]] = {}
    for number, point in enumerate(points):
        name = ", ".join(_name_at(point, key) for key in keys if key in point.settings)
        groups.setdefault(name or ("others" if keys else ""), []).append(number)
    return groups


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


def _name_at(point: Point, key: str) -> str:
    section, *path = key.split(".")
    value = getattr(point, section)
    for name in path:
        value = value.init_args.get(name) if isinstance(value, Configurable) else None
    if isinstance(value, Configurable):
        return _class_name(value)
    given = point.settings[key]
    return given if isinstance(given, str) else f"{key.rpartition('.')[2]}={cell(given)}"


def _class_name(value: Any) -> str:
    if isinstance(value, Dataset):
        return value.title
    if not isinstance(value, Configurable):
        return str(describe(value, lambda each: type(each).__name__)).rpartition(".")[2]
    inner = [f"({_class_name(value.init_args[name])})" for name in WRAPPED if value.init_args.get(name) is not None]
    return "".join([type(value).__name__, *inner])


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
