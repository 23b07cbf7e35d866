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
