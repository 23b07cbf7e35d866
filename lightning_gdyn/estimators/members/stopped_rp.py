"""The member that runs RP with early stopping, where labels are too many for a closed form."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.estimators.folds import Fold
from lightning_gdyn.estimators.members.expansions import DAMPING, Divisor, KernelMember, side_by_side, sources_of
from lightning_gdyn.estimators.members.member import FITS
from lightning_gdyn.estimators.stack.member import FittedMember, Trial
from lightning_gdyn.estimators.training_set import TrainingSet
from lightning_gdyn.graph import Operator
from lightning_gdyn.kernels import AdjacencyPower, DegreeScaled, Kernel
from lightning_gdyn.kernels.expansion import Expansion
from lightning_gdyn.propagation import ConjugateResiduals, System

# Steps end after so many without a gain.
PATIENCE = 2


class StoppedRP(KernelMember):
    """RP under a symmetric kernel, by conjugate residuals. A step costs one product, with its folds as more columns.

    Args:
        kernel: S. It is shown no labels.
        name: What reports call it.
        steps: The most steps to try, and after cross-validation the number chosen.
        divisors: What to try dividing each row by: `none`, or its `length`. It scores with the first.
        damping: What is added to that divisor.
    """

    family = "RP"

    def __init__(
        self,
        kernel: Kernel = AdjacencyPower(4),
        name: str = "residuals",
        steps: int = 12,
        divisors: Sequence[Divisor] = ("none",),
        damping: float = 1.0,
    ) -> None:
        self.kernel, self.steps, self.step, self.replays = kernel, steps, steps, kernel.replays
        self.divisors, self.divisor, self.damping = divisors, divisors[0], damping
        self.takes_means = isinstance(kernel, DegreeScaled)

    def cost(self, training: TrainingSet) -> float:
        return self.steps * self.kernel.product_cost(training.nodes, len(training), FITS * training.width)

    def cross_validate(self, training: TrainingSet) -> Iterator[Trial]:
        folds, operator, held = training.folds.split(), self._operator(training), training.folds.held
        runs = [run for group in side_by_side(training, folds) for run in self._runs(training, operator, group)]
        history = [
            training.folds.gathered(folds, [run[min(step, len(run) - 1)] for run in runs])
            for step in range(max(map(len, runs)))
        ]
        groups = [training.placement.tensor(np.stack([group, held[group]])) for group in training.folds.quarters()]
        gains = torch.stack([training.gain(step[places], rows) for step in history for places, rows in groups])
        step, received = training.folds.best_step(history, gains.view(len(history), -1).numpy(force=True))
        for divisor in self.divisors:
            name = self.name + f", by {divisor}" * (divisor != "none")
            variant = self.with_settings(name=name, steps=step + 1, divisors=[divisor])
            damping, outputs = variant.damped(training, received, folds, DAMPING)
            yield Trial(variant.with_settings(damping=damping), outputs, sources_of(self.kernel, training.nodes))

    def learn(self, training: TrainingSet) -> State:
        steps = ConjugateResiduals().steps(System(self._operator(training), True, training.targets, training.task))
        return {"coefficients": next(islice(steps, self.steps - 1, None))[0]}

    def expansion(self, fitted: FittedMember) -> Expansion:
        return Expansion(lambda: fitted.training.view, lambda: fitted.learned["coefficients"], fitted.key)

    def _operator(self, training: TrainingSet) -> Operator:
        view = training.view_of(training.unlabelled)
        return self.kernel.bind(view, view)

    def _runs(self, training: TrainingSet, operator: Operator, folds: list[Fold]) -> list[list[Tensor]]:
        """For each fold, its nodes' outputs after each step, until steps bring no gain."""
        targets = torch.cat([training.targets.index_fill(0, fold.hidden, torch.nan) for fold in folds], 1)
        solver, steps, gains = ConjugateResiduals(groups=len(folds)), [], []
        for _, outputs, _ in islice(solver.steps(System(operator, True, targets, training.task)), self.steps):
            parts = outputs.split(training.width, 1)
            steps.append([part[fold.hidden] for fold, part in zip(folds, parts, strict=True)])
            gains.append(
                float(sum(training.gain(part, fold.hidden) for fold, part in zip(folds, steps[-1], strict=True)))
            )
            if len(gains) - 1 - np.argmax(gains) >= PATIENCE:
                break
        return [list(run) for run in zip(*steps, strict=True)]
