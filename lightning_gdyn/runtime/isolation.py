"""Seeding a call, and leaving its caller as it was."""

import logging
import os
import random
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch

from lightning_gdyn.errors import require
from lightning_gdyn.runtime.failures import plain_failures

_ONE_CALL_AT_A_TIME = threading.RLock()


@contextmanager
def isolated(seed: int | None = None) -> Iterator[None]:
    """Run a block, or a function that this decorates, as if it had the process to itself.

    Afterwards the global generators, the environment, the warning filters, the loggers' levels and PyTorch's switches
    are as they were. The caller's autocast and gradient modes do not reach the block, and CUDA is not started for it.
    Threads take turns, and blocks may nest. A lack of memory or disk comes out as a `GdynError`.

    Args:
        seed: Seeds `random`, NumPy and PyTorch for the block.
    """
    with (
        _ONE_CALL_AT_A_TIME,
        _same_generators(seeded=seed is not None),
        full_precision(),
        torch.inference_mode(False),  # It turns gradients on, too.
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
            _seed_gpus(seed)
            os.environ["PL_GLOBAL_SEED"] = str(seed)  # Lightning seeds again from this when it starts processes.
        yield


@contextmanager
def full_precision() -> Iterator[None]:
    """Switch off any autocast around a block or a function. Mixed precision is for networks, and set by the Trainer."""
    with ExitStack() as stack:
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(device, enabled=False))
        yield


@contextmanager
def own_draws(device: torch.device, seed: int) -> Iterator[None]:
    """Seed PyTorch's generators of the CPU and of `device` for a block, and then put them back."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


def run_seed() -> int:
    """The seed of the enclosing `isolated` block or of Lightning's `seed_everything`, or else 0."""
    return int(os.environ.get("PL_GLOBAL_SEED", 0))


def require_seed(seed: int, name: str = "seed") -> None:
    require(0 <= seed < 2**32, f"{name} must lie between 0 and {2**32 - 1}, not {seed}.")


@contextmanager
def _same_generators(seeded: bool) -> Iterator[None]:
    python, numpy, started = random.getstate(), np.random.get_state(), torch.cuda.is_initialized()
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count() if started else 0)):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        if not started and (seeded or torch.cuda.is_initialized()):
            _seed_gpus(torch.initial_seed())  # As the caller's `torch.manual_seed` had left them.


def _seed_gpus(seed: int) -> None:
    """If CUDA has not started, PyTorch keeps the seed until it does."""
    if torch.backends.cuda.is_built():
        torch.cuda.manual_seed_all(seed)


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
