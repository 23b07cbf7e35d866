"""Choosing a device, and telling the user which it is."""

import logging
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import torch

from lightning_gdyn.errors import require

log = logging.getLogger(__name__)
_accelerator = ContextVar("accelerator", default="auto")


def choose_device(accelerator: str = "auto") -> torch.device:
    """A CUDA GPU if there is one, else the CPU. Apple's GPU lacks float64 and the sparse product."""
    require(
        accelerator in ("auto", "cpu", "cuda", "gpu"),
        f"This runs on CPUs and CUDA GPUs, not on {accelerator}. Use accelerator auto, cpu or cuda.",
    )
    if accelerator != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if accelerator != "cpu":
        _warn_of_an_unusable_gpu()
        require(accelerator == "auto", "PyTorch finds no CUDA GPU here. Use accelerator cpu.")
    return torch.device("cpu")


@contextmanager
def working_on(device: torch.device) -> Iterator[None]:
    """Make `device` the `working_device` of a block."""
    with _accelerator.set(device.type):
        yield


def working_device() -> torch.device:
    """Where a step should run that has no placement of its own, such as a text model while the tables are read."""
    return choose_device(_accelerator.get())


def device_sentence(device: torch.device, count: int = 1) -> str:
    """Names the `count` devices that a run uses."""
    if device.type == "cuda":
        return f"Running on {'one GPU' if count == 1 else f'{count} GPUs'}: {torch.cuda.get_device_name(device)}."
    return f"Running on the CPU{f', in {count} processes' if count > 1 else ''}."


@cache
def _warn_of_an_unusable_gpu() -> None:
    tool = shutil.which("nvidia-smi")
    if tool and subprocess.run([tool, "--list-gpus"], capture_output=True, check=False).stdout.startswith(b"GPU"):
        cure = f"check CUDA_VISIBLE_DEVICES, and that the driver supports CUDA {torch.version.cuda}"
        log.warning(
            f"A GPU is present that PyTorch cannot use: {cure if torch.version.cuda else 'install its CUDA build'}."
        )
