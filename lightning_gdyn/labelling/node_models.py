"""Labelling through scikit-learn's interface. A sample is a node's id, and the graph is a parameter."""

import logging
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.graph import Placement
from lightning_gdyn.labelling.explain import contributions
from lightning_gdyn.labelling.fitting import label_graph
from lightning_gdyn.labelling.model import Labelling
from lightning_gdyn.labelling.names import as_text, places, type_of, typed
from lightning_gdyn.labelling.options import NAMES, NOT_OPTIONS, LabelOptions, LabelSettings
from lightning_gdyn.labelling.reasons import TOP_REASONS, Explainer
from lightning_gdyn.labelling.samples import as_ids, holds_nodes, node_numbers, source_without_labels
from lightning_gdyn.runtime.devices import choose_device
from lightning_gdyn.runtime.isolation import isolated
from lightning_gdyn.settings import UNSAVED, importing_only
from lightning_gdyn.sources import Tables
from lightning_gdyn.sources.labels import renumbered
from lightning_gdyn.sources.tables.encode.targets import Targets
from lightning_gdyn.tasks.calibration import Predictions

log = logging.getLogger(__name__)


@dataclass(eq=False, repr=False)
class NodeModel(LabelOptions, BaseEstimator):
    """What `NodeClassifier` and `NodeRegressor` share. The other arguments are those of `label`.

    Args:
        edges: The edges, in any form that `label` takes.
        nodes: The table of nodes, if there is one. A column that holds the labels is not read as a feature.
        directed: Keep the edges' directions.
        table_options: Further options for `Tables`, such as `{"text": "title"}`.

    Attributes:
        labelling_: The fitted model.
        summary_: What `label` returns as `attrs`, such as the `expected` score.
    """

    edges: Any = None
    nodes: Any = None
    _: KW_ONLY
    directed: bool = False
    table_options: dict[str, Any] | None = None

    @isolated()
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit on the nodes with the ids `X`, of shape [m] or [m, 1], and their labels `y`. No other label is read."""
        require(y is not None, f"{type(self).__name__} requires y to be passed, but the target y is None. Give labels.")
        ids, values = as_ids(X), np.asarray(y)
        values = values[:, 0] if values.shape[1:] == (1,) else values
        require(
            values.shape[:1] == ids.shape,
            f"There are {len(ids):,} ids, and y has the shape {list(values.shape)}. Give each a label.",
        )
        require(not pd.isna(values).any(), "Some labels are missing. Give only the nodes that have one.")
        is_labelled = self._is_labelled(values)
        require(is_labelled.any(), "There are no labels to fit. Give some ids and a label for each.")
        values = values[is_labelled]
        targets = self._targets(values, y)
        tables, source = source_without_labels(self._tables(ids), ids[is_labelled], values, y)
        nodes = node_numbers(source, ids)[is_labelled]
        labels = np.full((len(source.labels), *values.shape[1:]), -1 if targets.labels.dtype.kind == "i" else np.nan)
        labels[nodes] = targets.labels
        require((labels[nodes] == targets.labels).all(), "A node is given twice, with two labels. Keep one of them.")
        assert source.encoder
        encoder = replace(source.encoder, class_type=type_of(values.ravel()))
        source = replace(source, labels=labels, kind=targets.kind, columns=targets.columns, splits=[], encoder=encoder)
        settings = LabelSettings(**{name: getattr(self, name) for name in NAMES})
        self.labelling_ = label_graph(tables, source, settings).labelling
        if len(targets.columns or ()) < self.labelling_.task.width:  # A ranking has a class for all the other nodes.
            self.classes_ = np.array(self.labelling_.task.columns, object)
        return self

    @property
    def summary_(self) -> dict[str, Any]:
        return self._labelling.notes["summary"]

    def table(self, top: int | None = None) -> pd.DataFrame:
        """What `label` returns: one row for every node of the graph, or one for each of its `top` likeliest labels."""
        table = self._labelling.table() if top is None else self._labelling.best_labels(top)
        table.attrs = dict(self.summary_)
        return table

    def predict_new(self, nodes: Any, edges: Any = None) -> pd.DataFrame:
        """`label`'s columns for nodes that were not in the graph. Nothing is refitted, and nothing is kept of them.

        Args:
            nodes: Their rows, with the columns that the model reads: a frame, a file or a list of dicts.
            edges: Their edges to known nodes and to each other, in the same forms or as pairs of ids.
        """
        return self._labelling.predict_new(nodes, edges)

    @isolated()
    @importing_only()
    def explain(self, node: str | int, label: str | int | None = None) -> pd.DataFrame:
        """The labelled nodes behind a node's prediction, with its `reasons` and `members` in `attrs`."""
        model = self._labelling
        return contributions(model.fitted(lambda: self._tables(model.ids)), model, node, label)

    @isolated()
    @importing_only()
    def reasons(self, ids: ArrayLike, label: str | int | None = None, top: int = TOP_REASONS) -> pd.DataFrame:
        """The `top` things that raised or lowered each node's score for `label`, by default its predicted class."""
        explainer = self._explainer
        return explainer.table(explainer.of_known(as_ids(np.atleast_1d(np.asarray(ids, object))), label), top)

    @isolated()
    @importing_only()
    def reasons_new(
        self, nodes: Any, edges: Any = None, label: str | int | None = None, top: int = TOP_REASONS
    ) -> pd.DataFrame:
        """The same for new nodes, which are given as to `predict_new`."""
        explainer = self._explainer
        return explainer.table(explainer.of_new(nodes, edges, label), top)

    def save(self, default_root_dir: str | PathLike = "runs") -> Path:
        """Write a new run folder, which `load` opens, and return its path."""
        return self._labelling.save(default_root_dir, "model")

    def _is_labelled(self, values: np.ndarray) -> np.ndarray:
        return np.ones(len(values), bool)

    def _targets(self, values: np.ndarray, y: Any) -> Targets:
        raise NotImplementedError

    @property
    def _labelling(self) -> Labelling:
        check_is_fitted(self, "labelling_")
        return self.labelling_

    @property
    def _explainer(self) -> Explainer:
        model = self._labelling
        return Explainer.of(model, model.predictor(lambda: self._tables(model.ids)))

    def _tables(self, ids: Any) -> Tables:
        """Where nothing lists the nodes, these `ids` and the ends of the edges are the nodes."""
        options = self.table_options or {}
        misplaced = {*NOT_OPTIONS, "task", "metric", "directed"}.intersection(options)
        require(not misplaced, f"table_options are for reading the tables; drop {', '.join(sorted(misplaced))}.")
        is_lost = isinstance(self.edges, str) and UNSAVED.match(self.edges)
        require(not is_lost, "This model was fitted on objects in memory. Give them again with set_params.")
        nodes = self.nodes
        if nodes is None and not holds_nodes(self.edges):
            nodes = pd.DataFrame({"id": typed(as_text(ids), type_of(np.asarray(ids)))})
        return Tables(self.edges, nodes, directed=self.directed, metric=self.metric, **options)

    def _predictions(self, ids: ArrayLike) -> Predictions:
        """Those of the table: a given label stands."""
        model = self._labelling
        ids, given = as_ids(ids), model.given
        nodes = places(model.ids, model.encoder.id_type, ids)
        scores = model.scores.at(nodes)
        if (is_new := nodes < 0).any():
            first = f"There is no node {str(ids[is_new][0])!r} in the graph"
            if model.encoder.features:
                raise GdynError(f"{first}. Give ids such as {model.ids[0]!r}; predict_new takes new nodes' columns.")
            log.warning(f"{first}. Such nodes, {is_new.sum():,} in all, are predicted as having no edges.")
            scores.values[is_new], scores.unreached[is_new] = model.isolated_scores()
        found = model.calibration.shown(scores)
        labels = renumbered(given.labels, given.names, model.task)
        is_scored = labels < model.task.width if labels.ndim == 1 else slice(None)
        known, labels = given.nodes[is_scored], labels[is_scored]
        rows = np.flatnonzero(np.isin(nodes, known))
        found.labels[rows] = labels = labels[np.searchsorted(known, nodes[rows])]
        found.details[rows] = labels if labels.ndim == 2 else labels[:, None] == np.arange(model.task.width)
        return found


class NodeClassifier(ClassifierMixin, NodeModel):
    """Predicts a class for each node, or several labels if `y` is a matrix of 0 and 1.

    Attributes:
        classes_: The classes, in the order of the columns of `predict_proba`.
    """

    classes_: np.ndarray

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class [k] of each of the nodes with the ids `X`, or its labels as 0 and 1, [k, c]."""
        labels = self._predictions(X).labels
        return self.classes_[labels] if labels.ndim == 1 else labels.astype(int)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The calibrated probability of each class or label, [k, c]."""
        return self._predictions(X).details

    def _is_labelled(self, values: np.ndarray) -> np.ndarray:
        """−1 marks a node without a label, as in scikit-learn's semi-supervised estimators."""
        if (self.table_options or {}).get("missing") in ("none", ["none"]):
            return super()._is_labelled(values)
        return (values.astype(object) != -1).reshape(len(values), -1 if len(values) else 1).any(1)

    def _targets(self, values: np.ndarray, y: Any) -> Targets:
        if values.ndim == 2:
            require(np.isin(values, (0, 1)).all(), "Several labels per node must be a matrix of 0 and 1.")
            self.classes_ = np.arange(values.shape[1])
            return Targets(values.astype(np.float32), "multilabel", as_text(getattr(y, "columns", self.classes_)))
        require(values.dtype.kind != "f" or not (values % 1).any(), "These labels are fractions. Use NodeRegressor.")
        self.classes_, numbers = np.unique(values, return_inverse=True)
        return Targets(numbers, "binary" if len(self.classes_) <= 2 else "multiclass", as_text(self.classes_))


class NodeRegressor(RegressorMixin, NodeModel):
    """Predicts a quantity for each node. Its `table` has an interval for each."""

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The quantity [k] of each of the nodes with the ids `X`."""
        return self._predictions(X).labels[:, 0]

    def _targets(self, values: np.ndarray, y: Any) -> Targets:
        numbers = pd.to_numeric(values.ravel(), errors="coerce").astype(np.float64)
        require(values.ndim == 1 and np.isfinite(numbers).all(), "NodeRegressor needs one finite number per node.")
        return Targets(numbers, "regression", [str(getattr(y, "name", None) or "y")])


def load(
    run: str | PathLike, accelerator: Literal["auto", "cpu", "cuda"] = "cpu", allow_imports: Sequence[str] | str = ()
) -> NodeClassifier | NodeRegressor:
    """The fitted model in a labelling's run folder or checkpoint. It needs none of the original tables.

    `accelerator` is where it scores new nodes. For a few at a time, the CPU is the quickest. A plugin that
    the run names must be imported already, or have its module in `allow_imports`.
    """
    with importing_only(allow_imports):
        labelling = Labelling.open(run)
        labelling.placement = Placement(choose_device(accelerator))
        labelling.prepare()
    task = labelling.task
    options = {name: value for name, value in vars(labelling.encoder.options).items() if value not in (None, [])}
    options = {name: value for name, value in options.items() if name not in ("task", "version", "suggesting")}
    settings = labelling.notes["settings"] | {"metric": task.metric, "directed": options.pop("directed")}
    model = (NodeRegressor if task.kind == "regression" else NodeClassifier)(
        **labelling.files | settings, table_options=options
    )
    model.labelling_ = labelling
    if isinstance(model, NodeClassifier):
        model.classes_ = np.array(labelling.notes.get("classes") or typed(task.columns, labelling.class_type))
    return model
