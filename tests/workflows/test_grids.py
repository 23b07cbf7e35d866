"""A grid means in Python what it means on the command line."""

from functools import partial

import pytest
import torch

from lightning_gdyn import GCN, RP, SBM, AdjacencyPower, Gaussian, GdynError, Plugin, Sum, sweep
from lightning_gdyn.settings import describe
from lightning_gdyn.workflows.sweep.cli import SweepCommand
from lightning_gdyn.workflows.sweep.grid import Point, combinations, text
from lightning_gdyn.workflows.sweep.groups import group_points

GRIDS = [
    {"model": ["RP"], "model.kernel.hops": [2, 4]},
    {"model": ["MLP", "SGC"], "model.lr": [0.5]},
    {"model": ["RP"], "model.kernel": ["Gaussian"], "model.kernel.gamma": [2.0], "model.start": ["LP"]},
    {"model": ["PMLP"], "model.backbone": [{"class_path": "APPNP", "init_args": {"hops": 2}}]},
    {"model.loss": ["SquaredError"], "model.adjacency": [{"self_loops": False}]},
    {"data": ["Planetoid"], "data.name": ["Cora"]},
]


def points(grid, model=GCN(hidden=5), **more):
    base = Point(model, SBM(nodes=60, inductive=True), {}, **more)
    return [base.changed(settings) for settings in combinations(grid)]


def test_named_classes_give_the_command_lines_points():
    flags = "--model GCN --model.hidden 5 --data SBM --data.nodes 60 --data.inductive true --sweep.grid"
    parsed = SweepCommand([*flags.split(), text(GRIDS)]).points
    assert [describe([each.model, each.data]) for each in points(GRIDS)] == [
        describe([each.model, each.data]) for each in parsed
    ]


def test_the_manuals_grid_runs():
    grid = [{"model": ["RP"], "model.kernel.hops": [2, 4]}, {"model": ["GCN", "MLP"], "model.hidden": [4]}]
    assert list(sweep(GCN(), SBM(nodes=60), grid, group="model", max_epochs=1).groups) == ["RP", "GCN", "MLP"]


def test_optimisers_and_members_are_named_too():
    (point,) = points({"optimizer": ["SGD"], "optimizer.momentum": [0.5]}, optimizer=partial(torch.optim.Adam, lr=3))
    assert (point.optimizer.func, point.optimizer.keywords) == (torch.optim.SGD, {"lr": 3, "momentum": 0.5})
    (point,) = points({"model": ["Blend"], "model.members": [["LP", RP()]]})
    assert [type(each).__name__ for each in point.model.init_args["members"]] == ["LP", "RP"]
    with pytest.raises(GdynError, match="no Kernel named Gausian"):
        points({"model": ["RP"], "model.kernel": ["Gausian"]})


class Mine(AdjacencyPower):
    pass


def test_a_users_own_parts_and_namesakes_have_their_own_groups():
    models = [RP(), RP(Gaussian()), RP(Mine()), RP(Sum([Mine(3), Gaussian()])), Plugin("torch_geometric.nn.GCN")]
    groups = group_points(points({"model": [*models, Plugin("lightning_gdyn.networks.GCN")]}), "model")
    assert groups == {
        "RP": [0, 1],
        "RP(Mine)": [2, 3],
        "lightning_gdyn.models.Plugin(torch_geometric.nn.GCN)": [4],
        "lightning_gdyn.models.Plugin(lightning_gdyn.networks.GCN)": [5],
    }
