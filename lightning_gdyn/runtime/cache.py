"""Keeping what is costly to rebuild."""

from collections.abc import Callable, Container, Hashable, Iterator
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

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._slots)

    def clear(self, but: Container[Hashable] = ()) -> None:
        self._slots = {slot: value for slot, value in self._slots.items() if slot in but}
