"""Small random graphs, and dense float64 mathematics that shares no code with the package."""

import numpy as np
import torch
from torch_geometric.data import Data

from lightning_gdyn.graph import Edges, Graph, Placement

FLOAT64 = Placement(dtype=torch.float64)


def random_data(seed=0, nodes=60, classes=3, features=8, degree=4):
    """A PyG graph whose edges and features both say something of the classes, split 40/30/30."""
    rng = np.random.default_rng(seed)
    labels = np.arange(nodes) % classes
    pairs = rng.integers(nodes, size=(2, nodes * degree))
    pairs = pairs[:, (labels[pairs[0]] == labels[pairs[1]]) | (rng.random(pairs.shape[1]) < 0.2)]
    x = rng.standard_normal((classes, features))[labels] + 1.5 * rng.standard_normal((nodes, features))
    place = torch.from_numpy(rng.permutation(nodes)) / nodes
    return Data(
        x=torch.from_numpy(x),
        edge_index=torch.from_numpy(pairs),
        y=torch.from_numpy(labels),
        train_mask=place < 0.4,
        val_mask=(place >= 0.4) & (place < 0.7),
        test_mask=place >= 0.7,
    )


def as_graph(data, placement=FLOAT64):
    return Graph(Edges.from_pairs(data.edge_index, data.num_nodes), data.x.numpy, placement=placement)


def dense_adjacency(data, normalization="symmetric", self_loops=True):
    weights = torch.zeros(data.num_nodes, data.num_nodes, dtype=torch.float64)
    weights[data.edge_index[0], data.edge_index[1]] = 1
    weights = weights.maximum(weights.T).fill_diagonal_(float(self_loops))
    degrees = weights.sum(1).clamp(min=1)
    divisors = {"symmetric": degrees.outer(degrees).sqrt(), "row": degrees[:, None], "column": degrees, "none": 1}
    return weights / divisors[normalization]
