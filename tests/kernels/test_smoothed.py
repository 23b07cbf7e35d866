"""Smoothed features against their dense form."""

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from lightning_gdyn.kernels import Smoothed
from tests.reference import as_graph, dense_adjacency, random_data


@pytest.mark.parametrize("inductive", [False, True])
def test_they_are_the_spread_leading_directions_of_the_training_graph(inductive):
    data = random_data()
    data.x[3] = 0
    graph, hop, x = as_graph(data), dense_adjacency(data), normalize(data.x)
    seen = np.flatnonzero(data.train_mask) if inductive else np.arange(60)
    reduced = normalize(x @ torch.linalg.svd(x[seen]).Vh[:3].T)
    expected = normalize(0.3 * reduced + 0.21 * hop @ reduced + 0.49 * hop @ hop @ reduced)
    found = torch.from_numpy(Smoothed(3, 0.7, 2).of(graph, graph.subgraph(seen) if inductive else graph))
    torch.testing.assert_close(found @ found.T, expected @ expected.T)
