"""Networks under `torch.nn.utils.prune`, which replaces a parameter `w` by `w_orig`, `w_mask` and a hook."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn
from torch.nn.utils.prune import BasePruningMethod


def apply_masks(layer: nn.Module) -> None:
    """Work out a layer's pruned weights, for a method that is not reached through its `__call__`."""
    for hook in layer._forward_pre_hooks.values():
        if isinstance(hook, BasePruningMethod):
            hook(layer, ())


def pruned_count(module: nn.Module) -> int:
    return sum(int((mask == 0).sum()) for _, _, mask in _pruned(module))


def fold_masks(module: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """Give a state the form of an unpruned module's, so that a new module can load it."""
    for name, weights, mask in _pruned(module, prefix):
        state[name] = weights.detach() * mask
        for part in ("orig", "mask"):
            state.pop(f"{name}_{part}", None)  # PyG's layers list neither.


def unfold_masks(module: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """Give such a state the form of this module's. A mask hides no weight that the state holds."""
    for name, _weights, mask in _pruned(module, prefix):
        saved = state[f"{name}_orig"] = state.pop(name)
        state[f"{name}_mask"] = mask.masked_fill(saved.to(mask.device) != 0, 1)


def _pruned(module: nn.Module, prefix: str = "") -> Iterator[tuple[str, Tensor, Tensor]]:
    """The name that each pruned parameter had, its weights and its mask."""
    for path, layer in module.named_modules(remove_duplicate=False):
        for hook in layer._forward_pre_hooks.values():
            if isinstance(hook, BasePruningMethod):
                name = hook._tensor_name
                weights, mask = getattr(layer, f"{name}_orig"), getattr(layer, f"{name}_mask")
                yield prefix + f"{path}.{name}".lstrip("."), weights, mask
