"""The kernel of the paper's generalised RP."""

import math
from typing import Any

import torch
from torch import Tensor

from lightning_gdyn.features.points import Frame
from lightning_gdyn.graph.graph import HostFeatures
from lightning_gdyn.kernels.pairwise import PairwiseKernel


class Gaussian(PairwiseKernel):
    """K = exp(−γ · ‖x − x′‖²) (eq. 108), between hops. By default γ is one over the median squared distance.

    Args:
        normalize: Use D^-½ · K · D^-½ for K's own row sums D, as the published numbers do. In an inductive run the
            sums are over the training graph's nodes.
    """

    def __init__(self, normalize: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.normalize = normalize

    def frame(self, features: HostFeatures) -> Frame:
        return Frame.of_distances(features)

    def similarity(self, products: Tensor, row_squares: Tensor, column_squares: Tensor, gamma: float) -> Tensor:
        number = torch.finfo(products.dtype)
        half = 0.5 - 2 * number.eps  # A hair under ½, so that rounding leaves no distance between equal points.
        exponents = products.sub_(half * row_squares).sub_(half * column_squares).mul_(2 * gamma)
        return exponents.clamp_(math.log(number.tiny) / 2, 0).exp_()  # Subnormal numbers would slow every product.
