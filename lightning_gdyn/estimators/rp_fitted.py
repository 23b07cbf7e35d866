"""From RP's coefficients to its scores."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.estimators.fitted import Contributions, Fitted, NewScores, State
from lightning_gdyn.estimators.iterative import report_unreached, training_mean
from lightning_gdyn.estimators.replay import Replay
from lightning_gdyn.graph import Graph, View
from lightning_gdyn.graph.growth import Growth
from lightning_gdyn.kernels import Kernel
from lightning_gdyn.kernels.streamed import stored_or_streamed
from lightning_gdyn.propagation.system import out_of_reach
from lightning_gdyn.sources import Problem
from lightning_gdyn.tasks import CrossEntropy, Loss, MultiClass

if TYPE_CHECKING:
    from lightning_gdyn.estimators.rp import ResidualPropagation

# A probability is held this far from 0 and 1 before its logit is taken.
LEAST_CHANCE = 1e-6


class RPForm:
    """The F₀ and the S that RP takes on one problem.

    Attributes:
        kernel: S, in its averaging form if `averaged`.
        mean: The mean of the training targets [c], if that is F₀.
        start: The fitted model whose scores are F₀, if there is one.
        shift: Under the squared error, the `mean`. The solver fits Y less this from 0, so small outputs stay exact.
        one_column: Whether the solver fits only the second of two classes, the first being its negative.
    """

    def __init__(
        self, kernel: Kernel, loss: Loss, problem: Problem, averaged: bool, mean: Tensor | None, start: Fitted | None
    ) -> None:
        self.kernel = kernel.averaging() if averaged else kernel
        self.loss, self.problem, self.averaged, self.mean, self.start = loss, problem, averaged, mean, start
        self.shift = mean if loss.linear else None
        self.one_column = self.shift is not None and isinstance(problem.task, MultiClass) and problem.task.width == 2

    @classmethod
    def restored(cls, rp: ResidualPropagation, problem: Problem, state: State) -> RPForm:
        require(("start" in state) == bool(rp.start), "A fitted RP cannot gain or lose its start. Drop --model.start.")
        start = rp.start.from_checkpoint(problem, state["start"]) if rp.start else None
        mean = state["mean"].to(problem.placement.device) if "mean" in state else None
        return cls(rp.kernel, rp.loss, problem, "averaged" in state, mean, start)

    @cached_property
    def state(self) -> State:
        parts = {
            "mean": self.mean,
            "averaged": self.averaged or None,
            "start": self.start and self.start.checkpoint(),
        }
        return {name: part for name, part in parts.items() if part is not None}

    def first_outputs(self, view: View) -> Tensor:
        """F₀ [rows, c]: scores, or their logits if that is what the loss takes."""
        return self.outputs_from(self.start.scores(view) if self.start else None, len(view))

    def outputs_from(self, start: Tensor | None, count: int) -> Tensor:
        """The same for `count` nodes, given their scores under the `start` if there is one."""
        task = self.problem.task
        if start is not None:
            scores = self.problem.placement.tensor(start)
        elif self.mean is not None:
            scores = self.mean.expand(count, -1)
        else:
            return self.problem.targets.new_zeros(count, task.width)
        if not isinstance(self.loss, CrossEntropy):
            return scores
        chances = scores.clamp(min=LEAST_CHANCE)
        return chances.log() if isinstance(task, MultiClass) else chances.logit(LEAST_CHANCE)

    def validation_scores(self, outputs: Tensor, unreached: Tensor, ranked: bool) -> Tensor:
        """Scores [steps, v, c] from a solver's outputs and the places of the validation nodes that are out of reach.

        Scores that are only to be `ranked` are left without the mean, which would round the smallest into ties.
        """
        task = self.problem.task
        if self.shift is not None:
            outputs = self.all_columns(outputs)
            return outputs if ranked else outputs + self.shift
        scores = self.loss.scores(outputs, task)
        if len(unreached):
            scores[:, unreached] = training_mean(self.problem).to(scores.dtype)
        return scores

    def stretch(self, outputs: Tensor) -> Tensor:
        """What C is multiplied by in the end, from a solver's outputs [v, c] on the validation nodes.

        A ranking can be at its best before the scores have left the mean, and every node would then be predicted as
        the majority. So C is stretched by its least-squares slope on the validation nodes, which changes no ranking.
        """
        task, val = self.problem.task, self.problem.val
        if self.shift is None or not task.metric.ranks or not len(val):
            return outputs.new_ones(())
        wanted, found = task.encode(val.labels, torch.float64) - self.shift, self.all_columns(outputs).double()
        slope = (wanted * found).nansum() / (found.square() * wanted.isfinite()).sum()
        return slope.nan_to_num(1, 1).clamp(1, 1e12).to(outputs.dtype)

    def all_columns(self, values: Tensor) -> Tensor:
        """The solver's columns as the task's, [..., c]."""
        return torch.cat([-values, values], -1) if self.one_column else values


class FittedRP(Fitted):
    """RP at one step. It predicts F₀ + S[nodes, train] · C, for one product with the kernel.

    Args:
        coefficients: Gives C. It is called only when C is needed, since most steps are passed over.
        validated: During a fit, gives the scores of the validation nodes, which the solver has worked out.
    """

    def __init__(
        self,
        rp: ResidualPropagation,
        form: RPForm,
        step: int,
        coefficients: Callable[[], Tensor],
        validated: Callable[[], Tensor] | None = None,
    ) -> None:
        super().__init__(rp, form.problem, step)
        self.form, self._coefficients, self._validated = form, coefficients, validated

    @cached_property
    def coefficients(self) -> Tensor:
        """C [m, c], in the order of the training nodes."""
        coefficients = self.problem.placement.tensor(self._coefficients())
        self._coefficients, self._validated = lambda: coefficients, None  # Both held a block of the solver's steps.
        return coefficients

    def state(self) -> State:
        return {"coefficients": self.coefficients} | self.form.state

    def predict(self, graph: Graph) -> Tensor:
        form, everyone = self.form, View(graph)
        operator = stored_or_streamed(form.kernel.bind, everyone, self.problem.train)
        outputs = operator @ self.coefficients
        if form.start:
            return form.loss.scores(outputs.add_(form.first_outputs(everyone)), self.task)
        unreached = (outputs.amax(1) == 0) & (outputs.amin(1) == 0)
        if unreached.any():
            unreached &= out_of_reach(operator, outputs)
        report_unreached(self, graph, unreached)
        return self._scores_of(outputs, unreached)

    @property
    def replays(self) -> bool:
        return self.form.kernel.replays and (not self.form.start or self.form.start.replays)

    def score_new(self, growth: Growth) -> NewScores:
        if growth.in_graph or not self.replays:
            return super().score_new(growth)
        form, outputs = self.form, self._replay(growth)
        if not form.start:
            unreached = ~outputs.any(1)
            return NewScores(self._scores_of(outputs, unreached), unreached)
        start = form.start.score_new(growth)
        scores = form.loss.scores(outputs + form.outputs_from(start.scores, len(growth)), self.task)
        return NewScores(scores, start.unreached & ~outputs.any(1))

    @cached_property
    def _replay(self) -> Replay:
        return Replay(self.form.kernel, self.problem.train, self.coefficients)

    def _scores_of(self, outputs: Tensor, unreached: Tensor) -> Tensor:
        """The mean is in float64, so that adding it leaves the smallest outputs in their order."""
        form = self.form
        scores = form.loss.scores(
            outputs if form.mean is None else outputs + form.outputs_from(None, len(outputs)), self.task
        )
        return scores.index_put_((unreached.nonzero()[:, 0],), training_mean(self.problem).to(scores.dtype))

    def validation_scores(self) -> Tensor:
        return self._validated() if self._validated else super().validation_scores()

    def explain(self, node: int, column: int) -> Contributions:
        """The terms S[node, i] · C[i, column] of eq. 7, for one product with the kernel's transpose."""
        view = View(self.problem.everyone.graph, np.array([node]))
        row = self.form.kernel.bind(view, self.problem.train).T.multiply(self.coefficients.new_ones(1, 1))[:, 0]
        return Contributions(row * self.coefficients[:, column], float(self.form.first_outputs(view)[0, column]))
