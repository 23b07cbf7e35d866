"""The graph convolutional network of Kipf and Welling (2017)."""

from torch import Tensor

from lightning_gdyn.networks.field import Field
from lightning_gdyn.networks.network import Network


class GCN(Network):
    """H ← σ(A · H · W + b) (eq. 2), in O(edges · hidden + n · hidden²) a layer."""

    @property
    def hops(self) -> int:
        return self.layers

    def forward(self, field: Field) -> Tensor:
        return self.stack(field, first_hops=1, hop_per_layer=True)
