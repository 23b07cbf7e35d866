"""Members that run RP with early stopping, where labels are too many for a closed form. Folds are extra columns."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy.sparse import diags_array
from torch import Tensor

from lightning_gdyn.estimators.blend.columns import bag
from lightning_gdyn.estimators.blend.descriptors import source
from lightning_gdyn.estimators.blend.member import UNFITTED, Member, best_steps
from lightning_gdyn.estimators.blend.scope import BOTH, Scope
from lightning_gdyn.estimators.blend.study import Study
from lightning_gdyn.estimators.blend.walks import Walk, fold_groups
from lightning_gdyn.graph import SparseMatrix
from lightning_gdyn.graph.operators import Chain, Operator

FOLDS, PATIENCE = 4, 2


@dataclass
class Residuals(Member):
    """RP under a kernel S. Conjugate residuals set each step, so that a few stand for many plain ones.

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

    def _solved(self, study: Study, kernel: Operator) -> Tensor:
        """α [m, w] for S among the labelled nodes."""
        everyone = torch.ones_like(study.targets[:, :1])
        coefficients, _ = deque(_steps(kernel, study.targets, everyone, self.steps), maxlen=1).pop()
        return coefficients[:, 0]

    def _stopped(self, study: Study, kernel: Operator) -> tuple[Self, Tensor]:
        """Itself at the best step, and each fold's scores [h, w] at the step that is best on the other folds."""
        masks = study.folds(FOLDS)
        histories = [history for group in fold_groups(study, masks) for history in self._run(study, kernel, group)]
        longest = max(map(len, histories))
        histories = [history + history[-1:] * (longest - len(history)) for history in histories]
        gains = [[study.gain(part, mask) for part in history] for history, mask in zip(histories, masks, strict=True)]
        chosen, for_folds = best_steps(np.transpose(gains))
        parts = [history[step] for history, step in zip(histories, for_folds, strict=True)]
        return replace(self, steps=chosen + 1), study.gathered(masks, parts)

    def _run(self, study: Study, kernel: Operator, masks: list[np.ndarray]) -> list[list[Tensor]]:
        """For each mask, its nodes' scores after each step, until steps bring no gain."""
        shown = study.placement.tensor(~np.stack(masks, 1)).to(study.targets.dtype)
        steps, gains = [], []
        for _, outputs in _steps(kernel, study.targets, shown, self.steps):
            steps.append([outputs[mask, fold] for fold, mask in enumerate(masks)])
            gains.append(sum(study.gain(part, mask) for part, mask in zip(steps[-1], masks, strict=True)))
            if len(gains) - 1 - np.argmax(gains) >= PATIENCE:
                break
        return [list(history) for history in zip(*steps, strict=True)]


@dataclass
class ResidualWalk(Residuals, Walk):
    """S hops along a path. A step costs O(hops · edges · w).

    Attributes:
        averaging: Whether the kernel is D^-1/2 · S · D^-1/2, under which a score does not grow with the degree.
    """

    averaging: bool = False

    @property
    def takes_means(self) -> bool:
        return self.averaging

    def validate(self, study: Study) -> Iterator[tuple[Member, Tensor]]:
        stopped, scores = self._stopped(study, self._kernel(study))
        for divisor in ("none", "length") if study.coding.link == "softmax" else ("none",):
            yield stopped._variant(divisor, torch.nn.functional.pad(scores, (0, 1)))

    def fit(self, study: Study) -> Self:
        scales = self._scales(study.scope)[study.nodes]
        return self._with_coefficients(study, scales * self._solved(study, self._kernel(study)))

    def scores(self, scope: Scope, rows: slice = slice(None)) -> Tensor:
        scores = super().scores(scope, rows)
        return scores * self._scales(scope)[rows] if self.averaging else scores

    def influence(self, study: Study, node: int, column: int) -> Tensor:
        return super().influence(study, node, column) * self._scales(study.scope)[node]

    def _scales(self, scope: Scope) -> Tensor:
        """The diagonal of D^-1/2 if it averages, and else ones: [size, 1]."""
        return (scope.degrees(BOTH) + 1).pow(-0.5 * self.averaging)

    def _kernel(self, study: Study) -> Operator:
        walk = study.scope.walk(self.path, study.nodes)
        if not self.averaging:
            return walk
        scales = self._scales(study.scope)[study.nodes, 0].numpy(force=True)
        diagonal = study.placement.sparse(diags_array(scales, format="csr"))
        return Chain([diagonal, walk, diagonal])


@dataclass
class ResidualWords(Residuals):
    """S = X · Xᵀ for words or categories X. It keeps the rare ones that landmarks lose. A step costs O(words · w).

    Attributes:
        kind: The kind of column.
        coefficients: α: [m, w].
        word_scores: Xᵀ · α: [d, w].
    """

    kind: str = "text"
    coefficients: Tensor = UNFITTED
    word_scores: Tensor = UNFITTED

    @property
    def sources(self) -> dict[str, float]:
        return {source(self.kind): 1.0}

    def validate(self, study: Study) -> Iterator[tuple[Member, Tensor]]:
        words = self._words(study.scope, study.nodes)
        yield self._stopped(study, Chain([words.T, words]))

    def fit(self, study: Study) -> Self:
        words = self._words(study.scope, study.nodes)
        coefficients = self._solved(study, Chain([words.T, words]))
        return replace(self, coefficients=coefficients, word_scores=words.T.multiply(coefficients))

    def scores(self, scope: Scope, rows: slice = slice(None)) -> Tensor:
        return self._words(scope, rows).multiply(self.word_scores)

    def influence(self, study: Study, node: int, column: int) -> Tensor:
        own = self._words(study.scope, slice(node, node + 1)).T.multiply(self.coefficients.new_ones(1, 1))
        return self._words(study.scope, study.nodes).multiply(own)[:, 0] * self.coefficients[:, column]

    def _words(self, scope: Scope, rows: np.ndarray | slice) -> SparseMatrix:
        return scope.placement.sparse(bag(scope, self.kind)[rows])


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
