"""Every step from one eigendecomposition."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from lightning_gdyn.propagation.closed_form import ClosedForm, gains, growing_blocks
from lightning_gdyn.propagation.solver import Schedule, StepBlock
from lightning_gdyn.propagation.system import System


class Spectral(ClosedForm):
    """C = U · gₜ(Λ) · Uᵀ · R₀ from S[train, train] = U · Λ · Uᵀ: O(m³) once, then O(m · v · c) a step.

    It suits few training nodes. One spectrum serves every step size.
    """

    def obstacle(self, system: System, momentum: float) -> str | None:
        return "some targets are unknown" if system.unknown is not None else super().obstacle(system, momentum)

    def cost(self, system: System, steps: int) -> float:
        return system.operator.dense_cost() + system.size * (
            20 * system.size**2 + steps * system.validation_size * system.width
        )

    def run(self, system: System, schedule: Schedule, state: dict[str, Any] | None = None) -> Iterator[StepBlock]:
        eigenvalues, eigenvectors, validation_modes = spectrum(system)
        start = system.outputs(None)
        weights = system.residual(start, None).double().T @ eigenvectors
        # Each mode's share of the validation outputs: [c, m, v].
        shares = (weights[:, :, None] * validation_modes.T).to(start.dtype)
        energy = weights.square().sum(0)

        def block(steps: range, done: int) -> StepBlock:
            gain, decay = gains(eigenvalues, schedule.step_size, steps)
            outputs = torch.bmm(gain.to(start.dtype).expand(system.width, -1, -1), shares).permute(1, 2, 0)
            if system.start is not None:
                outputs += start[system.size :]

            def coefficients(step: int) -> Tensor:
                return (eigenvectors @ (gain[steps.index(step)] * weights).T).to(start.dtype)

            norms = (decay.square() @ energy).sqrt()
            return StepBlock(steps, outputs, norms, coefficients, {"step": done})

        for steps in growing_blocks(system, schedule, state["step"] if state else 0):
            at = partial(block, done=steps.start - steps.step)
            yield replace(at(steps), at=at)


def spectrum(system: System) -> tuple[Tensor, Tensor, Tensor]:
    """In float64: the eigenvalues [m] and vectors U [m, m] of S[train, train] + λ · I, and S[val, train] · U."""

    def decompose() -> tuple[Tensor, Tensor, Tensor]:
        matrix = system.stored().operator.dense(system.targets).double()
        eigenvalues, eigenvectors = torch.linalg.eigh(matrix[: system.size])
        return eigenvalues + system.ridge, eigenvectors, matrix[system.size :] @ eigenvectors

    return system.cache.get("spectrum", decompose)
