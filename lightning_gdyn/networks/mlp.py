"""The network that ignores the graph."""

from torch import Tensor

from lightning_gdyn.networks.field import Field
from lightning_gdyn.networks.network import Network


class MLP(Network):
    """H ← σ(H · W + b), layer by layer, in O(rows · hidden²) each."""

    hops = 0

    def forward(self, field: Field) -> Tensor:
        return self.stack(field)
