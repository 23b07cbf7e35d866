"""Picking the cheapest route along the trajectory."""

from dataclasses import replace

import torch

from lightning_gdyn.kernels import Dense
from lightning_gdyn.propagation.lanczos import Lanczos
from lightning_gdyn.propagation.solver import Solver
from lightning_gdyn.propagation.spectral import Spectral
from lightning_gdyn.propagation.stepwise import Stepwise
from lightning_gdyn.propagation.system import System

STORED_BYTES = 1 << 31


def cheapest_route(system: System, steps: int, momentum: float) -> tuple[Solver, System]:
    """The solver that should take about `steps` steps soonest, and its system, with S's columns formed if that pays."""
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
        for solver in solvers
        if solver.obstacle(system, momentum) is None
    ]
    _, solver, store = min(options, key=lambda option: option[0])
    return solver, system.stored() if store else system
