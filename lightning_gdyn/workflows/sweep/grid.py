"""The points of a grid, and the runs that they make."""

import hashlib
import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from lightning_gdyn.data import GraphData
from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.models import GraphModel
from lightning_gdyn.settings import UNSAVED, describe, unsaved
from lightning_gdyn.workflows.sweep.changes import SECTION_CLASSES, changed

Grid = Mapping[str, Sequence[Any]]

TRAINING = ("trainer", "optimizer", "lr_scheduler")
SECTIONS = ("model", "data", *TRAINING)
MAX_RUNS = 100_000


@dataclass(frozen=True)
class Point:
    """The arguments of `fit` at one point of a grid. Each run takes copies of them.

    Attributes:
        config: The Trainer's options, optimiser and scheduler as plain data, where a command line gave them.
        settings: The grid's values here, as plain data.
    """

    model: GraphModel
    data: GraphData
    trainer: dict[str, Any]
    optimizer: Any = None
    lr_scheduler: Any = None
    config: dict[str, Any] | None = None
    settings: dict[str, Any] = field(default_factory=dict)

    def changed(self, settings: dict[str, Any]) -> Point:
        """With new values under dotted keys, such as `model.kernel.hops`."""
        sections = {section: getattr(self, section) for section in SECTIONS}
        plain = describe(settings, repr)
        try:
            sections = changed(sections, settings, SECTION_CLASSES)
        except (TypeError, KeyError, AttributeError) as error:
            raise GdynError(f"Cannot set {plain} ({error}). Check the grid's keys and values.") from error
        return replace(self, **sections, settings=plain)

    def describe(self) -> dict[str, Any]:
        """All that decides a run's result, seed and split aside."""
        config = self.config or describe(self._training())
        trainer = {key: value for key, value in config["trainer"].items() if key not in ("devices", "default_root_dir")}
        return config | {"trainer": trainer, "model": describe(self.model), "data": describe(self.data)}

    @property
    def describable(self) -> bool:
        """Whether `describe` leaves nothing out, as it does a lambda or weights. The data is known by checksums."""
        holds_weights = any(isinstance(each, GraphModel) and each.provenance for each in self.model.init_args.values())
        described = describe([self.model, self.config or self._training()], unsaved)
        return not holds_weights and not UNSAVED.search(repr(described))

    def _training(self) -> dict[str, Any]:
        return {section: getattr(self, section) for section in TRAINING}


class Run(NamedTuple):
    """One fit: a point, by its number, on a split from a seed."""

    point: int
    split: int
    seed: int


def combinations(grid: Grid | Sequence[Grid]) -> list[dict[str, Any]]:
    """The settings at each point of one grid, or of several in turn. The last key changes fastest."""
    if not isinstance(grid, Mapping):
        return [settings for each in grid or [{}] for settings in combinations(each)]
    grid, size = _flattened(grid), 1
    for key, values in grid.items():
        require(key not in ("seed_everything", "data.split"), f"{key} is not a setting to choose; use seeds or splits.")
        require(key != "trainer.devices", "trainer.devices spreads the runs, and cannot be in the grid.")
        require(key.split(".")[0] in SECTIONS, f"The grid's key {key} must start with one of {', '.join(SECTIONS)}.")
        require(
            isinstance(values, Sequence) and not isinstance(values, str) and values,
            f"The grid needs a list of values for {key}, as in {{model.kernel.hops: [1, 2, 3]}}.",
        )
        size *= len(values)
    require(size <= MAX_RUNS, f"The grid has {size:,} points, and the limit is {MAX_RUNS:,}. Drop some values.")
    keys = [key.replace(".init_args", "") for key in grid]
    return [dict(zip(keys, values, strict=True)) for values in itertools.product(*grid.values())]


def numbers(given: int | Iterable[int] | None, first: int, name: str) -> list[int]:
    """Seeds or splits: those listed, or so many counting from `first`."""
    if given is None or isinstance(given, int):
        require(given is None or given <= MAX_RUNS, f"{name} is a count, at most {MAX_RUNS:,}; list a single one: [7].")
        given = range(first, first + (1 if given is None else given))
    listed = list(dict.fromkeys(map(int, given)))
    require(listed and min(listed) >= 0, f"{name} must be a count from 1 up, or a list of numbers from 0 up.")
    return listed


def text(value: Any) -> str:
    """Plain data in one canonical spelling."""
    return json.dumps(value, sort_keys=True)


def digest(value: Any) -> str:
    return hashlib.sha256(text(value).encode()).hexdigest()[:20]


def _flattened(grid: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys, as in a config, spelt with dots."""
    flat: dict[str, Any] = {}
    for key, values in grid.items():
        flat |= _flattened(values, f"{prefix}{key}.") if isinstance(values, Mapping) else {f"{prefix}{key}": values}
    return flat
