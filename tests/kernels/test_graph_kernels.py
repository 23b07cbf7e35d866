"""The kernels that need no features, cut down to receptive fields, against whole dense matrices."""

import numpy as np
import pytest
import torch

from lightning_gdyn import Adjacency, AdjacencyPower, PersonalizedPageRank, View
from lightning_gdyn.graph import locality
from lightning_gdyn.graph.receptive import receptive_field
from tests.reference import as_graph, dense_adjacency, random_data

LIKE = torch.zeros((), dtype=torch.float64)


def some(count, seed):
    return np.random.default_rng(seed).permutation(150)[:count]


@pytest.mark.parametrize("hops", range(6))
@pytest.mark.parametrize("sizes", [(3, 4), (150, 5), (5, 150), (150, 150), (0, 4)])
@pytest.mark.parametrize(
    "adjacency",
    [Adjacency(), Adjacency("row", self_loops=False), Adjacency(direction="forward"), Adjacency(direction="backward")],
)
def test_any_block_of_a_power(hops, sizes, adjacency, monkeypatch):
    monkeypatch.setattr(locality, "MIN_NODES", 100)
    monkeypatch.setattr("lightning_gdyn.graph.hops.HUGE_PAGE_BYTES", 2000)
    graph = as_graph(random_data(hops, nodes=150, degree=3))
    rows, columns = some(sizes[0], 0), some(sizes[1], 1)
    expected = np.linalg.matrix_power(adjacency.matrix(graph.edges).toarray(), hops)[rows][:, columns]
    operator = AdjacencyPower(hops, adjacency).bind(View(graph, rows), View(graph, columns))
    np.testing.assert_allclose(operator.dense(LIKE), expected, atol=1e-13)


@pytest.mark.parametrize("hops", [0, 1, 2, 3])
def test_between_two_graphs_each_takes_half_of_the_hops(hops):
    data, kept = random_data(nodes=150), np.sort(some(70, 0))
    graph = as_graph(data)
    after = dense_adjacency(data).matrix_power(hops - hops // 2)[:, kept]
    before = dense_adjacency(data.subgraph(torch.from_numpy(kept))).matrix_power(hops // 2)
    operator = AdjacencyPower(hops).bind(View(graph), View(graph.subgraph(kept)))
    torch.testing.assert_close(operator.dense(LIKE), after @ before)


def test_pagerank_tends_to_its_closed_form():
    data, rows, columns = random_data(nodes=150), some(20, 0), some(30, 1)
    graph = as_graph(data)
    expected = 0.3 * torch.linalg.inv(torch.eye(150) - 0.7 * dense_adjacency(data))
    operator = PersonalizedPageRank(0.7, hops=80).bind(View(graph, rows), View(graph, columns))
    torch.testing.assert_close(operator.dense(LIKE), expected[rows][:, columns])


def test_a_receptive_field_holds_just_the_nodes_that_matter():
    data, rows = random_data(nodes=150, degree=2), some(3, 0)
    for hops, field in enumerate(receptive_field(as_graph(data), Adjacency(), 4, rows)):
        assert sorted(field) == dense_adjacency(data).matrix_power(hops)[rows].sum(0).nonzero()[:, 0].tolist()
        assert np.array_equal(field[:3], rows)
