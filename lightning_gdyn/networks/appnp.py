"""Predict, then propagate, of Gasteiger et al. (2019)."""

from typing import Any

from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.networks.field import Field
from lightning_gdyn.networks.network import Network


class APPNP(Network):
    """Z ← (1 − α) · A · Z + α · H, K times from Z = H = MLP(X). The hops cost O(K · edges · outputs).

    Args:
        hops: K, the number of propagation steps.
        teleport: α, the share of H in each step. At 0 it is the Aᴷ · MLP(X) of theorem 6 and of the PMLP poster.
    """

    hops = 10

    def __init__(self, hops: int = 10, teleport: float = 0.1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require(hops >= 0, f"hops cannot be negative, and is {hops}.")
        require(0 <= teleport <= 1, f"teleport must lie between 0 and 1, not {teleport}.")
        self.hops, self.teleport = hops, teleport

    def forward(self, field: Field) -> Tensor:
        return field.diffuse(self.stack(field), self.teleport)
