"""Keeping what is costly to rebuild."""

from collections.abc import Callable, Hashable
from typing import Any


class Cache:
    """Values by slot. A slot holds one version at a time, so a sweep over large matrices does not pile them up."""

    def __init__(self) -> None:
        self._slots: dict[Hashable, tuple[Any, Any]] = {}

    def get[T](self, slot: Hashable, build: Callable[[], T], version: Any = None) -> T:
        if slot not in self._slots or self._slots[slot][0] != version:
            self._slots.pop(slot, None)
            self._slots[slot] = (version, build())
        return self._slots[slot][1]

    def clear(self) -> None:
        self._slots.clear()
