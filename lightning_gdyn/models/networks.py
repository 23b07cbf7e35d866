"""The built-in networks as models. Each takes its network's options, and those of `TrainedModel`."""

from typing import Any

from torch import nn

from lightning_gdyn import networks
from lightning_gdyn.models.trained import TrainedModel
from lightning_gdyn.settings import import_class
from lightning_gdyn.tasks import Loss


class _BuiltIn(TrainedModel):
    def __init__(self, network: networks.Network, *training: Any) -> None:
        super().__init__(network, *training)
        self.init_args |= network.init_args


class MLP(_BuiltIn):
    """A multilayer perceptron, which ignores the graph."""

    def __init__(
        self,
        *,
        lr: float = 0.01,
        weight_decay: float = 5e-4,
        patience: int | None = 100,
        loss: Loss | None = None,
        **kw: Any,
    ) -> None:
        super().__init__(networks.MLP(**kw), lr, weight_decay, patience, loss)


class GCN(_BuiltIn):
    """A graph convolutional network."""

    def __init__(
        self,
        *,
        lr: float = 0.01,
        weight_decay: float = 5e-4,
        patience: int | None = 100,
        loss: Loss | None = None,
        **kw: Any,
    ) -> None:
        super().__init__(networks.GCN(**kw), lr, weight_decay, patience, loss)


class SGC(_BuiltIn):
    """Propagation, then a linear layer or an MLP."""

    def __init__(
        self,
        *,
        lr: float = 0.2,
        weight_decay: float = 5e-5,
        patience: int | None = 100,
        loss: Loss | None = None,
        **kw: Any,
    ) -> None:
        super().__init__(networks.SGC(**kw), lr, weight_decay, patience, loss)


class APPNP(_BuiltIn):
    """An MLP, then personalised PageRank."""

    def __init__(
        self,
        *,
        lr: float = 0.01,
        weight_decay: float = 5e-4,
        patience: int | None = 100,
        loss: Loss | None = None,
        **kw: Any,
    ) -> None:
        super().__init__(networks.APPNP(**kw), lr, weight_decay, patience, loss)


class GCNII(_BuiltIn):
    """A deep GCN with an initial residual and identity mapping."""

    def __init__(
        self,
        *,
        lr: float = 0.01,
        weight_decay: float = 5e-4,
        patience: int | None = 100,
        loss: Loss | None = None,
        **kw: Any,
    ) -> None:
        super().__init__(networks.GCNII(**kw), lr, weight_decay, patience, loss)


class JKNet(_BuiltIn):
    """A GCN whose last layer reads every layer's output."""

    def __init__(
        self,
        *,
        lr: float = 0.01,
        weight_decay: float = 5e-4,
        patience: int | None = 100,
        loss: Loss | None = None,
        **kw: Any,
    ) -> None:
        super().__init__(networks.JKNet(**kw), lr, weight_decay, patience, loss)


class Plugin(TrainedModel):
    """A network from elsewhere: a subclass of `Network`, or any `nn.Module` with `forward(x, edge_index)`.

    Args:
        network: The class, or its import path.
        options: Its arguments. The widths of its input and output are filled in from the data.
    """

    def __init__(self, network: str | type[nn.Module], options: dict[str, Any] | None = None, **kwargs: Any) -> None:
        cls = import_class(network, nn.Module) if isinstance(network, str) else network
        built = cls(**options or {}) if issubclass(cls, networks.Network) else networks.Plugin(cls, options)
        super().__init__(built, **kwargs)
