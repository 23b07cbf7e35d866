"""Solvers of the residual recurrence, its step size and its stopping rule."""

from lightning_gdyn.propagation.choice import cheapest_route
from lightning_gdyn.propagation.conjugate_residuals import ConjugateResiduals
from lightning_gdyn.propagation.lanczos import Lanczos
from lightning_gdyn.propagation.limit import Limit
from lightning_gdyn.propagation.solver import Schedule, Solver, StepBlock
from lightning_gdyn.propagation.spectral import Spectral
from lightning_gdyn.propagation.stepwise import Stepwise
from lightning_gdyn.propagation.stopping import Patience, Progress
from lightning_gdyn.propagation.system import System

__all__ = [
    "ConjugateResiduals",
    "Lanczos",
    "Limit",
    "Patience",
    "Progress",
    "Schedule",
    "Solver",
    "Spectral",
    "StepBlock",
    "Stepwise",
    "System",
    "cheapest_route",
]
