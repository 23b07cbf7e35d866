"""What a model is fitted on."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Graph, Placement, View
from lightning_gdyn.runtime.cache import Cache
from lightning_gdyn.sources.labels import standardization
from lightning_gdyn.sources.perturbation import Perturbation
from lightning_gdyn.sources.source import Source
from lightning_gdyn.sources.splits import Split
from lightning_gdyn.tasks import Regression, Task


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """A graph, a task and a split. Each stage gets a view that holds its own labels and no others.

    Get one as `Planetoid("Cora").problem`. The `with_…` methods and `to` give another problem, which shares the
    loaded graph and every matrix that has been built from it.

    Attributes:
        source: The data as it was read, with the nodes' ids and the meaning of the features.
        graph: The whole graph, unperturbed, on the CPU.
        task: How labels are encoded and predictions are scored.
        labels: Every node's label, the test nodes' too: class numbers [n] with −1 for unknown, or values [n, c] with
            NaN for unknown. Models never read this, only the views.
        split: The labelled nodes of each stage.
        inductive: Whether training sees only the training nodes, and validation only those and its own.
        perturbation: The edges to drop or add, and the training labels to hide.
        placement: The device and precision of the views.
        earlier: For a graph that has grown since a fit, the nodes that it had then. Training sees only those.
    """

    source: Source
    graph: Graph
    task: Task
    labels: np.ndarray
    split: Split
    inductive: bool = False
    perturbation: Perturbation = Perturbation()  # noqa: RUF009
    placement: Placement = Placement()  # noqa: RUF009
    earlier: np.ndarray | None = None
    _host_views: Cache = field(default_factory=Cache, init=False)
    _moved: Cache = field(default_factory=Cache, init=False)

    @classmethod
    def of_labels(
        cls, graph: Graph, task: Task, split: Split, labels: np.ndarray, ids: np.ndarray | None = None
    ) -> Problem:
        """A whole `graph`, where it is placed, with the `labels` of the split's nodes in their order and no others."""
        everyone = np.full((graph.num_nodes, *labels.shape[1:]), -1 if labels.ndim == 1 else np.nan, labels.dtype)
        everyone[np.concatenate(split)] = labels
        source = Source(graph.edges, everyone, graph.load_features, ids=ids, feature_blocks=graph.blocks)
        return cls(source, graph.origin, task, everyone, split).to(graph.placement)

    def with_split(self, split: Split) -> Problem:
        """The same graph and classes under another split. Quantities are standardised by the new training nodes."""
        task = self.task
        if isinstance(task, Regression):
            task = task.with_settings(**standardization(self.labels[self.perturbation.training_nodes(split.train)]))
        return replace(self, split=split, task=task)

    def with_graph(self, graph: Graph) -> Problem:
        """The same nodes and labels with other edges or features."""
        return replace(self, graph=graph)

    def with_task(self, task: Task) -> Problem:
        """The same labels under another metric or encoding."""
        return replace(self, task=task)

    def to(self, placement: Placement) -> Problem:
        """The same problem with its views on a device."""

        def move() -> Problem:
            moved = replace(self, placement=placement)
            vars(moved)["_host_views"] = self._host_views
            return moved

        return self if placement == self.placement else self._moved.get(placement, move)

    @cached_property
    def train(self) -> View:
        ids = self.perturbation.training_nodes(self.split.train)
        require(len(ids), "There are no labelled training nodes. Label some, or choose another split.")
        return self._view("train", self._training_graph("train", self.split.train), ids)

    @cached_property
    def val(self) -> View:
        return self._view("val", self._training_graph("val", np.concatenate(self.split[:2])), self.split.val)

    @cached_property
    def test(self) -> View:
        return self._view("test", self.everyone.graph.origin, self.split.test)

    @cached_property
    def everyone(self) -> View:
        """Every node, with no labels, as a prediction sees them."""
        return View(self.perturbation.graph(self.graph, "inference").to(self.placement))

    @cached_property
    def targets(self) -> torch.Tensor:
        """The training labels as a model fits them: [m, c], with NaN where unknown."""
        return self.task.encode(self.train.labels, self.placement.dtype)

    @property
    def ids(self) -> np.ndarray:
        """Each node's name, or else its number."""
        return np.arange(self.graph.num_nodes) if self.source.ids is None else self.source.ids

    @property
    def weight_unit(self) -> float:
        """What the source's edge weights were divided by, to give those of the graph."""
        return (self.source.edges.median_weight or 1.0) / (self.graph.edges.median_weight or 1.0)

    def _training_graph(self, stage: str, visible: np.ndarray) -> Graph:
        graph = self.graph
        if self.earlier is not None and not self.inductive:
            stage, visible = "earlier", self.earlier
        if self.inductive or self.earlier is not None:
            graph = graph.cache.get(("subgraph", stage), lambda: graph.subgraph(np.sort(visible)), visible.tobytes())
        return self.perturbation.graph(graph, "training")

    def _view(self, stage: str, graph: Graph, ids: np.ndarray) -> View:
        view = self._host_views.get(
            stage, lambda: View(graph, graph.positions(ids), torch.from_numpy(self.labels[ids]))
        )
        return view.to(self.placement)
