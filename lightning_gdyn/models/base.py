"""What estimators and trained networks share under a Trainer: the hooks, and what they log."""

import math
import time
from abc import abstractmethod
from typing import Any, ClassVar

import torch
from torch import Tensor

from lightning_gdyn.data import GraphData
from lightning_gdyn.errors import require
from lightning_gdyn.estimators import Fitted
from lightning_gdyn.estimators.history import Snapshot
from lightning_gdyn.graph import View
from lightning_gdyn.models.stored import StoredModel
from lightning_gdyn.propagation import Progress
from lightning_gdyn.runtime.processes import ProcessGroup, Split

# The Trainer's default, at which a callback would log next to nothing with one batch an epoch.
LIGHTNINGS_LOGGING_INTERVAL = 50
LOGGED_STEP_RATIO = 65 / 64


class GraphModel(StoredModel):
    """A LightningModule that validates each of its steps, stops by itself, and ends a fit holding its best step.

    Attributes:
        monitored: Whether a callback may read what it logs. `self.log` takes a quarter of a small graph's epoch, so
            `fit` turns this off when it is given no callback.
    """

    every_step_until: ClassVar[float] = math.inf
    """Every step up to this one is logged. Later ones are logged about 1.5% apart, and so is the best."""

    monitored = True

    def __init__(self) -> None:
        super().__init__()
        self._curve: dict[int, float] = {}
        self._noted: dict[str, float] = {}
        self._last_logged, self._is_set_up = 0, False

    @abstractmethod
    def begin(self) -> None:
        """Get ready to take steps on the model's device, going on from `history`."""

    @abstractmethod
    def hold(self, step: Fitted | Snapshot) -> None:
        """Take on the state of one step."""

    @abstractmethod
    def validate_latest(self) -> None:
        """Score the latest step of a fit, and pass the outcome to `note_validation`."""

    def end(self) -> None:
        """Finish a fit, holding the step that it keeps."""
        require(self.history.best, "The fit ended before its first step. Raise --trainer.max_epochs.")
        self.hold(self.kept(self.history))
        self.provenance, self.history.best, self.history.last = self.remember(self.data.problem), None, None

    @property
    def progress(self) -> Progress:
        return self.history.progress

    @property
    def diverged(self) -> bool:
        return self.history.diverged

    def samples(self, data: GraphData) -> bool:
        """Whether this model draws neighbours on `data`. Several devices then share its batches, under DDP."""
        return False

    def split(self, data: GraphData, requested: str | None) -> Split:
        """How several devices divide this model's work."""
        require(requested != "columns", f"{type(self).__name__} can only be split by rows; drop the strategy's split.")
        return "rows"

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
        others = self.data.other_metrics(self.task, "val", scores, self.problem.val.labels)
        self.note(others | {"val/loss": loss, f"val/{self.task.metric.name}": value})

    def note_steps(self, values: dict[int, float]) -> None:
        """Take the validation metric of the steps that have just been recorded."""
        self._curve |= values
        self.seconds = time.perf_counter() - self.data.source.feature_seconds - self._clock_start

    def on_train_epoch_end(self) -> None:
        """Loggers get the model's own steps, of which one of Lightning's may hold thousands."""
        name, best = f"val/{self.task.metric.name}", self.progress.best_step
        for step, value in self._curve.items() if self.trainer.loggers else ():
            if step <= self.every_step_until or step > self._last_logged * LOGGED_STEP_RATIO or step == best:
                self._last_logged = step
                values = (self._noted if step == self.held_step else {}) | {name: value}
                for logger in self.trainer.loggers:
                    logger.log_metrics({key: each for key, each in values.items() if not math.isnan(each)}, step)
        self._curve, self._noted = {}, {}

    # Lightning's hooks

    def setup(self, stage: str) -> None:
        if not self._is_set_up:  # A DataModule with a `setup` of its own may not have asked.
            self.setup_before_callbacks(stage)
        self._is_set_up = False

    def setup_before_callbacks(self, stage: str) -> None:
        """Join the run's processes and take its data. For a fit, a network gets new weights."""
        data = getattr(self.trainer, "datamodule", None)
        require(isinstance(data, GraphData), "Pass a GraphData as the Trainer's `datamodule`.")
        assert data
        self.group = ProcessGroup()
        strategy: Any = self.trainer.strategy
        if strategy.world_size > 1 and self.samples(data):
            require(not getattr(strategy, "split", None), "Devices share sampled batches; drop the strategy's split.")
            self.group = ProcessGroup(strategy.global_rank, strategy.world_size, "batches")
        elif strategy.world_size > 1:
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
        self._is_set_up = True

    def on_train_start(self) -> None:
        self._clock_start, self._last_logged = self._clock_start - self.seconds, 0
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
            values = self.data.other_metrics(self.task, stage, self.scores(view), view.labels)
            values[f"{stage}/{self.task.metric.name}"] = score
            self.log_dict(values, batch_size=1, sync_dist=self.group.size > 1)
