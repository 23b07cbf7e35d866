"""Neighbourhood features: what they hold, and what they must not."""

import numpy as np
import pytest
import torch
from scipy.stats import rankdata

from lightning_gdyn.errors import GdynError
from lightning_gdyn.graph import View
from lightning_gdyn.kernels import Neighborhoods
from tests.reference import as_graph, dense_adjacency, random_data


def features(data, **settings):
    graph, rows = as_graph(data), np.flatnonzero(data.train_mask)
    return Neighborhoods(**settings).on(graph, View(graph, rows, data.y[rows])).host_features()


def test_columns_are_the_ranks_of_means_maxima_and_labels():
    data = random_data(nodes=90, features=2, degree=2)
    mean = dense_adjacency(data, "row", self_loops=False)
    degrees = (mean > 0).sum(1).double()
    assert (degrees == 0).any()
    own, walk = torch.column_stack([data.x, degrees.log1p()]), mean + (degrees == 0).diag()
    maxima = torch.stack([own[row > 0].amax(0) for row in walk])
    labels = torch.eye(3, dtype=torch.float64)[data.y]
    labels = (labels - labels[data.train_mask].mean(0)) * data.train_mask[:, None]
    two_hops = (mean @ mean).fill_diagonal_(0)
    columns = [own, walk @ own, walk @ walk @ own, maxima, walk @ maxima, mean @ labels, two_hops @ labels]
    ranks = rankdata(torch.column_stack(columns).round(decimals=9), axis=0)
    np.testing.assert_allclose(features(data, hops=2), (ranks - ranks.mean(0)) / ranks.std(0), atol=0.03)


@pytest.mark.parametrize("kind", ["classes", "values"])
def test_a_node_does_not_see_its_own_label(kind):
    data = random_data()
    data.y = data.y if kind == "classes" else torch.randn(60, 2, dtype=torch.float64)
    graph, rows = as_graph(data), np.flatnonzero(data.train_mask)
    mean = dense_adjacency(data, "row", self_loops=False)
    far = (mean + mean @ mean)[rows][:, rows] == 0
    pairs = [(i, j) for i, j in far.nonzero().tolist() if (data.y[rows[i]] != data.y[rows[j]]).any()]
    assert pairs
    for i, j in pairs[::25]:
        swapped = data.y[rows]
        swapped[[i, j]] = swapped[[j, i]]
        before, after = (Neighborhoods()._columns(graph, View(graph, rows, y)) for y in (data.y[rows], swapped))
        np.testing.assert_array_equal(before[:, rows[i]], after[:, rows[i]])
        assert (before != after).any()


@pytest.mark.parametrize("width", [3, 50])
def test_an_inductive_node_is_described_by_its_own_graph_and_the_training_graph(width):
    def described(others):
        data = random_data(nodes=90, features=width)
        data.x[data.test_mask] *= others
        graph, rows = as_graph(data), np.flatnonzero(data.train_mask)
        stage, train = graph.subgraph(np.flatnonzero(~data.test_mask)), View(graph.subgraph(rows), labels=data.y[rows])
        Neighborhoods().on(graph, train)
        return Neighborhoods().on(stage, train).host_features()

    np.testing.assert_array_equal(described(1), described(-50))
    assert described(1).shape[1] == 7 * (min(width, 32) + 1) + 6


def test_labels_must_be_given_or_switched_off():
    graph = as_graph(random_data())
    with pytest.raises(GdynError, match="`labels` to false"):
        Neighborhoods().of(graph, graph)
    assert Neighborhoods(hops=1, labels=False).of(graph, graph).shape == (60, 27)
