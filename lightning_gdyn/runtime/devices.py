"""Choosing a device, and telling the user which it is."""

import shutil
import subprocess
from functools import cache

import torch

from lightning_gdyn.errors import require


def choose_device(accelerator: str = "auto") -> torch.device:
    """A CUDA GPU if there is one, else the CPU. Apple's GPU lacks float64 and the sparse product."""
    require(
        accelerator in ("auto", "cpu", "cuda", "gpu"),
        f"This runs on CPUs and CUDA GPUs, not on {accelerator}. Use accelerator auto, cpu or cuda.",
    )
    if accelerator != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if accelerator in ("cuda", "gpu"):
        require(False, f"{_unusable_gpu() or 'There is no CUDA GPU here.'} Use accelerator cpu.")
    return torch.device("cpu")


def device_sentence(device: torch.device, count: int = 1) -> str:
    """Names the `count` devices that a run uses, and says so if a GPU is present that PyTorch cannot use."""
    if device.type == "cuda":
        return f"Running on {'one GPU' if count == 1 else f'{count} GPUs'}: {torch.cuda.get_device_name(device)}."
    return f"Running on the CPU{f', in {count} processes' if count > 1 else ''}. {_unusable_gpu()}".strip()


@cache
def _unusable_gpu() -> str:
    if torch.cuda.is_available() or not (tool := shutil.which("nvidia-smi")):
        return ""
    if not subprocess.run([tool, "--list-gpus"], capture_output=True, check=False).stdout.startswith(b"GPU"):
        return ""
    if torch.version.cuda is None:
        return "A GPU is present, but this PyTorch was built without CUDA: install a CUDA build to use it."
    return (
        f"A GPU is present, but PyTorch cannot use it: check CUDA_VISIBLE_DEVICES, and that the driver supports "
        f"CUDA {torch.version.cuda}."
    )
