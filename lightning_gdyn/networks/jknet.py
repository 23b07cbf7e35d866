"""The jumping knowledge network of Xu et al. (2018)."""

from itertools import pairwise

import torch
from torch import Tensor

from lightning_gdyn.networks.field import Field
from lightning_gdyn.networks.network import Network


class JKNet(Network):
    """[H₁, …, H_L] · W + b, where the Hₗ are the outputs of L = `layers` GCN layers. It costs what they do."""

    @property
    def hops(self) -> int:
        return self.layers

    def build(self, inputs: int, outputs: int) -> None:
        self.build_layers([*pairwise([inputs, *[self.hidden] * self.layers]), (self.layers * self.hidden, outputs)])

    def forward(self, field: Field) -> Tensor:
        kept = [self.activate(0, self.first_layer(field, hops=1))]
        for layer in range(1, self.layers):
            kept.append(self.activate(layer, self.convolve(layer, kept[-1], field, [layer]), kept[-1]))
        return self.linears[-1](torch.cat([h[: len(kept[-1])] for h in kept], 1))
