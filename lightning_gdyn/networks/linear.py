"""The linear layer."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from lightning_gdyn.graph import SparseMatrix
from lightning_gdyn.graph.graph import Features
from lightning_gdyn.networks.pruning import apply_masks
from lightning_gdyn.runtime.tall import product, transposed_product

# With fewer rows, choosing a routine takes longer than the product.
TALL_ROWS = 1024


class Linear(nn.Module):
    """x · W + b for dense or sparse x. W is [inputs, outputs], the layout that the sparse product reads fastest.

    In `eval` mode with gradients on, it uses only operations that have derivatives of every order, as the NTK needs.

    Attributes:
        root: In a convolution that has one, the weights R [inputs, outputs] of a node's own state.
    """

    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(inputs, outputs)))
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None
        self.root: nn.Parameter | None = None

    def add_root(self) -> None:
        self.root = nn.Parameter(nn.init.xavier_uniform_(torch.empty_like(self.weight)))

    def forward(self, x: Features) -> Tensor:
        return self.shift(self.transform(x))

    def transform(self, x: Features) -> Tensor:
        """x · W."""
        apply_masks(self)
        return self._times(x, self.weight)

    def shift(self, h: Tensor) -> Tensor:
        """h + b, in place while training."""
        return h if self.bias is None else self._add(h, self.bias)

    def convolve(self, x: Features, spread: Callable[[Any], Tensor] | None, transform_first: bool) -> Tensor:
        """S · x · W + b, plus x · R if there is a root, where `spread` multiplies by S and `None` means S = I.

        S may have fewer rows than x, and its rows are then the first of x.
        """
        apply_masks(self)
        if spread is None:
            return self.shift(self._times(x, self.weight if self.root is None else self.weight + self.root))
        if not transform_first:
            return self.combine(spread(x), x)
        if self.root is None:
            return self.shift(spread(self.transform(x)))
        if x.shape[1] > self.root.shape[1]:
            sent, own = self._times(x, torch.cat([self.weight, self.root], 1)).chunk(2, 1)
        else:  # Parting the results would cost more than reading such narrow inputs twice.
            sent, own = self._times(x, self.weight), self._times(x, self.root)
        h = spread(sent)
        return self.shift(self._add(h, _first_rows(own, len(h))))

    def combine(self, spread: Tensor, x: Features) -> Tensor:
        """The same as `convolve`, from the product S · x itself."""
        apply_masks(self)
        if self.root is None:
            return self(spread)
        if isinstance(x, SparseMatrix):
            return self._add(self(spread), _first_rows(x @ self.root, len(spread)))
        own = _first_rows(x, len(spread))
        if x.shape[1] > self.root.shape[1]:  # Joining such wide inputs would cost more than a second product.
            return self._add(self(spread), self._times(own, self.root))
        return self.shift(self._times(torch.cat([spread, own], 1), torch.cat([self.weight, self.root])))

    @property
    def _first_order(self) -> bool:
        return self.training or torch.is_inference_mode_enabled()

    def _add(self, h: Tensor, term: Tensor) -> Tensor:
        return h.add_(term) if self._first_order else h + term

    def _times(self, x: Features, weight: Tensor) -> Tensor:
        tall = isinstance(x, Tensor) and x.ndim == 2 and len(x) >= TALL_ROWS and x.is_cpu
        if tall and self._first_order and not torch.is_autocast_enabled("cpu"):
            return _TallProduct.apply(x, weight)
        return x @ weight


class _TallProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return product(x, weight)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor]:
        x, weight = ctx.saved_tensors
        return product(gradient, weight.T) if ctx.needs_input_grad[0] else None, transposed_product(x, gradient)


def _first_rows(x: Tensor, count: int) -> Tensor:
    """A slice of every row would still cost a copy in the backward pass."""
    return x if len(x) == count else x[:count]
