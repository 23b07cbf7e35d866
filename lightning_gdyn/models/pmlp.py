"""Propagational MLP."""

from typing import Any

from lightning_gdyn import networks
from lightning_gdyn.models.trained import TrainedModel


class PMLP(TrainedModel):
    """Trains a GNN, and picks its epoch, with message passing off; scores and predicts with it on (Yang et al. 2023).

    An epoch touches only the training and validation rows, and no edge. The `val` that a run reports is scored with
    message passing, like `test`.

    Args:
        backbone: The network whose weights are trained.
    """

    trains_with_graph = False

    def __init__(self, backbone: networks.Network = networks.GCN(), **kwargs: Any) -> None:
        super().__init__(backbone, **kwargs)
