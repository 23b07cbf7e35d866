"""Plugins that extend our own classes keep their methods, and never meet a stale cache or checkpoint."""

import numpy as np
import pytest
import torch
from torch import nn

from lightning_gdyn import (
    LP,
    RP,
    AdjacencyPower,
    Edges,
    FromPyG,
    Gaussian,
    GdynError,
    GraphData,
    Network,
    Scaled,
    Source,
    Sum,
    TrainedModel,
    evaluate,
)
from lightning_gdyn.graph.operators import Dense
from tests.cases import data_for, quick_fit


class Ring(GraphData):
    def __init__(self, size: int = 30, **kwargs):
        super().__init__(**kwargs)
        self.size = size

    def read(self):
        nodes = np.arange(self.size)
        return Source(Edges.from_pairs([nodes, np.roll(nodes, 1)], self.size), labels=np.sin(nodes / 5))


class Filtered(AdjacencyPower):
    def __init__(self, column: int = 0, **kwargs):
        super().__init__(**kwargs)
        self.column = column

    def bind(self, rows, columns):
        left, right = (view.graph.features(view.rows)[:, self.column] for view in (rows, columns))
        return Dense(super().bind(rows, columns).dense(left) * left[:, None] * right)


class Bell(Gaussian):
    def __init__(self, width=1.0):
        super().__init__()
        self.sharpness = 1 / width

    def similarity(self, products, row_squares, column_squares, gamma):
        return super().similarity(products, row_squares, column_squares, gamma * self.sharpness)


class Mean(Sum):
    def bind(self, rows, columns):
        return Sum(self.kernels, [1 / len(self.kernels)] * len(self.kernels)).bind(rows, columns)


class OwnLayers(Network):
    hops = 0

    def build(self, inputs, outputs):
        self.layers = nn.Linear(inputs, outputs)

    def forward(self, field):
        return self.layers(field.features)


def test_a_data_module_that_changes_is_read_again():
    ring = Ring()
    quick_fit(LP(steps=3), ring)
    ring.size = 50
    result = quick_fit(LP(steps=3), ring, save=True)
    assert torch.equal(result.scores, quick_fit(LP(steps=3), Ring(50)).scores)
    assert torch.equal(result.scores, evaluate(result.folder / "checkpoints/best.ckpt").scores)


@pytest.mark.parametrize(("plugin", "setting"), [(Filtered, "hops"), (Ring, "split"), (OwnLayers, "hidden")])
def test_an_inherited_setting_is_frozen(plugin, setting):
    with pytest.raises(GdynError, match="with_settings"):
        setattr(plugin(), setting, 3)


def test_a_network_may_build_a_part_that_is_named_as_a_setting_is():
    assert quick_fit(TrainedModel(OwnLayers()), data_for("binary"), 2).scores.shape == (120, 2)


def test_a_pairwise_kernel_is_worked_out_again_when_any_attribute_changes():
    data, kernel = FromPyG(data_for("multiclass")), Bell()
    quick_fit(RP(kernel, steps=5), data)
    kernel.sharpness = 4.0
    expected = quick_fit(RP(Bell(0.25), steps=5), data_for("multiclass")).scores
    assert torch.equal(quick_fit(RP(kernel, steps=5), data).scores, expected)


@pytest.mark.parametrize(
    ("plugin", "ours"), [(Bell(), Gaussian()), (Mean([AdjacencyPower(2)] * 2), Scaled(AdjacencyPower(2), 1))]
)
def test_a_plugin_takes_means_for_quantities_as_its_parent_does(plugin, ours):
    found, expected = (quick_fit(RP(each, 0.1, steps=5), data_for("regression")).scores for each in (plugin, ours))
    torch.testing.assert_close(found, expected)


def test_a_checkpoint_knows_that_a_plugin_may_read_more_than_its_parent():
    graph = data_for("multiclass")
    path = quick_fit(RP(Filtered(), steps=3), graph, save=True).folder / "checkpoints/best.ckpt"
    graph.x = graph.x + 1
    with pytest.raises(GdynError, match="with other features"):
        evaluate(path, graph)
