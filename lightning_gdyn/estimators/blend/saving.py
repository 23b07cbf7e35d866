"""A blend's dataclasses as tensors and plain values, which `torch.load` reads with `weights_only=True`."""

from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from typing import Any

from torch import Tensor

from lightning_gdyn.graph import Placement

CLASS_KEY = "class"


def packed(value: Any) -> Any:
    """`value` with each dataclass as a dictionary that names its class, and each tensor on the CPU."""
    if is_dataclass(value):
        saved = {each.name: getattr(value, each.name) for each in fields(value) if each.metadata.get("saved", True)}
        return {CLASS_KEY: type(value).__name__, "fields": packed(saved)}
    if isinstance(value, dict):
        return {key: packed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [packed(item) for item in value]
    return value.cpu() if isinstance(value, Tensor) else value


def unpacked(value: Any, classes: Iterable[type], placement: Placement) -> Any:
    """The inverse of `packed`, on a device. No class is built other than the given `classes`."""
    if isinstance(value, dict):
        value = {key: unpacked(item, classes, placement) for key, item in value.items()}
        if value.keys() == {CLASS_KEY, "fields"}:
            return {each.__name__: each for each in classes}[value[CLASS_KEY]](**value["fields"])
        return value
    if isinstance(value, list):
        return [unpacked(item, classes, placement) for item in value]
    return placement.tensor(value) if isinstance(value, Tensor) else value
