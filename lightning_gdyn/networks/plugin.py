"""The adapter for networks written elsewhere."""

import inspect
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.graph import SparseMatrix, View
from lightning_gdyn.networks.field import Field
from lightning_gdyn.networks.network import Network
from lightning_gdyn.settings import import_class

# The keywords that take the widths of the features and of the outputs.
WIDTH_KEYWORDS = (
    ("in_channels", "in_features", "in_dim", "input_dim", "num_features"),
    ("out_channels", "out_features", "out_dim", "output_dim", "num_classes"),
)


class Plugin(Network):
    """Any `nn.Module` with `forward(x, edge_index)`, such as PyG's `GAT`.

    It gets the whole graph, dense features, and each edge in both directions without self-loops. Weights go to
    `edge_weight` if its `forward` has one. With message passing off, `edge_index` is empty.

    Args:
        network: The class, or its import path.
        options: Its arguments. `in_channels` and `out_channels` are filled in from the data.
    """

    hops = 1  # Some; it does its own.
    divisible = False

    def __init__(self, network: str | type[nn.Module], options: dict[str, Any] | None = None) -> None:
        super().__init__()
        self.module_class = import_class(network, nn.Module) if isinstance(network, str) else network
        self.options = options or {}

    def build(self, inputs: int, outputs: int) -> None:
        name, parameters = self.module_class.__name__, inspect.signature(self.module_class).parameters
        widths = {}
        for keywords, width in zip(WIDTH_KEYWORDS, (inputs, outputs), strict=True):
            keyword = next((keyword for keyword in keywords if keyword in parameters), keywords[0])
            require(self.options.get(keyword, width) == width, f"{keyword} is {width} for this data; leave it out.")
            widths[keyword] = width
        try:
            self.module = self.module_class(**self.options | widths)
        except (TypeError, ValueError) as error:
            raise GdynError(
                f"Cannot build {name}: {error}. It is given {' and '.join(widths)}, and the rest from `options`."
            ) from error
        arguments = inspect.signature(self.module.forward).parameters
        takes_edges = len(arguments) > 1 or any(each.kind is each.VAR_POSITIONAL for each in arguments.values())
        require(takes_edges, f"{name} needs a forward(x, edge_index) to be a plugin.")
        self._weighted = "edge_weight" in arguments
        if any(map(nn.parameter.is_lazy, self.module.parameters())):  # They get their shapes from a first call.
            self.module.eval()(torch.zeros(2, inputs), torch.tensor([[0, 1], [1, 0]]))
            self.module.train(self.training)

    def field(self, view: View) -> Field:
        return view.cache.get("plugin field", lambda: Field(view, self.adjacency, self.hops, whole=True))

    def forward(self, field: Field) -> Tensor:
        x, edge_index, weights = field.graph.cache.get("plugin inputs", lambda: _inputs(field))
        for layer in self.module.modules():
            if getattr(layer, "cached", False):  # PyG's `cached=True` would go on using the first graph it saw.
                vars(layer)["cached"] = False
        weighted = self._weighted and weights is not None
        return self.module(x, edge_index, edge_weight=weights) if weighted else self.module(x, edge_index)


def _inputs(field: Field) -> tuple[Tensor, Tensor, Tensor | None]:
    edges, tensor = field.graph.edges.undirected.tocoo(), field.graph.placement.tensor
    with torch.inference_mode(False):
        x = field.features.csr.to_dense() if isinstance(field.features, SparseMatrix) else field.features
        weights = None if edges.dtype == bool else tensor(edges.data)
        return x, tensor(np.stack([edges.col, edges.row]).astype(np.int64)), weights
