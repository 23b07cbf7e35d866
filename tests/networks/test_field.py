import numpy as np
import pytest
import torch

from lightning_gdyn import View, networks
from lightning_gdyn.networks import field
from tests.reference import as_graph, random_data


@pytest.mark.parametrize("network", [networks.GCN, networks.APPNP, networks.GCNII, networks.JKNet])
def test_a_field_widened_to_the_whole_graph_gives_the_same_outputs(network, monkeypatch):
    graph, rows, network = as_graph(random_data()), np.arange(59, 20, -1), network(layers=3, dropout=0)
    network.build(8, 3)
    pruned = network.double().outputs(View(graph, rows))
    assert not network.field(View(graph, rows)).whole
    monkeypatch.setattr(field, "SHARED_FIELD_NODES", 0)
    assert network.field(View(graph, rows)).whole
    torch.testing.assert_close(network.outputs(View(graph, rows)), pruned)
