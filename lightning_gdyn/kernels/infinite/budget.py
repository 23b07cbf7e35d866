"""Refusing a kernel that cannot fit, before any of it is built."""

import torch

from lightning_gdyn.errors import require
from lightning_gdyn.graph.memory import total_bytes
from lightning_gdyn.kernels.blocks import MEMORY_SHARE


def require_memory(needed: int, device: torch.device, what: str) -> None:
    allowed = MEMORY_SHARE * total_bytes(device)
    require(
        needed <= allowed,
        f"{what} needs {needed / 1e9:,.1f} GB, and may take {allowed / 1e9:,.1f} GB here. "
        "DecoupledGNTK and LinearGNTK are linear in the edges, and Gaussian with a rank in the nodes.",
    )
