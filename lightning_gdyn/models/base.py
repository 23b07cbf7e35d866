"""What estimators and trained networks share under a Trainer: logging, scoring, checkpoints and resuming."""

import math
import time
from abc import abstractmethod
from typing import Any, ClassVar, Literal

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from lightning_gdyn.data import GraphData
from lightning_gdyn.errors import require
from lightning_gdyn.estimators import Estimator, Fitted
from lightning_gdyn.estimators.checkpoint import checkpoint
from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.estimators.history import History, Snapshot
from lightning_gdyn.estimators.migration import migrate
from lightning_gdyn.graph import Graph, Placement, View
from lightning_gdyn.models.changes import changed_settings
from lightning_gdyn.propagation import Progress
from lightning_gdyn.runtime.cache import Cache
from lightning_gdyn.runtime.processes import ProcessGroup
from lightning_gdyn.settings import build, describe, import_class
from lightning_gdyn.sources import Problem
from lightning_gdyn.sources.fingerprint import training_checksum
from lightning_gdyn.tasks import Task


class GraphModel(Estimator, LightningModule):
    """A LightningModule that validates each of its steps, stops by itself, and ends a fit holding its best step.

    Attributes:
        history: The steps of the fit so far.
        held_step: The step that the model's state is at.
        seconds: The length of the fit, without loading.
        provenance: What the model remembers of its training data, once it has been fitted.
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
        self.history, self.held_step, self.seconds = History(), 0, 0.0
        self.provenance: State | None = None
        self.config: State = {}
        self.group, self._cache = ProcessGroup(), Cache()
        self._scores: dict[Graph, Tensor] = {}

    @abstractmethod
    def forward(self, graph: Graph) -> Tensor:
        """Scores [n, c] for every node, on the scale of the task's targets."""

    @property
    @abstractmethod
    def fitted(self) -> Fitted:
        """The step that the model holds."""

    @abstractmethod
    def begin(self) -> None:
        """Get ready to take steps on the model's device, going on from `history`."""

    @abstractmethod
    def hold(self, step: Fitted | Snapshot) -> None:
        """Take on the state of one step."""

    def prepare(self) -> None:
        """Build whatever depends on `self.data` and `self.task`."""

    def end(self) -> None:
        """Finish a fit, holding the step that it keeps."""
        require(self.history.best, "The fit ended before its first step. Raise --trainer.max_epochs.")
        self.hold(self.kept(self.history))
        self.provenance, self.history.best, self.history.last = self.remember(self.data.problem), None, None

    # Using a fitted model

    @property
    def progress(self) -> Progress:
        return self.history.progress

    @property
    def diverged(self) -> bool:
        return self.history.diverged

    @property
    def problem(self) -> Problem:
        """The DataModule's problem on the model's device, under the task that the model was fitted for."""
        given = self.data.problem
        if given.task is not self.task:
            given = self._cache.get("problem", lambda: given.with_task(self.task), (given, self.task))
        return given.to(self.placement)

    def as_part(self, problem: Problem, max_epochs: int = -1) -> Fitted:
        """A model that has been fitted is used as it is."""
        if self.provenance is None:
            return self.fit(problem)
        return self.from_checkpoint(problem, self.checkpoint())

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
                self.check(data.problem, self.provenance)
            self.data = data
            return
        self.data, self.task = data, data.task
        self.history, self.held_step, self.seconds, self.provenance, self._scores = History(), 0, 0.0, None, {}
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
        return self.task.score(self.scores(view), view.labels) if len(view) else None

    def fitted_validation_score(self) -> float | None:
        """The validation score of the step that the fit ended with."""
        return self.score(self.data.val)

    # Following the fit

    def report(self, values: dict[int, float], **extra: float) -> None:
        """Log the validation metric of the steps just recorded, and some `extra` values for the last of them."""
        self.seconds = time.perf_counter() - self.data.source.feature_seconds - self._clock_start
        name = f"val/{self.task.metric.name}"
        for step, value in values.items():
            if step <= self.every_step_until or step % (step // 64) == 0 or step == self.progress.best_step:
                for logger in self.trainer.loggers:
                    logger.log_metrics(extra if math.isnan(value) else {name: value} | extra, step)
        # Callbacks and schedulers monitor these. `self.log` would cost as much as a small graph's epoch.
        for key, value in ({name: values[self.held_step]} | extra).items():
            self.trainer.callback_metrics[key] = torch.scalar_tensor(value, dtype=torch.float64)

    # Checkpoints

    def checkpoint(self) -> State:
        """The checkpoint of the step that the model would end with now, or has ended with."""
        held = Snapshot(self.held_step, self.state_dict)
        return self._checkpoint(self.kept(self.history) if self.history.best else held)

    def _checkpoint(self, step: Fitted | Snapshot) -> State:
        config = self.config | {"model": describe(self), "data": describe(self.data)}
        return checkpoint(config, self.task, self.provenance or self.remember(self.data.problem), step, self.seconds)

    def on_save_checkpoint(self, checkpoint: State) -> None:
        checkpoint["gdyn"] = self._checkpoint(Snapshot(self.held_step, dict))["gdyn"]
        if self.history.best:
            checkpoint["gdyn"]["resume"] = self.history.saved()

    def on_load_checkpoint(self, checkpoint: State) -> None:
        require(hasattr(self, "data"), "A checkpoint loads together with its data: use `evaluate(path).model`.")
        migrate(checkpoint)
        saved = checkpoint["gdyn"]
        then = import_class(saved["config"]["model"]["class_path"], GraphModel)
        require(
            self.can_load(then),
            f"This checkpoint holds a {then.__name__}, which a {type(self).__name__} cannot load. Drop --model.",
        )
        self.check(self.data.problem, saved["provenance"])
        self.held_step, self.seconds, self._scores = saved["step"], saved["seconds"], {}
        if self._trainer and self.trainer.state.fn == "fit":
            self._resume(saved, checkpoint["state_dict"])
            return
        dtype, self.provenance, self.task = self.dtype, saved["provenance"], build(saved["task"], Task)
        if self.data.metric:
            self.task = self.task.with_settings(metric=self.data.metric)
        self.prepare()
        self.to(dtype)

    def can_load(self, other: type["GraphModel"]) -> bool:
        """Whether a model of the `other` class has the same kind of state."""
        return issubclass(other, type(self)) or isinstance(self, other)

    def _resume(self, saved: State, state: State) -> None:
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
        self.history = History.resumed(saved["resume"], state)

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
            self._clock_start = time.perf_counter() - data.source.feature_seconds
        self.attach(data, fresh=stage == "fit")
        # Lightning converts only after it has loaded a checkpoint, which would round float64 weights.
        self.to(torch.float64 if self.trainer.precision == "64-true" else torch.float32)

    def transfer_batch_to_device(self, batch: View, device: torch.device, dataloader_idx: int) -> View:
        return batch.to(self.placement)

    def on_train_start(self) -> None:
        self._clock_start -= self.seconds
        self.begin()

    def on_train_end(self) -> None:
        self.end()

    def on_fit_end(self) -> None:
        if self.provenance is None:  # Lightning skips training, and its hooks, for a fit that is resumed at its end.
            self.end()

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
