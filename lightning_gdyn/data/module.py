"""The base of every DataModule: from a source to one view per stage."""

from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import torch
from pytorch_lightning import LightningDataModule

from lightning_gdyn.data.batches import Batches
from lightning_gdyn.data.labels import CLASS_KINDS, canonical, guess_kind, labelled, make_task
from lightning_gdyn.data.perturbation import Perturbation
from lightning_gdyn.data.source import Source, TaskKind
from lightning_gdyn.data.splits import Split, split_by_fraction, split_per_class
from lightning_gdyn.errors import require
from lightning_gdyn.graph import Graph, View
from lightning_gdyn.settings import Configurable
from lightning_gdyn.tasks import Metric, Task


class GraphData(Configurable, LightningDataModule, ABC):
    """Hands each stage a view of the graph with that stage's labels only. A subclass implements `read`.

    Args:
        split: Which of the public splits; for a random split, its seed.
        train_fraction: Split at random, with this share of the labelled nodes for training. A source with no public
            split uses 0.8.
        val_fraction: The share for validation; by default half of what training leaves. The rest is test.
        train_per_class: Split at random, with this many training nodes from each class.
        val_per_class: Validation nodes from each class, with `train_per_class`. The rest is test.
        inductive: Training sees only the training nodes and the edges between them, validation adds the validation
            nodes, and test sees everything.
        features: `identity` replaces the features by one-hot vectors, held sparse.
        task: By default worked out from the labels.
        metric: By default accuracy for multiclass, ROC-AUC for binary and multilabel, RMSE for regression.
        perturbation: Edges to drop or add, and training labels to hide.
        batch_size: Train networks on shuffled batches of this many training nodes, not on all at once.
    """

    def __init__(
        self,
        split: int = 0,
        train_fraction: float | None = None,
        val_fraction: float | None = None,
        train_per_class: int | None = None,
        val_per_class: int = 30,
        inductive: bool = False,
        features: Literal["given", "identity"] = "given",
        task: TaskKind | None = None,
        metric: Metric | None = None,
        perturbation: Perturbation = Perturbation(),
        batch_size: int | None = None,
    ) -> None:
        super().__init__()
        require(split >= 0, f"split counts from 0, and is {split}.")
        require(train_per_class is None or train_fraction is None, "Split by fraction or per class, not both.")
        require(val_fraction is None or train_fraction is not None, "val_fraction needs train_fraction too.")
        require(features in ("given", "identity"), f"features must be given or identity, not {features}.")
        require(task in (None, *get_args(TaskKind)), f"task must be one of {', '.join(get_args(TaskKind))}.")
        require(batch_size is None or batch_size > 0, f"batch_size must be at least 1, not {batch_size}.")
        self.split, self.train_fraction, self.val_fraction = split, train_fraction, val_fraction
        self.train_per_class, self.val_per_class = train_per_class, val_per_class
        self.inductive, self.features, self.perturbation = inductive, features, perturbation
        self.requested_kind, self.metric, self.batch_size = task, metric, batch_size

    @abstractmethod
    def read(self) -> Source:
        """The graph, its labels and its public splits."""

    @property
    def title(self) -> str:
        """A name for run folders and reports."""
        return type(self).__name__

    @property
    def input_files(self) -> list[Path]:
        """The user's own files that `read` opens. No command writes over them."""
        return []

    @cached_property
    def source(self) -> Source:
        """What `read` gave. Assign another module's source to share its graph and all that is cached on it."""
        return self.read()

    @cached_property
    def nodes(self) -> Split:
        """The labelled nodes of each stage."""
        source, rng = self.source, np.random.default_rng(self.split)
        known = labelled(source.labels, self.requested_kind or source.kind)
        if self.train_per_class is not None:
            require(source.labels.size == len(known), "A split per class needs one class per node; split by fraction.")
            classes = canonical(source.labels, "multiclass")
            return split_per_class(np.flatnonzero(known), classes, self.train_per_class, self.val_per_class, rng)
        train, val = self.train_fraction, self.val_fraction
        if train is not None:
            return split_by_fraction(np.flatnonzero(known), train, (1 - train) / 2 if val is None else val, rng)
        if not source.splits:
            return self.default_split(np.flatnonzero(known), rng)
        require(
            self.split < len(source.splits),
            f"{self.title} has no split {self.split}: its public splits run from 0 to {len(source.splits) - 1}. "
            "For a random one, add --data.train_fraction or --data.train_per_class.",
        )
        return Split(*(part[known[part]] for part in source.splits[self.split]))

    def default_split(self, nodes: np.ndarray, rng: np.random.Generator) -> Split:
        """The split of the labelled `nodes` where there is no public one."""
        return split_by_fraction(nodes, 0.8, 0.1, rng)

    @cached_property
    def kind(self) -> TaskKind:
        # A graph that is all test nodes cannot be fitted, so its labels have nothing to leak into.
        seen = np.concatenate([self.nodes.train, self.nodes.val])
        labels = self.source.labels[seen if len(seen) else self.nodes.test]
        return self.requested_kind or self.source.kind or guess_kind(labels)

    @cached_property
    def labels(self) -> np.ndarray:
        """Every node's label, the test nodes' too. Models never read this: they get views."""
        return canonical(self.source.labels, self.kind)

    @cached_property
    def columns(self) -> list[str] | None:
        """The names of the classes, labels or quantities that a model scores, where the source knows them."""
        return self.source.columns

    @property
    def scales(self) -> int | None:
        """A checksum of what set the features' scales and categories; `None` if features are taken as they come."""
        return None

    @cached_property
    def task(self) -> Task:
        seen = self.labels[np.concatenate([self.nodes.train, self.nodes.val])]
        # Names of classes do not serve as names of columns, nor the other way round.
        names, own_kind = self.columns, self.source.kind or guess_kind(self.source.labels[self.train.ids])
        names = names if (own_kind in CLASS_KINDS) == (self.kind in CLASS_KINDS) else None
        return make_task(self.kind, self.train.labels.numpy(), seen, names, self.metric)

    @cached_property
    def graph(self) -> Graph:
        """The whole graph, unperturbed."""
        return self.source.one_hot_graph if self.features == "identity" else self.source.graph

    @cached_property
    def train(self) -> View:
        ids = self.perturbation.training_nodes(self.nodes.train)
        require(len(ids), "There are no labelled training nodes. Label some, or choose another split.")
        return self._view(self._training_graph(self.nodes.train), ids)

    @cached_property
    def val(self) -> View:
        return self._view(self._training_graph(np.union1d(self.nodes.train, self.nodes.val)), self.nodes.val)

    @cached_property
    def test(self) -> View:
        return self._view(self.everyone.graph, self.nodes.test)

    @cached_property
    def everyone(self) -> View:
        """Every node, with no labels, as `predict` sees them."""
        return View(self.perturbation.graph(self.graph, "inference"))

    def _training_graph(self, visible: np.ndarray) -> Graph:
        return self.perturbation.graph(self.graph.subgraph(visible) if self.inductive else self.graph, "training")

    def _view(self, graph: Graph, ids: np.ndarray) -> View:
        return View(graph, graph.positions(ids), torch.from_numpy(self.labels[ids]))

    def train_dataloader(self) -> Batches:
        return Batches(self.train, self.batch_size)

    def val_dataloader(self) -> Batches | list[Batches]:
        # While fitting, models validate by themselves: Lightning's loop would cost more than a small graph's epoch.
        return [] if self.trainer and self.trainer.state.fn == "fit" else Batches(self.val)

    def test_dataloader(self) -> Batches:
        return Batches(self.test)

    def predict_dataloader(self) -> Batches:
        return Batches(self.everyone)
