"""Weighting the members by their held-out outputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.runtime.optimize import minimize
from lightning_gdyn.tasks.links import losses, prior_outputs

# The precisions of the Gaussian priors on the weights of standardised outputs, and on each class's bias.
WEIGHT_PRIOR = {"softmax": 8.0, "sigmoid": 8.0, "identity": 1.0}
BIAS_PRIOR = 4.0
# Weights are fitted to at most this many of the members' outputs, and each member's first so many.
MOST_ENTRIES, MOST_EACH = 1 << 24, 1 << 20
# A member with less than this share of the weight is dropped.
LEAST_SHARE = 0.025
# The share of a quantity's variance that may go unexplained for the sake of using means alone.
MEANS_MAY_LAG = 0.005


@dataclass
class Stack:
    """outputs = bias + Σₖ weightₖ · (outputsₖ − centreₖ) / spreadₖ, with no weight negative.

    Attributes:
        weights: [k].
        bias: [w].
        centres: Each member's mean held-out outputs: [k, w].
        spreads: The root mean square of the rest: [k].
    """

    weights: Tensor
    bias: Tensor
    centres: Tensor
    spreads: Tensor

    def only(self, members: list[int], device: torch.device) -> Stack:
        parts = self.weights[members], self.bias, self.centres[members], self.spreads[members]
        return Stack(*(part.to(device) for part in parts))

    def part(self, member: int, outputs: Tensor) -> Tensor:
        """What one member's `outputs` [rows, w] add to those of the stack."""
        return (outputs - self.centres[member]).mul_(self.weights[member] / self.spreads[member])


class Stacking:
    """Fits a stack to the members' held-out `outputs`, each [h, w], which it standardises in place.

    Args:
        link: What the stack's outputs go through.
        outputs: Each member's.
        encoded: The labels [h, w].
        means: Marks the members that give a weighted mean of near labels. They are right for a node unlike any
            labelled one, such as a hub, where the others guess. So if they explain a quantity about as well alone,
            they stand alone.
    """

    def __init__(self, link: str, outputs: list[Tensor], encoded: Tensor, means: Sequence[bool] = ()) -> None:
        self.link, self.outputs, self.encoded, self.means = link, outputs, encoded, np.array(means, bool)
        self.centres, self.spreads = encoded.new_zeros(len(outputs), encoded.shape[1]), encoded.new_ones(len(outputs))
        for member, each in enumerate(outputs):
            self.centres[member] = centre = each.mean(0)
            each -= centre
            varying = each - each.mean(1, keepdim=True) if link == "softmax" else each  # The softmax ignores the rest.
            self.spreads[member] = spread = varying.square().mean().sqrt().maximum(1e-6 * centre.abs().max() + 1e-30)
            each /= spread

    def fit(self, allowed: np.ndarray, groups: Sequence[np.ndarray]) -> tuple[Stack, Tensor]:
        """The stack of the `allowed` members, and outputs [h, w] under weights fitted without a node's group."""
        everyone = np.arange(len(self.encoded))
        weights, bias = self._weights(everyone, allowed)
        if self.link == "identity" and self.means.any():
            safe = self._weights(everyone, allowed & self.means)
            fits = [(weights, bias), safe, (0 * weights, bias)]
            best, alone, constant = (losses(self.link, self._sum(*fit, everyone), self.encoded)[0] for fit in fits)
            if alone - best <= MEANS_MAY_LAG * constant:
                (weights, bias), allowed = safe, allowed & self.means
        outputs = torch.empty_like(self.encoded)
        for rows in groups:
            others, total = self._weights(np.delete(everyone, rows), allowed)
            # ROC-AUC pools the groups. Each one's own base rate would run against its labels, and a shared one cannot.
            outputs[rows] = self._sum(others, bias if self.link == "sigmoid" else total, rows)
        return Stack(weights, bias, self.centres, self.spreads), outputs

    def _sum(self, weights: Tensor, bias: Tensor, rows: np.ndarray) -> Tensor:
        index = torch.from_numpy(rows).to(bias.device)
        return sum((weight * each[index] for weight, each in zip(weights, self.outputs, strict=True)), bias)

    def _weights(self, rows: np.ndarray, allowed: np.ndarray) -> tuple[Tensor, Tensor]:
        link, count, width = self.link, len(self.outputs), self.encoded.shape[1]
        index = torch.from_numpy(rows).to(self.encoded.device)
        start = prior_outputs(link, self.encoded[index])
        if not count or not len(rows):
            return start.new_zeros(count), start
        index = index[: max(1, min(MOST_ENTRIES // count, MOST_EACH) // width)]
        design, labels = start.new_empty(count, len(index) * width), self.encoded[index]
        for row, each in zip(design, self.outputs, strict=True):
            row.copy_(each[index].flatten())
        priors = np.r_[np.full(count, WEIGHT_PRIOR[link]), np.full(width, BIAS_PRIOR)]

        def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
            weights, bias = torch.from_numpy(values).to(design).split([count, width])
            loss, slope = losses(link, (weights @ design).view(-1, width).add_(start + bias), labels)
            found = torch.cat([loss[None], design @ slope.flatten(), slope.sum(0)]).numpy(force=True)
            return (found[0] + priors @ values**2 / 2) / len(index), (found[1:] + priors * values) / len(index)

        bounds = [(0, None if free else 0) for free in allowed] + [(None, None)] * width
        options = {"maxiter": 60, "ftol": 1e-7, "maxls": 8}
        found = minimize(
            objective, np.zeros(count + width), jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        weights, bias = torch.from_numpy(found.x).to(design).split([count, width])
        kept = weights * (weights >= LEAST_SHARE * weights.sum())
        return kept * weights.sum() / kept.sum().clamp(min=1e-30), start + bias
