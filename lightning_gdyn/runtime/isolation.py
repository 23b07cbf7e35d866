"""Seeding a call, and leaving its caller as it was."""

import logging
import os
import random
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from lightning_gdyn.errors import require
from lightning_gdyn.runtime.failures import plain_failures

_ONE_CALL_AT_A_TIME = threading.RLock()


@contextmanager
def isolated(seed: int | None = None) -> Iterator[None]:
    """Run a block, or a function that this decorates, as if it had the process to itself.

    Afterwards the global generators, the environment, the warning filters, the loggers' levels and PyTorch's switches
    are as they were. Threads take turns, and blocks may nest. A lack of memory or disk comes out as a `GdynError`.

    Args:
        seed: Seeds `random`, NumPy and PyTorch for the block.
    """
    with (
        _ONE_CALL_AT_A_TIME,
        _same_generators(),
        _same_environment(),
        _same_log_levels(),
        _same_torch_switches(),
        warnings.catch_warnings(),
        plain_failures(),
    ):
        if seed is not None:
            require_seed(seed)
            random.seed(int(seed))
            np.random.seed(seed)
            torch.default_generator.manual_seed(int(seed))
            if torch.cuda.is_available():
                torch.cuda.manual_seed_all(seed)
            os.environ["PL_GLOBAL_SEED"] = str(seed)  # Lightning seeds again from this when it starts processes.
        yield


def run_seed() -> int:
    """The seed of the enclosing `isolated` block or of Lightning's `seed_everything`, or else 0."""
    return int(os.environ.get("PL_GLOBAL_SEED", 0))


def require_seed(seed: int, name: str = "seed") -> None:
    require(0 <= seed < 2**32, f"{name} must lie between 0 and {2**32 - 1}, not {seed}.")


@contextmanager
def _same_generators() -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count() if torch.cuda.is_available() else 0)):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


@contextmanager
def _same_environment() -> Iterator[None]:
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before.items() - os.environ.items())


@contextmanager
def _same_log_levels() -> Iterator[None]:
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    levels = {logger: logger.level for logger in loggers if isinstance(logger, logging.Logger)}
    try:
        yield
    finally:
        for logger, level in levels.items():
            if logger.level != level:
                logger.setLevel(level)


@contextmanager
def _same_torch_switches() -> Iterator[None]:
    """A Trainer sets these for good when it is deterministic, or starts several processes."""
    threads, benchmark = torch.get_num_threads(), torch.backends.cudnn.benchmark
    determinism = torch.get_deterministic_debug_mode()
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = benchmark
        torch.set_deterministic_debug_mode(determinism)
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)
