"""The deep GCN with an initial residual and identity mapping of Chen et al. (2020)."""

import math
from typing import Any

from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.networks.field import Field
from lightning_gdyn.networks.network import Network


class GCNII(Network):
    """H ← σ(((1 − α) · A · H + α · H₀) · ((1 − β) · I + β · W)), with β = log(θ / layer + 1).

    A linear layer comes before and after. A convolution costs O(edges · hidden + n · hidden²).
    Without the graph it is a ResNet.

    Args:
        layers: The number of convolutions.
        teleport: α, the share of the first layer's output H₀ in each convolution.
        theta: θ, which sets how far each convolution is from the identity.
    """

    def __init__(self, layers: int = 8, teleport: float = 0.1, theta: float = 0.5, **kwargs: Any) -> None:
        super().__init__(layers=layers, **kwargs)
        require(0 <= teleport <= 1 and theta >= 0, "teleport must lie between 0 and 1, and theta cannot be negative.")
        self.teleport, self.theta = teleport, theta

    @property
    def hops(self) -> int:
        return self.layers

    def build(self, inputs: int, outputs: int) -> None:
        self.build_layers([(inputs, self.hidden), *[(self.hidden, self.hidden)] * self.layers, (self.hidden, outputs)])
        for convolution in self.linears[1:-1]:
            convolution.bias = None

    def forward(self, field: Field) -> Tensor:
        h = first = self.activate(0, self.first_layer(field))
        for layer in range(1, self.layers + 1):
            spread = field.propagate(h, layer - 1)
            mixed = spread.lerp(first[: len(spread)].to(spread.dtype), self.teleport)
            mapped = mixed.lerp(self.linears[layer](mixed).to(mixed.dtype), math.log(self.theta / layer + 1))
            h = self.activate(layer, mapped, h)
        return self.linears[-1](h)
