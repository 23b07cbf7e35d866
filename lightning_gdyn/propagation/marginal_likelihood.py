"""How much of each kernel to take: the sum under which a Gaussian process finds the labels most likely."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from lightning_gdyn.kernels.matern import matern
from lightning_gdyn.propagation.cholesky import cholesky, inverse, solve
from lightning_gdyn.propagation.ridge import JITTER
from lightning_gdyn.runtime.tall import product

ITERATIONS = 14
FIRST_STEP, LONGEST_STEP = 0.4, 0.8
# The precision of the Gaussian prior on the logarithm of each column's squared relevance.
RELEVANCE_PRIOR = 0.5


class Hyperparameters(NamedTuple):
    """Those of K = 1 + Σₖ θₖ · Kₖ + σ² · I.

    Attributes:
        weights: θ [k].
        shares: The variance of the targets that each kernel stands for, [k].
        noise: σ², as a tensor of one number.
        relevances: For each kernel that learns them, by its number, what each of its columns is multiplied by, [d].
    """

    weights: Tensor
    shares: Tensor
    noise: Tensor
    relevances: dict[int, Tensor]


def most_likely(grams: Tensor, y: Tensor, points: dict[int, Tensor]) -> Hyperparameters:
    """The hyperparameters for the kernels `grams` [k, m, m], which it overwrites, and the targets `y` [m, c].

    It climbs log p(Y) = −½ · tr(Yᵀ · K⁻¹ · Y) − ½ · c · log |K| by Rprop on their logarithms, where the gradient in K
    is ½ · (α · αᵀ − c · K⁻¹). Each iteration costs O(m³).

    Args:
        grams: Each kernel among the labelled nodes.
        y: Their targets.
        points: For some Matérn kernels, by number, the vectors [m, d] that they compare. Each of their columns gets a
            relevance, so that a useful one is found among useless ones.
    """
    count, size = len(grams), len(y)
    diagonals = grams.diagonal(dim1=1, dim2=2).mean(1)
    variances = diagonals - grams.mean((1, 2))
    units = torch.where(variances > 1e-3 * diagonals, 1 / variances, 0)  # A constant kernel gets no weight.
    sizes = [count, 1, *(each.shape[1] for each in points.values())]
    logs = y.new_zeros(sum(sizes))
    logs[:count].fill_(math.log(0.4 / count))
    logs[count].fill_(math.log(0.5))
    steps, last_signs = torch.full_like(logs, FIRST_STEP), torch.zeros_like(logs)
    for _ in range(ITERATIONS):
        shares, noise, *stretches = logs.exp().split(sizes)
        weights, decays = shares * units, []
        for (number, vectors), stretch in zip(points.items(), stretches, strict=True):
            stretched = vectors * stretch.sqrt()
            squares = stretched.square().sum(1)
            grams[number], decay = matern(product(stretched, stretched.T), squares[:, None], squares)
            decays.append(decay)
        kernel = (weights @ grams.flatten(1)).view(size, size).add_(1)
        kernel.diagonal().add_(noise + JITTER * kernel.diagonal())
        factor = cholesky(kernel)
        alpha = solve(factor, y)
        slope = inverse(factor).addmm_(alpha, alpha.T, beta=-y.shape[1], alpha=1)
        gradients = [units * (grams.flatten(1) @ slope.flatten()), slope.trace()[None]]
        for (number, vectors), stretch, decay in zip(points.items(), stretches, decays, strict=True):
            decay *= slope
            spread = decay.sum(1) @ vectors.square() - (product(decay, vectors) * vectors).sum(0)
            gradients.append(-weights[number] * stretch * spread / 2 - RELEVANCE_PRIOR * stretch.log())
        signs = torch.cat(gradients).sign()
        steps = torch.where(signs * last_signs < 0, steps / 2, (steps * 1.2).clamp(max=LONGEST_STEP))
        logs, last_signs = logs + signs * steps, signs
    shares, noise, *stretches = logs.exp().split(sizes)
    relevances = {number: stretch.sqrt() for number, stretch in zip(points, stretches, strict=True)}
    return Hyperparameters(shares * units, shares * (units > 0), noise, relevances)
