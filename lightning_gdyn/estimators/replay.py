"""Scoring new nodes under one kernel, from what the known nodes sent."""

from torch import Tensor

from lightning_gdyn.graph import KnownNodes, View
from lightning_gdyn.graph.growth import Growth
from lightning_gdyn.graph.new_nodes import NewNodes
from lightning_gdyn.kernels import Kernel
from lightning_gdyn.kernels.expansion import Expansion


class Replay:
    """S[new, train] · C, for a kernel that `replays`. After one product, a new node costs only its own edges."""

    def __init__(self, kernel: Kernel, train: View, coefficients: Tensor) -> None:
        known = KnownNodes.of(train).unrecorded()
        rows = known.view(train.rows)
        self.kernel, self.known, self.expansion = kernel, known, Expansion(lambda: rows, lambda: coefficients, ("C",))
        kernel.expand(known.view(slice(1)), self.expansion)

    def __call__(self, growth: Growth) -> Tensor:
        nodes = NewNodes(growth, self.known.recording, self.known.placement, self.known.labels.shape[1] - 1)
        return self.kernel.expand(nodes.view(), self.expansion)
