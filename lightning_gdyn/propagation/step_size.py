"""Step sizes from the kernel's spectrum (theorem 2)."""

from lightning_gdyn.propagation.solver import Schedule
from lightning_gdyn.propagation.system import System

# A residual this many times its first size has diverged.
DIVERGED_GROWTH = 1e3


def safe_step_size(system: System) -> float:
    """1 / σ_max for the squared loss: half of theorem 2's bound, and the largest at which no mode overshoots."""
    return system.loss.step_scale / (system.largest_eigenvalue or 1.0)


def divergence_advice(system: System, schedule: Schedule) -> str:
    """Why the residual grew. Under theorem 2's bound, only a negative eigenvalue can make it."""
    bound = 2 * (1 + schedule.momentum) / (system.largest_eigenvalue or 1.0)
    if schedule.step_size >= 0.97 * bound:  # The estimate of σ_max is slightly low.
        return f"The step size {schedule.step_size:g} is too large; a safe one is {safe_step_size(system):.3g}."
    return (
        "The kernel is indefinite, so no step size converges, though early stopping still works. "
        "Even hops, or a laziness of 0.5, make the adjacency's powers positive semi-definite."
    )
