"""RP's steps as a function of the eigenvalues, for the squared loss and a symmetric kernel."""

from collections.abc import Iterator

import torch
from torch import Tensor

from lightning_gdyn.propagation.solver import Solver, block_limit
from lightning_gdyn.propagation.system import System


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
    times = torch.arange(steps.start, steps.stop, dtype=eigenvalues.dtype, device=eigenvalues.device)[:, None]
    eigenvalues = eigenvalues.unsqueeze(-2)
    rates = step_size * eigenvalues
    change = torch.expm1(times * torch.where(rates < 1, torch.log1p(-rates), torch.log(rates - 1)))
    change = torch.where((rates > 1) & (times % 2 == 1), -2 - change, change)
    return torch.where(eigenvalues == 0, step_size * times, change / -eigenvalues), 1 + change


def growing_blocks(system: System, done: int, last: int) -> Iterator[range]:
    """The steps after `done` up to `last`, in blocks that grow with the step, so that an early stop wastes little."""
    while done < last:
        end = min(last, done + min(block_limit(system), max(16, done // 2)))
        yield range(done + 1, end + 1)
        done = end
