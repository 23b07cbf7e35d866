"""What every solver is.

This solver shrinks the step size over time. A block of many steps is faster than many blocks of one.

    class Shrinking(Solver):
        def run(self, system, schedule, state=None):
            done, coefficients = (state["done"], state["coefficients"]) if state else (0, None)
            residual = system.residual(system.outputs(coefficients), coefficients)
            for step in range(done + 1, schedule.steps + 1):
                state = {"done": step - 1, "coefficients": coefficients}  # A resumed fit starts here.
                change = schedule.step_size / step**0.5 * residual
                coefficients = change if coefficients is None else coefficients + change
                outputs = system.outputs(coefficients)  # Training nodes first, then validation nodes.
                residual = system.residual(outputs, coefficients)
                validation, norm = outputs[None, system.size :], residual.norm()[None]
                yield StepBlock(range(step, step + 1), validation, norm, {step: coefficients}.get, state)
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from lightning_gdyn.propagation.system import System
from lightning_gdyn.runtime.memory import tile_entries
from lightning_gdyn.settings import Configurable

# A block holds at most this many validation scores and steps.
BLOCK_ENTRIES = 1 << 22
BLOCK_STEPS = 1024


@dataclass(frozen=True)
class Schedule:
    """Up to `steps` steps of V ← β · V + R, C ← C + η · V, with η = `step_size` and β = `momentum`.

    Without `every_step`, a solver that can jump to any step may skip some once there have been thousands.
    """

    step_size: float
    steps: int
    momentum: float = 0.0
    every_step: bool = True


@dataclass(frozen=True)
class StepBlock:
    """Some evenly spaced steps.

    Attributes:
        steps: Their numbers, from 1.
        outputs: F on the validation nodes after each, [steps, v, c].
        residual_norms: ‖R‖ after each, [steps].
        coefficients: C [m, c] after the step with the given number, worked out only when asked for.
        state: With this, `Solver.run` yields the same blocks again, from this one or an earlier one on.
        at: Where steps are skipped, gives the block of any others since the block before, up to this one's last.
    """

    steps: range
    outputs: Tensor
    residual_norms: Tensor
    coefficients: Callable[[int], Tensor]
    state: dict[str, Any]
    at: Callable[[range], StepBlock] | None = None


class Solver(Configurable, ABC):
    """A route along RP's trajectory. It knows nothing of stopping, or of the kernel's class."""

    def obstacle(self, system: System, momentum: float) -> str | None:
        """Why this solver cannot run on `system`, if it cannot."""
        return None

    def cost(self, system: System, steps: int) -> float:
        """About how many dense multiply-adds `steps` steps are worth. By default it is never the cheapest."""
        return math.inf

    @abstractmethod
    def run(self, system: System, schedule: Schedule, state: dict[str, Any] | None = None) -> Iterator[StepBlock]:
        """Yield blocks in order, from step 1 or from a block's `state`."""


def block_limit(system: System) -> int:
    entries = tile_entries(BLOCK_ENTRIES, system.targets.device)
    return max(1, min(BLOCK_STEPS, entries // max(1, system.validation_size * system.width)))
