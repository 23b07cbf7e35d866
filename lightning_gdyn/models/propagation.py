"""What the two models without parameters share."""

import logging
import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, Literal

import torch
from torch import Tensor

from lightning_gdyn.data import GraphData
from lightning_gdyn.errors import require
from lightning_gdyn.graph import Graph, View
from lightning_gdyn.graph.sparse import BAG_MIN_COLUMNS
from lightning_gdyn.models.base import GraphModel, Snapshot, State
from lightning_gdyn.propagation import Patience
from lightning_gdyn.runtime.memory import total_bytes
from lightning_gdyn.sources.fingerprint import directions_checksum, edges_checksum, features_checksum, training_checksum

log = logging.getLogger(__name__)

MAX_STEPS = 1_000_000


class PropagationModel(GraphModel):
    """A model that spreads the training labels of one graph. One of Lightning's steps is a block of its own.

    Args:
        steps: Run exactly this many steps. By default validation decides when to stop.
        keep: End with the step that is `best` on validation (the last among equals), or with the `last`.

    Attributes:
        unreached: A mask [n] of the nodes that no label reached in the graph that was last scored.
    """

    resumable_changes = ("steps", "keep")
    every_step_until = 200
    patience: Patience

    def __init__(self, steps: int | None = None, keep: Literal["best", "last"] = "best") -> None:
        super().__init__()
        require(steps is None or steps >= 1, f"steps must be at least 1, not {steps}.")
        require(keep in ("best", "last"), f"keep must be best or last, not {keep}.")
        self.steps, self.keep = steps, keep
        self.ended = False
        self.unreached: Tensor | None = None
        self._state: Callable[[], State] = dict

    @property
    def stopping(self) -> Patience | None:
        return self.patience if self.steps is None else None

    @property
    def last_step(self) -> int:
        return self.steps or MAX_STEPS

    @property
    def finished(self) -> bool:
        return self.diverged or self.ended or self.progress.step >= self.last_step or super().finished

    def prepare(self) -> None:
        self.ended = False

    def split(self, data: GraphData, requested: Any) -> Literal["rows", "columns"]:
        # Its gradient scaler fails on the loss that `training_step` must give there.
        require(self.trainer.precision != "16-mixed", f"{type(self).__name__} has no use for 16-mixed. Drop it.")
        devices, width, graph = self.trainer.world_size, data.task.width, data.graph
        # Three copies of A, and three of this device's columns of F.
        needed = 24 * graph.edges.undirected.nnz + 12 * graph.num_nodes * width / devices
        fits = needed < total_bytes(self.trainer.strategy.root_device) / 4
        return requested or ("columns" if fits and width >= BAG_MIN_COLUMNS * devices else "rows")

    def begin(self, resumed: State | None) -> None:
        require(
            self.steps or len(self.data.val),
            "There are no validation nodes to decide when to stop. Hold some out, or give --model.steps.",
        )
        require(
            self.progress.step <= self.last_step,
            f"This fit is already at step {self.progress.step}. Raise --model.steps, or start a new fit.",
        )
        self._scorer = self.validation_scorer()

    def scores(self, view: View) -> Tensor:
        with torch.autocast(self.device.type, enabled=False):  # Mixed precision is for networks.
            return super().scores(view)

    def training_view(self) -> tuple[View, Tensor]:
        """The training view on the model's device, and its targets [m, c]."""
        train = self.data.train.to(self.placement)
        return train, self.task.encode(train.labels, self.placement.dtype)

    def prior(self, targets: Tensor) -> Tensor:
        """The scores [c] of a node that no label reaches: the training mean, whose top class is the majority."""
        return targets.nanmean(0).nan_to_num(0)

    def report_unreached(self, graph: Graph, unreached: Tensor) -> None:
        self.unreached = unreached
        if graph.edges is self.data.everyone.graph.edges and (count := int(unreached.sum())):
            fallback = "majority" if self.task.kind in ("multiclass", "binary") else "mean"
            log.warning(f"No label reaches {count:,} of {len(unreached):,} nodes; they get the training {fallback}.")

    def record(self, values: Any, state_at: Callable[[int], Callable[[], State]], **extra: float) -> None:
        state_at = cache(lambda step, given=state_at: cache(given(step)))
        super().record(values, state_at, **extra)
        self._state = state_at(self.held_step)

    def kept(self) -> Snapshot:
        return Snapshot(self.held_step, self._state) if self.keep == "last" and not self.diverged else super().kept()

    def fitted_validation_score(self) -> float | None:
        score = self.progress.best_score if self.held_step == self.progress.best_step else self.progress.score
        return self.task.metric.sign * score if math.isfinite(score) else None

    def remember(self, data: GraphData) -> State:
        directed = data.val.graph.edges.directions_used or data.train.graph.edges.directions_used
        return super().remember(data) | ({"directions": directions_checksum(data.graph)} if directed else {})

    def check(self, data: GraphData, provenance: State) -> None:
        name, cure = type(self).__name__, "Use the data that it was fitted on, or fit again."
        same_graph = provenance["edges"] == edges_checksum(data.graph)
        same_graph &= "directions" not in provenance or provenance["directions"] == directions_checksum(data.graph)
        require(same_graph, f"This {name} was fitted on another graph, and holds for that graph only. {cure}")
        require(
            provenance["training"] == training_checksum(data.problem),
            f"This {name} was fitted on another split, or with other training labels or edges. {cure}",
        )
        same_features = provenance["features"] is None or provenance["features"] == features_checksum(data.graph)
        require(same_features, f"This {name} was fitted with other features. {cure}")

    def state_dict(self, *args: Any, **kwargs: Any) -> State:  # type: ignore[override]
        return self._state()

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> None:
        self._state = lambda: dict(state_dict)

    def configure_optimizers(self) -> None:
        return None

    def training_step(self, view: View) -> Tensor | None:
        if not self.finished:
            with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
                self.advance()
        # On several devices Lightning insists on a loss.
        return torch.zeros((), device=self.device, requires_grad=True) if self.group.size > 1 else None

    @abstractmethod
    def advance(self) -> None:
        """Take a block of steps and `record` them."""
