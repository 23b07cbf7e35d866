"""What RP, LP and the trained networks share: the best step, scoring, and checkpoints."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cache
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from lightning_gdyn.data import GraphData
from lightning_gdyn.errors import require
from lightning_gdyn.graph import Graph, Placement, View
from lightning_gdyn.models.changes import changed_settings
from lightning_gdyn.propagation import Patience, Progress
from lightning_gdyn.runtime.processes import ProcessGroup
from lightning_gdyn.settings import Configurable, build, describe, import_class
from lightning_gdyn.sources.fingerprint import edges_checksum, features_checksum, training_checksum
from lightning_gdyn.tasks import Task
from lightning_gdyn.tasks.metrics import Scorer

CHECKPOINT_FORMAT = 1

State = dict[str, Any]


class Snapshot(NamedTuple):
    """A step, and a function that gives the model's `state_dict` there."""

    step: int
    state: Callable[[], State]


class GraphModel(Configurable, LightningModule, ABC):
    """A model that validates each of its steps, stops by itself, and ends a fit holding its best step.

    Attributes:
        progress: The steps of the fit so far.
        held_step: The step that the model's state is at.
        seconds: The length of the fit, without loading.
        diverged: Whether the fit ended because its numbers blew up.
        provenance: What the model remembers of its training data.
        group: The processes that share its work during a run.
    """

    resumable_changes: ClassVar[tuple[str, ...]] = ()
    """The settings that may differ when a fit is resumed."""
    every_step_until: ClassVar[float] = math.inf
    """Later steps are logged about 1.5% apart."""

    data: GraphData
    task: Task

    def __init__(self) -> None:
        super().__init__()
        self.progress, self.held_step, self.seconds = Progress(), 0, 0.0
        self.diverged = False
        self.provenance: State | None = None
        self.config: State = {}
        self.group = ProcessGroup()
        self._scores: dict[Graph, Tensor] = {}
        self._best: Snapshot | None = None
        self._resumed: State | None = None

    @abstractmethod
    def forward(self, graph: Graph) -> Tensor:
        """Scores [n, c] for every node, on the scale of the task's targets."""

    @abstractmethod
    def check(self, data: GraphData, provenance: State) -> None:
        """Refuse data that this fitted model cannot be scored on."""

    @property
    @abstractmethod
    def stopping(self) -> Patience | None:
        """When to stop for lack of progress."""

    @property
    def finished(self) -> bool:
        return self.progress.exhausted(self.stopping)

    def remember(self, data: GraphData) -> State:
        """What `check` will need to know of the training data."""
        return {
            "edges": edges_checksum(data.graph),
            "features": features_checksum(data.graph) if data.graph.features_loaded else None,
            "training": training_checksum(data.problem),
        }

    def prepare(self) -> None:
        """Build whatever depends on `self.data` and `self.task`."""

    def training_state(self) -> State:
        """What resuming needs beyond `state_dict` and the optimiser."""
        return {}

    def begin(self, resumed: State | None) -> None:
        """Get ready to take steps, on the model's device, from `training_state` if the fit is resumed."""

    # Using a fitted model

    @property
    def placement(self) -> Placement:
        return Placement(self.device, torch.float64 if self.dtype == torch.float64 else torch.float32, self.group)

    def split(self, data: GraphData, requested: str | None) -> Literal["rows", "columns"]:
        """How several devices divide this model's work."""
        require(requested != "columns", f"{type(self).__name__} can only be split by rows; drop the strategy's split.")
        return "rows"

    def attach(self, data: GraphData, fresh: bool = False) -> None:
        """Work on `data` from now on. A fitted model keeps what it has learnt, unless `fresh`."""
        if not fresh:
            if self.provenance is not None:
                self.check(data, self.provenance)
            self.data = data
            return
        self.data, self.task = data, data.task
        self.progress, self.held_step, self.seconds = Progress(), 0, 0.0
        self.diverged, self.provenance, self._best, self._scores = False, None, None, {}
        self.prepare()

    def scores(self, view: View) -> Tensor:
        """Scores [rows, c] on the scale of the targets. Those of a graph are worked out once for all its views."""
        require(self.held_step, "This model has not been fitted. Fit it, or give --ckpt_path.")
        graph = view.graph.origin
        if graph not in self._scores:
            with torch.no_grad():
                self._scores[graph] = self.eval()(graph.to(self.placement))
        return self._scores[graph][view.rows].to(self.device)

    def score(self, view: View) -> float | None:
        """The task's metric on the labels of `view`, or `None` if it has no nodes."""
        if not len(view):
            return None
        scores = self.scores(view)
        return float(self.task.scorer(view.labels.to(self.device))(scores[None]))

    def fitted_validation_score(self) -> float | None:
        """The validation score of the step that the fit ended with."""
        return self.score(self.data.val)

    # Following the fit

    def validation_scorer(self) -> Scorer:
        """Scores the validation nodes; without any, every step ties and so the last is kept."""
        if not len(self.data.val):
            return lambda scores: scores.new_full((len(scores),), math.nan)
        return self.task.scorer(self.data.val.labels.to(self.device))

    def record(self, values: Sequence[float], state_at: Callable[[int], Callable[[], State]], **extra: float) -> None:
        """Take the validation metric of the next steps.

        Args:
            values: One for each step. Those after the step where patience runs out are ignored.
            state_at: For one of these steps, a function that will give the `state_dict` there.
            extra: More values to log for the last step.
        """
        first, sign = self.progress.step + 1, self.task.metric.sign
        self.progress.record((-math.inf if math.isnan(value) else sign * value for value in values), self.stopping)
        self.held_step, best = self.progress.step, self.progress.best_step
        if best >= first:
            self._best = Snapshot(best, cache(state_at(best)))
        self._scores.clear()
        self.trainer.should_stop = self.trainer.should_stop or self.finished
        self._log_curve(dict(zip(range(first, self.held_step + 1), values, strict=False)), extra)
        self.seconds = time.perf_counter() - self.data.source.feature_seconds - self._clock_start

    def _log_curve(self, values: dict[int, float], extra: dict[str, float]) -> None:
        name = f"val/{self.task.metric.name}"
        for step, value in values.items():
            if step <= self.every_step_until or step % (step // 64) == 0 or step == self.progress.best_step:
                for logger in self.trainer.loggers:
                    logger.log_metrics(extra if math.isnan(value) else {name: value} | extra, step)
        # Callbacks and schedulers monitor these. `self.log` would cost as much as a small graph's epoch.
        for key, value in ({name: values[self.held_step]} | extra).items():
            self.trainer.callback_metrics[key] = torch.scalar_tensor(value, dtype=torch.float64)

    def kept(self) -> Snapshot:
        """The step that the fit would end with now."""
        assert self._best
        return self._best

    # Checkpoints

    def header(self, step: int) -> State:
        """What a checkpoint holds beside Lightning's own entries."""
        return {
            "format": CHECKPOINT_FORMAT,
            "config": self.config | {"model": describe(self), "data": describe(self.data)},
            "task": describe(self.task),
            "provenance": self.provenance or self.remember(self.data),
            "step": step,
            "seconds": self.seconds,
        }

    def on_save_checkpoint(self, checkpoint: State) -> None:
        checkpoint["gdyn"] = self.header(self.held_step)
        if self._best and self.provenance is None:
            best_state = checkpoint["state_dict"] if self._best.step == self.held_step else self._best.state()
            resume = {"progress": asdict(self.progress), "best": best_state, "training": self.training_state()}
            checkpoint["gdyn"]["resume"] = resume

    def on_load_checkpoint(self, checkpoint: State) -> None:
        require(hasattr(self, "data"), "A checkpoint loads together with its data: use `evaluate(path).model`.")
        saved = checkpoint["gdyn"]
        then = import_class(saved["config"]["model"]["class_path"], GraphModel)
        require(
            self.can_load(then),
            f"This checkpoint holds a {then.__name__}, which a {type(self).__name__} cannot load. Drop --model.",
        )
        self.check(self.data, saved["provenance"])
        self.held_step, self.seconds, self._scores = saved["step"], saved["seconds"], {}
        if self._trainer and self.trainer.state.fn == "fit":
            self._resume(saved)
            return
        dtype, self.provenance, self.task = self.dtype, saved["provenance"], build(saved["task"], Task)
        if self.data.metric:
            self.task = self.task.with_settings(metric=self.data.metric)
        self.prepare()
        self.to(dtype)

    def can_load(self, other: type["GraphModel"]) -> bool:
        """Whether a model of the `other` class has the same kind of state."""
        return issubclass(other, type(self)) or isinstance(self, other)

    def _resume(self, saved: State) -> None:
        require("resume" in saved, "This checkpoint holds one step and nothing to go on from. Resume from last.ckpt.")
        changed = changed_settings(saved["config"], self.config | {"model": describe(self)})
        changed = [key for key in changed if key not in self.resumable_changes]
        require(
            not changed,
            f"A resumed fit cannot change the model ({', '.join(changed)}). Drop the change, or start a new fit.",
        )
        require(
            saved["provenance"]["training"] == training_checksum(self.data.problem),
            "This checkpoint was trained on another graph or split. Resume with the same data, or start a new fit.",
        )
        resume = saved["resume"]
        self.progress, self._resumed = Progress(**resume["progress"]), resume["training"]
        self._best = Snapshot(self.progress.best_step, lambda: resume["best"])

    # Lightning's hooks

    def setup(self, stage: str) -> None:
        data = getattr(self.trainer, "datamodule", None)
        require(isinstance(data, GraphData), "Pass a GraphData as the Trainer's `datamodule`.")
        assert data
        self.group = ProcessGroup()
        strategy: Any = self.trainer.strategy
        if strategy.world_size > 1:
            require(hasattr(strategy, "split"), "On several devices, give the Trainer `strategy=GraphStrategy()`.")
            split = strategy.broadcast(self.split(data, strategy.split))  # Devices may differ in memory.
            self.group = ProcessGroup(strategy.global_rank, strategy.world_size, split)
        if stage == "fit":
            _ = data.task  # Loading is not part of the fit's time.
            self._resumed = None
            self._clock_start = time.perf_counter() - data.source.feature_seconds
        self.attach(data, fresh=stage == "fit")
        # Lightning converts only after it has loaded a checkpoint, which would round float64 weights.
        self.to(torch.float64 if self.trainer.precision == "64-true" else torch.float32)

    def transfer_batch_to_device(self, batch: View, device: torch.device, dataloader_idx: int) -> View:
        return batch.to(self.placement)

    def on_train_start(self) -> None:
        self._clock_start -= self.seconds
        self.begin(self._resumed)
        self.trainer.should_stop = self.finished

    def on_train_end(self) -> None:
        require(self._best, "The fit ended before its first step. Raise --trainer.max_epochs.")
        kept = self.kept()
        self.load_state_dict(kept.state())
        self.held_step, self.provenance, self._best = kept.step, self.remember(self.data), None

    def validation_step(self, view: View) -> None:
        self._log_score("val", view)

    def test_step(self, view: View) -> None:
        self._log_score("test", view)

    def predict_step(self, view: View) -> Tensor:
        scores = self.scores(view)
        return self.task.decode(scores)

    def _log_score(self, stage: str, view: View) -> None:
        self.last_score = self.score(view)
        if self.last_score is not None:
            self.log(f"{stage}/{self.task.metric.name}", self.last_score, batch_size=len(view))
