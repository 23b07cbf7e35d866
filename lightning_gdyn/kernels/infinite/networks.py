"""Infinitely wide ReLU networks of any depth. RP under one of their NTKs is gradient descent on the network."""

import math
from abc import abstractmethod
from typing import Any, get_args

from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.features import NodeFeatures
from lightning_gdyn.graph import Adjacency, Graph, View
from lightning_gdyn.graph.graph import HostFeatures
from lightning_gdyn.graph.operators import Dense, Operator
from lightning_gdyn.kernels.infinite.inputs import (
    Inputs,
    checked_inputs,
    one_hot,
    require_one_graph,
    scaled_features,
    spectral_embedding,
)
from lightning_gdyn.kernels.infinite.receptive_field import ReceptiveField, Stage
from lightning_gdyn.kernels.infinite.recursion import Kind, Recursion
from lightning_gdyn.kernels.kernel import Kernel
from lightning_gdyn.kernels.streamed import stored_or_streamed
from lightning_gdyn.runtime.memory import require_memory

CURE = "DecoupledGNTK and LinearGNTK are linear in the edges, and Gaussian with a rank in the nodes."


class InfiniteNetwork(Kernel):
    """The limit of a network with N(0, 1) weights, whose hidden layers give √(2 / width) · ReLU(·).

    Between two graphs each side propagates on its own, which is the inductive kernel of eq. 89. For R rows and C
    columns, each with the nodes that they depend on, a block costs O(R · C · (features + layers · degree)).

    Args:
        layers: The number of linear layers.
        kind: `ntk` trains every weight, `nngp` only the last layer's, and `first_layer` only the first's.
        inputs: The nodes' `features`, a one-hot vector each (`identity`), or A's `spectral` embedding.
        bias: The standard deviation of the hidden layers' biases, which are added just before the ReLU.
        adjacency: How A is normalised.
        features: What is made of the features first.
    """

    def __init__(
        self,
        layers: int = 2,
        kind: Kind = "ntk",
        inputs: Inputs = "features",
        bias: float = 0.0,
        adjacency: Adjacency = Adjacency(),
        features: NodeFeatures = NodeFeatures(),
    ) -> None:
        require(layers >= 1, f"layers must be at least 1, not {layers}.")
        require(kind in get_args(Kind), f"kind must be one of {', '.join(get_args(Kind))}.")
        require(0 <= bias < math.inf, f"bias cannot be negative, and is {bias}.")
        self.layers, self.kind, self.bias = layers, kind, bias
        self.inputs = checked_inputs(inputs, get_args(Inputs), adjacency)
        self.adjacency, self.features = adjacency, features

    @property
    def symmetric(self) -> bool:
        return True

    @property
    def reads(self) -> frozenset[str]:
        return self.adjacency.reads | (self.features.reads if self.inputs == "features" else frozenset())

    @abstractmethod
    def architecture(self) -> tuple[int, list[Stage]]:
        """How often the inputs are propagated, and the stages after that. All but the last end with one hop."""

    def bind(self, rows: View, columns: View) -> Operator:
        return stored_or_streamed(lambda *views: Dense(self.block(*views)), rows, columns)

    def block(self, rows: View, columns: View, propagates: tuple[bool, bool] = (True, True)) -> Tensor:
        """S[rows, columns], with message passing on or off for each of the two."""
        first_hops, stages = self.architecture()
        recursion, placement = Recursion(stages, self.kind, self.bias), rows.graph.placement
        left, right = (
            ReceptiveField(view, self.adjacency, first_hops, stages, on)
            for view, on in zip((rows, columns), propagates, strict=True)
        )
        what = f"{type(self).__name__} between {len(rows):,} and {len(columns):,} nodes"
        require_memory(recursion.entries(left, right) * placement.dtype.itemsize, placement.device, what, CURE)
        fed = (recursion.feed(side, self._inputs(side.graph, rows.graph, columns)) for side in (left, right))
        return recursion.block(*fed)

    def _inputs(self, graph: Graph, whole: Graph, train: View) -> HostFeatures:
        if self.inputs == "identity":
            return one_hot(graph, whole)
        if self.inputs == "spectral":
            require_one_graph(whole, train.graph)
            return spectral_embedding(graph, self.adjacency)
        return scaled_features(graph, train, self.features)


class InfiniteGCN(InfiniteNetwork):
    """The node-level GNTK of eq. 13 and appendix B.3: H ← σ(A · H · W), with no σ in the last layer."""

    def architecture(self) -> tuple[int, list[Stage]]:
        return 1, [Stage(relus=1, hops=1)] * (self.layers - 1) or [Stage(relus=0, hops=0)]


class InfiniteMLP(InfiniteNetwork):
    """The NTK of an MLP, which ignores the graph."""

    def architecture(self) -> tuple[int, list[Stage]]:
        return 0, [Stage(self.layers - 1, hops=0)]


class _FixedHops(InfiniteNetwork):
    """An MLP and some hops that have no weights between them.

    Args:
        hops: K.
    """

    def __init__(self, hops: int = 2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require(hops >= 0, f"hops cannot be negative, and is {hops}.")
        self.hops = hops


class InfiniteSGC(_FixedHops):
    """The NTK of MLP(Aᴷ · X), with K = `hops`."""

    def architecture(self) -> tuple[int, list[Stage]]:
        return self.hops, [Stage(self.layers - 1, hops=0)]


class InfiniteAPPNP(_FixedHops):
    """The NTK of Aᴷ · MLP(X), with K = `hops`, which is APPNP without teleport (eq. 66)."""

    def architecture(self) -> tuple[int, list[Stage]]:
        return 0, [Stage(self.layers - 1, self.hops)]
