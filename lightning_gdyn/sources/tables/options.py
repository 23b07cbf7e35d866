"""What the user has said about the tables, and what was inferred where they said nothing."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from lightning_gdyn.tasks.task import TaskKind

type Choice = str | int | None
# Every choice that was inferred, by name, as plain data. `label.yaml` holds it.
type Reading = dict[str, Any]

# Of the rules of reading. What release 0.1.0 stored is read by version 1, and what 0.2.0 stored by version 2.
VERSION = 3


@dataclass(frozen=True)
class Options:
    """The arguments of `Tables` that affect reading, which are described there. `None` leaves a choice to the data."""

    label: Choice = None
    id: Choice = None
    source: Choice = None
    target: Choice = None
    weight: Choice = None
    edge_type: Choice = None
    time: Choice = None
    edge_time: Choice = None
    audit: Choice = None
    split_column: Choice = None
    directed: bool = False
    bipartite: bool | None = None
    kinds: list[str] = field(default_factory=list)
    weighting: str | None = None
    task: TaskKind | None = None
    missing: list[str] | None = None
    skip: list[str | int] = field(default_factory=list)
    keep: list[str | int] = field(default_factory=list)
    categorical: list[str | int] = field(default_factory=list)
    text: list[str | int] = field(default_factory=list)
    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    text_model: str | None = None
    classes: dict[str, str] | None = None
    suggesting: bool = False  # The nodes' cells are kept, to be shown beside the suggestions.
    version: int = VERSION

    @property
    def may_lack_labels(self) -> bool:
        return bool(self.suggesting or self.classes)

    @property
    def legacy(self) -> bool:
        """Whether to read as release 0.1.0 did: no text, and no guess is checked."""
        return self.version == 1


def pieces(choice: Choice) -> list[str]:
    """The names in an option that may hold several, with commas between."""
    return [] if choice is None else [name.strip() for name in str(choice).split(",")]


def reading_for(options: Options, files: list[str | None], recorded: Reading | None) -> Reading:
    """The choices to start from: those `recorded`, if they were made under these options for files of these names."""
    values = {name: value for name, value in vars(options).items() if value != getattr(Options(), name)}
    given: Reading = {
        name: [*map(str, value)] if isinstance(value, list) else str(value) for name, value in values.items()
    }
    given["files"] = files
    if recorded and recorded.get("given") == given:
        return copy.deepcopy(recorded)
    return {"version": options.version, "given": given}


def settled[T](reading: Reading, name: str, infer: Callable[..., T], *evidence: Any) -> T:
    """The choice that `reading` holds under `name`. Only if it holds none is one inferred, and it then holds that."""
    if name not in reading:
        reading[name] = infer(*evidence)
    return reading[name]
