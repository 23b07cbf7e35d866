"""Weighting the members by their held-out outputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.estimators.stack.held_out_set import HeldOutSet
from lightning_gdyn.estimators.stack.member import Trial
from lightning_gdyn.runtime.threads import minimize
from lightning_gdyn.tasks.links import losses, prior_outputs

# The precisions of the Gaussian priors on the weights of standardised outputs, and on each class's bias.
WEIGHT_PRIOR, BIAS_PRIOR = 8.0, 4.0
# Where labels come in groups, each class counts so many groups more.
GROUP_SMOOTHING = 1.5
# The outputs of a member with a prior weight count as spread at least this widely, even if no held-out node got any.
PRIOR_SPREAD = 0.1
# Weights are fitted to at most this many of the members' outputs, and each member's first so many.
MOST_ENTRIES, MOST_EACH = 1 << 24, 1 << 18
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
    """Fits a stack to the members' held-out outputs, which it standardises in place.

    The weights have a Gaussian prior around those that the `trials` come with, which is 0 for most. Members that give
    a weighted mean of near labels are right for a node unlike any labelled one, such as a hub, where the others guess.
    So if they explain a quantity about as well alone, they stand alone.
    """

    def __init__(self, trials: Sequence[Trial], held: HeldOutSet) -> None:
        self.link, self.encoded, self.held = held.coding.link, held.encoded, held
        self.outputs, self.means = (
            [trial.outputs for trial in trials],
            np.array([each.member.takes_means for each in trials], bool),
        )
        self.centres = held.encoded.new_zeros(len(trials), held.encoded.shape[1])
        self.spreads = held.encoded.new_ones(len(trials))
        for member, (trial, each) in enumerate(zip(trials, self.outputs, strict=True)):
            if not trial.prior or trial.member.gives_logits(self.link):  # A few outputs would give a poor centre.
                self.centres[member] = each.mean(0)
            each -= (centre := self.centres[member])
            varying = each - each.mean(1, keepdim=True) if self.link == "softmax" else each  # It ignores the rest.
            least = 1e-6 * centre.abs().max() + (PRIOR_SPREAD if trial.prior else 1e-30)
            self.spreads[member] = spread = varying.square().mean().sqrt().maximum(least)
            each /= spread
        self.trials = trials

    def fit(self, allowed: np.ndarray) -> tuple[Stack, Tensor]:
        """The stack of the `allowed` members, and outputs [h, w] under weights fitted without a node's quarter."""
        everyone = np.arange(len(self.encoded))
        weights, bias = self._weights(everyone, allowed)
        if self.link == "identity" and self.means.any():
            safe = self._weights(everyone, allowed & self.means)
            fits = [(weights, bias), safe, (0 * weights, bias)]
            best, alone, constant = (losses(self.link, self._sum(*fit, everyone), self.encoded)[0] for fit in fits)
            if alone - best < MEANS_MAY_LAG * constant:
                (weights, bias), allowed = safe, allowed & self.means
        outputs = torch.empty_like(self.encoded)
        for rows in self.held.quarters:
            others, total = self._weights(np.delete(everyone, rows), allowed)
            # ROC-AUC pools the quarters. Each one's own base rate would run against its labels. A shared one cannot.
            outputs[rows] = self._sum(others, bias if self.link == "sigmoid" else total, rows)
        return Stack(weights, bias, self.centres, self.spreads), outputs

    def loss(self) -> float:
        """The loss of the held-out labels under the weights that suit them best."""
        everyone = np.arange(len(self.encoded))
        outputs = self._sum(*self._weights(everyone, np.ones(len(self.trials), bool)), everyone)
        return float(losses(self.link, outputs.expand_as(self.encoded), self.encoded)[0]) / len(everyone)

    def _sum(self, weights: Tensor, bias: Tensor, rows: np.ndarray) -> Tensor:
        index = torch.from_numpy(rows).to(bias.device)
        return sum((weight * each[index] for weight, each in zip(weights, self.outputs, strict=True)), bias)

    def _weights(self, rows: np.ndarray, allowed: np.ndarray) -> tuple[Tensor, Tensor]:
        link, count, width = self.link, len(self.outputs), self.encoded.shape[1]
        size = self.held.group_size  # Each group is one draw of the classes, so large ones say little of their shares.
        extra = 0.5 + GROUP_SMOOTHING * (size - 1) * (link == "softmax")
        start = prior_outputs(link, self.encoded[torch.from_numpy(rows).to(self.encoded.device)], extra)
        index = torch.from_numpy(rows[self.held.judged[rows]]).to(start.device)
        expected = self.held.prior_weights(self.trials, allowed) * self.spreads.numpy(force=True)
        if not count or not len(index):
            return torch.from_numpy(expected).to(start), start
        index = index[: max(1, min(MOST_ENTRIES // count, MOST_EACH) // width)]
        # The columns lie one after the other, which makes a softmax over a few of them twenty times as fast.
        design, labels = start.new_empty(count, len(index) * width), self.encoded[index].T.contiguous()
        for row, each in zip(design, self.outputs, strict=True):
            row.copy_(each[index].T.flatten())
        centre = np.r_[expected, np.zeros(width)]
        precisions = np.r_[[WEIGHT_PRIOR * self.held.dependence] * count, [BIAS_PRIOR * size] * width]
        noise = 1.0
        if link == "identity":  # The less noise a quantity has, the more each label says.
            targets = (labels - start[:, None]).nan_to_num().flatten()
            explained = (design @ targets).clamp(min=0).square() / design.square().sum(1).clamp(min=1e-30)
            luck = 2 ** (-len(index) / 2)  # A few labels may be fitted closely by chance.
            noise = max(1e-6, float(targets @ targets - explained.max()) / len(targets)) + luck

        def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
            weights, bias = torch.from_numpy(values).to(design).split([count, width])
            loss, slope = losses(link, (weights @ design).view(width, -1).add_((start + bias)[:, None]), labels, 0)
            found = torch.cat([loss[None], design @ slope.flatten(), slope.sum(1)]).numpy(force=True) / noise
            pull = precisions * (values - centre)
            return (found[0] + pull @ (values - centre) / 2) / len(index), (found[1:] + pull) / len(index)

        bounds = [(0, None if free else 0) for free in allowed] + [(None, None)] * width
        options = {"maxiter": 60, "ftol": 1e-7, "maxls": 8}
        found = minimize(objective, centre, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
        weights, bias = np.split(found, [count])
        kept = weights * ((weights >= LEAST_SHARE * weights.sum()) | ((weights > expected / 2) & (expected > 0)))
        kept *= weights.sum() / max(kept.sum(), 1e-30)
        return torch.from_numpy(kept).to(start), start + torch.from_numpy(bias).to(start)
