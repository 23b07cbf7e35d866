"""The graph convolutional network of Kipf and Welling (2017)."""

from itertools import pairwise
from typing import Any

from torch import Tensor

from lightning_gdyn.networks.field import Field
from lightning_gdyn.networks.network import Network


class GCN(Network):
    """H ← σ(A · H · W + b) (eq. 2), in O(edges · hidden + n · hidden²) a layer.

    Args:
        hidden: The width of the hidden layers.
        layers: The number of convolutions.
        root_weight: Give a node's own state a path of its own in each convolution: H ← σ(A · H · W + H · R + b).
        linear_input: Put a linear layer before the first convolution.
        linear_head: Put a linear layer after the last convolution.
    """

    def __init__(
        self,
        hidden: int = 64,
        layers: int = 2,
        *,
        root_weight: bool = False,
        linear_input: bool = False,
        linear_head: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(hidden=hidden, layers=layers, **kwargs)
        self.root_weight, self.linear_input, self.linear_head = root_weight, linear_input, linear_head

    @property
    def hops(self) -> int:
        return self.layers

    def build(self, inputs: int, outputs: int) -> None:
        inner = [self.hidden] * (self.linear_input + self.layers + self.linear_head - 1)
        self.build_layers([*pairwise([inputs, *inner, outputs])])
        for linear in self.linears[int(self.linear_input) :][: self.layers] if self.root_weight else ():
            linear.add_root()

    def forward(self, field: Field) -> Tensor:
        return self.stack(field, first_hops=int(not self.linear_input), hop_per_layer=True)
