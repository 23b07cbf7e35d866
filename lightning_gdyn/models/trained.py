"""Training a network by gradient descent."""

import logging
import math
import os
import warnings
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from pytorch_lightning import Callback
from pytorch_lightning.cli import LRSchedulerCallable, OptimizerCallable
from pytorch_lightning.plugins.environments import LightningEnvironment
from torch import Tensor
from torch.optim.lr_scheduler import ReduceLROnPlateau

from lightning_gdyn.data import FromProblem, GraphData
from lightning_gdyn.errors import require
from lightning_gdyn.estimators import Fitted
from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.estimators.history import History, Snapshot
from lightning_gdyn.estimators.iterative import validation_scorer
from lightning_gdyn.graph import Graph, View
from lightning_gdyn.graph.view import SampledView
from lightning_gdyn.models.base import GraphModel
from lightning_gdyn.models.batched import batched_outputs
from lightning_gdyn.models.callbacks import FinalWeights, averages_at_the_end, callbacks_of
from lightning_gdyn.models.optimizers import optimizer_config
from lightning_gdyn.models.provenance import check_for_network, network_provenance
from lightning_gdyn.models.stored import StoredModel
from lightning_gdyn.models.trainer import GraphTrainer
from lightning_gdyn.networks import Network
from lightning_gdyn.networks.class_order import class_ranks
from lightning_gdyn.networks.module import EdgeIndexModule
from lightning_gdyn.networks.pruning import fold_masks, unfold_masks
from lightning_gdyn.propagation import Patience
from lightning_gdyn.runtime.isolation import own_draws
from lightning_gdyn.runtime.processes import Split
from lightning_gdyn.runtime.quiet import logging_from
from lightning_gdyn.sources import Problem
from lightning_gdyn.tasks import CrossEntropy, Loss, SquaredError

log = logging.getLogger(__name__)

# Tells the seed of a batch's dropout from that of its neighbours.
DROPOUT_STREAM = 0x9E3779B9


class TrainedModel(GraphModel):
    """Trains any `Network`, validating after each epoch. A step, as in `best_step`, is an epoch.

    Args:
        network: The network.
        lr: Adam's learning rate.
        weight_decay: Adam's weight decay.
        patience: Stop after this many epochs without a better validation score; `None` runs all `max_epochs`.
        loss: By default cross-entropy for classes and labels, and the squared error for quantities.

    Attributes:
        optimizer: Builds an optimiser from the parameters, in place of Adam.
        lr_scheduler: Builds a scheduler from the optimiser. It steps once an epoch.
    """

    resumable_changes = ("patience",)
    every_step_until = 1000

    def __init__(
        self,
        network: Network,
        lr: float = 0.01,
        weight_decay: float = 5e-4,
        patience: int | None = 100,
        loss: Loss | None = None,
    ) -> None:
        super().__init__()
        require(0 <= lr < math.inf and 0 <= weight_decay < math.inf, "lr and weight_decay cannot be negative.")
        require(patience is None or patience >= 1, f"patience must be at least 1, not {patience}.")
        self.network, self.lr, self.weight_decay = network, lr, weight_decay
        self.patience, self.loss = patience, loss
        self.optimizer: OptimizerCallable | None = None
        self.lr_scheduler: LRSchedulerCallable | None = None
        self.register_state_dict_post_hook(fold_masks)
        self.register_load_state_dict_pre_hook(unfold_masks)

    @property
    def trains_with_graph(self) -> bool:
        return self.network.hops > 0

    @property
    def stopping(self) -> Patience | None:
        runs_to_the_end = not (self.patience and len(self.data.val)) or averages_at_the_end(self.trainer)
        return None if runs_to_the_end else Patience(self.patience or 0)

    def finished(self, history: History) -> bool:
        progress = history.progress
        return history.diverged or (progress.exhausted(self.stopping) and self._is_validated(progress.step))

    def _is_validated(self, epoch: int) -> bool:
        return bool(len(self.data.val)) and epoch % (self.trainer.check_val_every_n_epoch or 1) == 0

    # As an estimator

    @property
    def fitted(self) -> Fitted:
        return FittedNetwork(self)

    def fit(self, problem: Problem, max_epochs: int = -1) -> Fitted:
        """Train a copy of this model on the problem's device, with no logs and no checkpoints."""
        device, dtype = problem.placement.device, problem.placement.dtype
        require(
            problem.placement.group.size == 1,
            "A network that is part of another model is trained on one device. Drop --trainer.devices.",
        )
        model = self.with_settings()
        model.monitored = False
        with logging_from(logging.WARNING, "pytorch_lightning"), torch.enable_grad(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*LeafSpec")  # Lightning's own use of a name that PyTorch is retiring.
            GraphTrainer(
                accelerator=device.type,
                devices=1 if device.index is None else [device.index],
                precision="64-true" if dtype == torch.float64 else "32-true",
                max_epochs=max_epochs,
                plugins=[LightningEnvironment()],
                default_root_dir=os.devnull,  # Where Lightning finds none of SLURM's checkpoints to resume from.
                logger=False,
                enable_checkpointing=False,
                enable_progress_bar=False,
                enable_model_summary=False,
                num_sanity_val_steps=0,
            ).fit(model, datamodule=FromProblem(problem))
        return model.to(device).fitted

    def as_part(self, problem: Problem, max_epochs: int = -1) -> Fitted:
        return self.fit(problem, max_epochs) if self.provenance is None else super().as_part(problem)

    def restore(self, problem: Problem, state: State) -> Fitted:
        model = self.with_settings()
        model.attach(FromProblem(problem), fresh=True)
        model.to(problem.placement.device, problem.placement.dtype).load_state_dict(state)
        return model.fitted

    # Under a Trainer

    def samples(self, data: GraphData) -> bool:
        return bool(data.neighbors)

    def split(self, data: GraphData, requested: str | None) -> Split:
        require(
            self.network.divisible,
            "This plugin passes its own messages, so devices cannot divide it. "
            "Use one device, add --data.neighbors, or subclass Network.",
        )
        return super().split(data, requested)

    @property
    def inputs(self) -> int:
        """The number of features."""
        return self.provenance["shape"][0] if self.provenance else self.data.graph.host_features().shape[1]

    def prepare(self) -> None:
        self.criterion = self.loss or (SquaredError() if self.task.kind == "regression" else CrossEntropy())
        self.add_module("network", self.network.fresh(self.inputs, self.task.width))
        self.network.take_means(self.task.kind == "regression")
        if self.provenance is None and self.network.class_order == "canonical":  # A checkpoint brings its own order.
            self.network.assign_outputs(class_ranks(self.data.train, self.task))
        self.train()

    def forward(self, graph: Graph) -> Tensor:
        return self._network_scores(View(graph))

    def to_module(self) -> EdgeIndexModule:
        """A copy of the fitted network that takes `(x, edge_index)`, and gives logits or the quantities themselves."""
        require(self.held_step, "This model has not been fitted. Fit it, or load it from a checkpoint.")
        unit = self.data.weight_unit if hasattr(self, "data") else self.config["data"]["init_args"].get("weight_unit")
        return EdgeIndexModule(self.network, self.inputs, self.task.decode, unit)

    def _network_scores(self, view: View) -> Tensor:
        with torch.inference_mode():
            return self.criterion.scores(self._outputs(view), self.task)

    def _outputs(self, view: View) -> Tensor:
        data = getattr(self, "data", None)
        if data and data.neighbors:
            return batched_outputs(self.network, view, self.task.width, data.batch_size, data.neighbors)
        return self.network.outputs(view).to(self.placement.dtype)

    def remember(self, problem: Problem) -> State:
        return super().remember(problem) | network_provenance(problem)

    def check(self, problem: Problem, provenance: State) -> None:
        check_for_network(problem, provenance)

    def hold(self, step: Fitted | Snapshot) -> None:
        self.load_state_dict(step.state())
        self.held_step = step.step

    def can_load(self, other: type[StoredModel]) -> bool:
        return issubclass(other, TrainedModel)

    def load_state_dict(self, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        states = (self.state_dict(), state_dict)
        form = {"network.output_columns", "network.takes_means"}
        shapes = [{key: each[key].shape for key in each.keys() - form} for each in states]
        require(shapes[0] == shapes[1], "The checkpoint's weights do not fit this network. Keep its layers and widths.")
        self._scores = {}
        return super().load_state_dict(state_dict, *args, **kwargs)

    def configure_callbacks(self) -> list[Callback]:
        wanted = self.monitored and self.trainer.state.fn == "fit" and not callbacks_of(self.trainer, FinalWeights)
        return [FinalWeights()] if wanted else []

    def configure_optimizers(self) -> Any:
        # Lightning cannot clip the gradients of a fused optimiser under mixed precision.
        fused = not (self.trainer.gradient_clip_val and "mixed" in self.trainer.precision)
        adam = partial(torch.optim.Adam, lr=self.lr, weight_decay=self.weight_decay, fused=fused)
        return optimizer_config(self.parameters(), self.optimizer or adam, self.lr_scheduler)

    def begin(self) -> None:
        require(
            self.stopping or self.trainer.max_epochs != -1 or self.trainer.max_steps != -1,
            "Without validation nodes or patience, or under stochastic weight averaging, nothing would end this fit. "
            "Give --trainer.max_epochs.",
        )
        is_batched = self.trainer.num_training_batches > 1 and not self.data.neighbors
        if is_batched and self.trains_with_graph and not self.network.divisible:
            log.warning("A plugin gets the whole graph in each batch. For a part, add --data.neighbors '[15, 10]'.")
        val = self.problem.val
        self._val = val if self.trains_with_graph else View(val.graph.without_edges(), val.rows)
        self._scorer = validation_scorer(self.problem)
        self._val_loss = self.criterion.bind(val.labels, self.task, self.placement.dtype) if len(val) else None
        self._losses: list[Tensor] = []
        if self.current_epoch >= self.held_step > self.progress.step:  # Resumed from just after an epoch's last batch.
            self._end_unvalidated_step()
        self.trainer.should_stop = self.finished(self.history)
        if resumed := self.history.training:
            torch.set_rng_state(resumed["random"].cpu())
            if self.device.type == "cuda" and resumed["cuda_random"] is not None:
                torch.cuda.set_rng_state(resumed["cuda_random"].cpu(), self.device)

    def on_save_checkpoint(self, checkpoint: State) -> None:
        cuda = torch.cuda.get_rng_state(self.device) if self.device.type == "cuda" else None
        self.history.training = {"random": torch.get_rng_state(), "cuda_random": cuda}
        super().on_save_checkpoint(checkpoint)

    def training_step(self, view: View) -> Tensor:
        view = view if self.trains_with_graph else view.alone()
        dtype = self.placement.dtype
        mean_loss = view.cache.get(
            "loss", lambda: self.criterion.bind(view.labels, self.task, dtype), (self.task, self.criterion)
        )
        # A sampled batch brings its own seed, so its dropout is the same on whichever device it lands.
        with own_draws(self.device, view.seed ^ DROPOUT_STREAM) if isinstance(view, SampledView) else nullcontext():
            loss = mean_loss(self.network.outputs(view).to(dtype))
        self._losses.append(loss.detach())
        self.held_step, self._scores = self.progress.step + 1, {}
        return loss

    def validate_latest(self) -> None:
        self._validate(ends_step=self.trainer.is_last_batch)

    def _validate(self, ends_step: bool) -> None:
        assert self._val_loss
        with torch.inference_mode():
            outputs = self._outputs(self._val)
            scores = self.criterion.scores(outputs, self.task)
            measures = self._val_loss(outputs).double(), self._scorer(scores[None])
            loss, value = torch.cat([each.view(1) for each in measures]).tolist()  # The host waits once.
        self.note_validation(scores, loss, value)
        if ends_step:
            self._end_step(value, finite=math.isfinite(loss))

    def on_train_epoch_end(self) -> None:
        if self.held_step > self.progress.step:
            self._end_unvalidated_step()
        super().on_train_epoch_end()
        self._step_on_plateau()

    def _end_unvalidated_step(self) -> None:
        """Options such as `val_check_interval` keep Lightning's loop from an epoch's last weights. They still count."""
        if not self._is_validated(self.held_step):
            self.note({f"val/{self.task.metric.name}": math.nan})
            self._end_step(math.nan, finite=all(weight.isfinite().all() for weight in self.parameters()))
            return
        with self.trainer.precision_plugin.val_step_context():
            self.eval()._validate(ends_step=True)
        self.train()

    def _end_step(self, value: float, finite: bool) -> None:
        if self._losses and self.group.split == "batches":
            self._losses = list(self.group.sum(torch.stack(self._losses)) / self.group.size)
        losses, self._losses = torch.stack(self._losses).tolist() if self._losses else [], []
        if losses:  # There are none if the fit was resumed just after an epoch's last batch.
            self.note({"train/loss": sum(losses) / len(losses)})
        if not (finite and all(map(math.isfinite, losses))):
            self._stop_at_best()
            return
        self.note_steps(
            self.history.record({self.progress.step + 1: value}, self.task.metric.sign, self.stopping, self._snapshot)
        )
        self.trainer.should_stop = self.trainer.should_stop or self.finished(self.history)

    def _step_on_plateau(self) -> None:
        """Lightning would do this after the epoch's checkpoint is written, so a resumed fit would miss a step."""
        for config in self.trainer.lr_scheduler_configs:
            value = self.trainer.callback_metrics.get(config.monitor or "")
            if value is not None and value.isfinite():
                config.scheduler.step(value)  # type: ignore[arg-type]

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        if not isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step()

    def _snapshot(self, step: int) -> Snapshot:
        """Only the best step's weights are copied; any other's are those that the network holds."""
        if step != self.progress.best_step:
            return Snapshot(step, self.state_dict)
        weights = self.copied_state()
        return Snapshot(step, lambda: weights)

    def copied_state(self) -> State:
        return {key: value.clone() for key, value in self.state_dict().items()}

    def keep_current_weights(self) -> None:
        """End the fit with the weights that the network holds now, whichever step was best."""
        self.progress.best_step = self.progress.step
        self.history.best = self._snapshot(self.progress.step)

    def _stop_at_best(self) -> None:
        problem = f"The loss stopped being finite in epoch {self.progress.step + 1}"
        require(self.progress.best_step, f"{problem}. Lower the learning rate, or scale the features.")
        kept = self.kept(self.history)
        log.warning(f"{problem}; keeping epoch {kept.step}. Lower the learning rate, or scale the features.")
        self.hold(kept)
        self.history.diverged = self.trainer.should_stop = True


class FittedNetwork(Fitted):
    """A trained model, as the estimators that build on it see it."""

    def __init__(self, model: TrainedModel) -> None:
        super().__init__(model, model.problem, model.held_step)
        self.model, self.curve, self.seconds = model, model.history.curve, model.seconds

    def predict(self, graph: Graph) -> Tensor:
        return self.model.eval()(graph)

    def state(self) -> State:
        return self.model.state_dict()
