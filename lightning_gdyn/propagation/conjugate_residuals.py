"""Few steps that stand for many."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from lightning_gdyn.propagation.closed_form import ClosedForm
from lightning_gdyn.propagation.solver import Schedule, StepBlock
from lightning_gdyn.propagation.system import System

# A product S · R within this many roundings of zero is noise, and a step along it could be of any size.
ROUNDINGS = 100


class ConjugateResiduals(ClosedForm):
    """Each step leaves the least residual that so many products can, so t steps go about as far as t² plain ones.

    It has no step size, and its steps are its own and not those of RP's recurrence. Once nothing that the kernel can
    fit is left, the coefficients stay as they are.

    Args:
        groups: Solve so many separate problems side by side, each in an equal run of the columns.
    """

    def __init__(self, groups: int = 1) -> None:
        self.groups = groups

    def run(self, system: System, schedule: Schedule, state: dict[str, Any] | None = None) -> Iterator[StepBlock]:
        for step, (coefficients, outputs, residual) in enumerate(islice(self.steps(system), schedule.steps), 1):
            norms = torch.linalg.vector_norm(residual)[None]
            yield StepBlock(
                range(step, step + 1), outputs[None, system.size :], norms, {step: coefficients}.__getitem__, {}
            )

    def steps(self, system: System) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """After each step: C [m, c], the outputs F [m + v, c], and R [m, c]."""

        def dots(left: Tensor, right: Tensor) -> Tensor:
            """One inner product for each group, repeated for each of its columns: [c]."""
            sums = (left * right).sum(0).view(self.groups, -1)
            return sums.sum(1, keepdim=True).expand_as(sums).flatten()

        outputs = system.outputs(None)
        residual = system.residual(outputs, None)
        kernel_size = (system.operator @ torch.ones_like(residual[:, :1]))[: system.size].square().mean()
        noise = (ROUNDINGS * torch.finfo(residual.dtype).eps) ** 2 * kernel_size * dots(residual, residual)
        coefficients, direction, change = (
            torch.zeros_like(residual),
            torch.zeros_like(residual),
            torch.zeros_like(outputs),
        )
        previous, going = torch.ones_like(noise), noise > -1
        while True:
            everywhere = system.operator @ residual
            product = system.fitted_part(everywhere, residual)
            energy = dots(residual, product)
            going = going & (dots(product, product) > noise) & (energy != 0)
            momentum, previous = torch.where(going, energy / previous, 0), energy
            direction, change = residual + momentum * direction, everywhere.addcmul_(momentum, change)
            image = system.fitted_part(change, direction)
            length = dots(image, image)
            going = going & (length > noise)
            size = torch.where(going, energy / length, 0)
            coefficients, outputs, residual = (
                coefficients + size * direction,
                outputs + size * change,
                residual - size * image,
            )
            yield coefficients, outputs, residual
