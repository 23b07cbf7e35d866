"""How much of each kernel to take: the sum under which a Gaussian process finds the labels most likely."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.estimators.blend.descriptors import describe, source
from lightning_gdyn.estimators.blend.terms import Matern, Term, matern
from lightning_gdyn.estimators.blend.whole_graph import WholeGraph

ITERATIONS = 14
FIRST_STEP, LONGEST_STEP = 0.4, 0.8
# The precision of the Gaussian prior on the logarithm of each column's squared scale.
SCALE_PRIOR = 0.5
# The noise is at least this share of the kernel's diagonal, which keeps a float32 Cholesky factor sound.
JITTER = 1e-3
# The mean squared distance between two nodes, at first.
SPREAD = 2.0


def weighted_terms(
    terms: list[Term], scope: WholeGraph, nodes: np.ndarray, targets: Tensor, rows: np.ndarray
) -> tuple[list[Term], float]:
    """The `terms` with their weights and scales, and the variance of the noise, for the labels at `rows` of `nodes`.

    It climbs log p(Y) = −½ · tr(Yᵀ · K⁻¹ · Y) − ½ · w · log |K| by Rprop on the logarithms of all of them, where the
    gradient in K is ½ · (α · αᵀ − w · K⁻¹). Each iteration costs O(rows³).
    """
    terms = [with_first_scales(term, scope, nodes[rows]) for term in terms]
    y, count = targets[rows], len(rows)
    grams = y.new_empty(len(terms), count, count)
    for term, gram in zip(terms, grams, strict=True):
        gram.copy_(term.gram(scope, nodes)(rows, rows))
    diagonals = grams.diagonal(dim1=1, dim2=2).mean(1)
    variances = diagonals - grams.mean((1, 2))
    # A kernel that is constant on these nodes gets no weight.
    units = torch.where(variances > 1e-3 * diagonals, 1 / variances, 0)
    learning = [
        (number, describe(scope, term.inputs, nodes[rows]) * term.scales)
        for number, term in enumerate(terms)
        if isinstance(term, Matern) and term.learns_scales
    ]
    sizes = [len(terms), 1, *(points.shape[1] for _, points in learning)]
    logs = y.new_zeros(sum(sizes))
    logs[: len(terms)], logs[len(terms)] = np.log(0.4 / len(terms)), np.log(0.5)
    steps, last_signs = torch.full_like(logs, FIRST_STEP), torch.zeros_like(logs)
    for _ in range(ITERATIONS):
        shares, noise, *stretches = logs.exp().split(sizes)
        weights, decays = shares * units, []
        for (number, points), stretch in zip(learning, stretches, strict=True):
            grams[number], decay = matern(points * stretch.sqrt(), points * stretch.sqrt())
            decays.append(decay)
        kernel = (weights @ grams.flatten(1)).view(count, count).add_(1)
        kernel.diagonal().add_(noise + JITTER * kernel.diagonal())
        factor = torch.linalg.cholesky(kernel.T, upper=True)
        alpha = torch.cholesky_solve(y, factor, upper=True)
        slope = torch.cholesky_inverse(factor, upper=True).T.addmm_(alpha, alpha.T, beta=-y.shape[1], alpha=1)
        gradients = [units * (grams.flatten(1) @ slope.flatten()), slope.trace()[None]]
        for (number, points), stretch, decay in zip(learning, stretches, decays, strict=True):
            decay *= slope
            spread = decay.sum(1) @ points.square() - ((decay @ points) * points).sum(0)
            gradients.append(-weights[number] * stretch * spread / 2 - SCALE_PRIOR * stretch.log())
        signs = torch.cat(gradients).sign()
        steps = torch.where(signs * last_signs < 0, steps / 2, (steps * 1.2).clamp(max=LONGEST_STEP))
        logs, last_signs = logs + signs * steps, signs

    shares, noise, *stretches = logs.exp().split(sizes)
    for (number, _), stretch in zip(learning, stretches, strict=True):
        term = terms[number]
        assert isinstance(term, Matern)
        terms[number] = replace(term, scales=term.scales * stretch.sqrt())
    weighted = zip(terms, (shares * units).tolist(), (shares * (units > 0)).tolist(), strict=True)
    return [replace(term, weight=weight, share=share) for term, weight, share in weighted], float(noise)


def with_first_scales(term: Term, scope: WholeGraph, nodes: np.ndarray) -> Term:
    """A Matérn kernel starts with one scale for all columns, from the typical distance between the nodes."""
    if not isinstance(term, Matern):
        return term
    origins = [source(name) for name in term.inputs for _ in range(describe(scope, [name], nodes[:1]).shape[1])]
    points = describe(scope, term.inputs, nodes)
    spread = 2 * points.var(0, correction=0).sum().clamp(min=1e-2)
    return replace(term, scales=(SPREAD / spread).sqrt().repeat(points.shape[1]), origins=origins)
