"""What the user has said about the tables."""

from dataclasses import dataclass, field
from typing import TypeAlias

from lightning_gdyn.tasks.task import TaskKind

Choice: TypeAlias = str | int | None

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
    split_column: Choice = None
    directed: bool = False
    bipartite: bool | None = None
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
    version: int = VERSION

    @property
    def legacy(self) -> bool:
        """Whether to read as release 0.1.0 did: no text, and no guess is checked."""
        return self.version == 1
