"""Members that carry labels or residuals along the edges. Their folds are extra columns of one product."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.estimators.blend.descriptors import NEAR_LABELS
from lightning_gdyn.estimators.blend.member import UNFITTED, Member
from lightning_gdyn.estimators.blend.scope import Scope
from lightning_gdyn.estimators.blend.study import Study
from lightning_gdyn.estimators.blend.whole_graph import WholeGraph
from lightning_gdyn.graph.operators import Operator

# Folds share a product until it has this many entries.
BLOCK_ENTRIES = 1 << 23
# A row is divided by its size plus this share of the typical size, so that faint evidence stays faint.
DAMPING = 0.05
# Beyond this many hops, a walk doubles in length only while that reaches or explains this much more.
ALWAYS_HOPS, LEAST_GROWTH = 8, 1.05
PATIENCE = 2


@dataclass
class Walk(Member):
    """F = S · α, where S hops along `path` and α sits on the labelled nodes. It costs O(hops · edges · w).

    Attributes:
        path: The way of each hop.
        divisor: What each row is divided by: `mass`, which is S · 1; its own `length`; or `none`.
        damping: What is added to that divisor.
        coefficients: α, beside a column of ones: [m, w + 1].
        nodes: The labelled nodes [m].
    """

    path: list[str] = field(default_factory=list)
    divisor: str = "none"
    damping: float = 1.0
    coefficients: Tensor = UNFITTED
    nodes: Tensor = UNFITTED

    @property
    def sources(self) -> dict[str, float]:
        return {NEAR_LABELS: 1.0}

    def scores(self, scope: Scope, rows: slice = slice(None)) -> Tensor:
        received = self._received(scope)[rows]
        return received[:, :-1] / self._divisors(received)

    def influence(self, study: Study, node: int, column: int) -> Tensor:
        walk = study.scope.walk(self.path, np.array([node]), study.nodes)
        parts = walk.T.multiply(self.coefficients.new_ones(1, 1)) * self.coefficients
        return parts[:, column] / self._divisors(parts.sum(0, keepdim=True))[0]

    def _received(self, scope: Scope) -> Tensor:
        def all_but_last_hop(graph: WholeGraph) -> Tensor:
            return graph.walk(self.path[:-1], columns=self.nodes.cpu().numpy()).multiply(self.coefficients)

        name = self.name.removesuffix(f", by {self.divisor}")  # Variants that differ in their divisor share a state.
        sent = scope.state(name, all_but_last_hop) if len(self.path) > 1 else scope.labels
        return scope.hop(name, self.path[-1], sent)

    def _divisors(self, received: Tensor) -> Tensor:
        return self._sizes(received) + self.damping

    def _sizes(self, received: Tensor) -> Tensor:
        if self.divisor == "length":
            return received[:, :-1].norm(dim=1, keepdim=True)
        return received[:, -1:] * (self.divisor == "mass")

    def _variant(self, divisor: str, received: Tensor) -> tuple[Self, Tensor]:
        """This walk under a `divisor`, and its scores for nodes that received [h, w + 1]."""
        variant = replace(self, name=self.name + f", by {divisor}" * (divisor != "none"), divisor=divisor)
        if divisor != "none":
            share = DAMPING * min(1, ALWAYS_HOPS / len(self.path)) ** 2
            variant.damping = max(share * float(variant._sizes(received).mean()), 1e-30)
        return variant, received[:, :-1] / variant._divisors(received)

    def _with_coefficients(self, study: Study, coefficients: Tensor) -> Self:
        padded = torch.nn.functional.pad(coefficients, (0, 1), value=1)
        return replace(self, coefficients=padded, nodes=torch.from_numpy(study.nodes))


@dataclass
class LabelWalk(Walk):
    """Label propagation: α is the centred labels.

    Attributes:
        folds: The number of folds.
        most_hops: A walk over all edges is tried at 1, 2, 4, … hops up to this. Any other path is tried as it is.
        divisors: The divisors to try.
    """

    folds: int = 12
    most_hops: int = 0
    divisors: list[str] = field(default_factory=lambda: ["mass", "none"])

    @property
    def family(self) -> str:
        return "LP"

    @property
    def step(self) -> int:
        return len(self.path)

    def fit(self, study: Study) -> Self:
        return self._with_coefficients(study, study.targets)

    def validate(self, study: Study) -> Iterator[tuple[Member, Tensor]]:
        masks, paths = study.folds(self.folds), [self.path]
        while 2 * len(paths[-1]) <= self.most_hops:
            paths.append(2 * paths[-1])
        walkers = [self._walked(study, group, paths) for group in _groups(study, masks)]
        if len(walkers) > 1:  # One group of folds at a time is in memory, so none can wait to see if longer walks pay.
            walkers = [iter(list(walker)) for walker in walkers]
        last_gain = last_reach = 0.0
        for path, *parts in zip(paths, *walkers, strict=True):
            received = study.gathered(masks, [part for group in parts for part in group])
            hops = f", {len(path)} hop{'s' * (len(path) > 1)}" if self.most_hops else ""
            walk = replace(self, name=self.name + hops, path=path)
            variants = [walk._variant(divisor, received) for divisor in self.divisors]
            yield from variants
            gain, reach = study.gain(variants[0][1], study.held), float((received[:, -1] > 0).float().mean())
            if len(path) >= ALWAYS_HOPS and gain <= last_gain and 0 < reach <= LEAST_GROWTH * last_reach:
                return
            last_gain, last_reach = gain, reach

    def _walked(self, study: Study, masks: list[np.ndarray], paths: list[list[str]]) -> Iterator[list[Tensor]]:
        """For each path, which extends the one before, what the nodes of each mask receive from the other labels."""
        x, done = torch.cat([study.sent(~mask) for mask in masks], 1), 0
        for path in paths:
            x, done = study.scope.walk(path[done:]).multiply(x), len(path)
            yield [part[study.nodes[mask]] for mask, part in zip(masks, x.split(study.width + 1, 1), strict=True)]


@dataclass
class ResidualWalk(Walk):
    """Residual propagation, stopped early. Conjugate residuals set each step, so a few stand for many plain ones.

    Attributes:
        steps: The most steps to try, and after validation the number chosen.
    """

    steps: int = 12

    @property
    def family(self) -> str:
        return "RP"

    @property
    def step(self) -> int:
        return self.steps

    def fit(self, study: Study) -> Self:
        kernel = study.scope.walk(self.path, study.nodes, study.nodes)
        *_, (coefficients, _) = _steps(kernel, study.targets, torch.ones_like(study.targets[:, :1]), self.steps)
        return self._with_coefficients(study, coefficients[:, 0])

    def validate(self, study: Study) -> Iterator[tuple[Member, Tensor]]:
        kernel, masks = study.scope.walk(self.path, study.nodes, study.nodes), study.folds(4)
        shown = study.placement.tensor(~np.stack(masks, 1)).to(study.targets.dtype)
        history, gains = [], []
        for _, outputs in _steps(kernel, study.targets, shown, self.steps):
            history.append([outputs[mask, fold] for fold, mask in enumerate(masks)])
            gains.append([study.gain(part, mask) for part, mask in zip(history[-1], masks, strict=True)])
            if len(gains) - 1 - np.sum(gains, 1).argmax() >= PATIENCE:
                break
        chosen, for_folds = best_steps(np.array(gains))
        scores = study.gathered(masks, [history[step][fold] for fold, step in enumerate(for_folds)])
        for divisor in ("none", "length") if study.coding.link == "softmax" else ("none",):
            yield replace(self, steps=chosen + 1)._variant(divisor, torch.nn.functional.pad(scores, (0, 1)))


def best_steps(gains: np.ndarray) -> tuple[int, list[int]]:
    """From gains [steps, folds], the first best step over all folds, and for each fold the best over the others."""
    total = gains.sum(1)
    others = total[:, None] - gains if gains.shape[1] > 1 else gains
    return int(total.argmax()), others.argmax(0).tolist()


def _steps(kernel: Operator, targets: Tensor, shown: Tensor, steps: int) -> Iterator[tuple[Tensor, Tensor]]:
    """α and S · α, both [m, folds, w], after each step of conjugate residuals on the labels `shown` [m, folds]."""
    shown = shown[:, :, None]
    residuals = targets[:, None] * shown
    coefficients, outputs, direction, image = (torch.zeros_like(residuals) for _ in range(4))
    previous = None
    for _ in range(steps):
        product = kernel.multiply(residuals.flatten(1)).reshape(residuals.shape)
        energy = (residuals * product).sum((0, 2), keepdim=True)
        momentum = 0 if previous is None else energy / previous.clamp(min=1e-30)
        direction, image, previous = residuals + momentum * direction, product + momentum * image, energy
        size = energy / (image.square() * shown).sum((0, 2), keepdim=True).clamp(min=1e-30)
        coefficients, outputs = coefficients + size * direction, outputs + size * image
        residuals = residuals - size * image * shown
        yield coefficients, outputs


def _groups(study: Study, masks: list[np.ndarray]) -> list[list[np.ndarray]]:
    count = max(1, BLOCK_ENTRIES // (study.scope.size * (study.width + 1)))
    return [masks[start : start + count] for start in range(0, len(masks), count)]
