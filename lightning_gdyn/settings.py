"""Objects that can be written as `{class_path, init_args}`, the form that configs and checkpoints hold."""

import copy
import inspect
import operator
import os
import pkgutil
import re
import sys
from abc import ABCMeta
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property, partial
from importlib import import_module
from importlib.util import find_spec
from itertools import accumulate
from typing import Any, Self

from lightning_gdyn.errors import GdynError, require

PACKAGE = "lightning_gdyn"
UNSAVED = re.compile(r"<Python object (\S+)>")
OUR_CLASS = re.compile(rf"{PACKAGE}(\.[a-zA-Z]\w*)+")

_may_import = ContextVar("may_import", default=True)


class FrozenSettingError(GdynError, AttributeError):
    """A setting was assigned to after its object was built."""


class _FrozenOnceBuilt(ABCMeta):
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        built = super().__call__(*args, **kwargs)
        built.__post_init__()
        vars(built)["_frozen"] = True
        return built

    @property
    def __signature__(cls) -> inspect.Signature:
        """What `help` and editors show: the constructor's arguments, and not those of `__call__` above."""
        return inspect.signature(partial(cls.__init__, None))  # type: ignore[misc]


class Configurable(metaclass=_FrozenOnceBuilt):
    """Remembers the arguments that it was built with, so a subclass needs no code to be saved.

    The settings of this package's classes are frozen. A plugin may change one of its own that it stored as it was
    given; what is saved follows the change, and what its cached properties held is worked out again.
    """

    init_args: dict[str, Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        names, defaults = _parameters(cls)
        object.__setattr__(self, "init_args", defaults | dict(zip(names, args, strict=False)) | kwargs)
        return self

    def __post_init__(self) -> None:
        """Called once the constructor has returned, when `init_args` are complete."""

    def __setattr__(self, name: str, value: Any) -> None:
        if "_frozen" in vars(self) and (name in self.init_args or name in _our_settings(type(self))):
            is_plugins_own = not (_is_ours(type(self)) or name in _our_settings(type(self)))
            if not (is_plugins_own and vars(self).get(name, self) is self.init_args[name]):
                raise FrozenSettingError(
                    f"The settings of a {type(self).__name__} cannot change. Make another: .with_settings({name}=...)."
                )
            self._change({name: value})
        super().__setattr__(name, value)

    def with_settings(self, **changes: Any) -> Self:
        """A new object with some arguments changed."""
        return type(self)(**self.init_args | changes)

    def with_seed(self, seed: int) -> Self:
        """These settings with `seed` for each `seed` of ours that was left open, at any depth; itself if none was."""
        changes = {name: new for name, old in self.init_args.items() if (new := _with_seed(old, seed)) is not old}
        if self.init_args.get("seed", 0) is None and "seed" in _our_settings(type(self)):
            changes["seed"] = seed
        return self.with_settings(**changes) if changes else self

    def with_attributes(self, **changes: Any) -> Self:
        """A copy with some attributes changed, for a setting that a plugin's constructor may not take."""
        other = copy.copy(self)
        other._change(changes)
        return other

    @contextmanager
    def unfrozen(self) -> Iterator[None]:
        """Treat a block as part of the constructor, where an attribute may take the name of an argument."""
        del vars(self)["_frozen"]
        yield
        vars(self)["_frozen"] = True

    def _change(self, changes: dict[str, Any]) -> None:
        state = vars(self)
        for name in [name for name in state if isinstance(getattr(type(self), name, None), cached_property)]:
            del state[name]
        state.update(changes, init_args={name: changes.get(name, given) for name, given in self.init_args.items()})


def _with_seed(value: Any, seed: int) -> Any:
    if isinstance(value, list | tuple):
        items = [_with_seed(item, seed) for item in value]
        return value if all(map(operator.is_, items, value, strict=True)) else items
    return value.with_seed(seed) if isinstance(value, Configurable) else value


class Value(Configurable):
    """Settings that equal any others of the same class with the same arguments, so that they can be keys."""

    def __repr__(self) -> str:
        return self._call

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._call == repr(other)

    def __hash__(self) -> int:
        return hash(self._call)

    @cached_property
    def _call(self) -> str:
        """The call that builds it, without the arguments that have their default."""
        defaults = _parameters(type(self))[1]
        given = {name: list(value) if isinstance(value, tuple) else value for name, value in self.init_args.items()}
        changed = [name for name in sorted(given) if name not in defaults or given[name] != defaults[name]]
        return f"{type(self).__name__}({', '.join(f'{name}={given[name]!r}' for name in changed)})"


def _is_ours(cls: type) -> bool:
    return cls.__module__.partition(".")[0] == PACKAGE


@cache
def _our_settings(cls: type) -> set[str]:
    """The arguments of this class if it is ours, or else of the class of ours that it extends."""
    names, defaults = _parameters(next(base for base in cls.__mro__ if _is_ours(base)))
    return {*names, *defaults}


@cache
def _parameters(cls: type) -> tuple[list[str], dict[str, Any]]:
    """The names of a constructor's arguments, and their defaults.

    In our own classes `**kwargs` always goes whole to the parent, so the parent's defaults are recorded too,
    and a saved config keeps its meaning when a default changes.
    """
    constructor, *inherited = [vars(base)["__init__"] for base in cls.__mro__ if "__init__" in vars(base)]
    own = list(inspect.signature(constructor).parameters.values())[1:]
    defaults: dict[str, Any] = {}
    for each in (constructor, *inherited):
        parameters = inspect.signature(each).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty} | defaults
        if not (_is_ours(cls) and any(p.kind is p.VAR_KEYWORD for p in parameters)):
            break
    return [p.name for p in own if p.kind is p.POSITIONAL_OR_KEYWORD], defaults


def class_path(cls: type) -> str:
    """The import path of a class. Ours are named by their folder, so files can move without breaking configs."""
    module = cls.__module__
    if module.startswith(f"{PACKAGE}."):
        module = ".".join(module.split(".")[:2])
    return f"{module}.{cls.__qualname__}"


def describe(value: Any, other: Callable[[Any], Any] = lambda value: None) -> Any:
    """`value` as plain YAML data.

    What has no such form (a tensor, a lambda) becomes `other` of it, or, inside one of our classes, a placeholder.
    """
    if isinstance(value, Configurable):
        return {"class_path": class_path(type(value)), "init_args": describe(value.init_args, unsaved)}
    if isinstance(value, partial) and isinstance(value.func, type):
        return {"class_path": class_path(value.func), "init_args": describe(value.keywords, other)}
    if isinstance(value, type):
        return class_path(value)
    if isinstance(value, dict):
        return {key: describe(item, other) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item, other) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if getattr(value, "ndim", None) == 0:
        return value.item()
    return value if isinstance(value, bool | int | float | str | None) else other(value)


def cache_key(value: Any) -> Any:
    """Equal for equal settings. Settings that hold an object which cannot be described equal no others.

    A plugin can change after it is built, so its key covers all its attributes and not only its arguments.
    """
    if isinstance(value, Configurable):
        return type(value), cache_key(value.init_args if _is_ours(type(value)) else vars(value))
    if isinstance(value, dict):
        return {key: cache_key(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [cache_key(item) for item in value]
    return describe(value, lambda _: object())


def require_saved(config: object) -> None:
    """Refuse a config that lacks one of its objects: without it, what is rebuilt would not be what ran."""
    if missing := UNSAVED.search(repr(config)):
        raise GdynError(
            f"This run was given an object of class {missing[1]}, which a config cannot hold. "
            "Give it again in Python, as an argument such as `model` or `data`."
        )


def unsaved(value: Any) -> str:
    """The placeholder for an object that YAML cannot hold."""
    return f"<Python object {type(value).__name__}>"


@contextmanager
def importing_only(allowed: Sequence[str] | str | None = None) -> Iterator[None]:
    """A block in which a class that a file names must be ours, in an `allowed` module, or imported already.

    Importing a module runs it, so a file from elsewhere must not choose which.
    """
    for module in allowed.replace(",", " ").split() if isinstance(allowed, str) else allowed or ():
        try:
            import_module(module)
        except (ImportError, TypeError, ValueError) as error:
            raise GdynError(f"Cannot import {module} ({error}). Check the name, and PYTHONPATH.") from error
    token = _may_import.set(False)
    try:
        yield
    finally:
        _may_import.reset(token)


def require_imported(config: Any) -> None:
    """For a config that goes to a parser, which imports any text in it that it takes for a class's path."""
    if isinstance(config, dict | list):
        for value in config.values() if isinstance(config, dict) else config:
            require_imported(value)
    path = isinstance(config, str) and re.fullmatch(r"(\w+)(\.\w+)+", config)
    if path and (path[1] in sys.modules or find_spec(path[1])):
        _require_imported(config)


def _require_imported(path: str) -> None:
    found: Any = None
    for prefix in accumulate(path.split("."), "{}.{}".format):  # A module's own `__getattr__` might import.
        found = sys.modules.get(prefix) or inspect.getattr_static(found, prefix.rpartition(".")[2], None)
    require(
        found is not None or OUR_CLASS.fullmatch(path),
        f"This run names {path}, and importing that would run its code. If you trust it, give "
        f"--allow_imports {path.rpartition('.')[0]}, or import that module first.",
    )


def import_class[T](path: str, base: type[T] | tuple[type[T], ...]) -> type[T]:
    """The class that `path` names, if it is a subclass of `base`."""
    if not _may_import.get():
        _require_imported(path)
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise GdynError(
            f"Cannot import {path} ({error}). Check the name, and that its folder is on PYTHONPATH."
        ) from error
    expected = (base[0] if isinstance(base, tuple) else base).__name__
    require(isinstance(found, type) and issubclass(found, base), f"{path} is not a {expected}, so it is not built.")
    return found


def build[T](description: dict[str, Any], base: type[T]) -> T:
    """The object that `describe` wrote. It must be a `base`, and whatever it holds must be `Configurable`."""

    def argument(value: Any) -> Any:
        if isinstance(value, list):
            return [argument(item) for item in value]
        if not isinstance(value, dict):
            return value
        return build(value, Configurable) if "class_path" in value else {key: argument(value[key]) for key in value}

    require_saved(description)
    cls = import_class(description["class_path"], base)
    return cls(**argument(description.get("init_args", {})))
