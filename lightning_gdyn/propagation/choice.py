"""Picking the cheapest route along the trajectory."""

from dataclasses import replace

import torch

from lightning_gdyn.errors import GdynError
from lightning_gdyn.kernels import Dense
from lightning_gdyn.propagation.lanczos import Lanczos
from lightning_gdyn.propagation.solver import Solver
from lightning_gdyn.propagation.spectral import Spectral
from lightning_gdyn.propagation.stepwise import Stepwise
from lightning_gdyn.propagation.system import System

STORED_BYTES = 1 << 31


def cheapest_route(system: System, steps: int, momentum: float, given: Solver | None = None) -> tuple[Solver, System]:
    """The solver that should take about `steps` steps soonest, unless one is `given`, and its system.

    The system has the columns of S formed once, if that pays.
    """
    if given and (obstacle := given.obstacle(system, momentum)):
        raise GdynError(f"{type(given).__name__} cannot run here: {obstacle}. Leave --model.solver unset.")
    routes = [(0.0, system, False)]
    rows, columns = system.operator.shape
    fits = rows * columns * system.targets.element_size() <= STORED_BYTES
    if fits:
        as_if_stored = replace(system, operator=Dense(torch.empty(rows, columns, device="meta")))
        routes.append((system.operator.dense_cost(), as_if_stored, True))
    solvers = [Stepwise(), Lanczos(), Spectral()] if fits else [Stepwise(), Lanczos()]
    options = [
        (setup + solver.cost(route, steps), solver, store)
        for setup, route, store in routes
        for solver in ([given] if given else solvers)
        if solver.obstacle(system, momentum) is None
    ]
    _, solver, store = min(options, key=lambda option: option[0])
    return solver, system.stored() if store else system
