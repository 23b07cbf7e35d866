"""Dropout. On the CPU, PyTorch's own costs more than a layer's products, nearly all of it in drawing the mask."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lightning_gdyn.graph import SparseMatrix
from lightning_gdyn.graph.graph import Features
from lightning_gdyn.runtime.memory import empty

LEVELS = 1 << 16
BLOCK_ENTRIES = 1 << 19


def dropout(x: Any, rate: float) -> Features:
    """Zero each entry (of a sparse matrix, each non-zero) with chance `rate`, and scale the rest by 1 / (1 − rate)."""
    if isinstance(x, SparseMatrix):
        return x.with_values(dropout(x.values, rate))  # type: ignore[arg-type]
    if not x.is_cpu:
        return functional.dropout(x, rate)
    return x * _Masks(rate).draw(x)


def relu_dropout_(h: Tensor, rate: float, overwrite_gradient: bool = False) -> Tensor:
    """ReLU and then dropout, in place. No mask is kept: the output's zeros are the gradient's."""
    return _ReluDropout.apply(h, rate, overwrite_gradient) if h.is_cpu else functional.dropout(h.relu_(), rate)


class _Masks:
    """Draws 16 random bits an entry, from a fast generator that PyTorch's own seeds."""

    def __init__(self, rate: float) -> None:
        dropped = min(round(rate * LEVELS), LEVELS - 1)
        self.threshold, self.scale = dropped - LEVELS // 2, LEVELS / (LEVELS - dropped)
        self.generator = np.random.SFC64(int(torch.randint(1 << 62, ())))

    def draw(self, like: Tensor) -> Tensor:
        bits = self.generator.random_raw(like.numel() // 4 + 1).view(np.int16)[: like.numel()]
        return torch.from_numpy(bits).ge_(self.threshold).to(like.dtype).mul_(self.scale).view(like.shape)


class _ReluDropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, h: Tensor, rate: float, overwrite_gradient: bool) -> Tensor:
        masks = _Masks(rate)
        for part in h.split(max(1, BLOCK_ENTRIES // h.shape[1])):
            part.relu_().mul_(masks.draw(part))
        ctx.scale, ctx.overwrite_gradient = masks.scale, overwrite_gradient
        ctx.mark_dirty(h)
        ctx.save_for_backward(h)
        return h

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (output,) = ctx.saved_tensors
        passed = gradient if ctx.overwrite_gradient else empty(output.shape, gradient)
        torch.ops.aten.threshold_backward(gradient, output, 0, grad_input=passed)
        return passed.mul_(ctx.scale), None, None
