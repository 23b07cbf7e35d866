"""What estimators and trained networks share under a Trainer: logging, scoring, checkpoints and resuming."""

import copy
import math
import sys
import time
from abc import abstractmethod
from os import PathLike
from typing import Any, ClassVar, Literal, Self

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from lightning_gdyn.data import GraphData
from lightning_gdyn.errors import require
from lightning_gdyn.estimators import Estimator, Fitted
from lightning_gdyn.estimators.checkpoint import checkpoint, read_checkpoint, stored_dtype
from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.estimators.history import History, Snapshot
from lightning_gdyn.estimators.migration import migrate
from lightning_gdyn.graph import Graph, Placement, View
from lightning_gdyn.models.changes import changed_settings
from lightning_gdyn.propagation import Progress
from lightning_gdyn.runtime.cache import Cache
from lightning_gdyn.runtime.processes import ProcessGroup
from lightning_gdyn.settings import build, cache_key, describe, import_class, unsaved
from lightning_gdyn.sources import Problem
from lightning_gdyn.sources.fingerprint import training_checksum
from lightning_gdyn.tasks import Task

# The Trainer's default, at which a callback would log next to nothing with one batch an epoch.
LIGHTNINGS_LOGGING_INTERVAL = 50


class GraphModel(Estimator, LightningModule):
    """A LightningModule that validates each of its steps, stops by itself, and ends a fit holding its best step.

    Attributes:
        history: The steps of the fit so far.
        held_step: The step that the model's state is at.
        seconds: The length of the fit, without loading.
        provenance: What the model remembers of its training data, once it has been fitted.
        group: The processes that share its work during a run.
        monitored: Whether a callback may read what it logs. `self.log` takes a quarter of a small graph's epoch, so
            `fit` turns this off when it is given no callback.
    """

    resumable_changes: ClassVar[tuple[str, ...]] = ()
    """The settings that may differ when a fit is resumed."""
    every_step_until: ClassVar[float] = math.inf
    """Later steps are logged about 1.5% apart."""

    monitored = True
    data: GraphData
    task: Task

    def __init__(self) -> None:
        super().__init__()
        self.history, self.held_step, self.seconds = History(), 0, 0.0
        self.provenance: State | None = None
        self.config: State = {}
        self.group, self._cache = ProcessGroup(), Cache()
        self._scores: dict[Graph, Tensor] = {}
        self._curve: dict[int, float] = {}
        self._noted: dict[str, float] = {}

    def __post_init__(self) -> None:
        self.save_hyperparameters(describe(self.init_args, unsaved))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The other copy of Lightning asks for this as it refuses the model, and would not say why."""
        require(
            not sys._getframe(1).f_globals.get("__name__", "").startswith("lightning.pytorch.utilities."),
            "This Trainer comes from lightning.pytorch, which is a separate copy of Lightning. "
            "Import it from pytorch_lightning.",
        )
        return type(self)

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

    @abstractmethod
    def validate_latest(self) -> None:
        """Score the latest step of a fit, and pass the outcome to `note_validation`."""

    def prepare(self) -> None:
        """Build whatever depends on `self.task`, and on `self.data` or else `self.provenance`."""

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
        require(hasattr(self, "data"), "This model has no data yet. Give it to a Trainer, or call `attach(data)`.")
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
                self.task = self.task.with_settings(metric=data.metric) if data.metric else self.task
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
            with torch.inference_mode(False), torch.no_grad():  # What that mode cached would break later training.
                self._scores[graph] = self.eval()(graph.to(self.placement))
        return self._scores[graph][view.rows].to(self.device)

    def score(self, view: View) -> float | None:
        """The task's metric on the labels of `view`, or `None` if it has no nodes."""
        if not len(view):
            return None
        scores = self.scores(view)  # It refuses a model that is not fitted, and so has no task.
        return self.task.score(scores, view.labels)

    def other_metrics(self, stage: str, scores: Tensor, labels: Tensor) -> dict[str, float]:
        """The DataModule's `metrics` of some scores, by their logged names. Namesakes are numbered from 2."""
        names, values = [self.task.metric.name], {}
        for metric in self.data.metrics:
            name = metric.name
            if cache_key(metric) != cache_key(self.task.metric):
                names.append(name)
                name += f"_{names.count(name)}" if names.count(name) > 1 else ""
            values[f"{stage}/{name}"] = self.task.with_settings(metric=metric).score(scores, labels)
        return values

    def fitted_validation_score(self) -> float | None:
        """The validation score of the step that the fit ended with."""
        return self.score(self.data.val)

    # Following the fit

    def note(self, values: dict[str, float]) -> None:
        """Log values of the latest step: for callbacks now, and for the loggers at the end of the epoch."""
        self._noted |= values
        if self.monitored or self.trainer.lr_scheduler_configs:
            self.log_dict(values, prog_bar=True, logger=False, batch_size=1, sync_dist=self.group.size > 1)

    def note_validation(self, scores: Tensor, loss: float, value: float) -> None:
        """Log the loss and the task's metric of the validation nodes' `scores` [v, c], and any other metrics."""
        others = self.other_metrics("val", scores, self.problem.val.labels)
        self.note(others | {"val/loss": loss, f"val/{self.task.metric.name}": value})

    def note_steps(self, values: dict[int, float]) -> None:
        """Take the validation metric of the steps that have just been recorded."""
        self._curve |= values
        self.seconds = time.perf_counter() - self.data.source.feature_seconds - self._clock_start

    def on_train_epoch_end(self) -> None:
        """Loggers get the model's own steps, of which one of Lightning's may hold thousands."""
        name, best = f"val/{self.task.metric.name}", self.progress.best_step
        for step, value in self._curve.items() if self.trainer.loggers else ():
            if step <= self.every_step_until or step > self._logged * 65 / 64 or step == best:
                self._logged = step
                values = (self._noted if step == self.held_step else {}) | {name: value}
                for logger in self.trainer.loggers:
                    logger.log_metrics({key: each for key, each in values.items() if not math.isnan(each)}, step)
        self._curve, self._noted = {}, {}

    # Checkpoints

    def checkpoint(self) -> State:
        """The checkpoint of the step that the model would end with now, or has ended with."""
        held = Snapshot(self.held_step, self.state_dict)
        return self._checkpoint(self.kept(self.history) if self.history.best else held)

    def _checkpoint(self, step: Fitted | Snapshot) -> State:
        data = {"data": describe(self.data)} if hasattr(self, "data") else {}  # A loaded model has it in its config.
        config = self.config | {"model": describe(self)} | data
        return checkpoint(config, self.task, self.provenance or self.remember(self.data.problem), step, self.seconds)

    def on_save_checkpoint(self, checkpoint: State) -> None:
        checkpoint["gdyn"] = self._checkpoint(Snapshot(self.held_step, dict))["gdyn"]
        if self.provenance is None:  # The fit is under way.
            checkpoint["gdyn"]["resume"] = self.history.saved()

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: str | PathLike, map_location: Any = None, **changes: Any
    ) -> Self:
        """The fitted model in a checkpoint, with any `changes` to its settings. Only plain data is ever unpickled."""
        contents = read_checkpoint(checkpoint_path)
        config = contents["gdyn"]["config"]
        changes = {name: value for name, value in changes.items() if name not in ("strict", "weights_only")}
        settings = config["model"] | {"init_args": config["model"]["init_args"] | changes}
        model = build(settings, cls).to(map_location or "cpu", stored_dtype(config))
        model.config = config
        model.on_load_checkpoint(contents)
        model.load_state_dict(contents["state_dict"])
        return model.to(map_location or "cpu")

    def on_load_checkpoint(self, checkpoint: State) -> None:
        saved = checkpoint["gdyn"]
        as_written = copy.deepcopy(saved["config"])  # A setting that is newer than the checkpoint has not changed.
        migrate(checkpoint)
        then = import_class(saved["config"]["model"]["class_path"], GraphModel)
        require(
            self.can_load(then),
            f"This checkpoint holds a {then.__name__}, which a {type(self).__name__} cannot load. Drop --model.",
        )
        if data := getattr(self, "data", None):
            self.check(data.problem, saved["provenance"])
        self.held_step, self.seconds, self._scores = saved["step"], saved["seconds"], {}
        if self._trainer and self.trainer.state.fn == "fit":
            self._resume(saved | {"config": as_written}, checkpoint["state_dict"])
            return
        dtype, self.provenance, task = self.dtype, saved["provenance"], saved["task"]
        metric = {"metric": data.metric} if data and data.metric else {}
        self.task = build(task | {"init_args": task.get("init_args", {}) | metric}, Task)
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
        require(
            (saved["task"]["init_args"]["metric"] or describe(self.task.default_metric()))
            == describe(self.task.metric),
            "A resumed fit cannot change the metric that its steps are compared by. Drop it, or start a new fit.",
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
            trainer: Any = self.trainer
            if trainer.log_every_n_steps == LIGHTNINGS_LOGGING_INTERVAL:
                trainer.log_every_n_steps = 1
            _ = data.task  # Loading is not part of the fit's time.
            self._clock_start = time.perf_counter() - data.source.feature_seconds
        self.attach(data, fresh=stage == "fit")
        # Lightning converts only after it has loaded a checkpoint, which would round float64 weights.
        self.to(torch.float64 if self.trainer.precision == "64-true" else torch.float32)

    def on_train_start(self) -> None:
        self._clock_start, self._logged = self._clock_start - self.seconds, 0
        self.begin()

    def on_train_end(self) -> None:
        self.end()

    def on_fit_end(self) -> None:
        if self.provenance is None:  # Lightning skips training, and its hooks, for a fit that is resumed at its end.
            self.end()

    def validation_step(self, view: View) -> None:
        if self.trainer.state.fn != "fit":
            self._log_score("val", view)
        elif len(view) and not self.trainer.sanity_checking:
            self.validate_latest()

    def test_step(self, view: View) -> None:
        self._log_score("test", view)

    def predict_step(self, view: View) -> Tensor:
        scores = self.scores(view)
        return self.task.decode(scores)

    def _log_score(self, stage: str, view: View) -> None:
        if (score := self.score(view)) is not None:
            values = self.other_metrics(stage, self.scores(view), view.labels)
            values[f"{stage}/{self.task.metric.name}"] = score
            self.log_dict(values, batch_size=1, sync_dist=self.group.size > 1)
