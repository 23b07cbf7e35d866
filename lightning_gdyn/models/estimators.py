"""Estimators as LightningModules."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from lightning_gdyn.data import GraphData
from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.estimators import BoostedTrees, Fitted, KernelBlend, LabelPropagation, ResidualPropagation
from lightning_gdyn.estimators.estimator import in_one_step
from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.estimators.history import Snapshot
from lightning_gdyn.graph import Graph, Placement, View
from lightning_gdyn.models.base import GraphModel
from lightning_gdyn.models.callbacks import NEED_WEIGHTS, callbacks_of
from lightning_gdyn.models.optimizers import NoWeights
from lightning_gdyn.runtime.isolation import full_precision, isolated
from lightning_gdyn.runtime.memory import total_bytes
from lightning_gdyn.runtime.processes import Split
from lightning_gdyn.tasks import SquaredError

# A product with fewer columns takes about as long, so devices that had fewer each would gain nothing.
COLUMNS_PER_DEVICE = 8


class EstimatorModule(GraphModel):
    """Runs the estimator that it is mixed into under a Trainer. Each of Lightning's steps is one block of its own."""

    resumable_changes = ("steps", "keep")
    every_step_until = 200

    def __init__(self) -> None:
        super().__init__()
        self._held: Fitted | Snapshot = Snapshot(0, dict)

    @property
    def fitted(self) -> Fitted:
        """The step that the module holds, on its device."""
        if not (isinstance(self._held, Fitted) and self._held.problem is self.problem):
            self._held = self.seeded.restore(self.problem, self._held.state())
            self._held.step = self.held_step
        return self._held

    @property
    def unreached(self) -> Tensor | None:
        """A mask [n] of the nodes that no label reached in the graph that was last scored."""
        return getattr(self._held, "unreached", None)

    def forward(self, graph: Graph) -> Tensor:
        with full_precision():
            return self.fitted.predict(graph)

    def split(self, data: GraphData, requested: Any) -> Split:
        # On several devices Lightning insists on a loss, on which its gradient scaler would fail.
        require(self.trainer.precision != "16-mixed", f"{type(self).__name__} has no use for 16-mixed. Drop it.")
        devices, width, graph = self.trainer.world_size, data.task.width, data.graph
        # Three copies of A, and three of this device's columns of F.
        needed = 24 * graph.edges.undirected.nnz + 12 * graph.num_nodes * width / devices
        fits = needed < total_bytes(self.trainer.strategy.root_device) / 4
        return requested or ("columns" if fits and width >= COLUMNS_PER_DEVICE * devices else "rows")

    def setup_before_callbacks(self, stage: str) -> None:
        for callback in callbacks_of(self.trainer, NEED_WEIGHTS):
            raise GdynError(f"{type(self).__name__} has no weights; drop the {type(callback).__name__} callback.")
        super().setup_before_callbacks(stage)

    def begin(self) -> None:
        if len(val := self.problem.val):
            self._squared_error = SquaredError().bind(val.labels, self.task, self.placement.dtype)
        self._blocks = self._start()

    def _start(self) -> Iterator[dict[int, float]]:
        return self.seeded.run(self.problem, self.history, self.trainer.max_epochs or -1)

    def training_step(self, view: View) -> Tensor | None:
        with torch.no_grad(), full_precision():
            if values := next(self._blocks, None):
                assert self.history.last
                self.hold(self.history.last)
                self.note_steps(values)
            if not values or self.finished(self.history):
                next(self._blocks, None)  # Lets the estimator confirm its best step and warn of divergence.
                self.trainer.should_stop = True
        # Lightning warns without a loss, but its gradient scaler fails on one that has no weights behind it.
        return None if self.trainer.precision == "16-mixed" else torch.zeros((), device=self.device)

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        """There is no gradient to take."""

    def validate_latest(self) -> None:
        with full_precision():
            scores = self.fitted.validation_scores()
        self.note_validation(scores, float(self._squared_error(scores)), self.task.metric.sign * self.progress.score)

    def end(self) -> None:
        super().end()
        self._blocks = iter([])
        self._held.state()  # Works the state out, which frees the solver's blocks.

    def fitted_validation_score(self) -> float | None:
        progress = self.progress
        score = progress.best_score if self.held_step == progress.best_step else progress.score
        return self.task.metric.sign * score if math.isfinite(score) else None

    def hold(self, step: Fitted | Snapshot) -> None:
        self._held, self.held_step, self._scores = step, step.step, {}

    def state_dict(self, *args: Any, **kwargs: Any) -> State:  # type: ignore[override]
        return self._held.state()

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> None:
        self.hold(Snapshot(self.held_step, lambda: dict(state_dict)))

    def configure_optimizers(self) -> Optimizer:
        return NoWeights()


class RP(ResidualPropagation, EstimatorModule):
    """Residual propagation: training without weights."""


class LP(LabelPropagation, EstimatorModule):
    """Label propagation."""


class Blend(KernelBlend, EstimatorModule):
    """Many kernels, label propagation and trees, weighted by held-out labels."""

    @property
    def placement(self) -> Placement:
        """Each process has the whole graph to itself."""
        return super().placement.alone()

    def split(self, data: GraphData, requested: Any) -> Split:
        require(not requested, "Devices share a blend's members; drop the strategy's split.")
        super().split(data, requested)
        return "members"

    def _start(self) -> Iterator[dict[int, float]]:
        if self.group.size == 1:
            return super()._start()
        with isolated():  # The Trainer of a network among the members clears variables that this one reads.
            return in_one_step(lambda: self.seeded.fit(self.problem, processes=self.group), self.problem, self.history)


class Trees(BoostedTrees, EstimatorModule):
    """Gradient boosting on a node's columns and their aggregates over its neighbours."""

    def split(self, data: GraphData, requested: Any) -> Split:
        raise GdynError("Trees is a single member, and fits on one device. Drop --trainer.devices.")
