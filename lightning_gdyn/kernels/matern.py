"""A kernel on distances that is rougher than the Gaussian."""

import math

import torch
from torch import Tensor

from lightning_gdyn.features.points import Frame
from lightning_gdyn.graph.graph import HostFeatures
from lightning_gdyn.kernels.pairwise import PairwiseKernel
from lightning_gdyn.runtime.tall import product

LOG_2 = math.log(2)


class Matern(PairwiseKernel):
    """K = (1 + r) · exp(−r) for r = √γ · ‖x − x′‖, between hops. By default γ is one over the median squared distance.

    This is Matérn's kernel of smoothness 3/2.
    """

    def frame(self, features: HostFeatures) -> Frame:
        return Frame.of_distances(features)

    def similarity(self, products: Tensor, row_squares: Tensor, column_squares: Tensor, gamma: float) -> Tensor:
        return matern(products, row_squares, column_squares, gamma)[0]

    @staticmethod
    def among(points: Tensor) -> Tensor:
        """K among the rows of `points`, for γ = 1."""
        squares = points.square().sum(1)
        return matern(product(points, points.T), squares[:, None], squares)[0]


def matern(products: Tensor, row_squares: Tensor, column_squares: Tensor, gamma: float = 1) -> tuple[Tensor, Tensor]:
    """(1 + r) · exp(−r) and exp(−r), from the arguments of `similarity`."""
    # It works with −r / log 2, since PyTorch's `exp2` and `rsqrt` take a third of the time of `exp` and `sqrt`.
    gamma /= LOG_2**2
    squares = torch.add(gamma * column_squares, products, alpha=-2 * gamma, out=products).add_(gamma * row_squares)
    negated = squares.clamp_(1e-30, 1800).mul_(squares.rsqrt()).neg_()  # Larger ones would give slow denormals.
    decay = negated.exp2()
    return torch.addcmul(decay, decay, negated, value=-LOG_2, out=negated), decay
