"""Keeping a job's many runs from each announcing themselves."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def logging_from(level: int) -> Iterator[None]:
    """Drop the package's messages below `level`."""
    log = logging.getLogger("lightning_gdyn")
    before = log.level
    log.setLevel(max(level, log.getEffectiveLevel()))
    try:
        yield
    finally:
        log.setLevel(before)
