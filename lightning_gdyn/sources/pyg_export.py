"""A problem as a PyG `Data`."""

from importlib import import_module
from typing import Any

import numpy as np
import torch
from scipy.sparse import issparse

from lightning_gdyn.graph import Placement
from lightning_gdyn.graph.edge_index import edge_index
from lightning_gdyn.runtime.memory import require_memory
from lightning_gdyn.sources.problem import Problem


def to_pyg(problem: Problem, directed: bool, sparse: bool) -> Any:
    """The graph that predictions see, with every label and the split as masks. It shares no memory with `problem`.

    `y` holds class numbers [n] with −1 for unknown, or float32 values [n, c] with NaN. Edges have no self-loops, and
    `edge_weight` is there if they have weights.
    """
    graph, cpu = problem.everyone.graph, Placement()
    index, weights = edge_index(graph.edges.incoming if directed else graph.edges.undirected, cpu)
    fields = {"edge_index": index, "edge_weight": weights, "y": cpu.tensor(problem.labels).clone()}
    if graph.has_features:
        features: Any = graph.host_features()
        if not issparse(features):
            fields["x"] = cpu.tensor(features).clone()
        elif sparse:
            fields["x"] = cpu.sparse(features).csr.clone()
        else:
            require_memory(4 * np.prod(features.shape), cpu.device, "A dense copy of the features", "Use sparse=True.")
            fields["x"] = cpu.tensor(features.astype(np.float32).toarray())
    train = problem.perturbation.training_nodes(problem.split.train)
    for stage, nodes in problem.split._replace(train=train)._asdict().items():
        fields[f"{stage}_mask"] = torch.from_numpy(np.isin(np.arange(graph.num_nodes), nodes))
    return import_module("torch_geometric.data").Data(**fields, num_nodes=graph.num_nodes)
