"""A model at one step of its fit: scoring with it, saving it and loading it."""

import copy
import sys
from abc import abstractmethod
from os import PathLike
from typing import Any, ClassVar, Self

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from lightning_gdyn.data import GraphData
from lightning_gdyn.errors import require
from lightning_gdyn.estimators import Estimator, Fitted
from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.estimators.history import History, Snapshot
from lightning_gdyn.graph import Graph, Placement, View
from lightning_gdyn.models.changes import require_resumable
from lightning_gdyn.networks.copying import DetachedCopies
from lightning_gdyn.runtime.cache import Cache
from lightning_gdyn.runtime.isolation import run_seed
from lightning_gdyn.runtime.processes import ProcessGroup
from lightning_gdyn.settings import build, describe, import_class, unsaved
from lightning_gdyn.sources import Problem
from lightning_gdyn.stored.checkpoint import checkpoint, read_checkpoint, stored_dtype
from lightning_gdyn.stored.migration import migrate, with_todays_names
from lightning_gdyn.tasks import Task


class StoredModel(Estimator, LightningModule):
    """A LightningModule that holds one step of a fit, and knows which data that step is good for.

    Attributes:
        history: The steps of the fit so far.
        held_step: The step that the model's state is at, or 0 before a fit.
        seconds: The length of the fit, without loading.
        provenance: What the model remembers of its training data, once it has been fitted.
        run_seed: The seed of the run that fitted it.
        config: The run's other settings, such as its seed, which checkpoints carry.
        group: The processes that share its work during a run.
    """

    resumable_changes: ClassVar[tuple[str, ...]] = ()
    """The settings that may differ when a fit is resumed."""

    data: GraphData
    task: Task

    def __init__(self) -> None:
        super().__init__()
        self.history, self.held_step, self.seconds = History(), 0, 0.0
        self.provenance: State | None = None
        self.config: State = {}
        self.run_seed = 0
        self.group, self._cache = ProcessGroup(), Cache()
        self._scores: dict[Graph, Tensor] = {}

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

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A copy, such as callbacks make to average weights, shares the data and all that was built from it."""
        state: State = self.__getstate__() | {"_scores": {}}
        memo |= {id(each): each for each in state.values() if isinstance(each, GraphData | View | Fitted | Cache)}
        other = memo[id(self)] = object.__new__(type(self))
        with DetachedCopies():
            other.__setstate__(copy.deepcopy(state, memo))
        return other

    @abstractmethod
    def forward(self, graph: Graph) -> Tensor:
        """Scores [n, c] for every node, on the scale of the task's targets."""

    @property
    @abstractmethod
    def fitted(self) -> Fitted:
        """The step that the model holds."""

    def prepare(self) -> None:
        """Build whatever depends on `self.task`, and on `self.data` or else `self.provenance`."""

    @property
    def problem(self) -> Problem:
        """The DataModule's problem on the model's device, under the task that the model was fitted for."""
        require(hasattr(self, "data"), "This model has no data yet. Give it to a Trainer, or call `attach(data)`.")
        given = self.data.problem
        if given.task is not self.task:
            given = self._cache.get("problem", lambda: given.with_task(self.task), (given, self.task))
        return given.to(self.placement)

    @property
    def seeded(self) -> Self:
        """The model's settings, with its run's seed for each seed that they leave open."""
        return super().with_seed(self.run_seed)

    def with_seed(self, seed: int) -> Self:
        """A model that has been fitted stays as it is."""
        return super().with_seed(seed) if self.provenance is None else self

    def as_part(self, problem: Problem, max_epochs: int = -1) -> Fitted:
        """A model that has been fitted is used as it is."""
        if self.provenance is None:
            return self.fit(problem)
        return self.seeded.from_checkpoint(problem, self.checkpoint())

    @property
    def placement(self) -> Placement:
        return Placement(self.device, torch.float64 if self.dtype == torch.float64 else torch.float32, self.group)

    def attach(self, data: GraphData, fresh: bool = False) -> None:
        """Work on `data` from now on. A fitted model keeps what it has learnt, unless `fresh`."""
        if not fresh:
            if self.provenance is not None:
                self.check(data.problem, self.provenance)
                if data.metric and data.metric is not self.task.metric:
                    self.task = self.task.with_settings(metric=data.metric)
            self.data = data
            return
        self.data, self.task, self.run_seed = data, data.task, run_seed()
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

    # Checkpoints

    def checkpoint(self) -> State:
        """The checkpoint of the step that the model would end with now, or has ended with."""
        held = Snapshot(self.held_step, self.state_dict)
        return self._checkpoint(self.kept(self.history) if self.history.best else held)

    def _checkpoint(self, step: Fitted | Snapshot) -> State:
        data = {"data": describe(self.data)} if hasattr(self, "data") else {}  # A loaded model has it in its config.
        config = self.config | {"model": describe(self.seeded)} | data
        saved = checkpoint(config, self.task, self.provenance or self.remember(self.data.problem), step, self.seconds)
        saved["gdyn"]["seed"] = self.run_seed
        return saved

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
        as_written = with_todays_names(saved["config"])  # A setting that is newer than the checkpoint has not changed.
        migrate(checkpoint)
        then = import_class(saved["config"]["model"]["class_path"], StoredModel)
        require(
            self.can_load(then),
            f"This checkpoint holds a {then.__name__}, which a {type(self).__name__} cannot load. Drop --model.",
        )
        if data := getattr(self, "data", None):
            self.check(data.problem, saved["provenance"])
        self.held_step, self.seconds, self._scores = saved["step"], saved["seconds"], {}
        self.run_seed = saved.get("seed", 0)
        if self._trainer and self.trainer.state.fn == "fit":
            self._resume(saved | {"config": as_written}, checkpoint["state_dict"])
            return
        dtype, self.provenance, task = self.dtype, saved["provenance"], saved["task"]
        metric = {"metric": data.metric} if data and data.metric else {}
        self.task = build(task | {"init_args": task.get("init_args", {}) | metric}, Task)
        self.prepare()
        self.to(dtype)

    def can_load(self, other: type[StoredModel]) -> bool:
        """Whether a model of the `other` class has the same kind of state."""
        return issubclass(other, type(self)) or isinstance(self, other)

    def _resume(self, saved: State, state: State) -> None:
        config = self.config | {"model": describe(self.seeded)}
        require_resumable(saved, config, self.data.problem, self.resumable_changes)
        self.history = History.resumed(saved["resume"], state)
