import pytest
import torch
from torch_geometric.explain import Explainer, GNNExplainer

from lightning_gdyn import GCN, SAGE, FromPyG, GdynError, TrainedModel
from tests.cases import MODELS, data_for, quick_fit, shipped
from tests.reference import dense_adjacency, random_data


@pytest.mark.parametrize("name", [cls.__name__ for cls in shipped(TrainedModel)] + ["TrainedModel"])
def test_a_fitted_network_gives_its_scores_from_features_and_edges(name):
    graph = random_data(classes=5)
    graph.edge_weight = 10 * torch.rand(graph.num_edges)
    result = quick_fit(MODELS[name](), graph, 2)
    module = result.model.to_module()
    torch.testing.assert_close(module(graph.x, graph.edge_index, graph.edge_weight).softmax(1), result.scores)


def test_it_follows_changes_to_its_arguments_and_is_differentiable_in_the_features():
    model = quick_fit(GCN(), random_data(), 2, precision="64-true").model
    module, (first, second), graph = model.to_module(), model.network.linears, random_data(seed=1, nodes=40)
    for _ in range(2):
        x, matrix = torch.randn(40, 8, dtype=torch.float64, requires_grad=True), dense_adjacency(graph)
        ours, expected = module(x, graph.edge_index), second(matrix @ first(matrix @ x).relu())
        torch.testing.assert_close(ours, expected)
        torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), x) for each in (ours, expected)))
        graph.edge_index[0] = graph.edge_index[0].roll(1)


def test_quantities_come_in_their_own_units():
    data = FromPyG(data_for("regression"))
    result, graph = quick_fit(SAGE(), data, 2), data.to_pyg()
    torch.testing.assert_close(result.model.to_module()(graph.x, graph.edge_index), result.predictions.float())


def test_pygs_explainer_finds_the_features_that_a_node_depends_on():
    graph = random_data(degree=2)
    module = quick_fit(GCN(), graph, 2).model.to_module()
    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    explainer = Explainer(module, GNNExplainer(epochs=2), "model", config, node_mask_type="object")
    mask = explainer(graph.x.float(), graph.edge_index, index=0).node_mask[:, 0]
    assert torch.equal(mask > 0, dense_adjacency(graph).matrix_power(2)[0] > 0)


def test_refusals():
    graph = random_data()
    with pytest.raises(GdynError, match="not been fitted"):
        GCN().to_module()
    with pytest.raises(GdynError, match=r"shape \[nodes, 8\]"):
        quick_fit(GCN(), graph, 1).model.to_module()(graph.x[:, :3], graph.edge_index)


@pytest.mark.parametrize("name", ["GCN", "SAGE", "APPNP", "Plugin"])
@pytest.mark.parametrize("precision", ["32-true", "64-true"])
def test_it_works_under_torch_func_from_its_first_call_on(name, precision):
    graph = random_data(nodes=30)
    model, edges = quick_fit(MODELS[name](), graph, 1, precision=precision).model, graph.edge_index
    x, weights = graph.x.to(model.dtype), torch.rand(graph.num_edges) + 1
    plain = model.to_module()
    jacobian = torch.autograd.functional.jacobian(lambda x: plain(x, edges, weights), x)
    for transform in (torch.func.jacrev, torch.func.jacfwd):
        module = model.to_module()
        for _ in range(2):
            torch.testing.assert_close(transform(module)(x, edges, weights), jacobian)
        torch.testing.assert_close(module(x, edges, weights), plain(x, edges, weights))
    module, batch = model.to_module(), torch.stack([x, 2 * x])
    parameters = dict(module.named_parameters())
    loss = torch.func.grad(lambda each, x: torch.func.functional_call(module, each, (x, edges)).square().sum())
    found = torch.vmap(loss, (None, 0))(parameters, batch)
    expected = torch.autograd.grad(plain(2 * x, edges).square().sum(), list(plain.parameters()))
    torch.testing.assert_close([each[1] for each in found.values()], list(expected), rtol=1e-4, atol=1e-4)
    _, linear = torch.func.linearize(lambda x: module(x, edges, weights), x)
    torch.testing.assert_close(linear(x), (jacobian * x).sum((2, 3)))
