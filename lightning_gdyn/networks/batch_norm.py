"""Batch normalisation while training: a third of PyTorch's time on a CPU, and whole when processes divide the rows."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode, has_torch_function

from lightning_gdyn.runtime.memory import empty
from lightning_gdyn.runtime.processes import ProcessGroup

# With fewer entries, PyTorch's single call is faster than our dozen.
MIN_ENTRIES = 1 << 17


class BatchNorm(nn.BatchNorm1d):
    """`nn.BatchNorm1d` for activations [nodes, width], with the same parameters and running statistics."""

    def forward(self, h: Tensor) -> Tensor:
        if not (self.training and self.momentum and h.is_cpu and h.numel() >= MIN_ENTRIES) or has_torch_function((h,)):
            return super().forward(h)
        assert self.num_batches_tracked is not None
        self.num_batches_tracked.add_(1)
        return _normalize(
            torch.clone, h, self.running_mean, self.running_var, self.weight, self.bias, self.momentum, self.eps
        )


class Standardize(nn.Module):
    """Batch normalisation with no affine terms. It keeps no statistics, and so is nothing for a callback to reset."""

    def __init__(self, width: int) -> None:
        super().__init__()

    def forward(self, h: Tensor) -> Tensor:
        return nn.functional.batch_norm(h, None, None, training=True)


class SharedStatistics(TorchFunctionMode):
    """Makes every batch normalisation take its statistics over all processes' rows. `SyncBatchNorm` refuses the CPU."""

    def __init__(self, group: ProcessGroup) -> None:
        super().__init__()
        self.group = group

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is nn.functional.batch_norm and kwargs["training"]:
            return _normalize(self.group.sum, *args, **kwargs)
        return function(*args, **kwargs or {})


def _normalize(
    total: Callable[[Tensor], Tensor],
    h: Tensor,
    running_mean: Any,
    running_var: Any,
    weight: Any,
    bias: Any,
    momentum: Any,
    eps: float,
    **_: Any,
) -> Tensor:
    """`functional.batch_norm` in training mode, where `total` sums a tensor over the processes."""
    h = h.to(torch.promote_types(h.dtype, torch.float32))
    with torch.no_grad():
        count = total(h.new_full((1,), len(h)))
        mean = total(h.sum(0)) / count
        centred = torch.sub(h, mean, out=empty(h.shape, h))
        variance = total(_column_products(centred, centred)) / count
        if running_mean is not None:
            running_mean.lerp_(mean, momentum)
            running_var.lerp_(variance * count / (count - 1), momentum)
    weight = torch.ones_like(mean) if weight is None else weight
    bias = torch.zeros_like(mean) if bias is None else bias
    return _Normalize.apply(h, weight, bias, centred, (variance + eps).rsqrt(), count, total)


class _Normalize(torch.autograd.Function):
    """y = γ · s · c + β for the centred rows c and s = 1 / √(variance + ε).

    For the gradient g of y, that of the rows is γ · s · (g − mean(g) − s² · c · mean(g · c)).
    """

    @staticmethod
    def forward(
        ctx: Any, h: Tensor, weight: Tensor, bias: Tensor, centred: Tensor, s: Tensor, count: Tensor, total: Any
    ) -> Tensor:
        ctx.save_for_backward(centred, s, weight * s, count)
        ctx.total = total
        return torch.addcmul(bias, centred, weight * s, out=empty(h.shape, h))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        centred, s, scale, count = ctx.saved_tensors
        sums = torch.stack([gradient.sum(0), _column_products(gradient, centred)])
        mean, moment = ctx.total(sums) / count
        passed = torch.addcmul(-scale * mean, gradient, scale, out=empty(gradient.shape, gradient))
        return passed.addcmul_(centred, -scale * s.square() * moment), sums[1] * s, sums[0], None, None, None, None


def _column_products(one: Tensor, other: Tensor) -> Tensor:
    return torch.mul(one, other, out=empty(one.shape, one)).sum(0)
