"""The plain recurrence."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from lightning_gdyn.propagation.solver import BLOCK_ENTRIES, Schedule, Solver, StepBlock, block_limit
from lightning_gdyn.propagation.system import System
from lightning_gdyn.runtime.memory import tile_entries

# A block does about this much work, some 50 ms, so that cheap steps share Lightning's overhead and one read-back.
CPU_BLOCK_COST, GPU_BLOCK_COST = 6e9, 2e11


class Stepwise(Solver):
    """C ← C + η · R and F = S · C (eq. 6): one kernel product a step, for any kernel, loss and momentum."""

    def cost(self, system: System, steps: int) -> float:
        return steps * system.operator.cost(system.width)

    def run(self, system: System, schedule: Schedule, state: dict[str, Any] | None = None) -> Iterator[StepBlock]:
        step, coefficients, velocity = (state["step"], state["coefficients"], state["velocity"]) if state else _START
        residual = system.residual(system.outputs(coefficients), coefficients)
        affordable = (CPU_BLOCK_COST if residual.is_cpu else GPU_BLOCK_COST) / self.cost(system, 1)
        held = tile_entries(BLOCK_ENTRIES, residual.device) // residual.numel()
        count = max(1, min(int(affordable), block_limit(system), held))
        while step < schedule.steps:
            state = {"step": step, "coefficients": coefficients, "velocity": velocity}
            steps = range(step + 1, min(step + count, schedule.steps) + 1)
            history: dict[int, Tensor] = {}
            validation, norms = [], []
            for step in steps:
                if schedule.momentum:
                    velocity = residual = (
                        residual if velocity is None else residual.add(velocity, alpha=schedule.momentum)
                    )
                change = residual * schedule.step_size if schedule.momentum else residual.mul_(schedule.step_size)
                history[step] = coefficients = change if coefficients is None else change.add_(coefficients)
                outputs = system.outputs(coefficients)
                residual = system.residual(outputs, coefficients)
                validation.append(outputs[system.size :])
                norms.append(torch.linalg.vector_norm(residual))
            yield StepBlock(steps, torch.stack(validation), torch.stack(norms), history.__getitem__, state)


_START: tuple[int, Any, Any] = (0, None, None)
