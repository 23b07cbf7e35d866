"""The built-in networks as models. Each takes its network's options, and those of `TrainedModel`."""

from abc import abstractmethod
from typing import Any, Literal

from torch import nn

from lightning_gdyn import networks
from lightning_gdyn.models.trained import TrainedModel
from lightning_gdyn.settings import import_class
from lightning_gdyn.tasks import Loss


class _BuiltIn(TrainedModel):
    """The command line finds each subclass's options by following `**options` into its `_network`."""

    def __init__(
        self,
        *,
        lr: float = 0.01,
        weight_decay: float = 5e-4,
        patience: int | None = 100,
        loss: Loss | None = None,
        **options: Any,
    ) -> None:
        super().__init__(self._network(**options), lr, weight_decay, patience, loss)
        self.init_args |= self.network.init_args

    @abstractmethod
    def _network(self, **options: Any) -> networks.Network: ...


class MLP(_BuiltIn):
    """A multilayer perceptron, which ignores the graph."""

    def _network(self, **options: Any) -> networks.Network:
        return networks.MLP(**options)


class GCN(_BuiltIn):
    """A graph convolutional network."""

    def _network(self, **options: Any) -> networks.Network:
        return networks.GCN(**options)


class SAGE(_BuiltIn):
    """GraphSAGE: each layer weights a node's own state and its neighbours' mean apart."""

    def _network(self, **options: Any) -> networks.Network:
        return networks.SAGE(**options)


class APPNP(_BuiltIn):
    """An MLP, then personalised PageRank."""

    def _network(self, input_dropout: float = 0.5, **options: Any) -> networks.Network:
        return networks.APPNP(input_dropout=input_dropout, **options)


class GCNII(_BuiltIn):
    """A deep GCN with an initial residual and identity mapping."""

    def _network(self, **options: Any) -> networks.Network:
        return networks.GCNII(**options)


class JKNet(_BuiltIn):
    """A GCN whose last layer reads every layer's output."""

    def _network(self, **options: Any) -> networks.Network:
        return networks.JKNet(**options)


class SGC(TrainedModel):
    """Propagation, then a linear layer or an MLP. A single layer wants larger steps and less decay than the others."""

    def __init__(
        self,
        *,
        lr: float = 0.2,
        weight_decay: float = 1e-4,
        patience: int | None = 100,
        loss: Loss | None = None,
        **options: Any,
    ) -> None:
        super().__init__(networks.SGC(**options), lr, weight_decay, patience, loss)
        self.init_args |= self.network.init_args


class Plugin(TrainedModel):
    """A network from elsewhere: a subclass of `Network`, or any `nn.Module` with `forward(x, edge_index)`.

    Args:
        network: The class, its import path, or an instance, of which each fit trains a copy with new weights.
        options: The arguments of the class. The widths of its input and output are filled in from the data.
        class_order: Which class gets which of the random first weights; see `Network`.
    """

    def __init__(
        self,
        network: str | type[nn.Module] | nn.Module,
        options: dict[str, Any] | None = None,
        class_order: Literal["canonical", "numbered"] = "canonical",
        **kwargs: Any,
    ) -> None:
        given = import_class(network, nn.Module) if isinstance(network, str) else network
        if isinstance(given, type) and issubclass(given, networks.Network):
            given = given(**options or {})
        elif options or not isinstance(given, networks.Network):
            given = networks.Plugin(given, options)
        super().__init__(
            given if class_order == "canonical" else given.with_settings(class_order=class_order), **kwargs
        )
