"""RP's steps as a function of the eigenvalues, for the squared loss and a symmetric kernel."""

from collections.abc import Iterator

import torch
from torch import Tensor

from lightning_gdyn.propagation.solver import Schedule, Solver, block_limit
from lightning_gdyn.propagation.system import System

# Where steps may be skipped, those after the first so many are this many to each doubling, at the least.
EVERY_STEP_UNTIL, GRID = 4096, 128


class ClosedForm(Solver):
    """After t steps C = gₜ(S) · R₀ and R = (I − η · S)ᵗ · R₀, where gₜ(σ) = (1 − (1 − η · σ)ᵗ) / σ (appendix B.2)."""

    def obstacle(self, system: System, momentum: float) -> str | None:
        if not system.symmetric:
            return "the kernel is not symmetric"
        if not system.loss.linear:
            return "the loss is not the squared error"
        return "it has no momentum" if momentum else None


def gains(eigenvalues: Tensor, step_size: float, steps: range) -> tuple[Tensor, Tensor]:
    """gₜ(σ) and (1 − η · σ)ᵗ, both [..., steps, k], for eigenvalues [..., k]. Accurate near σ = 0 too."""
    times = torch.arange(steps.start, steps.stop, steps.step, dtype=eigenvalues.dtype, device=eigenvalues.device)[
        :, None
    ]
    eigenvalues = eigenvalues.unsqueeze(-2)
    rates = step_size * eigenvalues
    change = torch.expm1(times * torch.where(rates < 1, torch.log1p(-rates), torch.log(rates - 1)))
    change = torch.where((rates > 1) & (times % 2 == 1), -2 - change, change)
    return torch.where(eigenvalues == 0, step_size * times, change / -eigenvalues), 1 + change


def growing_blocks(system: System, schedule: Schedule, done: int, restarted: bool = False) -> Iterator[range]:
    """The steps after `done`, in blocks that grow with the step, so that an early stop wastes little.

    For a solver that has `restarted` at `done`, they grow from there, and its first block is of single steps.
    """
    origin = done if restarted else 0
    while done < schedule.steps:
        skips = not schedule.every_step and done >= EVERY_STEP_UNTIL
        stride = max(1, min(done // GRID, (done - origin) // 16, schedule.steps - done)) if skips else 1
        count = min(block_limit(system), max(16, (done - origin) // 2 // stride), (schedule.steps - done) // stride)
        yield range(done + stride, done + count * stride + 1, stride)
        done += count * stride
