"""Scoring RP's steps as its solver gives them, and noticing when they diverge."""

import logging
from collections.abc import Iterator
from functools import partial
from itertools import repeat, takewhile
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from lightning_gdyn.errors import GdynError
from lightning_gdyn.estimators.history import History
from lightning_gdyn.estimators.iterative import ScoredSteps, validation_scorer
from lightning_gdyn.estimators.rp_fitted import FittedRP, RPForm
from lightning_gdyn.propagation import Schedule, StepBlock, System
from lightning_gdyn.propagation.step_size import DIVERGED_GROWTH, divergence_advice

if TYPE_CHECKING:
    from lightning_gdyn.estimators.rp import ResidualPropagation

log = logging.getLogger(__name__)

# On either side of the best step of a grid, about this many more are scored.
REFINEMENT = 16
# From here on, one step moves the scores by little more than rounding does.
FINE_STEPS = 1000
# How far before the last of many tied steps to look for one whose score survives rounding.
STEPS_BACK = (0, 1, 2, 4, 8)
# Its square is still a float32.
LARGEST_COEFFICIENT = 1e18


class Step(NamedTuple):
    """A step's number, its validation `value`, the `norm` of its residual, and the solver's `block` that it is in."""

    number: int
    value: float
    norm: float
    block: StepBlock


class Trajectory:
    """One fit of RP. The solver works on `system`, which is `exact` or else the same with its kernel stored."""

    def __init__(
        self,
        rp: ResidualPropagation,
        form: RPForm,
        exact: System,
        system: System,
        schedule: Schedule,
        history: History,
    ) -> None:
        self.rp, self.form, self.exact, self.system, self.history = rp, form, exact, system, history
        self.progress, self.metric = history.progress, form.problem.task.metric
        self.scorer, self.advice = validation_scorer(form.problem), partial(divergence_advice, system, schedule)

    def scored(self, blocks: Iterator[StepBlock]) -> Iterator[ScoredSteps]:
        """The solver's blocks, less the steps that were taken before, and cut short where the residual blows up."""
        history, progress = self.history, self.progress
        first_norm = float(self.system.residual(self.system.outputs(None), None).norm())
        around_best: dict[int, Step] = {}
        for block in blocks:
            if block.steps[-1] <= progress.step:
                continue
            steps = [step for step in self._refined(self._steps(block)) if step.number > progress.step]
            stable = list(takewhile(lambda step: step.norm <= DIVERGED_GROWTH * first_norm, steps))
            blew_up = len(stable) < len(steps)
            if not (stable or progress.step):  # A first step that is still finite counts, whatever its residual.
                if not block.coefficients(1).abs().max() < LARGEST_COEFFICIENT:
                    raise GdynError(f"RP overflowed in its first step. {self.advice()}")
                stable = steps[:1]
            history.training = {"solver": block.state}
            if counted := {step.number: step for step in stable}:
                yield ScoredSteps({number: step.value for number, step in counted.items()}, partial(self._at, counted))
            around_best = counted if progress.best_step in counted else around_best
            history.diverged = blew_up and not progress.exhausted(self.rp.stopping)
            if self.rp.finished(history):
                history.training = {"solver": None}
                self._confirm_best(around_best)
                self._warn_if_diverging(grew=progress.step in counted and counted[progress.step].norm > first_norm)
                return

    def _warn_if_diverging(self, grew: bool) -> None:
        """Without momentum, the residual of the squared error `grew` only if the fit is diverging."""
        if self.history.diverged or (grew and self.rp.loss.linear and not self.rp.momentum):
            kept = self.rp.kept(self.history).step
            log.warning(f"RP was diverging by step {self.progress.step}; keeping step {kept}. {self.advice()}")

    def _values(self, outputs: Tensor) -> Tensor:
        return self.scorer(self.form.validation_scores(outputs, self.system.unreached, self.metric.ranks))

    def _steps(self, block: StepBlock) -> list[Step]:
        values, norms = torch.stack([self._values(block.outputs), block.residual_norms.double()]).tolist()
        return list(map(Step, block.steps, values, norms, repeat(block)))

    def _refined(self, steps: list[Step]) -> list[Step]:
        """`steps`, and if the solver skipped some and the best so far is here, more steps round that one."""
        block, stride = steps[0].block, steps[0].block.steps.step
        if stride == 1 or not block.at:
            return steps
        best = max(reversed(steps), key=lambda step: self.metric.sign * step.value)
        if self.metric.sign * best.value <= self.progress.best_score:
            return steps
        near = range(best.number - stride + 1, min(best.number + stride, block.steps[-1]), max(1, stride // REFINEMENT))
        return sorted({step.number: step for step in self._steps(block.at(near)) + steps}.values())

    def _confirm_best(self, steps: dict[int, Step]) -> None:
        """The last of many tied steps is one at which a node is about to turn wrong, and rounding may turn it.

        So that step is scored as a prediction would be, and if it falls short, a tie shortly before it is kept.
        """
        last, target = self.progress.best_step, self.progress.best_score
        for number in (last - back for back in STEPS_BACK) if last > FINE_STEPS and len(self.form.problem.val) else ():
            if number in steps and self.metric.sign * steps[number].value == target:
                outputs = self.exact.outputs(steps[number].block.coefficients(number))[None, self.exact.size :]
                if self.metric.sign * float(self._values(outputs)) >= target:
                    self.history.best, self.progress.best_step = self._at(steps, number), number
                    return

    def _at(self, steps: dict[int, Step], number: int) -> FittedRP:
        form, block, unreached = self.form, steps[number].block, self.system.unreached
        outputs = block.outputs[block.steps.index(number)]
        return FittedRP(
            self.rp,
            form,
            number,
            lambda: form.all_columns(block.coefficients(number) * form.stretch(outputs)),
            lambda: form.validation_scores(outputs[None] * form.stretch(outputs), unreached, ranked=False)[0],
        )
