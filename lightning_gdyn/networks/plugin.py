"""The adapter for networks written elsewhere."""

import copy
import inspect
from functools import cached_property
from typing import Any, Literal

import torch
from torch import Tensor, nn

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.graph import SparseMatrix, View
from lightning_gdyn.graph.view import SampledView
from lightning_gdyn.networks.depth import depth
from lightning_gdyn.networks.field import Field
from lightning_gdyn.networks.network import Network
from lightning_gdyn.networks.sampled import SampledField
from lightning_gdyn.runtime.isolation import full_precision, own_draws
from lightning_gdyn.runtime.tracing import outside_transforms
from lightning_gdyn.settings import import_class

# The keywords that take the widths of the features and of the outputs.
WIDTH_KEYWORDS = (
    ("in_channels", "in_features", "in_dim", "input_dim", "num_features"),
    ("out_channels", "out_features", "out_dim", "output_dim", "num_classes"),
)


class Plugin(Network):
    """Any `nn.Module` with `forward(x, edge_index)`, such as PyG's `GAT`.

    It gets the whole graph, dense features, and each edge in both directions without self-loops. Weights go to
    `edge_weight` if its `forward` has one. With message passing off, `edge_index` is empty. With sampled
    neighbours it gets each batch's subgraph, as from PyG's `NeighborLoader`.

    Args:
        network: The class, its import path, or an instance. An instance is left as it is: each fit trains a copy, in
            which every layer that has `reset_parameters` is drawn anew, unless it is frozen.
        options: The arguments of the class. `in_channels` and `out_channels` are filled in from the data.
        class_order: Which class gets which of the random first weights; see `Network`.
    """

    hops = 1  # Any positive number will do: the module passes its own messages.
    divisible = False
    given: type[nn.Module] | nn.Module

    def __init__(
        self,
        network: str | type[nn.Module] | nn.Module,
        options: dict[str, Any] | None = None,
        class_order: Literal["canonical", "numbered"] = "canonical",
    ) -> None:
        super().__init__(class_order=class_order)
        require(not (options and isinstance(network, nn.Module)), "options are for a class. Drop them, or give one.")
        given = import_class(network, nn.Module) if isinstance(network, str) else network
        vars(self)["given"] = given  # An instance is only a pattern, so it must not become a submodule.
        self.options = options or {}

    def build(self, inputs: int, outputs: int) -> None:
        given = self.given
        self.module = _redrawn(given) if isinstance(given, nn.Module) else _built(given, self.options, inputs, outputs)
        name, self._features, self._width = type(self.module).__name__, inputs, outputs
        arguments = inspect.signature(self.module.forward).parameters
        takes_edges = len(arguments) > 1 or any(each.kind is each.VAR_POSITIONAL for each in arguments.values())
        require(takes_edges, f"{name} needs a forward(x, edge_index) to be a plugin.")
        self._weighted = "edge_weight" in arguments
        if any(map(nn.parameter.is_lazy, self.module.parameters())):  # They get their shapes from a first call.
            self.module.eval()(torch.zeros(2, inputs), torch.tensor([[0, 1], [1, 0]]))
        self.module.train(self.training)

    def field(self, view: View) -> Field:
        return view.cache.get("plugin field", lambda: Field(view, self.adjacency, self.hops, whole=True))

    def sampled_field(self, view: SampledView) -> Field:
        return SampledField(view, self.adjacency, max(len(view.neighbors), self._depth or 0))

    @cached_property
    def _depth(self) -> int | None:
        like = next(self.module.parameters())
        modes = {layer: layer.training for layer in self.module.modules()}
        self.module.eval()
        with torch.no_grad(), full_precision(), own_draws(like.device, 0):
            found = depth(self._call, self._features, like)
        for layer, mode in modes.items():
            layer.training = mode
        return found

    def forward(self, field: Field) -> Tensor:
        return self._call(*_inputs(field))

    def _call(self, x: Tensor, edges: Tensor, weights: Tensor | None = None) -> Tensor:
        for layer in self.module.modules():
            if getattr(layer, "cached", False):  # PyG's `cached=True` would go on using the first graph it saw.
                vars(layer)["cached"] = False
        weighted = self._weighted and weights is not None
        try:
            out = self.module(x, edges, edge_weight=weights) if weighted else self.module(x, edges)
        except RuntimeError as error:
            if isinstance(self.given, nn.Module) and "shapes cannot be multiplied" in str(error):
                raise GdynError(f"This module does not take the data's {x.shape[1]} features: {error}.") from error
            raise
        if out.shape != (len(x), self._width):
            raise GdynError(
                f"{type(self.module).__name__} returns the shape {list(out.shape)}, and this data needs "
                f"{[len(x), self._width]}: a row for each node and a column for each class."
            )
        return out


def _built(cls: type[nn.Module], options: dict[str, Any], inputs: int, outputs: int) -> nn.Module:
    parameters, widths = inspect.signature(cls).parameters, {}
    for keywords, width in zip(WIDTH_KEYWORDS, (inputs, outputs), strict=True):
        keyword = next((keyword for keyword in keywords if keyword in parameters), keywords[0])
        require(options.get(keyword, width) == width, f"{keyword} is {width} for this data; leave it out.")
        widths[keyword] = width
    try:
        return cls(**options | widths)
    except (TypeError, ValueError) as error:
        raise GdynError(
            f"Cannot build {cls.__name__}: {error}. It is given {' and '.join(widths)}, and the rest from `options`."
        ) from error


def _redrawn(instance: nn.Module) -> nn.Module:
    """A copy with new random weights, but for frozen layers and for parameters that no layer knows how to reset."""
    module = copy.deepcopy(instance)
    frozen: list[Tensor] = [each for each in module.parameters() if not each.requires_grad]
    for layer in module.modules():
        if (own := list(layer.parameters())) and not any(each.requires_grad for each in own):
            frozen += layer.buffers()
    values = [each.clone() for each in frozen]
    # Inner layers go first, as when they are built, so that an outer layer's own scheme prevails.
    module.apply(lambda layer: getattr(layer, "reset_parameters", lambda: None)())
    for each, value in zip(frozen, values, strict=True):
        each.copy_(value)
    return module


def _inputs(field: Field) -> tuple[Tensor, Tensor, Tensor | None]:
    cache, x = field.graph.cache if field.whole else field.cache, field.features
    with torch.inference_mode(False), outside_transforms():
        dense = cache.get("dense features", x.csr.to_dense) if isinstance(x, SparseMatrix) else x
        return dense, *field.edge_index()
