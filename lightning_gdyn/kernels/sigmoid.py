"""The sigmoid kernel."""

import math
from typing import Any

from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.kernels.pairwise import PairwiseKernel


class Sigmoid(PairwiseKernel):
    """K = tanh(γ · x · x′ + b), between hops. By default γ is one over the median ‖x‖².

    It can be indefinite: no step size then converges, though early stopping still works.

    Args:
        offset: b.
    """

    def __init__(self, offset: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require(math.isfinite(offset), f"offset must be finite, not {offset}.")
        self.offset = offset

    def similarity(self, products: Tensor, row_squares: Tensor, column_squares: Tensor, gamma: float) -> Tensor:
        return products.mul_(gamma).add_(self.offset).tanh_()
