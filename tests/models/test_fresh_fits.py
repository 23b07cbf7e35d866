"""A network's fit depends on neither earlier fits nor the names of the classes."""

import copy

import pytest
import torch
from torch import nn
from torch_geometric.nn import GAT, GCNConv

from lightning_gdyn import GCN, PMLP, SAGE, FromPyG, GdynError, Network, Plugin, TrainedModel, evaluate, networks
from lightning_gdyn.networks.class_order import class_ranks
from tests.cases import data_for, quick_fit, shipped
from tests.reference import random_data


class Scaled(Network):
    """It has state from its constructor, from an argument and for each output."""

    hops = 1

    def __init__(self, gate=None, **kwargs):
        super().__init__(**kwargs)
        self.scale, self.gate = nn.Parameter(1 + torch.rand(())), gate or nn.Identity()
        self.register_buffer("calls", torch.zeros(()))

    def build(self, inputs, outputs):
        super().build(inputs, outputs)
        self.offset = nn.Parameter(torch.randn(outputs))

    def forward(self, field):
        self.calls += self.training
        return self.gate(field.propagate(self.stack(field), 0) * self.scale * (1 + self.calls / 10)) + self.offset


class Gated(nn.Module):
    def __init__(self, in_channels, out_channels, gate=None):
        super().__init__()
        self.embed, self.gate = nn.Linear(in_channels, 6), gate or nn.Identity()
        self.conv, self.scale = GCNConv(6, out_channels), nn.Parameter(torch.ones(()))

    def forward(self, x, edge_index):
        return self.scale * self.conv(self.gate(self.embed(x)), edge_index)


PLUGINS = {
    "trained": lambda: TrainedModel(Scaled(nn.PReLU())),
    "pmlp": lambda: PMLP(Scaled(nn.PReLU())),
    "network class": lambda: Plugin(Scaled, {"gate": nn.PReLU()}),
    "network instance": lambda: Plugin(Scaled()),
    "module class": lambda: Plugin(Gated, {"gate": nn.PReLU()}),
    "module instance": lambda: Plugin(Gated(8, 3)),
    "pmlp instance": lambda: PMLP(networks.Plugin(GAT(8, 4, 2, 3, heads=2))),
}
BUILT_IN = {cls.__name__: cls for cls in shipped(Network) if cls is not networks.Plugin}


@pytest.mark.parametrize("name", PLUGINS)
def test_the_same_seed_gives_the_same_fit_whatever_came_before(name):
    expected, model = quick_fit(PLUGINS[name](), random_data(), 3).scores, PLUGINS[name]()
    quick_fit(model, random_data(seed=1), 3, seed=5)
    assert torch.equal(quick_fit(model, random_data(), 3).scores, expected)


def test_a_fit_leaves_alone_a_model_that_was_given_the_same_network():
    first = TrainedModel(networks.GCN())
    quick_fit(first, random_data(), 2)
    weights = copy.deepcopy(first.state_dict())
    quick_fit(first.with_settings(lr=0.1), random_data(), 2, seed=1)
    torch.testing.assert_close(first.state_dict(), weights, rtol=0, atol=0)


def test_an_instance_is_left_as_it_is_and_its_frozen_layers_are_kept():
    module, graph = Gated(8, 3), random_data()
    module.embed.requires_grad_(False)
    before = copy.deepcopy(module.state_dict())
    result = quick_fit(Plugin(module, lr=0), graph, 2, seed=1, save=True)
    trained = result.model.network.module
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert torch.equal(trained.embed.weight, module.embed.weight)
    assert not torch.equal(trained.conv.lin.weight, module.conv.lin.weight)
    path = result.folder / "checkpoints/best.ckpt"
    assert torch.equal(evaluate(path, graph, model=Plugin(Gated(8, 3))).scores, result.scores)
    with pytest.raises(GdynError, match="class Gated, which a config cannot hold"):
        evaluate(path, graph)


@pytest.mark.parametrize(("widths", "message"), [((5, 3), "the data's 8 features"), ((8, 4), r"needs \[60, 3\]")])
def test_an_instance_of_other_widths_is_refused(widths, message):
    with pytest.raises(GdynError, match=message):
        quick_fit(Plugin(Gated(*widths)), random_data())


def assert_follows_its_classes(model, kind):
    graph, renamed = data_for(kind), data_for(kind)
    order = torch.tensor([2, 0, 1] if kind == "multiclass" else [1, 0])
    renamed.y = graph.y[:, order] if graph.y.ndim == 2 else order.argsort()[graph.y].where(graph.y >= 0, -1)
    one, other = (quick_fit(model.with_settings(), each, 3, precision="64-true") for each in (graph, renamed))
    torch.testing.assert_close(other.scores, one.scores[:, order])
    assert other.metrics["test"] == pytest.approx(one.metrics["test"])


@pytest.mark.parametrize("name", BUILT_IN | PLUGINS)
def test_renaming_classes_changes_no_score(name):
    assert_follows_its_classes(PLUGINS[name]() if name in PLUGINS else TrainedModel(BUILT_IN[name]()), "multiclass")


@pytest.mark.parametrize("kind", ["binary", "multilabel", "regression"])
@pytest.mark.parametrize("model", [SAGE, lambda: Plugin(Gated)])
def test_reordering_the_columns_of_any_task_changes_no_score(model, kind):
    assert_follows_its_classes(model(), kind)


def test_renumbering_nodes_leaves_classes_of_equal_size_in_their_order():
    graph = random_data(classes=6)
    graph.train_mask, graph.val_mask, graph.test_mask = torch.arange(60) < 30, None, None
    shuffled = graph.subgraph(torch.randperm(60))
    assert torch.equal(*(class_ranks(data.train, data.task) for data in map(FromPyG, (graph, shuffled))))


def test_the_numbered_order_leaves_the_first_weights_as_they_were_drawn():
    fitted = quick_fit(GCN(class_order="numbered", lr=0), random_data(classes=6), 1, seed=4).model.network
    torch.manual_seed(4)
    torch.testing.assert_close(fitted.state_dict(), networks.GCN().fresh(8, 6).state_dict(), rtol=0, atol=0)


def test_a_plugins_checkpoint_holds_its_order_and_one_without_any_keeps_the_numbers():
    graph = random_data(classes=6)
    for order in ("canonical", "numbered"):
        result = quick_fit(Plugin(Gated, class_order=order), graph, 2, save=True)
        loaded = evaluate(result.folder / "checkpoints/best.ckpt", graph, model=Plugin(Gated))
        assert ("output_columns" in loaded.model.network.state_dict()) == (order == "canonical")
        assert torch.equal(loaded.scores, result.scores)
