"""What a fit remembers of its nodes, so that it can find them again in a larger graph."""

import numpy as np
import torch

from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.graph import Edges
from lightning_gdyn.settings import describe
from lightning_gdyn.sources import Perturbation, Problem

ID_SEPARATOR = "\n"  # No id from a table holds one.


def record_nodes(problem: Problem, reads_features: bool) -> State | None:
    """What finds a fit's nodes again in a larger graph: ids, degrees, the labels it read, and the tables' encoder."""
    source, split, edges = problem.source, problem.split, problem.source.edges
    if describe(problem.perturbation) != describe(Perturbation()) or source.is_one_hot(problem.graph):
        return None

    def record() -> State:
        labels, encoder = problem.labels[np.r_[split.train, split.val]], getattr(source, "encoder", None)
        small = np.nan_to_num(labels, nan=-1).astype(np.int8) if problem.task.kind == "multilabel" else labels
        text = None if source.ids is None else bytearray(ID_SEPARATOR.join(map(str, source.ids)).encode())
        arrays = {"degrees": neighbor_counts(edges), "train": split.train, "val": split.val, "labels": small}
        return {name: torch.from_numpy(array.copy()) for name, array in arrays.items()} | {
            "ids": text and torch.frombuffer(text, dtype=torch.uint8),
            "weight_unit": edges.median_weight and problem.weight_unit,
            "encoder": encoder and encoder.state() | ({} if reads_features else {"features": []}),
        }

    return problem.train.cache.get(("nodes", reads_features), record)


def recorded_ids(record: State) -> np.ndarray:
    """The ids [n] of the fit's nodes, as text."""
    return np.array(record["ids"].numpy().tobytes().decode().split(ID_SEPARATOR), object)


def neighbor_counts(edges: Edges) -> np.ndarray:
    return np.diff(edges.undirected.indptr).astype(np.int32)
