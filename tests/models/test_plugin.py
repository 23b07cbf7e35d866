from pathlib import Path

import pytest
import torch
from torch import nn
from torch_geometric.nn import GCNConv
from torch_geometric.utils import remove_self_loops, to_undirected

from lightning_gdyn import PMLP, RP, Dense, FromPyG, GdynError, Kernel, Network, Plugin, evaluate, networks
from tests.cases import assert_same_state, quick_fit
from tests.reference import dense_adjacency, random_data


class Convolution(nn.Module):
    def __init__(self, num_features, num_classes, cached=False, activation=None):
        super().__init__()
        self.layer, self.activation = GCNConv(num_features, num_classes, cached=cached), activation or nn.Identity()

    def forward(self, x, edge_index, edge_weight=None):
        return self.layer(self.activation(x), edge_index, edge_weight)


class Lazy(Convolution):
    def __init__(self, num_features, num_classes):
        super().__init__(-1, num_classes)


class OneHop(Network):
    hops = 1

    def forward(self, field):
        return field.propagate(self.stack(field), 0)


@pytest.mark.parametrize("name", ["GAT", "GraphSAGE"])
@pytest.mark.parametrize("model", ["Plugin", "PMLP"])
def test_pygs_models_train_from_yaml_with_their_widths_filled_in(gdyn, name, model):
    arguments = f"{{network: torch_geometric.nn.{name}, options: {{hidden_channels: 16, num_layers: 2}}}}"
    arguments = arguments if model == "Plugin" else f"{{backbone: {{class_path: Plugin, init_args: {arguments}}}}}"
    Path("config.yaml").write_text(f"model: {{class_path: {model}, init_args: {arguments}}}")
    data = "--data SBM --data.nodes 300 --data.dimensions 6 --data.train_fraction 0.5"
    metrics = gdyn(f"fit --config config.yaml {data} --trainer.max_epochs 30").metrics
    assert metrics["test"] > 0.7
    assert gdyn(f"test --ckpt_path runs/{model.lower()}-sbm-0/checkpoints/best.ckpt").metrics == metrics


@pytest.mark.parametrize("inductive", [False, True])
def test_a_module_gets_both_directions_and_the_weights_of_each_stages_graph_even_if_it_caches(inductive):
    graph = random_data()
    graph.edge_weight = torch.rand(graph.num_edges)
    result = quick_fit(Plugin(Convolution, {"cached": True}), FromPyG(graph, inductive=inductive, weight_unit=1))
    fresh = Convolution(8, 3)
    fresh.load_state_dict(result.model.network.module.state_dict())
    edges = to_undirected(*remove_self_loops(graph.edge_index, graph.edge_weight), reduce="max")
    torch.testing.assert_close(result.scores, result.model.network.by_class(fresh(graph.x.float(), *edges)).softmax(1))


def test_under_pmlp_a_module_sees_no_edge_until_it_is_scored():
    graph, edgeless = random_data(), random_data()
    edgeless.edge_index = graph.edge_index[:, :0]
    one, other = (quick_fit(PMLP(networks.Plugin(Convolution)), data, 20) for data in (graph, edgeless))
    assert_same_state(one.model, other.model)
    assert not torch.allclose(one.scores, other.scores)


@pytest.mark.parametrize("model", [lambda: Plugin(OneHop, {"hidden": 4}), lambda: PMLP(OneHop(hidden=4))])
def test_a_subclass_of_network_trains_and_loads(model):
    graph = random_data()
    fitted = quick_fit(model(), graph, save=True, precision="64-true")
    first, second = fitted.model.network.linears
    expected = fitted.model.network.by_class(dense_adjacency(graph) @ second(first(graph.x).relu())).softmax(1)
    torch.testing.assert_close(evaluate(fitted.folder / "checkpoints/best.ckpt", graph).scores, expected)


def test_an_option_that_a_config_cannot_hold_is_asked_for_and_never_dropped(refusal):
    graph, options = random_data(), {"activation": nn.Tanh()}
    fitted = quick_fit(Plugin(Convolution, options), graph, save=True)
    path = fitted.folder / "checkpoints/best.ckpt"
    with pytest.raises(GdynError, match="class Tanh, which a config cannot hold"):
        evaluate(path, graph)
    assert "class Tanh" in refusal(f"test --ckpt_path {path} --data SBM")
    assert evaluate(path, graph, model=Plugin(Convolution, options)).metrics == fitted.metrics


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("nowhere.Net", "Cannot import nowhere.Net"),
        ("pathlib.Path", "is not a Module"),
        ("torch_geometric.nn.GAT", "'hidden_channels' and 'num_layers'"),
        ("torch_geometric.nn.GAT --model.options '{in_channels: 3}'", "in_channels is 100 for this data"),
        ("torch_geometric.nn.GAT --model.options '{hidden_channels: 8, num_layers: 2, heads: 3}'", "divisible"),
        ("torch.nn.Linear", "forward(x, edge_index)"),
        ("lightning_gdyn.networks.GCN --model.options '{hiden: 3}'", "'hiden'"),
    ],
)
def test_a_bad_plugin_is_refused(refusal, flags, message):
    assert message in refusal(f"fit --data SBM --data.nodes 100 --model Plugin --model.network {flags}")


class Precomputed(Kernel):
    def __init__(self, matrix):
        self.matrix = matrix

    def bind(self, rows, columns):
        return Dense(self.matrix[rows.ids][:, columns.ids])


def test_kernels_that_differ_only_in_a_tensor_share_nothing():
    shared = FromPyG(random_data())
    quick_fit(RP(Precomputed(torch.eye(60)), steps=5), shared)
    kernel = Precomputed(dense_adjacency(random_data()).float().matrix_power(2))
    assert_same_state(*(quick_fit(RP(kernel, steps=5), data).model for data in (shared, random_data())))


def test_a_plugin_with_lazy_layers_can_be_tested_from_its_checkpoint(gdyn):
    model = "--model Plugin --model.network tests.models.test_plugin.Lazy"
    fitted = gdyn(f"fit {model} --data SBM --data.nodes 200 --trainer.max_epochs 3").metrics
    assert gdyn("test --ckpt_path runs/plugin-sbm-0/checkpoints/best.ckpt").metrics == fitted
