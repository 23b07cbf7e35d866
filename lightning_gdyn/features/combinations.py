"""Descriptors that are made of others, node by node."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.features.descriptor import Derived, Descriptor
from lightning_gdyn.graph import KnownNodes, Nodes, NodeView


class Leading(Derived):
    """The first `count` columns of the `features`, standardised."""

    def __init__(self, features: Descriptor, count: int) -> None:
        super().__init__(features)
        self.count = count

    def width(self, nodes: KnownNodes) -> int:
        return self.count

    def compute(self, nodes: Nodes) -> Tensor:
        return self.standardized(nodes, self.features.values(nodes)[:, : self.count])


class Joined(Descriptor):
    """The columns of several `parts` side by side. They are joined only for the rows that are asked for."""

    def __init__(self, parts: Sequence[Descriptor]) -> None:
        require(parts, "Joined needs at least one descriptor.")
        self.parts, self.source = parts, parts[0].source
        self.reads = frozenset().union(*(part.reads for part in parts))

    def width(self, nodes: KnownNodes) -> int:
        return sum(part.width(nodes) for part in self.parts)

    def column_sources(self, nodes: Nodes) -> list[str]:
        return [source for part in self.parts for source in part.column_sources(nodes)]

    def compute(self, nodes: Nodes) -> Tensor:
        return self.rows(nodes.view())

    def rows(self, view: NodeView) -> Tensor:
        return torch.cat([part.rows(view) for part in self.parts], 1)


class Rescaled(Derived):
    """The `features`, each column times one of the `scales`, which says how much it counts in a distance."""

    def __init__(self, features: Descriptor, scales: Sequence[float]) -> None:
        super().__init__(features)
        self.scales = scales

    def column_sources(self, nodes: Nodes) -> list[str]:
        return self.features.column_sources(nodes)

    def sources(self, nodes: Nodes, weights: np.ndarray | None = None) -> dict[str, float]:
        return super().sources(nodes, np.square(self.scales) if weights is None else weights)

    def compute(self, nodes: Nodes) -> Tensor:
        return self.rows(nodes.view())

    def rows(self, view: NodeView) -> Tensor:
        nodes = view.nodes
        return self.features.rows(view) * nodes.kept(
            (self, "scales"), lambda: nodes.placement.tensor(np.array(self.scales))
        )
