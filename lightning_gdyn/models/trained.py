"""Training a network by gradient descent."""

import logging
import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from pytorch_lightning.cli import LRSchedulerCallable, OptimizerCallable
from torch import Tensor
from torch.optim.lr_scheduler import ReduceLROnPlateau

from lightning_gdyn.data import GraphData
from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.graph import Graph, View
from lightning_gdyn.models.base import GraphModel, State
from lightning_gdyn.networks import Network
from lightning_gdyn.networks.class_order import class_ranks
from lightning_gdyn.networks.module import EdgeIndexModule
from lightning_gdyn.propagation import Patience
from lightning_gdyn.sources.fingerprint import edges_checksum, features_checksum, scales_checksum
from lightning_gdyn.tasks import CrossEntropy, Loss, SquaredError

log = logging.getLogger(__name__)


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

    @property
    def trains_with_graph(self) -> bool:
        return self.network.hops > 0

    @property
    def stopping(self) -> Patience | None:
        return Patience(self.patience) if self.patience and len(self.data.val) else None

    @property
    def finished(self) -> bool:
        return self.diverged or super().finished

    def split(self, data: GraphData, requested: str | None) -> Literal["rows", "columns"]:
        require(
            self.network.divisible,
            "This plugin passes its own messages, so devices cannot divide it. Use one device, or subclass Network.",
        )
        return super().split(data, requested)

    def prepare(self) -> None:
        self.criterion = self.loss or (SquaredError() if self.task.kind == "regression" else CrossEntropy())
        self.add_module("network", self.network.fresh(self.data.graph.host_features().shape[1], self.task.width))
        if self.provenance is None and self.network.class_order == "canonical":  # A checkpoint brings its own order.
            self.network.assign_outputs(class_ranks(self.data.train, self.task))
        self.train()

    def forward(self, graph: Graph) -> Tensor:
        return self._network_scores(View(graph))

    def to_module(self) -> EdgeIndexModule:
        """A copy of the fitted network that takes `(x, edge_index)`, and gives logits or the quantities themselves."""
        require(self.held_step, "This model has not been fitted. Fit it, or load it from a checkpoint.")
        inputs = self.data.graph.host_features().shape[1]
        return EdgeIndexModule(self.network, inputs, self.task.decode, self.data.weight_unit)

    def _network_scores(self, view: View) -> Tensor:
        with torch.inference_mode():
            return self.criterion.scores(self.network.outputs(view).to(self.placement.dtype), self.task)

    def remember(self, data: GraphData) -> State:
        trained_on = np.zeros(data.graph.num_nodes, bool)
        trained_on[data.train.ids] = True
        return super().remember(data) | {
            "shape": [data.graph.host_features().shape[1], self.task.width],
            "columns": self.task.columns,
            "scales": scales_checksum(data.problem),
            "trained_on": torch.from_numpy(np.packbits(trained_on)),
        }

    def check(self, data: GraphData, provenance: State) -> None:
        inputs, (trained_inputs, outputs) = data.graph.host_features().shape[1], provenance["shape"]
        cure = "Use a graph with the same features and classes."
        require(
            inputs == trained_inputs, f"This network takes {trained_inputs} features, and the data has {inputs}. {cure}"
        )
        require(
            provenance.get("scales") == scales_checksum(data.problem),
            "Tables give features their own scales and categories, and this network was trained with others. "
            "Fit it on this data; a fit with --data.inductive true lets you add unlabelled nodes later.",
        )
        labels, names = data.test.labels, data.source.columns and data.columns
        fits = labels.shape[1:] in ((), (outputs,))
        same_names = names is None or names == provenance["columns"] or data.kind == "regression"
        require(fits and same_names, f"This network was trained on other classes. {cure}")
        if provenance["edges"] == edges_checksum(data.graph) or provenance["features"] == features_checksum(data.graph):
            trained_on = np.flatnonzero(np.unpackbits(provenance["trained_on"].cpu().numpy()))
            seen = np.isin(data.test.ids, trained_on).sum()
            require(not seen, f"This network trained on {seen:,} of this split's test nodes. Test it on its own split.")

    def can_load(self, other: type[GraphModel]) -> bool:
        return issubclass(other, TrainedModel)

    def load_state_dict(self, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        states = (self.state_dict(), state_dict)
        shapes = [{key: each[key].shape for key in each.keys() - {"network.output_columns"}} for each in states]
        require(shapes[0] == shapes[1], "The checkpoint's weights do not fit this network. Keep its layers and widths.")
        return super().load_state_dict(state_dict, *args, **kwargs)

    def configure_optimizers(self) -> Any:
        adam = partial(torch.optim.Adam, lr=self.lr, weight_decay=self.weight_decay, fused=self._fusable)
        try:
            optimizer = (self.optimizer or adam)(self.parameters())
            scheduler = self.lr_scheduler(optimizer) if self.lr_scheduler else None
        except (TypeError, ValueError) as error:
            raise GdynError(f"Cannot build the optimiser or its scheduler: {error}. Check their options.") from error
        if scheduler is None:
            return optimizer
        if not isinstance(scheduler, ReduceLROnPlateau):
            return {"optimizer": optimizer, "lr_scheduler": scheduler}
        monitor = getattr(scheduler, "monitor", "train/loss")
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "monitor": monitor}}

    @property
    def _fusable(self) -> bool:
        """Lightning cannot clip the gradients of a fused optimiser under mixed precision."""
        return not (self.trainer.gradient_clip_val and "mixed" in self.trainer.precision)

    def begin(self, resumed: State | None) -> None:
        require(
            self.stopping or self.trainer.max_epochs != -1 or self.trainer.max_steps != -1,
            "Without validation nodes or patience, nothing would end this fit. Give --trainer.max_epochs.",
        )
        val = self.data.val.to(self.placement)
        self._val = val if self.trains_with_graph else View(val.graph.without_edges(), val.rows)
        self._scorer = self.validation_scorer()
        self._losses: list[Tensor] = []
        if resumed:
            self.diverged = resumed["diverged"]
            torch.set_rng_state(resumed["random"].cpu())
            if self.device.type == "cuda" and resumed["cuda_random"] is not None:
                torch.cuda.set_rng_state(resumed["cuda_random"].cpu(), self.device)

    def training_state(self) -> State:
        cuda = torch.cuda.get_rng_state(self.device) if self.device.type == "cuda" else None
        return {"diverged": self.diverged, "random": torch.get_rng_state(), "cuda_random": cuda}

    def training_step(self, view: View) -> Tensor:
        view = view if self.trains_with_graph else view.alone()
        dtype = self.placement.dtype
        mean_loss = view.cache.get(
            "loss", lambda: self.criterion.bind(view.labels, self.task, dtype), (self.task, self.criterion)
        )
        loss = mean_loss(self.network.outputs(view).to(dtype))
        self._losses.append(loss.detach())
        return loss

    def on_train_epoch_end(self) -> None:
        loss, self._losses = sum(map(float, self._losses)) / len(self._losses), []
        value, checksum = math.nan, loss
        if len(self._val) and (self.current_epoch + 1) % (self.trainer.check_val_every_n_epoch or 1) == 0:
            self.network.eval()
            with self.trainer.precision_plugin.forward_context():
                scores = self._network_scores(self._val)
            self.network.train()
            value, checksum = float(self._scorer(scores[None])), loss + float(scores.sum())
        elif not all(weight.isfinite().all() for weight in self.parameters()):
            checksum = math.nan
        if math.isfinite(checksum):
            self.record([value], self._copy_of_weights, **{"train/loss": loss})
            self._step_on_plateau()
        else:
            self._stop_at_best()

    def _step_on_plateau(self) -> None:
        """Lightning would do this after the epoch's checkpoint is written, so a resumed fit would miss a step."""
        for config in self.trainer.lr_scheduler_configs:
            value = self.trainer.callback_metrics.get(config.monitor or "")
            if value is not None and value.isfinite():
                config.scheduler.step(value)  # type: ignore[arg-type]

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        if not isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step()

    def _copy_of_weights(self, step: int) -> Callable[[], State]:
        weights = {key: value.clone() for key, value in self.state_dict().items()}
        return lambda: weights

    def _stop_at_best(self) -> None:
        problem = f"The loss stopped being finite in epoch {self.progress.step + 1}"
        require(self.progress.best_step, f"{problem}. Lower the learning rate, or scale the features.")
        kept = self.kept()
        log.warning(f"{problem}; keeping epoch {kept.step}. Lower the learning rate, or scale the features.")
        self.load_state_dict(kept.state())
        self.held_step, self.diverged, self.trainer.should_stop = kept.step, True, True
