"""Outputs and gradients against PyG's layers with the same weights."""

import pytest
import torch
from torch.nn import functional
from torch_geometric import nn as pyg
from torch_geometric.utils import remove_self_loops, to_undirected

from lightning_gdyn import Adjacency, FromPyG, View, networks
from lightning_gdyn.networks.batch_norm import MIN_ENTRIES, BatchNorm
from lightning_gdyn.networks.dropout import dropout, relu_dropout_
from tests.reference import FLOAT64, dense_adjacency, random_data


def through(layer, weights, *inputs):
    return torch.func.functional_call(layer, weights, inputs)


def linear(ours, h):
    return functional.linear(h, ours.weight.T, ours.bias)


def gcn_layer(ours, h, edges):
    return through(pyg.GCNConv(*ours.weight.shape), {"lin.weight": ours.weight.T, "bias": ours.bias}, h, *edges)


def mlp(network, h, edges):
    for layer in network.linears[:-1]:
        h = linear(layer, h).relu()
    return linear(network.linears[-1], h)


def gcn(network, h, edges):
    for index, layer in enumerate(network.linears[:-1]):
        new = gcn_layer(layer, h, edges)
        if network.norm:
            new = (
                functional.batch_norm(new, None, None, training=True)
                if network.norm == "standardize"
                else network.norms[index](new)
            )
        new = getattr(functional, network.activation)(new)
        h = new + h if network.residual and index else new
    return gcn_layer(network.linears[-1], h, edges)


def rooted(network, h, edges):
    """`GCNConv` or `SAGEConv` with a path for the node's own state, perhaps between two linear layers."""
    for index, ours in enumerate(network.linears):
        if ours.root is None:
            new = linear(ours, h)
        elif isinstance(network, networks.SAGE):
            weights = {"lin_l.weight": ours.weight.T, "lin_l.bias": ours.bias, "lin_r.weight": ours.root.T}
            new = through(pyg.SAGEConv(*ours.weight.shape), weights, h, edges[0])
        else:
            new = gcn_layer(ours, h, edges) + h @ ours.root
        if ours is network.linears[-1]:
            return new
        new = (network.norms[index](new) if network.norm else new).relu()
        h = new + h if network.residual and index else new
    raise AssertionError


def sgc(network, x, edges):
    (ours,) = network.linears
    layer = pyg.SGConv(*ours.weight.shape, K=network.hops)
    return through(layer, {"lin.weight": ours.weight.T, "lin.bias": ours.bias}, x, *edges)


def appnp(network, x, edges):
    return pyg.APPNP(network.hops, network.teleport)(mlp(network, x, edges), *edges)


def gcnii(network, x, edges):
    h = first = linear(network.linears[0], x).relu()
    for depth, ours in enumerate(network.linears[1:-1], 1):
        layer = pyg.GCN2Conv(network.hidden, network.teleport, network.theta, depth)
        h = through(layer, {"weight1": ours.weight}, h, first, *edges).relu()
    return linear(network.linears[-1], h)


def jknet(network, h, edges):
    kept = [h := gcn_layer(layer, h, edges).relu() for layer in network.linears[:-1]]
    return linear(network.linears[-1], pyg.JumpingKnowledge("cat")(kept))


CASES = [
    (networks.MLP, {"layers": 3}, mlp),
    (networks.GCN, {}, gcn),
    (networks.GCN, {"layers": 1}, gcn),
    (networks.GCN, {"layers": 4, "residual": True, "activation": "elu"}, gcn),
    (networks.GCN, {"layers": 3, "norm": "batch", "activation": "gelu"}, gcn),
    (networks.GCN, {"norm": "layer", "activation": "leaky_relu"}, gcn),
    (networks.GCN, {"norm": "standardize", "activation": "tanh"}, gcn),
    (networks.GCN, {"layers": 3, "root_weight": True, "linear_head": True, "norm": "batch"}, rooted),
    (networks.GCN, {"root_weight": True, "linear_input": True, "residual": True}, rooted),
    (networks.SAGE, {}, rooted),
    (networks.SAGE, {"layers": 3, "linear_input": True, "linear_head": True, "residual": True}, rooted),
    (networks.SGC, {"hops": 3}, sgc),
    (networks.APPNP, {}, appnp),
    (networks.APPNP, {"hops": 2, "teleport": 0.0}, appnp),
    (networks.GCNII, {"layers": 3}, gcnii),
    (networks.JKNet, {"layers": 3}, jknet),
]


def built(cls, inputs, **options):
    network = cls(**{"hidden": 16, "dropout": 0.0} | options)
    network.build(inputs, 3)
    for name, parameter in network.named_parameters():
        if "bias" in name:
            torch.nn.init.normal_(parameter, std=0.3)
    return network


def assert_same_values_and_gradients(network, ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=1e-5)
    labels, parameters = torch.randint(3, [len(ours)]), list(network.parameters())
    gradients = [torch.autograd.grad(functional.cross_entropy(each, labels), parameters) for each in (ours, theirs)]
    torch.testing.assert_close(*gradients, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("words", [False, True], ids=["dense features", "sparse features and edge weights"])
@pytest.mark.parametrize(("cls", "options", "reference"), CASES)
def test_a_network_is_pygs_on_a_few_rows_and_on_all(cls, options, reference, words):
    data = random_data(nodes=200)
    data.x = (torch.rand(200, 100) < 0.03).float() if words else data.x.float()
    data.edge_index = to_undirected(remove_self_loops(data.edge_index)[0])
    data.edge_weight = 1.0 + data.edge_index.prod(0) % 3 if words and cls is not networks.SAGE else None
    graph, network = FromPyG(data, weight_unit=1).graph, built(cls, data.num_features, **options)
    for view in (View(graph, torch.tensor([3, 50, 51, 120, 199]).numpy()), View(graph)):
        for training in (True, False):
            network.train(training)
            theirs = reference(network, data.x, (data.edge_index, data.edge_weight))[view.rows]
            assert_same_values_and_gradients(network, network.outputs(view), theirs)


@pytest.mark.parametrize(("cls", "reference"), [(networks.GCN, gcn), (networks.SAGE, rooted)])
def test_layers_large_enough_for_the_blocked_products_are_pygs_too(cls, reference):
    data = random_data(nodes=9000, features=16)
    data.x, data.edge_index = data.x.float(), to_undirected(remove_self_loops(data.edge_index)[0])
    network = built(cls, 16, hidden=128, layers=3)
    ours = network.outputs(View(FromPyG(data).graph))
    assert_same_values_and_gradients(network, ours, reference(network, data.x, (data.edge_index,)))


@pytest.mark.parametrize(("head", "inner"), [(False, False), (True, False), (False, True), (True, True)])
def test_layers_counts_the_convolutions_and_only_they_have_a_root(head, inner):
    network = built(networks.SAGE, 8, layers=2, linear_head=head, linear_input=inner)
    assert [each.root is not None for each in network.linears] == [False] * inner + [True] * 2 + [False] * head


def test_batch_normalisation_of_many_rows_is_pytorchs():
    ours, theirs = BatchNorm(32).double(), torch.nn.BatchNorm1d(32).double()
    for parameter in ours.parameters():
        torch.nn.init.normal_(parameter)
    theirs.load_state_dict(ours.state_dict())
    h, upstream = 5 + 3 * torch.randn(2, MIN_ENTRIES // 32, 32, dtype=torch.float64)
    outputs = [norm(h.requires_grad_()) for norm in (ours, theirs)]
    gradients = [
        torch.autograd.grad(out, [h, *norm.parameters()], upstream)
        for out, norm in zip(outputs, (ours, theirs), strict=True)
    ]
    assert type(outputs[0].grad_fn) is not type(outputs[1].grad_fn)
    for pair in (outputs, gradients, (ours.state_dict(), theirs.state_dict())):
        torch.testing.assert_close(*pair)


@pytest.mark.parametrize("normalization", ["row", "column", "none"])
@pytest.mark.parametrize("self_loops", [True, False])
def test_other_adjacencies_match_dense_products(normalization, self_loops):
    data = random_data(nodes=200)
    network = built(networks.GCN, 8, adjacency=Adjacency(normalization, self_loops))
    matrix, view = dense_adjacency(data, normalization, self_loops).float(), FromPyG(data).val
    theirs = linear(network.linears[1], matrix @ linear(network.linears[0], matrix @ data.x.float()).relu())
    assert_same_values_and_gradients(network, network.outputs(view), theirs[view.rows])


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("fused", [False, True])
def test_dropout_drops_at_its_rate_keeps_the_mean_and_masks_the_gradient_alike(rate, fused):
    x = torch.randn(3000, 200, requires_grad=True)
    out = relu_dropout_(x.clone(), rate) if fused else dropout(x, rate)
    alive, kept = (x > 0) | (not fused), out != 0
    assert not (kept & ~alive).any()
    assert kept.sum() / alive.sum() == pytest.approx(1 - rate, abs=0.005)
    torch.testing.assert_close(out, x * kept / (1 - rate), rtol=1e-4, atol=0)
    torch.testing.assert_close(torch.autograd.grad(out.sum(), x)[0], kept / (1 - rate), rtol=1e-4, atol=0)


def test_dropout_of_sparse_features_has_the_gradient_of_the_dense_product():
    data = random_data()
    data.x = (torch.rand(60, 100) < 0.05).float()
    features = FromPyG(data).graph.features()
    for _ in range(2):
        dropped, weight = dropout(features, 0.5), torch.randn(100, 16, requires_grad=True)
        dense, upstream = dropped @ torch.eye(100), torch.randn(60, 16)
        assert set(dense[data.x > 0].tolist()) == {0, 2}
        torch.testing.assert_close(torch.autograd.grad(dropped @ weight, weight, upstream)[0], dense.T @ upstream)


@pytest.mark.parametrize(("cls", "options"), [case[:2] for case in CASES])
def test_gradients_under_dropout_match_finite_differences(cls, options):
    view = FromPyG(random_data(nodes=200)).val.to(FLOAT64)
    network = built(cls, 8, dropout=0.5, input_dropout=0.2, **options).double()
    weights = torch.nn.utils.parameters_to_vector(network.parameters()).detach()
    direction = torch.randn_like(weights)

    def loss(shift):
        torch.nn.utils.vector_to_parameters(weights + shift * direction, network.parameters())
        torch.manual_seed(1)
        return functional.cross_entropy(network.outputs(view), view.labels)

    gradient = torch.cat([part.flatten() for part in torch.autograd.grad(loss(0), list(network.parameters()))])
    torch.testing.assert_close(gradient @ direction, (loss(1e-7) - loss(-1e-7)) / 2e-7, rtol=1e-5, atol=1e-7)
