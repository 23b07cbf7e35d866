"""Processed copies of large files, in the user's cache folder."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import platformdirs
import torch

from lightning_gdyn.errors import WriteError
from lightning_gdyn.files import making, replacing
from lightning_gdyn.sources.benchmark import DAMAGE

LAYOUT_VERSION = 1

Arrays = dict[str, np.ndarray]


def processed(name: str, raw_files: list[Path], process: Callable[[], Arrays]) -> Arrays:
    """The arrays that `process` makes of `raw_files`: memory-mapped from the cache while those files are unchanged.

    The cache only saves time. A damaged copy is made again, and a folder that cannot be written is done without.
    Of several processes that start at once, one does the work.
    """
    found = [(str(file.resolve()), file.stat()) for file in raw_files if file.exists()]  # `process` reports the rest.
    stamps = [(file, stat.st_size, stat.st_mtime_ns) for file, stat in found]
    key = hashlib.sha256(repr((LAYOUT_VERSION, stamps)).encode()).hexdigest()[:16]
    path = platformdirs.user_cache_path("lightning-gdyn") / f"{name}-{key}.pt"
    if (arrays := _cached(path)) is not None:
        return arrays
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(WriteError):
            stack.enter_context(making(path))
        if (arrays := _cached(path)) is None:
            arrays = process()
            with contextlib.suppress(WriteError, RuntimeError), replacing(path) as draft:
                torch.save({part: torch.from_numpy(array) for part, array in arrays.items()}, draft)
    return arrays


def _cached(path: Path) -> Arrays | None:
    with contextlib.suppress(RuntimeError, *DAMAGE):
        return {part: tensor.numpy() for part, tensor in torch.load(path, mmap=True, weights_only=True).items()}
    return None
