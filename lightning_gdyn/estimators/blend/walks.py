"""Members that carry labels along the edges. Their folds are extra columns of one product."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.estimators.blend.descriptors import NEAR_LABELS
from lightning_gdyn.estimators.blend.member import UNFITTED, Member
from lightning_gdyn.estimators.blend.scope import Scope, way_back
from lightning_gdyn.estimators.blend.study import Study

# Folds share a product until it has this many entries, or this many columns if that is more.
BLOCK_ENTRIES, BLOCK_COLUMNS = 1 << 22, 44
# A row is divided by its size plus this share of the typical size, so that faint evidence stays faint.
DAMPING = 0.05
# Beyond this many hops, a walk doubles in length only while that reaches or explains this much more.
ALWAYS_HOPS, LEAST_GROWTH = 8, 1.05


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
        sent = study.scope.scattered(np.array([node]), self.coefficients.new_ones(1, 1))
        backwards = study.scope.walk([way_back(way) for way in reversed(self.path)])
        parts = backwards.multiply(sent)[study.nodes] * self.coefficients
        return parts[:, column] / self._divisors(parts.sum(0, keepdim=True))[0]

    def _received(self, scope: Scope) -> Tensor:
        name = self.name.removesuffix(f", by {self.divisor}")  # Variants that differ in their divisor share states.
        return scope.walked(name, self.path, lambda graph: graph.scattered(self.nodes, self.coefficients))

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
    def takes_means(self) -> bool:
        return self.divisor == "mass"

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
        walkers = [self._walked(study, group, paths) for group in fold_groups(study, masks)]
        if self.most_hops <= ALWAYS_HOPS:  # No walk is cut short, so the groups can take turns in memory.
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


def fold_groups(study: Study, masks: list[np.ndarray]) -> list[list[np.ndarray]]:
    """The folds' masks, in groups that each make the columns of one product."""
    count = max(1, max(BLOCK_ENTRIES // study.scope.size, BLOCK_COLUMNS) // (study.width + 1))
    return [masks[start : start + count] for start in range(0, len(masks), count)]
