"""Applying a grid's values to Python objects, as the command line's parser applies them to a config."""

import inspect
from collections.abc import Iterator
from functools import partial
from typing import Any, get_args

from torch.optim import Optimizer, lr_scheduler

from lightning_gdyn.data import GraphData
from lightning_gdyn.errors import require
from lightning_gdyn.models import GraphModel
from lightning_gdyn.settings import Configurable, describe, import_class

SECTION_CLASSES: dict[str, type] = {
    "model": GraphModel,
    "data": GraphData,
    "optimizer": Optimizer,
    "lr_scheduler": lr_scheduler.LRScheduler,
}


def changed(value: Any, settings: dict[str, Any], classes: dict[str, type] | None = None) -> Any:
    """A copy of a dict, a `Configurable` or a `partial`, with new values under dotted keys.

    Each is built once, so it never sees half of the changes. `classes` gives the base class under each key of a dict.
    """
    held = value.init_args if isinstance(value, Configurable) else getattr(value, "keywords", value)
    changes = {}
    for name in dict.fromkeys(key.partition(".")[0] for key in settings):
        inner = {key.removeprefix(f"{name}."): item for key, item in settings.items() if key.startswith(f"{name}.")}
        if name in settings:
            base = classes.get(name) if classes else _expected(type(value), name, held.get(name))
            changes[name] = _given(settings[name], base, inner, held.get(name))
        else:
            changes[name] = changed(held[name], inner)
    if isinstance(value, Configurable):
        return value.with_settings(**changes)
    return partial(value, **changes) if callable(value) else value | changes


def _given(value: Any, base: type | None, inner: dict[str, Any], replaced: Any = None) -> Any:
    """One of a grid's values, with its `inner` settings. Where a `base` is expected, it may name a class."""
    if base and isinstance(value, list):
        return [_given(item, base, {}) for item in value]
    if not (base and isinstance(value, str | type | dict)):
        return changed(value, inner) if inner else value
    if isinstance(value, dict):
        arguments = value.get("init_args", {key: item for key, item in value.items() if key != "class_path"})
        value, inner = value.get("class_path", type(replaced) if replaced else base), arguments | inner
    cls = value if isinstance(value, type) else _named(value, base)
    require(issubclass(cls, base), f"{cls.__name__} is not a {base.__name__}. Check the grid's values.")
    if not issubclass(cls, Configurable):
        kept = getattr(replaced, "keywords", {})
        return partial(cls, **{name: kept[name] for name in kept if name in inspect.signature(cls).parameters} | inner)
    own = {name: item for name, item in inner.items() if "." not in name}
    nested = {key: item for key, item in inner.items() if key.partition(".")[0] not in own}
    for name, item in own.items():
        deeper = {key.removeprefix(f"{name}."): each for key, each in inner.items() if key.startswith(f"{name}.")}
        own[name] = _given(item, _expected(cls, name), deeper)
    built = cls(**_carried(replaced, cls, own) | own)
    return changed(built, nested) if nested else built


def _carried(replaced: Any, cls: type[Configurable], own: dict[str, Any]) -> dict[str, Any]:
    """The settings that were chosen for the object that a class replaces, where that class takes them too."""
    if not isinstance(replaced, Configurable):
        return {}
    theirs, ours = (_required(each) for each in (type(replaced), cls))
    given = replaced.init_args
    defaults = type(replaced)(**{name: given[name] for name in theirs}).init_args
    taken = cls(**{name: given[name] for name in ours if name in given} | own).init_args
    return {
        name: value
        for name, value in given.items()
        if name in taken and (name in theirs or describe(value, id) != describe(defaults.get(name), id))
    }


def _required(cls: type) -> list[str]:
    parameters = inspect.signature(cls).parameters.values()
    return [each.name for each in parameters if each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD]


def _expected(cls: type, name: str, held: Any = None) -> type | None:
    """The class of ours that an argument takes, by its annotations; `None` if it takes text or no such class."""
    constructors = [vars(base)["__init__"] for base in cls.__mro__ if "__init__" in vars(base)]
    hints = [hint for each in constructors for hint in _flat(getattr(each, "__annotations__", {}).get(name))]
    ours = [hint for hint in (*hints, type(held)) if isinstance(hint, type) and issubclass(hint, Configurable)]
    return ours[0] if ours and str not in hints else None


def _flat(hint: Any) -> list[Any]:
    return [each for argument in get_args(hint) for each in _flat(argument)] or [hint]


def _named(name: str, base: type) -> type:
    """A class by its import path, or by its name among the imported subclasses of `base`."""
    if "." in name:
        return import_class(name, base)
    found = [cls for cls in _family(base) if cls.__name__ == name]
    require(found, f"There is no {base.__name__} named {name}. Check the grid's values, or give its import path.")
    return found[0]


def _family(base: Any) -> Iterator[type]:
    yield base
    for child in base.__subclasses__():
        yield from _family(child)
