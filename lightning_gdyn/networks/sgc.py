"""The simplified graph convolution of Wu et al. (2019)."""

from typing import Any

from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.networks.field import Field
from lightning_gdyn.networks.network import Network


class SGC(Network):
    """MLP(Aᴷ · X). Where Aᴷ · X is kept, an epoch costs what the MLP's does.

    Args:
        hops: K, how many times the features are propagated.
        layers: One gives the linear GNN of corollary 7; the PMLP poster uses two.
    """

    hops = 2
    works_between_hops = False

    def __init__(self, hops: int = 2, layers: int = 1, **kwargs: Any) -> None:
        super().__init__(layers=layers, **kwargs)
        require(hops >= 0, f"hops cannot be negative, and is {hops}.")
        self.hops = hops

    def forward(self, field: Field) -> Tensor:
        return self.stack(field, first_hops=self.hops)
