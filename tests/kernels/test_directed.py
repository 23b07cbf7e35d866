"""The direction-aware kernel against its dense form."""

import numpy as np
import pytest
import torch

from lightning_gdyn import RP, Adjacency, AdjacencyPower, GdynError, evaluate, fit
from lightning_gdyn.graph import View
from lightning_gdyn.kernels import Directed
from tests.reference import as_graph, dense_adjacency, random_data


def factors(data):
    """A and M."""
    links = torch.zeros(data.num_nodes, data.num_nodes, dtype=torch.float64)
    links[data.edge_index[0], data.edge_index[1]] = 1
    links.fill_diagonal_(0)
    links = links / links.sum(1, keepdim=True).clamp(min=1) ** 0.2 / links.sum(0).clamp(min=1) ** 0.6
    return dense_adjacency(data), links @ links.T + links.T @ links


@pytest.mark.parametrize("rounds", [1, 2, 3])
def test_a_block_equals_the_dense_kernel(rounds):
    data = random_data()
    graph, (hop, shared), rows, columns = as_graph(data), factors(data), np.arange(50, 9, -1), np.arange(20)
    expected = hop @ (shared @ hop).matrix_power(rounds)
    block = Directed(rounds, 0.2, 0.6).bind(View(graph, rows), View(graph, columns))
    torch.testing.assert_close(block.dense(expected), expected[rows][:, columns])


def test_between_two_graphs_each_takes_its_half():
    data = random_data()
    graph, (hop, shared), (seen_hop, seen_shared) = as_graph(data), factors(data), factors(data.subgraph(data.val_mask))
    expected = (hop @ shared @ hop)[:, data.val_mask] @ seen_shared @ seen_hop
    block = Directed(2, 0.2, 0.6).bind(View(graph), View(graph.subgraph(np.flatnonzero(data.val_mask))))
    torch.testing.assert_close(block.dense(expected), expected)


@pytest.mark.parametrize("kernel", [Directed(), AdjacencyPower(2, Adjacency(direction="forward"))])
def test_a_fit_that_used_directions_refuses_the_reversed_graph(kernel):
    data, reversed_data = random_data(), random_data()
    reversed_data.edge_index = data.edge_index.flip(0)
    checkpoint = fit(RP(kernel, steps=3), data).folder / "checkpoints/best.ckpt"
    assert evaluate(checkpoint, data).metrics["best_step"] <= 3
    with pytest.raises(GdynError, match="another graph"):
        evaluate(checkpoint, reversed_data)
