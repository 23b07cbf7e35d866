"""Living with PyTorch's tracers and function transforms, which see only its own operators."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch._C import _functorch
from torch.utils._python_dispatch import is_in_torch_dispatch_mode


def is_traced() -> bool:
    """Whether operators are being recorded, as by `make_fx`, `torch.func.linearize` or `torch.jit.trace`."""
    return is_in_torch_dispatch_mode() or torch._C._is_tracing()


@contextmanager
def outside_transforms() -> Iterator[None]:
    """For making constants that are kept. A tensor that is made under `torch.func` belongs to that one call."""
    with torch._C._DisableFuncTorch():
        yield


def unwrapped(constant: Tensor) -> Tensor:
    """The plain tensor behind an argument that `torch.func` has wrapped, to be read `outside_transforms`."""
    while _functorch.is_gradtrackingtensor(constant):
        constant = _functorch.get_unwrapped(constant)
    return constant
