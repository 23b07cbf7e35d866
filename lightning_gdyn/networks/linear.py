"""The linear layer."""

from typing import Any

import torch
from torch import Tensor, nn

from lightning_gdyn.graph import SparseMatrix
from lightning_gdyn.graph.graph import Features
from lightning_gdyn.runtime.memory import HUGE_PAGE_BYTES, empty


class Linear(nn.Module):
    """x · W + b for dense or sparse x. W is [inputs, outputs], the layout that the sparse product reads fastest.

    Attributes:
        root: In a convolution that has one, the weights R [inputs, outputs] of a node's own state.
    """

    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(inputs, outputs)))
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None
        self.root: nn.Parameter | None = None

    def add_root(self) -> None:
        self.root = nn.Parameter(nn.init.xavier_uniform_(torch.empty_like(self.weight)))

    def forward(self, x: Features) -> Tensor:
        return self.shift(self.transform(x))

    def transform(self, x: Features) -> Tensor:
        """x · W."""
        if isinstance(x, SparseMatrix) or not (self.training or torch.is_inference_mode_enabled()):
            return x @ self.weight
        large = len(x) * max(self.weight.shape) * x.element_size() >= HUGE_PAGE_BYTES
        if large and x.is_cpu and not torch.is_autocast_enabled("cpu"):
            return _LargeProduct.apply(x, self.weight)
        return x @ self.weight

    def add_own(self, h: Tensor, x: Features) -> Tensor:
        """h + x · R, for an x whose first rows are those of h. It is in place while training."""
        assert self.root is not None
        if isinstance(x, SparseMatrix):
            return h + _first_rows(x @ self.root, len(h))
        in_place = (self.training or torch.is_inference_mode_enabled()) and not torch.is_autocast_enabled(h.device.type)
        return (Tensor.addmm_ if in_place else torch.addmm)(h, _first_rows(x, len(h)), self.root)

    def shift(self, h: Tensor) -> Tensor:
        """h + b, in place while training."""
        if self.bias is None:
            return h
        return h.add_(self.bias) if self.training or torch.is_inference_mode_enabled() else h + self.bias


class _LargeProduct(torch.autograd.Function):
    """x · W into huge pages, which saves a third of its time. It has only a backward rule, so `eval` mode avoids it."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor]:
        x, weight = ctx.saved_tensors
        return _product(gradient, weight.T) if ctx.needs_input_grad[0] else None, x.T @ gradient


def _first_rows(x: Tensor, count: int) -> Tensor:
    """A slice of every row would still cost a copy in the backward pass."""
    return x if len(x) == count else x[:count]


def _product(left: Tensor, right: Tensor) -> Tensor:
    return torch.mm(left, right, out=empty((len(left), right.shape[1]), left))
