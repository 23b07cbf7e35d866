"""Keeping a job's many runs from each announcing themselves."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def logging_from(level: int, name: str = "lightning_gdyn") -> Iterator[None]:
    """Drop a package's messages below `level`."""
    log = logging.getLogger(name)
    before = log.level
    log.setLevel(max(level, log.getEffectiveLevel()))
    try:
        yield
    finally:
        log.setLevel(before)
