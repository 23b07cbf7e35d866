"""Running a network whose rows are divided among processes, as if they were not."""

from typing import Any

import torch
from torch import Tensor, nn

from lightning_gdyn.graph.partition import Share
from lightning_gdyn.networks.batch_norm import SharedStatistics
from lightning_gdyn.networks.field import Field
from lightning_gdyn.runtime.isolation import own_draws
from lightning_gdyn.runtime.processes import ProcessGroup


def divided_outputs(network: nn.Module, field: Field) -> Tensor:
    """The outputs on all of the field's rows, on every process; their gradient by the weights is whole too."""
    group, device = field.graph.placement.group, field.graph.placement.device
    names, own = zip(*network.named_parameters(), strict=True)
    weights = dict(zip(names, _SumGradients.apply(group, *own), strict=True))
    # Each process drops out other entries, and leaves the shared generator where all the others do.
    seed = int(torch.randint(1 << 62, ())) if network.training else 0
    with own_draws(device, seed + group.rank), SharedStatistics(group):
        part = field.outputs(torch.func.functional_call(network, weights, field))
    return _Join.apply(part, field.share)


class _SumGradients(torch.autograd.Function):
    """Passes on tensors that all processes hold alike, and sums their gradients in one message."""

    @staticmethod
    def forward(ctx: Any, group: ProcessGroup, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.group = group
        ctx.set_materialize_grads(False)  # A weight that was not used gets no gradient, and so does not decay.
        return tensors

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        flat = [gradient.reshape(-1) for gradient in gradients if gradient is not None]
        sums = iter(ctx.group.sum(torch.cat(flat)).split([len(each) for each in flat]))
        return None, *(None if gradient is None else next(sums).view(gradient.shape) for gradient in gradients)


class _Join(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, part: Tensor, share: Share) -> Tensor:
        ctx.share = share
        return share.join(part, part.shape[1])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.share.take(gradient), None
