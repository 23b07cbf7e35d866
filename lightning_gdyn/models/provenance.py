"""What a network remembers of its training data, and which other data it then accepts."""

import numpy as np
import torch

from lightning_gdyn.errors import require
from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.sources import Problem
from lightning_gdyn.sources.fingerprint import edges_checksum, features_checksum, scales_checksum


def network_provenance(problem: Problem) -> State:
    """The widths, classes, feature scales and training nodes of a network's fit."""
    trained_on = np.zeros(problem.graph.num_nodes, bool)
    trained_on[problem.train.ids] = True
    return {
        "shape": [problem.graph.host_features().shape[1], problem.task.width],
        "columns": problem.task.columns,
        "scales": scales_checksum(problem),
        "trained_on": torch.from_numpy(np.packbits(trained_on)),
    }


def check_for_network(problem: Problem, provenance: State) -> None:
    """A network takes any graph with the same features and classes, unless it trained on its test nodes."""
    graph, task, (trained_inputs, outputs) = problem.graph, problem.task, provenance["shape"]
    inputs, cure = graph.host_features().shape[1], "Use a graph with the same features and classes."
    require(
        inputs == trained_inputs, f"This network takes {trained_inputs} features, and the data has {inputs}. {cure}"
    )
    require(
        provenance.get("scales") == scales_checksum(problem),
        "Tables give features their own scales and categories, and this network was trained with others. "
        "Fit it on this data; a fit with --data.inductive true lets you add unlabelled nodes later.",
    )
    fits = problem.labels.shape[1:] in ((), (outputs,))
    same_names = not problem.source.columns or task.columns == provenance["columns"] or task.kind == "regression"
    require(fits and same_names, f"This network was trained on other classes. {cure}")
    if provenance["edges"] == edges_checksum(graph) or provenance["features"] == features_checksum(graph):
        trained_on = np.flatnonzero(np.unpackbits(provenance["trained_on"].cpu().numpy()))
        seen = np.isin(problem.split.test, trained_on).sum()
        require(not seen, f"This network trained on {seen:,} of this split's test nodes. Test it on its own split.")
