"""The base of every network."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Adjacency, SparseMatrix, View
from lightning_gdyn.graph.graph import Features
from lightning_gdyn.graph.view import SampledView
from lightning_gdyn.networks.batch_norm import BatchNorm, Standardize
from lightning_gdyn.networks.divided import divided_outputs
from lightning_gdyn.networks.dropout import dropout, relu_dropout_
from lightning_gdyn.networks.field import Field
from lightning_gdyn.networks.linear import Linear
from lightning_gdyn.networks.sampled import SampledField
from lightning_gdyn.runtime.memory import keep_freed_memory, require_memory
from lightning_gdyn.settings import Configurable

ACTIVATIONS: dict[str, Any] = {
    "relu": torch.relu,
    "leaky_relu": nn.functional.leaky_relu,
    "elu": nn.functional.elu,
    "gelu": nn.functional.gelu,
    "tanh": torch.tanh,
    "cos": torch.cos,
    "identity": torch.positive,
}
NORMS: dict[str, Any] = {
    "batch": BatchNorm,
    "layer": nn.LayerNorm,
    "standardize": Standardize,
}


class Network(Configurable, nn.Module, ABC):
    """A network on a graph. It holds settings until `build` gives it weights; a subclass adds `hops` and `forward`.

    Args:
        hidden: The width of the hidden layers.
        layers: The number of linear layers.
        activation: The function applied after each hidden layer.
        dropout: The dropout rate after each hidden layer.
        input_dropout: The dropout rate on the features.
        norm: The normalisation before each activation. `standardize` is batch normalisation with no affine terms
            or running statistics.
        residual: Add each hidden layer's input to its output, from the second on.
        bias: Whether linear layers add a bias.
        adjacency: How A is normalised. By default symmetrically, but for a quantity each hop takes a mean.
        class_order: Which class gets which of the random first weights. `canonical` goes by the training nodes, so
            that renaming classes changes no result. `numbered` goes by the classes' numbers, as other libraries do.

    Attributes:
        output_columns: For each class, the column of `forward` that scores it; `None` if they are in order.
        takes_means: Whether an `auto` adjacency has become the mean over neighbours.
    """

    divisible = True
    """Whether it meets other nodes only through its `Field`, so that devices can divide its rows."""
    works_between_hops = True
    """Whether an epoch's work is spread over the hops, rather than all coming after the last."""

    def __init__(
        self,
        hidden: int = 64,
        layers: int = 2,
        activation: Literal["relu", "leaky_relu", "elu", "gelu", "tanh", "cos", "identity"] = "relu",
        dropout: float = 0.5,
        input_dropout: float = 0.0,
        norm: Literal["batch", "layer", "standardize"] | None = None,
        residual: bool = False,
        bias: bool = True,
        adjacency: Adjacency = Adjacency(),
        class_order: Literal["canonical", "numbered"] = "canonical",
    ) -> None:
        super().__init__()
        require(min(hidden, layers) >= 1, f"hidden ({hidden}) and layers ({layers}) must be at least 1.")
        require(0 <= dropout < 1 and 0 <= input_dropout < 1, "Dropout rates must be at least 0 and below 1.")
        require(activation in ACTIVATIONS, f"activation must be one of {', '.join(ACTIVATIONS)}.")
        require(norm is None or norm in NORMS, f"norm must be null or one of {', '.join(NORMS)}.")
        require(class_order in ("canonical", "numbered"), "class_order must be canonical or numbered.")
        self.hidden, self.layers, self.activation = hidden, layers, activation
        self.dropout, self.input_dropout = dropout, input_dropout
        self.norm, self.residual, self.bias = norm, residual, bias
        self._given_adjacency, self.adjacency, self.takes_means = adjacency, adjacency, False
        self.class_order = class_order
        self.output_columns: Tensor | None = None

    @property
    @abstractmethod
    def hops(self) -> int:
        """How many times `forward` propagates."""

    @abstractmethod
    def forward(self, field: Field) -> Tensor:
        """Outputs [field.nodes[-1], outputs]."""

    def fresh(self, inputs: int, outputs: int) -> Self:
        """A new network with these settings and new weights. It shares nothing with this one or with its arguments."""
        network = type(self)(**copy.deepcopy(self.init_args))
        network.init_args = self.init_args  # The copies may be trained, so the next fit starts from the originals.
        with network.unfrozen():
            network.build(inputs, outputs)
        keep_freed_memory()
        return network

    def assign_outputs(self, columns: Tensor) -> None:
        """Before training, let class k be scored by what is now output `columns[k]`."""
        if type(self).__module__.startswith(f"{__package__}.") and hasattr(self, "linears"):
            for parameter in self.linears[-1].parameters():
                parameter.data = parameter.data[..., columns]
        else:  # Which of a plugin's weights belong to which output is unknown.
            self.output_columns = columns

    def take_means(self, wanted: bool) -> None:
        """Settle an `auto` adjacency. With means, a node's outputs do not grow with its degree."""
        given = self._given_adjacency
        self.takes_means = wanted and given.automatic
        vars(self)["adjacency"] = given.with_settings(normalization="row") if self.takes_means else given

    def build(self, inputs: int, outputs: int) -> None:
        """Make fresh weights: by default `layers` linear layers, `hidden` wide inside."""
        self.build_layers([*pairwise([inputs, *[self.hidden] * (self.layers - 1), outputs])])

    def build_layers(self, shapes: Sequence[tuple[int, int]]) -> None:
        """Make `linears` of these shapes, and the `norms` of all but the last."""
        needed = 4 * 4 * sum(inputs * outputs for inputs, outputs in shapes)  # With their gradient and Adam's moments.
        require_memory(needed, torch.device("cpu"), "Training these weights", "Lower hidden or layers.")
        self.linears: Any = nn.ModuleList(Linear(*shape, bias=self.bias) for shape in shapes)
        self.norms = nn.ModuleList(NORMS[self.norm](width) for _, width in shapes[:-1] if self.norm)

    def field(self, view: View) -> Field:
        """The part of the graph that the outputs on `view` depend on, built once."""
        whole = self.norm == "standardize" or (self.norm == "batch" and self.training)
        settings = (self.hops, whole, self.adjacency.init_args)
        require(
            not whole or view.graph.num_nodes > 1, "Statistics over a batch need two nodes. Use more, or norm layer."
        )
        widen = self.works_between_hops and (self.training or torch.is_inference_mode_enabled())
        return view.cache.get(
            ("field", whole, widen), lambda: Field(view, self.adjacency, self.hops, whole, widen), settings
        )

    def sampled_field(self, view: SampledView) -> Field:
        """A drawn part of what the outputs on `view` depend on."""
        require(
            self.norm != "standardize",
            "Under norm standardize a prediction would depend on its batch. Use norm batch, or drop neighbors.",
        )
        alone = self.norm == "batch" and self.training and len(view) == 1
        require(not alone, "Statistics over a batch need two nodes. Raise batch_size, or use norm layer.")
        return SampledField(view, self.adjacency, self.hops)

    def outputs(self, view: View) -> Tensor:
        """Outputs [rows, outputs] on a view."""
        field = self.sampled_field(view) if isinstance(view, SampledView) else self.field(view)
        by_rows = view.graph.partition.by_rows
        return self.by_class(divided_outputs(self, field) if by_rows else field.outputs(self(field)))

    def by_class(self, h: Tensor) -> Tensor:
        """The result of `forward` with its columns in the order of the classes."""
        return h if self.output_columns is None else h.index_select(1, self.output_columns)

    # Pieces for `forward`

    def first_layer(self, field: Field, hops: int = 0) -> Tensor:
        """Aᵏ · dropout(X) · W + b. Without dropout, Aᵏ · X is fixed and may be kept."""
        hops, linear = min(hops, field.hops), self.linears[0]
        if self.training and self.input_dropout:
            return self.convolve(0, dropout(field.features, self.input_dropout), field, range(hops))
        kept = field.propagated_features(hops) if hops else None
        if kept is None:
            return self.convolve(0, field.features, field, range(hops))
        return linear(kept) if linear.root is None else linear.combine(kept, field.features)

    def convolve(self, layer: int, h: Features, field: Field, hops: Sequence[int] = ()) -> Tensor:
        """A ⋯ A · h · W + b, plus h · R if the layer has a root. The hops run on whichever side of W is narrower."""
        linear = self.linears[layer]
        inputs, outputs = linear.weight.shape
        # Between equal widths, hopping last spares a tensor kept for the backward pass, if the hop drops few rows.
        few_dropped = bool(hops and field.hops) and len(field.nodes[hops[-1] + 1]) > 0.8 * len(field.nodes[hops[0]])
        transform_first = isinstance(h, SparseMatrix) or outputs < inputs or (outputs == inputs and few_dropped)
        spread = partial(reduce, field.propagate, hops) if hops and field.hops else None
        return linear.convolve(h, spread, transform_first)

    def activate(self, layer: int, h: Tensor, previous: Tensor | None = None, used_once: bool = False) -> Tensor:
        """A hidden layer's normalisation, activation and dropout, and its residual link to `previous`.

        It may overwrite `h`. With `used_once`, the result goes into one product and nowhere else, so its gradient may
        be overwritten too.
        """
        h = self.norms[layer](h) if self.norm else h
        if self.activation == "relu" and self.training and self.dropout:
            h = relu_dropout_(h, self.dropout, used_once and not self.residual)
        elif self.activation == "relu" and (self.training or torch.is_inference_mode_enabled()):
            h = h.relu_()
        else:
            h = ACTIVATIONS[self.activation](h)
            h = dropout(h, self.dropout) if self.training and self.dropout else h  # type: ignore[assignment]
        return h + previous[: len(h)] if self.residual and previous is not None else h

    def stack(self, field: Field, first_hops: int = 0, hop_per_layer: bool = False) -> Tensor:
        """All linear layers in turn: `first_hops` hops before the first, and perhaps one before each of the next."""
        h, previous = self.first_layer(field, first_hops), None
        for layer in range(1, len(self.linears)):
            previous = self.activate(layer - 1, h, previous, used_once=True)
            hop = first_hops + layer - 1
            h = self.convolve(layer, previous, field, [hop] if hop_per_layer and hop < self.hops else [])
        return h

    # Weights are saved with the form that they were trained in. It is in no buffer, since callbacks average those.

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if self.output_columns is not None:
            destination[f"{prefix}output_columns"] = self.output_columns
        if self.takes_means:
            destination[f"{prefix}takes_means"] = torch.tensor(True)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        columns = state_dict.pop(f"{prefix}output_columns", None)
        self.output_columns = None if columns is None else columns.to(next(self.parameters()).device, copy=True)
        self.take_means(state_dict.pop(f"{prefix}takes_means", None) is not None)
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self.output_columns = None if self.output_columns is None else fn(self.output_columns)
        return super()._apply(fn, recurse)
