"""Getting memory cheaply, and knowing how much there is.

On a GPU, tiles and blocks of steps are up to 256 times as large as on a CPU, and each takes at most a 32nd of its
memory.
"""

import math
import os
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import psutil
import torch
from torch import Tensor

from lightning_gdyn.errors import GdynError
from lightning_gdyn.runtime import slurm
from lightning_gdyn.runtime.tracing import is_traced, outside_transforms

HUGE_PAGE_BYTES = 1 << 22
# A GPU's tile is so many times a CPU's, and in float32 takes at most a 32nd of its memory.
GPU_TILE_FACTOR, GPU_BYTES_PER_TILE_ENTRY = 256, 128
# One job may take this share of the device's memory.
MEMORY_SHARE = 0.5


class TooLargeError(GdynError):
    """A job was refused, before it started, for the memory that it would take."""


def empty(shape: Sequence[int], like: Tensor) -> Tensor:
    """An uninitialised tensor with the dtype and device of `like`.

    On the CPU, page faults on a large fresh tensor cost as much as a sparse product into it. NumPy asks
    for huge pages from 4 MiB up and PyTorch does not, so those tensors borrow NumPy's memory.
    """
    size = math.prod(shape) * like.element_size()
    if not like.is_cpu or size < HUGE_PAGE_BYTES or is_traced():  # A tracer would record one fixed buffer.
        return like.new_empty(shape)
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64  # Rows that straddle cache lines are slower to gather.
    return torch.frombuffer(raw, dtype=like.dtype, offset=start, count=math.prod(shape)).view(shape).detach()


def keep_freed_memory() -> None:
    """Let the allocator keep up to 60 MiB between epochs, whose page faults otherwise take a quarter of the time.

    glibc keeps twice the largest block under 32 MiB that has been freed (see `mallopt`). This one is never touched.
    """
    np.empty(30 << 20, np.uint8)


def looked_up(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """`table[indices]`, without the int64 copy of the indices that NumPy would make."""
    with outside_transforms():
        return torch.from_numpy(table).index_select(0, torch.from_numpy(indices)).numpy()


def total_bytes(device: torch.device) -> int:
    """The device's whole memory, or a container's or a job's share of it.

    Unlike what is free, it does not vary, so plans made from it are repeatable.
    """
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return min(psutil.virtual_memory().total, *_cgroup_limits(), slurm.memory_bytes() or sys.maxsize)


@cache
def _cgroup_limits(root: Path = Path("/")) -> list[int]:
    """The limits of this process's control group and of those above it, under Linux's version 2 or 1."""
    listing = root / "proc/self/cgroup"
    files = []
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers == "" or "memory" in controllers.split(","):
            mount, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
            own = Path(group.lstrip("/"))
            files += [root / "sys/fs/cgroup" / mount / each / name for each in (own, *own.parents)]
    limits = [file.read_text().strip() for file in files if os.access(file, os.R_OK)]
    return [int(limit) for limit in limits if limit.isdigit()]


def tile_entries(on_cpu: int, device: torch.device) -> int:
    """How many numbers to work on at once, where `on_cpu` suit a CPU's cache.

    A GPU pays for each launch and each wait, so it takes more, as far as its memory allows.
    """
    if device.type == "cpu":
        return on_cpu
    return max(on_cpu, min(on_cpu * GPU_TILE_FACTOR, total_bytes(device) // GPU_BYTES_PER_TILE_ENTRY))


def allowed_bytes(device: torch.device) -> float:
    return MEMORY_SHARE * total_bytes(device)


def require_memory(needed: float, device: torch.device, job: str, cure: str) -> None:
    """Refuse a job that would hold `needed` bytes, if it may not have them."""
    if needed > (allowed := allowed_bytes(device)):
        raise TooLargeError(f"{job} needs {needed / 1e9:,.1f} GB, and may take {allowed / 1e9:,.1f} GB here. {cure}")
