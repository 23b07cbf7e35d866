"""The base of every DataModule."""

from numbers import Integral
from typing import Any

import torch
import torchmetrics
from pytorch_lightning import LightningDataModule
from torch import Tensor

from lightning_gdyn.data.batches import Batches
from lightning_gdyn.errors import require
from lightning_gdyn.graph import Placement, View
from lightning_gdyn.graph.sampling import EVERY
from lightning_gdyn.runtime.processes import ProcessGroup
from lightning_gdyn.settings import cache_key
from lightning_gdyn.sources import Dataset, Problem, Source
from lightning_gdyn.tasks import Metric, Task
from lightning_gdyn.tasks.metric_names import as_metric


class GraphData(Dataset, LightningDataModule):
    """Hands each of Lightning's stages its view of a `Problem`. A subclass implements `read`.

    Args:
        batch_size: Train networks on shuffled batches of this many training nodes, not on all at once.
        metric: What steps are chosen by: one of ours, or of torchmetrics. By default accuracy for multiclass, ROC-AUC
            for binary and multilabel, and RMSE for regression.
        metrics: More metrics to log and to report.
        neighbors: Train networks, and predict, from at most this many drawn neighbours of each node, hop by hop, such
            as `[15, 10]`. −1 takes them all, and the last number serves any further hops.
    """

    def __init__(
        self,
        batch_size: int | None = None,
        metric: Metric | torchmetrics.Metric | None = None,
        metrics: list[Metric | torchmetrics.Metric] | None = None,
        neighbors: list[int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(metric=as_metric(metric), **kwargs)
        listed = metrics.values() if isinstance(metrics, torchmetrics.MetricCollection) else metrics or []
        self.metrics: list[Any] = [as_metric(each) for each in listed]
        if self.metrics and "metrics" in self.init_args:
            self.init_args["metrics"] = self.metrics  # A config can hold this form.
        require(batch_size is None or batch_size > 0, f"batch_size must be at least 1, not {batch_size}.")
        require(
            neighbors is None or _are_counts(neighbors),
            f"neighbors must list a number from 1 up, or -1 for all, for each hop, such as [15, 10]; not {neighbors}.",
        )
        self.batch_size, self.neighbors = batch_size, neighbors and [int(count) for count in neighbors]

    def __setattr__(self, name: str, value: Any) -> None:
        """Lightning's `BatchSizeFinder` assigns to `batch_size`. Nothing that is kept depends on it."""
        if name == "batch_size" and name in vars(self):
            vars(self)[name] = value
            self.init_args = self.init_args | ({name: value} if name in self.init_args else {})
        else:
            super().__setattr__(name, value)

    def other_metrics(self, task: Task, stage: str, scores: Tensor, labels: Tensor) -> dict[str, float]:
        """The `metrics` of some scores, by their logged names. A second metric of the same name gets `_2`."""
        names, values = [task.metric.name], {}
        for metric in self.metrics:
            name = metric.name
            if cache_key(metric) != cache_key(task.metric):
                names.append(name)
                name += f"_{names.count(name)}" if names.count(name) > 1 else ""
            values[f"{stage}/{name}"] = task.with_settings(metric=metric).score(scores, labels)
        return values

    def setup(self, stage: str) -> None:
        """Lightning sets callbacks up between the data and the model, and some of them need the model's weights."""
        if build := getattr(self.trainer and self.trainer.lightning_module, "setup_before_callbacks", None):
            build(stage)

    def transfer_batch_to_device(self, batch: View, device: torch.device, dataloader_idx: int) -> View:
        model: Any = self.trainer and self.trainer.lightning_module
        with torch.inference_mode(False):  # The view is kept, and what that mode made would break later training.
            return batch.to(getattr(model, "placement", Placement(device)))

    def train_dataloader(self) -> Batches:
        group = getattr(self.trainer and self.trainer.lightning_module, "group", ProcessGroup())
        return Batches(
            self.train, self.batch_size, self.neighbors, group if group.split == "batches" else ProcessGroup()
        )

    def val_dataloader(self) -> Batches:
        return Batches(self.val)

    def test_dataloader(self) -> Batches:
        return Batches(self.test)

    def predict_dataloader(self) -> Batches:
        return Batches(self.everyone)


class FromProblem(GraphData):
    """A `Problem` that was made in Python, such as one fold of another.

    Args:
        given: The problem.
    """

    def __init__(self, given: Problem) -> None:
        super().__init__()
        self.given = given

    @property
    def title(self) -> str:
        return "graph"

    @property
    def problem(self) -> Problem:
        return self.given

    def read(self) -> Source:
        return self.given.source


def _are_counts(neighbors: Any) -> bool:
    listed = neighbors if isinstance(neighbors, list | tuple) else []
    return bool(listed) and all(isinstance(count, Integral) and (count == EVERY or int(count) > 0) for count in listed)
