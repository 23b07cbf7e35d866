"""A network's quantities do not grow with a node's degree."""

import pytest
import torch
import yaml
from torch_geometric.data import Data

from lightning_gdyn import APPNP, GCN, GCNII, PMLP, SGC, Adjacency, JKNet, evaluate, fit
from tests.cases import ROOT, data_for, quick_fit


@pytest.mark.parametrize("network", [GCN, SGC, APPNP, GCNII, JKNet, PMLP])
def test_a_hub_among_its_like_gets_their_value(network):
    module = quick_fit(network(), data_for("regression"), 2).model.to_module()
    star = Data(x=torch.ones(40, 8), edge_index=torch.stack([torch.zeros(39).long(), torch.arange(1, 40)]))
    predicted = module(star.x, star.edge_index)
    torch.testing.assert_close(predicted[0], predicted[1])


@pytest.mark.parametrize(("kind", "normalization"), [("regression", "row"), ("binary", "symmetric")])
def test_the_default_is_settled_by_the_task_and_kept_by_a_checkpoint(kind, normalization):
    graph = data_for(kind)
    result = quick_fit(GCN(), graph, 2, save=True)
    assert torch.equal(result.scores, quick_fit(GCN(adjacency=Adjacency(normalization)), graph, 2).scores)
    assert torch.equal(evaluate(result.folder, graph).scores, result.scores)


def test_weights_trained_symmetrically_stay_so_under_the_default_settings():
    graph, symmetric = data_for("regression"), GCN(adjacency=Adjacency("symmetric"))
    begun = quick_fit(symmetric, graph, 2, save=True)
    assert torch.equal(evaluate(begun.folder, graph, model=GCN()).scores, begun.scores)
    resumed = fit(GCN(), graph, ckpt_path=begun.folder / "checkpoints/last.ckpt", max_epochs=6)
    assert torch.equal(resumed.scores, quick_fit(symmetric, graph, 6).scores)


def test_the_papers_networks_name_their_form():
    for path in (ROOT / "configs/paper").glob("*.yaml"):
        model = yaml.safe_load(path.read_text()).get("model", {})
        network = model.get("init_args", {}).get("backbone", model)
        if network.get("class_path") in ("GCN", "SGC", "APPNP"):
            assert network["init_args"]["adjacency"] == {"normalization": "symmetric"}
