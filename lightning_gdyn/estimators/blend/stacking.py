"""Weighting the members by their held-out scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.runtime.optimize import minimize

# The precisions of the Gaussian priors on the weights of standardised scores, and on each class's bias.
WEIGHT_PRIOR = {"softmax": 8.0, "sigmoid": 8.0, "identity": 1.0}
BIAS_PRIOR = 4.0
# Weights are fitted to at most this many of the members' scores, and each member's first so many.
MOST_ENTRIES, MOST_EACH = 1 << 24, 1 << 20
CROSS_FITS = 5
# A member with less than this share of the weight is dropped.
LEAST_SHARE = 0.025
# The share of a quantity's variance that may go unexplained for the sake of using means alone.
MEANS_MAY_LAG = 0.005


@dataclass
class Stack:
    """outputs = bias + Σₖ weightₖ · (scoresₖ − centreₖ) / spreadₖ, with no weight negative.

    Attributes:
        weights: [k].
        bias: [w].
        centres: Each member's mean held-out scores: [k, w].
        spreads: The root mean square of the rest: [k].
    """

    weights: Tensor
    bias: Tensor
    centres: Tensor
    spreads: Tensor

    def only(self, members: list[int]) -> "Stack":
        return Stack(self.weights[members], self.bias, self.centres[members], self.spreads[members])

    def part(self, member: int, scores: Tensor) -> Tensor:
        """What one member's `scores` [rows, w] add to the outputs."""
        return (scores - self.centres[member]).mul_(self.weights[member] / self.spreads[member])


def stacked(
    link: str, scores: list[Tensor], encoded: Tensor, ranks: np.ndarray, means: Sequence[bool] = ()
) -> tuple[Stack, Tensor]:
    """Fit a stack to the members' held-out `scores`, each [h, w], which are standardised in place.

    `means` marks the members that give a weighted mean of near labels. They are right for a node unlike any labelled
    one, such as a hub, where the others guess. So if they explain a quantity about as well alone, they stand alone.

    Returns:
        The stack, and each node's outputs [h, w] under weights that were fitted without its fold.
    """
    centres, spreads = encoded.new_zeros(len(scores), encoded.shape[1]), encoded.new_ones(len(scores))
    for member, each in enumerate(scores):
        centres[member] = each.mean(0)
        each -= centres[member]
        varying = each - each.mean(1, keepdim=True) if link == "softmax" else each  # The softmax ignores the rest.
        spreads[member] = varying.square().mean().sqrt().clamp(min=1e-6 * float(centres[member].abs().max()) + 1e-30)
        each /= spreads[member]
    everyone, allowed = np.arange(len(encoded)), [True] * len(scores)
    weights, bias = _fitted(link, scores, encoded, everyone, allowed)
    if link == "identity" and any(means):
        safe = _fitted(link, scores, encoded, everyone, means)
        fits = [(weights, bias), safe, (0 * weights, bias)]
        best, alone, constant = (losses(link, _outputs(*fit, scores, everyone), encoded)[0] for fit in fits)
        if alone - best <= MEANS_MAY_LAG * constant:
            (weights, bias), allowed = safe, list(means)
    outputs, folds = torch.empty_like(encoded), np.argsort(np.argsort(ranks)) % CROSS_FITS
    for fold in np.unique(folds):
        rows = np.flatnonzero(folds == fold)
        others, total = _fitted(link, scores, encoded, np.flatnonzero(folds != fold), allowed)
        # ROC-AUC pools the folds. Each one's own base rate would run against its labels, and a shared one cannot.
        total = bias if link == "sigmoid" else total
        outputs[rows] = _outputs(others, total, scores, rows)
    return Stack(weights, bias, centres, spreads), outputs


def _outputs(weights: Tensor, bias: Tensor, scores: list[Tensor], rows: np.ndarray) -> Tensor:
    return sum((weight * each[rows] for weight, each in zip(weights, scores, strict=True)), bias)


def prior_outputs(link: str, encoded: Tensor) -> Tensor:
    """The best constant outputs [w]. Each class counts half a label more, so that none is impossible."""
    if link == "identity":
        return encoded.nanmean(0).nan_to_num()
    chances = (encoded.nansum(0) + 0.5) / (encoded.isfinite().sum(0) + 1)
    return chances.log() if link == "softmax" else chances.logit()


def losses(link: str, outputs: Tensor, encoded: Tensor) -> tuple[Tensor, Tensor]:
    """The summed log loss, or half the squared error, over the known labels, and its gradient in `outputs`."""
    if link == "softmax":
        logs = outputs.log_softmax(1)
        return -(logs * encoded).sum(dtype=torch.float64), logs.exp_().sub_(encoded)
    if link == "sigmoid":
        each = torch.nn.functional.softplus(outputs) - outputs * encoded
        return each.nansum(dtype=torch.float64), (outputs.sigmoid() - encoded).nan_to_num_()
    errors = (outputs - encoded).nan_to_num_()
    return errors.square().sum(dtype=torch.float64) / 2, errors


def _fitted(
    link: str, scores: list[Tensor], encoded: Tensor, rows: np.ndarray, allowed: Sequence[bool]
) -> tuple[Tensor, Tensor]:
    count, width = len(scores), encoded.shape[1]
    start = prior_outputs(link, encoded[rows])
    if not count or not len(rows):
        return start.new_zeros(count), start
    rows = rows[: max(1, min(MOST_ENTRIES // count, MOST_EACH) // width)]
    design, labels = encoded.new_empty(count, len(rows) * width), encoded[rows]
    for row, each in zip(design, scores, strict=True):
        row.copy_(each[rows].flatten())
    priors = np.r_[np.full(count, WEIGHT_PRIOR[link]), np.full(width, BIAS_PRIOR)]

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights, bias = design.new_tensor(values).split([count, width])
        loss, slope = losses(link, (weights @ design).view(-1, width).add_(start + bias), labels)
        gradient = torch.cat([design @ slope.flatten(), slope.sum(0)]).cpu().numpy() + priors * values
        return (float(loss) + priors @ values**2 / 2) / len(rows), gradient / len(rows)

    bounds = [(0, None if free else 0) for free in allowed] + [(None, None)] * width
    options = {"maxiter": 60, "ftol": 1e-7, "maxls": 8}
    found = minimize(objective, np.zeros(count + width), jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    weights, bias = design.new_tensor(found).split([count, width])
    kept = weights * (weights >= LEAST_SHARE * weights.sum())
    return kept * weights.sum() / kept.sum().clamp(min=1e-30), start + bias
