"""Products of tall dense matrices on a CPU, outside autograd, each by the fastest of PyTorch's routines.

`torch.mm` calls MKL, which uses AVX-512 on Intel's processors only. Convolutions call oneDNN, which uses it on all, and
a product is a 1 × 1 convolution over an image with a pixel for each row: on an AMD EPYC that takes half the time.
With a few columns MKL wins, if they are laid out as it likes; otherwise it takes up to ten times as long.
"""

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.grad import conv2d_weight

from lightning_gdyn.runtime.memory import HUGE_PAGE_BYTES, empty

FEW_COLUMNS = 16
# Below this many multiply-adds, compiling a convolution for a new shape costs more than several products.
CONVOLUTION_MIN_WORK = 1 << 22
# A convolution allocates its own output, so a large one runs on blocks that the allocator can reuse.
BLOCK_ENTRIES, MIN_BLOCK_ROWS = 1 << 19, 256
# It changes nothing for a 1 × 1 kernel, but without it PyTorch passes oneDNN over when it has one thread.
DILATION = 2


def product(x: Tensor, weight: Tensor) -> Tensor:
    """x · W as a new tensor [n, b], for x [n, a] and W [a, b]."""
    shape = (len(x), weight.shape[1])
    if not x.is_cpu:
        return x @ weight
    if not _convolves(x, shape[1]):
        weight = weight.T.contiguous().T if shape[1] < FEW_COLUMNS else weight
        return torch.mm(x, weight, out=empty(shape, x))
    kernel = weight.T.contiguous()[..., None, None]

    def convolved(rows: Tensor) -> Tensor:
        return functional.conv2d(_image(rows), kernel, dilation=DILATION)[0, :, 0].T.detach()

    if shape[0] * shape[1] * x.element_size() < HUGE_PAGE_BYTES:
        return convolved(x)
    out, height = empty(shape, x), max(MIN_BLOCK_ROWS, BLOCK_ENTRIES // shape[1])
    for rows, target in zip(x.split(height), out.split(height), strict=True):
        target.copy_(convolved(rows))
    return out


def transposed_product(x: Tensor, y: Tensor) -> Tensor:
    """xᵀ · y as [a, b], for x [n, a] and y [n, b]."""
    if _convolves(x, y.shape[1]):
        shape = (x.shape[1], y.shape[1], 1, 1)
        return conv2d_weight(_image(y), shape, _image(x), dilation=DILATION)[..., 0, 0]
    return (y.T @ x).T if y.shape[1] < min(FEW_COLUMNS, x.shape[1]) else x.T @ y


def _convolves(x: Tensor, columns: int) -> bool:
    large = min(x.shape[1], columns) >= FEW_COLUMNS and x.numel() * columns >= CONVOLUTION_MIN_WORK
    return large and x.is_cpu and x.dtype == torch.float32 and _has_fast_convolutions()


def _has_fast_convolutions() -> bool:
    onednn = torch.backends.mkldnn
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and onednn.is_available() and bool(onednn.enabled)


def _image(x: Tensor) -> Tensor:
    """[1, columns, 1, rows] with its channels last, which is the memory of x as it is."""
    return x.contiguous().view(1, 1, *x.shape).permute(0, 3, 1, 2)
