"""Every route along RP's trajectory, against the recurrence in dense float64."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch

from lightning_gdyn.errors import GdynError
from lightning_gdyn.graph import Adjacency, View
from lightning_gdyn.graph.operators import Chain
from lightning_gdyn.kernels import AdjacencyPower, Dense
from lightning_gdyn.propagation import (
    Lanczos,
    Limit,
    Schedule,
    Spectral,
    Stepwise,
    System,
    cheapest_route,
    lanczos,
    limit,
)
from lightning_gdyn.propagation.step_size import safe_step_size
from lightning_gdyn.propagation.system import fitting_operator
from lightning_gdyn.tasks import AbsoluteError, CrossEntropy, MultiClass, MultiLabel
from tests.reference import as_graph, dense_adjacency, random_data

TRAIN, VAL = 60, 25
ROUTES = [Stepwise(), Spectral(), Lanczos()]
VARIANTS = ["plain", "ridge", "start", "unknown", "indefinite", "zero column"]


def named(value):
    return value if isinstance(value, str) else type(value).__name__


def problem(variant="plain", dtype=torch.float64):
    """A system on a sparse operator, and its matrix S[train + val, train]."""
    data, hops = random_data(nodes=100), 3 if variant == "indefinite" else 2
    graph = as_graph(data)
    graph = graph.to(replace(graph.placement, dtype=dtype))
    operator = fitting_operator(
        AdjacencyPower(hops), View(graph, np.arange(TRAIN)), View(graph, TRAIN + np.arange(VAL))
    )
    targets = torch.eye(3, dtype=dtype)[data.y[:TRAIN]]
    if variant == "unknown":
        targets[torch.rand(targets.shape) < 0.2] = torch.nan
    if variant == "zero column":
        targets[:, 1] = 0
    start = torch.rand(TRAIN + VAL, 3, dtype=dtype) if variant == "start" else None
    system = System(operator, True, targets, MultiClass(list("abc")), start=start, ridge=0.1 * (variant == "ridge"))
    return system, dense_adjacency(data).matrix_power(hops)[: TRAIN + VAL, :TRAIN]


def recurrence(system, matrix, schedule, residual=lambda targets, outputs: targets - outputs):
    """Validation outputs, residual norms and coefficients after each step."""
    targets, start = system.targets.double(), 0 if system.start is None else system.start.double()
    coefficients, velocity, history = torch.zeros_like(targets), 0, []
    for _ in range(schedule.steps + 1):
        outputs = start + matrix @ coefficients
        left = torch.where(targets.isnan(), 0, residual(targets, outputs[:TRAIN]) - system.ridge * coefficients)
        history.append((outputs[TRAIN:], left.norm(), coefficients))
        velocity = schedule.momentum * velocity + left
        coefficients = coefficients + schedule.step_size * velocity
    return [torch.stack(part) for part in zip(*history[1:], strict=True)]


def trajectory(blocks):
    parts = [
        (block.outputs.clone(), block.residual_norms, torch.stack([block.coefficients(step) for step in block.steps]))
        for block in blocks
    ]
    return [torch.cat(part).double() for part in zip(*parts, strict=True)]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("solver", ROUTES, ids=named)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-8), (torch.float32, 1e-4)])
def test_every_route_follows_the_recurrence(solver, variant, dtype, tolerance):
    system, matrix = problem(variant, dtype)
    if solver.obstacle(system, 0):
        assert (named(solver), variant) == ("Spectral", "unknown")
        return
    for step_size in (0.3, 1.9 * safe_step_size(system)):  # The second overshoots, and reuses what the first built.
        schedule = Schedule(step_size, 120)
        expected = recurrence(system, matrix, schedule)
        for found, right in zip(trajectory(solver.run(system, schedule)), expected, strict=True):
            errors, sizes = (part.reshape(120, -1).abs().amax(1) for part in (found - right, right))
            assert (errors <= tolerance * sizes.clamp(min=1)).all()


@pytest.mark.parametrize("variant", ["plain", "ridge", "start", "unknown"])
def test_lanczos_restarts_when_its_basis_is_full(variant, monkeypatch):
    monkeypatch.setattr(lanczos, "MAX_VECTORS", 16)
    (system, matrix), schedule = problem(variant), Schedule(1.0, 200)
    blocks = list(Lanczos().run(system, schedule))
    assert len({block.state["step"] for block in blocks}) > 2
    torch.testing.assert_close(trajectory(blocks), recurrence(system, matrix, schedule), atol=1e-8, rtol=1e-8)


@pytest.mark.parametrize(("solver", "momentum"), [*((solver, 0) for solver in ROUTES), (Stepwise(), 0.5)])
def test_a_blocks_state_gives_the_rest_again(solver, momentum, monkeypatch):
    monkeypatch.setattr(lanczos, "MAX_VECTORS", 16)
    monkeypatch.setattr("lightning_gdyn.propagation.solver.BLOCK_STEPS", 12)
    schedule = Schedule(1.0, 90, momentum)
    blocks = list(solver.run(problem("ridge")[0], schedule))
    assert [step for block in blocks for step in block.steps] == list(range(1, 91))
    for index in (0, 3, len(blocks) - 1):
        again = solver.run(problem("ridge")[0], schedule, blocks[index].state)
        again = [block for block in again if block.steps[0] >= blocks[index].steps[0]]
        torch.testing.assert_close(trajectory(again), trajectory(blocks[index:]), atol=1e-12, rtol=0)


@pytest.mark.parametrize("variant", ["plain", "ridge", "unknown"])
@pytest.mark.parametrize("momentum", [0, 0.7])
@pytest.mark.parametrize(
    ("loss", "task", "residual"),
    [
        (None, MultiClass, lambda targets, outputs: targets - outputs),
        (AbsoluteError(), MultiClass, lambda targets, outputs: (targets - outputs).sign()),
        (CrossEntropy(), MultiClass, lambda targets, outputs: targets - outputs.softmax(1)),
        (CrossEntropy(), MultiLabel, lambda targets, outputs: targets - outputs.sigmoid()),
    ],
)
def test_momentum_and_the_other_losses(loss, task, residual, momentum, variant):
    (system, matrix), schedule = problem(variant), Schedule(0.2, 30, momentum)
    system = replace(system, loss=loss or system.loss, task=task(list("abc")))
    solver, route = cheapest_route(system, 30, momentum)
    torch.testing.assert_close(trajectory(solver.run(route, schedule)), recurrence(system, matrix, schedule, residual))


@pytest.mark.parametrize("direct_nodes", [0, 2048])
@pytest.mark.parametrize("variant", ["plain", "ridge", "start", "unknown", "zero column"])
def test_the_limit_is_kernel_regression(variant, direct_nodes, monkeypatch):
    """Corollary 3."""
    monkeypatch.setattr(limit, "DIRECT_NODES", direct_nodes)
    system, matrix = problem(variant)
    matrix = matrix + 0.05 * torch.eye(TRAIN + VAL, TRAIN)
    system = replace(system, operator=Dense(matrix))
    start = system.outputs(None)
    expected = start[TRAIN:].clone()
    for column, targets in enumerate((system.targets - start[:TRAIN]).T):
        known = ~targets.isnan()
        gram = (matrix[:TRAIN] + system.ridge * torch.eye(TRAIN, dtype=torch.float64))[known][:, known]
        expected[:, column] += matrix[TRAIN:, known] @ torch.linalg.solve(gram, targets[known])
    (block,) = Limit().run(system, Schedule(1, 1))
    *_, last = Stepwise().run(system, Schedule(safe_step_size(system), 500))
    torch.testing.assert_close([block.outputs[0], last.outputs[-1]], [expected] * 2)


def test_a_singular_kernel_gets_the_limit_that_rp_reaches():
    factor = torch.randn(TRAIN + VAL, 5, dtype=torch.float64)
    system = replace(problem()[0], operator=Dense(factor @ factor[:TRAIN].T))
    (block,) = Limit().run(system, Schedule(1, 1))
    torch.testing.assert_close(block.outputs[0], factor[TRAIN:] @ factor[:TRAIN].pinverse() @ system.targets)


def test_conjugate_gradients_refuse_an_indefinite_kernel(monkeypatch):
    monkeypatch.setattr(limit, "DIRECT_NODES", 0)
    with pytest.raises(GdynError, match=r"Raise --model.ridge"):
        list(Limit().run(problem("indefinite")[0], Schedule(1, 1)))


def test_the_residual_falls_below_the_bound_and_grows_above_it():
    """Theorem 2."""
    system, matrix = problem()
    largest = torch.linalg.eigvalsh(matrix[:TRAIN])[-1].item()
    assert 0.9 * largest < system.largest_eigenvalue <= largest
    below, above = (trajectory(Stepwise().run(system, Schedule(share / largest, 400)))[1] for share in (1.98, 2.04))
    assert all(after < before for before, after in pairwise(below))
    assert above[-1] > 1e3 * above[0]


@pytest.mark.parametrize(
    ("size", "steps", "adjacency", "expected"),
    [
        (50, 20000, Adjacency(), (Spectral, None)),
        (20000, 400, Adjacency(), (Lanczos, None)),
        (20000, 400, Adjacency("row"), (Stepwise, None)),
        (50, 20000, Adjacency("row"), (Stepwise, Dense)),
    ],
)
def test_the_cheapest_route(size, steps, adjacency, expected):
    graph, kernel = as_graph(random_data(nodes=30000, features=1)), AdjacencyPower(6, adjacency)
    operator = fitting_operator(kernel, View(graph, np.arange(size)), View(graph, size + np.arange(500)))
    system = System(operator, kernel.symmetric, torch.ones(size, 3, dtype=torch.float64), MultiClass(list("abc")))
    solver, route = cheapest_route(system, steps, 0)
    assert (type(solver), None if route is system else type(route.operator)) == expected


def test_a_long_run_does_not_form_columns_that_save_little():
    """The shapes are those of a Gaussian kernel on Photo, where 125 products give 80,000 steps."""
    operator = Chain([Dense(torch.empty(7650, 7650, device="meta"))])
    operator.shape = 6885, 6120
    system = System(operator, True, torch.zeros(6120, 8), MultiClass(list("abcdefgh")))
    solver, route = cheapest_route(system, 80_000, 0)
    assert isinstance(solver, Lanczos)
    assert route is system
