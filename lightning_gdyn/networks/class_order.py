"""An order of the classes that does not depend on what they are called."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from lightning_gdyn.graph import View
from lightning_gdyn.tasks import Task


def class_ranks(train: View, task: Task) -> Tensor:
    """The place [c] of each of the task's columns, in an order that the training nodes alone decide.

    Columns are sorted by how many training nodes have the class or label (or a quantity above its mean), then by those
    nodes' features, and last by their positions. So renaming classes never moves one, and renumbering nodes does so
    only if the features tie too. No edge is read, as PMLP requires. Costs O(m · (c + features)).
    """
    members = csr_array((task.encode(train.labels, torch.float32) > 0).numpy(force=True))
    features, rng = train.graph.host_features(), np.random.default_rng(0)
    projection = rng.random(features.shape[1], features.dtype)
    keys = np.stack([rng.random(len(train)), features[train.rows] @ projection, np.ones(len(train))], 1)
    # Rounding hides the order in which the float64 sums were taken.
    totals = (members.T @ keys).astype(np.float32)
    return torch.from_numpy(np.lexsort(totals.T).argsort())
