"""The base of every data set: settings that say how a source becomes a problem."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, get_args

import numpy as np

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Graph, View
from lightning_gdyn.settings import Configurable
from lightning_gdyn.sources.labels import CLASS_KINDS, canonical, guess_kind, labelled, make_task
from lightning_gdyn.sources.perturbation import Perturbation
from lightning_gdyn.sources.problem import Problem
from lightning_gdyn.sources.pyg_export import to_pyg
from lightning_gdyn.sources.source import Source
from lightning_gdyn.sources.splits import Split, split_by_fraction, split_per_class
from lightning_gdyn.tasks import Metric, Task, TorchMetric
from lightning_gdyn.tasks.metric_names import as_metric
from lightning_gdyn.tasks.task import TaskKind


class Dataset(Configurable, ABC):
    """Reads a graph, splits its labels and works out the task, which gives `problem`. A subclass implements `read`.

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
        metric: A metric or its name. By default accuracy for multiclass, ROC-AUC for binary and multilabel, and RMSE
            for regression.
        perturbation: Edges to drop or add, and training labels to hide.
        weight_unit: The edge weight that counts as 1, which is the weight of a self-loop. By default it is the median
            weight, so the unit that weights were measured in does not matter.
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
        metric: Metric | str | None = None,
        perturbation: Perturbation = Perturbation(),
        weight_unit: float | None = None,
    ) -> None:
        super().__init__()
        require(split >= 0, f"split counts from 0, and is {split}.")
        require(train_per_class is None or train_fraction is None, "Split by fraction or per class, not both.")
        require(val_fraction is None or train_fraction is not None, "val_fraction needs train_fraction too.")
        require(features in ("given", "identity"), f"features must be given or identity, not {features}.")
        require(task in (None, *get_args(TaskKind)), f"task must be one of {', '.join(get_args(TaskKind))}.")
        require(weight_unit is None or 0 < weight_unit < math.inf, f"weight_unit must be positive, not {weight_unit}.")
        self.split, self.train_fraction, self.val_fraction = split, train_fraction, val_fraction
        self.train_per_class, self.val_per_class = train_per_class, val_per_class
        self.inductive, self.features, self.perturbation = inductive, features, perturbation
        self.requested_kind, self.metric, self.weight_unit = task, as_metric(metric), weight_unit
        if isinstance(self.metric, TorchMetric) and "metric" in self.init_args:
            self.init_args["metric"] = self.metric  # A config can hold this form.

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
        """What `read` gave."""
        return self.read()

    def with_source(self, source: Source) -> Self:
        """The same settings on a source that has been read, whose graph and matrices are then shared."""
        other = self.with_settings()
        vars(other)["source"] = source
        return other

    @cached_property
    def problem(self) -> Problem:
        graph, unit = self._graph(), self.weight_unit
        if self.inductive and graph.edges.weighted and not unit:  # Nothing of the other nodes may reach training.
            unit = graph.edges.among(self.nodes.train).median_weight
        graph = graph.in_unit(unit)
        return Problem(self.source, graph, self._task(), self.labels, self.nodes, self.inductive, self.perturbation)

    def to_pyg(self, directed: bool = False, sparse: bool = False) -> Any:
        """This data as a PyG `Data`, with the split as masks.

        Args:
            directed: List edges as they were read, and not each in both directions.
            sparse: Give sparse features as a CSR tensor, and not dense.
        """
        return to_pyg(self.problem, directed, sparse)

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

    def _task(self) -> Task:
        train = self.perturbation.training_nodes(self.nodes.train)
        seen = self.labels[np.concatenate([self.nodes.train, self.nodes.val])]
        # Names of classes do not serve as names of columns, nor the other way round.
        names, own_kind = self.columns, self.source.kind or guess_kind(self.source.labels[train])
        names = names if (own_kind in CLASS_KINDS) == (self.kind in CLASS_KINDS) else None
        return make_task(self.kind, self.labels[train], seen, names, self.metric)

    def _graph(self) -> Graph:
        return self.source.one_hot_graph if self.features == "identity" else self.source.graph

    # The problem's parts, for short.

    @property
    def task(self) -> Task:
        return self.problem.task

    @property
    def graph(self) -> Graph:
        return self.problem.graph

    @property
    def train(self) -> View:
        return self.problem.train

    @property
    def val(self) -> View:
        return self.problem.val

    @property
    def test(self) -> View:
        return self.problem.test

    @property
    def everyone(self) -> View:
        return self.problem.everyone
