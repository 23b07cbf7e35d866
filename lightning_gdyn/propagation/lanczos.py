"""Many steps from few kernel products."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from lightning_gdyn.graph.operators import CALL_COST
from lightning_gdyn.propagation.closed_form import ClosedForm, gains, growing_blocks
from lightning_gdyn.propagation.krylov import Krylov
from lightning_gdyn.propagation.solver import Schedule, StepBlock
from lightning_gdyn.propagation.system import System
from lightning_gdyn.runtime.memory import empty

# The bound is loose: at these values the true error is that of rounding.
TOLERANCE = {torch.float32: 1e-4, torch.float64: 1e-11}
BASIS_BYTES = 3 << 29
MIN_VECTORS, MAX_VECTORS = 16, 160
PLANNED_BASES = 2


class Lanczos(ClosedForm):
    """C ≈ V · gₜ(T) · e₁ · ‖r‖ for each column r of R₀: about 4 · √(t · η · σ_max) products for t steps.

    With zₜ = gₜ(T) · e₁ · ‖r‖, the approximation obeys RP's recurrence but for a defect η · βₖ · zₜ[k] · vₖ₊₁ in each
    step, so while RP is stable its error is at most t · η · βₖ · |zₜ[k]|. The basis grows until that is negligible.
    A basis that is full (160 vectors, or 1.5 GiB) starts again from the current residual. One basis serves every
    step size.
    """

    def cost(self, system: System, steps: int) -> float:
        capacity = _capacity(system)
        cycle = min(steps, (capacity / 4) ** 2)
        vectors = min(cycle, 4 * math.sqrt(cycle))
        # That is the worst case. Only a spectrum that falls fast needs long runs, and there a basis lasts far longer.
        bases = min(steps / cycle, PLANNED_BASES if capacity == MAX_VECTORS else math.inf)
        product = system.operator.cost(system.width) + 8 * CALL_COST + 50 * system.size * system.width
        return bases * vectors * product + steps * vectors * system.validation_size * system.width

    def run(self, system: System, schedule: Schedule, state: dict[str, Any] | None = None) -> Iterator[StepBlock]:
        state = state or {"step": 0, "coefficients": None}
        while state["step"] < schedule.steps:
            for block in _cycle(system, schedule, state):
                yield block
            state = {"step": block.steps[-1], "coefficients": block.coefficients(block.steps[-1])}


def _cycle(system: System, schedule: Schedule, state: dict[str, Any]) -> Iterator[StepBlock]:
    """The blocks that one basis, built on the residual at `state`, can give."""
    done, base = state["step"], state["coefficients"]
    start = system.outputs(base)
    capacity = _capacity(system)

    def begin() -> Krylov:
        return Krylov(system, system.residual(start, base), capacity)

    basis = begin() if done else system.cache.get("krylov", begin)

    def block(steps: range) -> StepBlock:
        weights, norms = _weights(basis, schedule.step_size, range(steps.start - done, steps.stop - done, steps.step))
        outputs = empty((system.width, len(steps), system.validation_size), start)
        outputs = torch.bmm(weights.to(start.dtype), basis.validation[:, : basis.size], out=outputs).permute(1, 2, 0)
        if done or system.start is not None:
            outputs += start[system.size :]

        def coefficients(step: int) -> Tensor:
            change = basis.combine(weights[:, steps.index(step)])
            return change if base is None else change.add_(base)

        return StepBlock(steps, outputs, norms, coefficients, state)

    for steps in growing_blocks(system, schedule, done, restarted=True):
        while not _accurate(basis, schedule.step_size, steps[-1] - done):
            if basis.size == capacity:
                return
            basis.grow(min(capacity, basis.size + 1 + basis.size // 12))
        yield replace(block(steps), at=block)


def _weights(basis: Krylov, step_size: float, times: range) -> tuple[Tensor, Tensor]:
    """zₜ as [c, times, k], and the residual's norm [times]."""
    eigenvalues, eigenvectors = basis.decomposition()
    gain, decay = gains(eigenvalues, step_size, times)
    start = basis.norms[:, None, None] * eigenvectors[:, :1]
    return (gain * start) @ eigenvectors.mT, torch.linalg.vector_norm(decay * start, dim=(0, 2))


def _accurate(basis: Krylov, step_size: float, time: int) -> bool:
    if basis.size == 0 or basis.size >= time:  # t steps are a polynomial of degree t − 1, which t vectors give exactly.
        return basis.size > 0
    weights = _weights(basis, step_size, range(time, time + 1))[0][:, 0]
    error = time * step_size * basis.off_diagonal[-1] * weights[:, -1].abs()
    return bool((error <= TOLERANCE[basis.norms.dtype] * weights.norm(dim=1)).all())


def _capacity(system: System) -> int:
    vector_bytes = (system.size + 2 * system.validation_size) * system.width * system.targets.element_size()
    return max(MIN_VECTORS, min(MAX_VECTORS, BASIS_BYTES // vector_bytes))
