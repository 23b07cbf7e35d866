"""Residual propagation."""

import logging
import math
from typing import Any

import torch
from lightning_utilities.core.apply_func import apply_to_collection
from torch import Tensor

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.graph import Graph, View
from lightning_gdyn.kernels import AdjacencyPower, Kernel
from lightning_gdyn.kernels.streamed import stored_or_streamed
from lightning_gdyn.models.base import GraphModel, State
from lightning_gdyn.models.propagation import PropagationModel
from lightning_gdyn.models.start import Start
from lightning_gdyn.propagation import Patience, Schedule, Solver, System, cheapest_route
from lightning_gdyn.propagation.step_size import DIVERGED_GROWTH, divergence_advice, safe_step_size
from lightning_gdyn.propagation.system import fitting_operator, out_of_reach
from lightning_gdyn.settings import cache_key
from lightning_gdyn.tasks import Loss, SquaredError

log = logging.getLogger(__name__)

# How many steps to plan for when validation decides.
EXPECTED_STEPS = 2000


class RP(PropagationModel):
    """Residual propagation (eq. 6 and 9): F ← F + η · S · [Y − F on the training nodes, 0 elsewhere], from F = 0.

    It learns the coefficients C = η · ΣR [m, c] of the m training nodes, and predicts S[nodes, train] · C.

    Args:
        kernel: S.
        step_size: η. By default 1 / σ_max of S[train, train], half of the largest that theorem 2 allows.
        solver: By default the cheapest; all but `Limit` give the same steps.
        loss: Whose residual is propagated (appendix C.2).
        momentum: β of the heavy-ball method.
        ridge: λ, which is added to the diagonal of S[train, train].
        start: A model whose predictions F starts from, as in Correct & Smooth. It is fitted first, unless it has been.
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
        start: GraphModel | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(step_size is None or 0 < step_size < math.inf, f"step_size must be positive, not {step_size}.")
        require(0 <= momentum < 1, f"momentum must be at least 0 and below 1, not {momentum}.")
        require(0 <= ridge < math.inf, f"ridge cannot be negative, and is {ridge}.")
        self.kernel, self.step_size, self.solver = kernel, step_size, solver
        self.loss, self.momentum, self.ridge = loss, momentum, ridge
        self.start = start and Start(start)

    @property
    def coefficients(self) -> Tensor:
        """C [m, c], in the order of the training nodes."""
        return self.placement.tensor(self.state_dict()["coefficients"])

    def start_outputs(self, graph: Graph) -> Tensor | None:
        """F₀ [n, c], or `None` for zero."""
        return self.start.outputs(View(graph), self.loss) if self.start else None

    def forward(self, graph: Graph) -> Tensor:
        train, targets = self.training_view()
        operator = stored_or_streamed(self.kernel.bind, View(graph), train)
        outputs = operator @ self.coefficients
        if (start := self.start_outputs(graph)) is not None:
            return self.loss.scores(outputs.add_(start), self.task)
        unreached = (outputs.amax(1) == 0) & (outputs.amin(1) == 0)
        if unreached.any():
            unreached &= out_of_reach(operator, targets)
        self.report_unreached(graph, unreached)
        return self._with_prior(self.loss.scores(outputs, self.task), unreached.nonzero()[:, 0], self.prior(targets))

    def begin(self, resumed: State | None) -> None:
        super().begin(resumed)
        if self.start and not resumed:
            self.start.fit(self.data, self.trainer)
        solver, system = self.solver, self._shared_system()
        if solver is None:
            solver, system = cheapest_route(system, self.steps or EXPECTED_STEPS, self.momentum)
        obstacle = solver.obstacle(system, self.momentum)
        require(not obstacle, f"{type(solver).__name__} cannot run here: {obstacle}. Leave --model.solver unset.")
        self._unreached_val, self._prior = system.unreached, self.prior(system.targets)
        self._system, self._first_norm = system, float(system.residual(system.outputs(None), None).norm())
        self._schedule = Schedule(self.step_size or safe_step_size(system), self.last_step, self.momentum)
        resumed = resumed or {"solver": None, "diverged": False}
        self._solver_state = apply_to_collection(resumed["solver"], Tensor, self.placement.tensor)
        self.diverged, self._grew = resumed["diverged"], False
        self._blocks = solver.run(system, self._schedule, self._solver_state)

    def _shared_system(self) -> System:
        """Runs on the same data that differ only in their steps share one system, with its spectrum or basis."""
        train, targets = self.training_view()
        val = self.data.val.to(self.placement)

        def build() -> System:
            operator = fitting_operator(self.kernel, train, val)
            start = torch.cat([self.start.outputs(view, self.loss) for view in (train, val)]) if self.start else None
            return System(operator, self.kernel.symmetric, targets, self.task, self.loss, start, self.ridge)

        settings = cache_key([self.kernel, self.loss, self.ridge])
        return build() if self.start else train.cache.get("system", build, settings)

    def header(self, step: int) -> State:
        return super().header(step) | ({"start": self.start.checkpoint()} if self.start else {})

    def on_load_checkpoint(self, checkpoint: State) -> None:
        super().on_load_checkpoint(checkpoint)
        saved = checkpoint["gdyn"].get("start")
        require(bool(saved) == bool(self.start), "A fitted RP cannot gain or lose its start. Drop --model.start.")
        if self.start:
            self.start.restore(saved, self.data, self.placement.dtype)

    def training_state(self) -> State:
        return {"solver": None if self.finished else self._solver_state, "diverged": self.diverged}

    def advance(self) -> None:
        block = next((block for block in self._blocks if block.steps[-1] > self.progress.step), None)
        if block is None:
            self.ended = self.trainer.should_stop = True
            return
        self._solver_state, seen = block.state, self.progress.step + 1 - block.steps[0]
        scores = self._with_prior(self.loss.scores(block.outputs[seen:], self.task), self._unreached_val, self._prior)
        values, norms = torch.stack([self._scorer(scores), block.residual_norms[seen:].double()]).tolist()
        # A step whose residual has blown up does not count, except a first step that is still finite.
        limit = DIVERGED_GROWTH * self._first_norm
        sound = next((index for index, norm in enumerate(norms) if not norm <= limit), len(norms))
        if not sound and not self.progress.step and not block.coefficients(1).abs().max() < 1e18:
            raise GdynError(f"RP overflowed in its first step. {divergence_advice(self._system, self._schedule)}")
        counted = sound if self.progress.step else max(sound, 1)
        if counted:
            self.record(values[:counted], lambda step: lambda: {"coefficients": block.coefficients(step)})
            self._grew = norms[self.progress.step - block.steps[seen]] > self._first_norm and self._system.loss.linear
        if sound < len(norms) and not self.progress.exhausted(self.stopping):
            self.diverged = self.trainer.should_stop = True

    def on_train_end(self) -> None:
        if self.diverged or (self._grew and not self.momentum):
            kept = f"keeping step {self.kept().step}"
            advice = divergence_advice(self._system, self._schedule)
            log.warning(f"RP was diverging by step {self.progress.step}; {kept}. {advice}")
        super().on_train_end()
        del self._blocks, self._system, self._solver_state

    @staticmethod
    def _with_prior(scores: Tensor, unreached: Tensor, prior: Tensor) -> Tensor:
        if len(unreached):
            scores[..., unreached, :] = prior
        return scores
