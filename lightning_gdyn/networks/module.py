"""A trained network with PyG's calling convention."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Edges, Graph, Placement, View
from lightning_gdyn.networks.copying import copied
from lightning_gdyn.networks.field import Field
from lightning_gdyn.networks.network import Network
from lightning_gdyn.runtime.cache import Cache
from lightning_gdyn.runtime.tracing import outside_transforms, unwrapped


class EdgeIndexModule(nn.Module):
    """A copy of a network, in `eval` mode, whose `forward` takes `(x, edge_index)` and gives outputs [n, c].

    Edges are cleaned and normalised as in training, once for each new graph. The outputs are differentiable in `x` and
    in the network's weights, also under `torch.func`, but not in the edges.

    Args:
        network: A network that has weights.
        inputs: The number of features that it takes.
        decode: Turns its outputs into the module's.
        weight_unit: The edge weight that counts as 1; by default each graph's median.
    """

    def __init__(
        self, network: Network, inputs: int, decode: Callable[[Tensor], Tensor], weight_unit: float | None = None
    ) -> None:
        super().__init__()
        self.network, self.inputs, self.decode, self.weight_unit = copied(network), inputs, decode, weight_unit
        self._cache = Cache()
        self.eval()

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        require(x.shape[1:] == (self.inputs,), f"x needs the shape [nodes, {self.inputs}], and has {list(x.shape)}.")
        require(edge_index.layout == torch.strided, "edge_index must be a dense tensor [2, edges].")
        x = x if x.layout == torch.strided else x.to_dense()  # On a dense x, PyTorch gives it no forward derivative.
        like = next(self.network.parameters())
        placement = Placement(like.device, like.dtype)
        with outside_transforms():
            pairs = unwrapped(edge_index).numpy(force=True)
            weights = None if edge_weight is None else unwrapped(edge_weight).numpy(force=True)

        def build() -> _GivenFeatures:
            edges = Edges.from_pairs(pairs, len(x), weights).in_unit(self.weight_unit)
            view = View(Graph(edges, placement=placement))
            return _GivenFeatures(view, self.network.adjacency, self.network.hops, whole=True)

        contents = [None if each is None else (each.dtype, each.tobytes()) for each in (pairs, weights)]
        version = (len(x), placement, torch.is_inference_mode_enabled(), contents)
        field = self._cache.get("field", build, version).given(x.to(like))
        return self.decode(self.network.by_class(self.network(field))).to(like.dtype)


class _GivenFeatures(Field):
    """A whole graph whose features are a caller's tensor, so nothing that is made from them may be kept."""

    _x: Tensor

    def given(self, x: Tensor) -> _GivenFeatures:
        field = copy.copy(self)  # It shares the matrices.
        field._x = x
        return field

    @property
    def features(self) -> Tensor:
        return self._x

    def propagated_features(self, hops: int) -> None:
        return None
