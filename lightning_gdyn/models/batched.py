"""Predicting in batches, from sampled neighbours."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lightning_gdyn.graph import View
from lightning_gdyn.graph.view import SampledView
from lightning_gdyn.networks import Network


def batched_outputs(network: Network, view: View, width: int, size: int | None, neighbors: Sequence[int]) -> Tensor:
    """The network's outputs [rows, width] on a view, `size` rows at a time, on every process of its group.

    A batch's draws follow from its place alone, so neither the run's seed nor the number of devices changes a result.
    """
    placement, group, size = view.graph.placement, view.graph.placement.group, size or len(view)
    for statistics in network.buffers() if group.size > 1 else ():  # Each process has moved them by its last batch.
        statistics.copy_(group.first(statistics.reshape(1, -1)).view_as(statistics))
    outputs = torch.zeros(len(view), width, dtype=placement.dtype, device=placement.device)
    for start in range(group.rank * size, len(view), group.size * size):
        batch = SampledView(view.graph, view.rows[start : start + size], None, neighbors, seed=start)
        outputs[start : start + size] = network.outputs(batch)
    return group.sum(outputs) if group.size > 1 else outputs
