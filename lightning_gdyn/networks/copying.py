"""Copying a network with its weights."""

import copy
from typing import Any

import torch
from torch import Tensor
from torch.nn.parameter import is_lazy
from torch.overrides import TorchFunctionMode

from lightning_gdyn.errors import require
from lightning_gdyn.networks.network import Network


def copied(network: Network) -> Network:
    """A deep copy, even of a plugin that keeps activations from its last pass."""
    lazy = any(map(is_lazy, network.parameters()))
    require(not lazy, "This network has lazy layers with no weights yet. Give them their input sizes.")
    with torch.inference_mode(False), DetachedCopies():
        return copy.deepcopy(network)


class DetachedCopies(TorchFunctionMode):
    """Lets `deepcopy` take tensors that are not leaves, such as activations and pruned weights."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **kwargs or {})
