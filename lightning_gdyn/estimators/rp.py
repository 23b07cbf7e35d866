"""Residual propagation.

`average` turns a kernel Aᴷ into D^-½ · Aᴷ · D^-½, where D holds the degrees, and makes the hops of a feature kernel
take the mean over neighbours.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
from lightning_utilities.core.apply_func import apply_to_collection
from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.estimators.estimator import Estimator
from lightning_gdyn.estimators.fitted import Fitted, State
from lightning_gdyn.estimators.history import History
from lightning_gdyn.estimators.iterative import IterativeEstimator, ScoredSteps, training_mean
from lightning_gdyn.estimators.rp_fitted import FittedRP, RPForm
from lightning_gdyn.estimators.rp_trajectory import Trajectory
from lightning_gdyn.kernels import AdjacencyPower, Kernel
from lightning_gdyn.propagation import Patience, Schedule, Solver, System, cheapest_route
from lightning_gdyn.propagation.step_size import safe_step_size
from lightning_gdyn.propagation.system import fitting_operator
from lightning_gdyn.settings import cache_key
from lightning_gdyn.sources import Problem
from lightning_gdyn.tasks import Loss, SquaredError

# How many steps to plan for when validation decides.
EXPECTED_STEPS = 2000


class ResidualPropagation(IterativeEstimator):
    """Residual propagation (eq. 6 and 9): F ← F + η · S · [Y − F on the training nodes, 0 elsewhere].

    It learns the coefficients C = η · ΣR [m, c] of the m training nodes, and predicts F₀ + S[nodes, train] · C.
    The papers' form, with F₀ = 0 and S as given, is `center` and `average` both false.

    Args:
        kernel: S.
        step_size: η. By default 1 / σ_max of S[train, train], half of the largest that theorem 2 allows.
        solver: By default the cheapest; all but `Limit` give the same steps.
        loss: Whose residual is propagated (appendix C.2).
        momentum: β of the heavy-ball method.
        ridge: λ, which is added to the diagonal of S[train, train].
        start: A model whose predictions are F₀, as in Correct & Smooth. It is fitted first, unless it has been.
        center: Without a `start`, let F₀ be the mean of the training targets, so that a score does not measure a node's
            degree. By default for two classes and for several labels; quantities are centred already.
        average: Let the hops of S take means, so that hubs get their neighbours' value. By default for quantities.
    """

    # Scores move with the logarithm of the step, and can creep up for ever.
    patience = Patience(steps=200, factor=4, gain=2.5e-3)

    def __init__(
        self,
        kernel: Kernel = AdjacencyPower(),
        step_size: float | None = None,
        solver: Solver | None = None,
        loss: Loss = SquaredError(),
        momentum: float = 0.0,
        ridge: float = 0.0,
        start: Estimator | None = None,
        center: bool | None = None,
        average: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(step_size is None or 0 < step_size < math.inf, f"step_size must be positive, not {step_size}.")
        require(0 <= momentum < 1, f"momentum must be at least 0 and below 1, not {momentum}.")
        require(0 <= ridge < math.inf, f"ridge cannot be negative, and is {ridge}.")
        self.kernel, self.step_size, self.solver, self.loss = kernel, step_size, solver, loss
        self.momentum, self.ridge, self.center, self.average = momentum, ridge, center, average

    @property
    def start(self) -> Estimator | None:
        """Not an attribute, which PyTorch would make a submodule of RP's LightningModule."""
        return self.init_args.get("start")

    @property
    def reads(self) -> frozenset[str]:
        return self.kernel.reads | (self.start.reads if self.start else frozenset())

    def restore(self, problem: Problem, state: State) -> FittedRP:
        return FittedRP(self, RPForm.restored(self, problem, state), 0, lambda: state["coefficients"])

    def scored_steps(self, problem: Problem, history: History, max_epochs: int) -> Iterator[ScoredSteps]:
        if history.best:
            form = RPForm.restored(self, problem, history.best.state())
        else:
            form = self._form(problem, self.start.as_part(problem, max_epochs) if self.start else None)
        exact = self._system(form)
        solver, system = cheapest_route(exact, self.steps or EXPECTED_STEPS, self.momentum, self.solver)
        schedule = Schedule(
            self.step_size or safe_step_size(system), self.last_step, self.momentum, every_step=bool(self.steps)
        )
        state = apply_to_collection(history.training.get("solver"), Tensor, problem.placement.tensor)
        return Trajectory(self, form, exact, system, schedule, history).scored(solver.run(system, schedule, state))

    def _form(self, problem: Problem, start: Fitted | None) -> RPForm:
        quantity = problem.task.kind == "regression"
        center = problem.task.sizes_matter and not quantity if self.center is None else self.center
        mean = training_mean(problem) if center and not start else None
        return RPForm(self.kernel, self.loss, problem, quantity if self.average is None else self.average, mean, start)

    def _system(self, form: RPForm) -> System:
        """Fits on the same data that differ only in their steps share one system, with its spectrum or basis."""
        problem, kernel = form.problem, form.kernel
        train, val = problem.train, problem.val

        def build() -> System:
            targets, start = problem.targets, None
            if form.shift is not None:
                targets = (targets - form.shift).to(targets.dtype)[:, 1 if form.one_column else 0 :].contiguous()
            elif form.start or form.mean is not None:
                start = torch.cat([form.first_outputs(view) for view in (train, val)]).to(targets.dtype)
            operator = fitting_operator(kernel, train, val)
            return System(operator, kernel.symmetric, targets, problem.task, self.loss, start, self.ridge)

        settings = cache_key([kernel, self.loss, self.ridge, form.mean is None, problem.task])
        return build() if form.start else train.cache.get("system", build, settings)
