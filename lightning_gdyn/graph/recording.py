"""What a fit keeps of its graph, so that it can score new nodes."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import torch
from lightning_utilities.core.apply_func import apply_to_collection
from torch import Tensor

from lightning_gdyn.graph.placement import Placement
from lightning_gdyn.settings import Value, build, describe

Key = tuple[Hashable, ...]
"""Whose value it is, then what it is called. Its parts are numbers, names and `Value`s, so that it can be saved."""


@dataclass
class Recording:
    """Values by key. New nodes read them in place of the graph.

    Attributes:
        statistics: What was learned from the nodes, such as quantiles and scales. It holds for any other graph.
        messages: What the nodes sent, or what else follows from the graph. It can be recorded again, and is not saved.
        originals: Messages that could not be made again exactly, and so are saved.
    """

    statistics: dict[Key, Any] = field(default_factory=dict)
    messages: dict[Key, Tensor] = field(default_factory=dict)
    originals: dict[Key, Tensor] = field(default_factory=dict)

    def message(self, key: Key) -> Tensor | None:
        return self.originals.get(key) if key in self.originals else self.messages.get(key)

    def only(self, keys: set[Key]) -> Recording:
        parts = (self.statistics, self.messages, self.originals)
        return Recording(*({key: value for key, value in part.items() if key in keys} for part in parts))

    def state(self) -> dict[str, list[list[Any]]]:
        """Pairs of a key and a value. A key is saved as its owner's settings, and so outlasts a change of defaults."""
        parts = {"statistics": self.statistics, "originals": self.originals}
        return {name: [[describe(key), value] for key, value in part.items()] for name, part in parts.items()}

    @classmethod
    def from_state(cls, state: dict[str, list[list[Any]]], placement: Placement) -> Recording:
        def placed(value: Tensor) -> Tensor:
            return value.to(placement.device) if value.dtype == torch.bfloat16 else placement.tensor(value)

        def part(pairs: list[list[Any]]) -> dict[Key, Any]:
            keys = [tuple(build(each, Value) if isinstance(each, dict) else each for each in key) for key, _ in pairs]
            return dict(zip(keys, apply_to_collection([value for _, value in pairs], Tensor, placed), strict=True))

        return cls(part(state["statistics"]), {}, part(state["originals"]))
