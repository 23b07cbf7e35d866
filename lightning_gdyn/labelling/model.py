"""All that makes a labelling's answer. It needs none of the tables."""

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
import yaml
from lightning_utilities.core.apply_func import apply_to_collection
from torch import Tensor

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.estimators import Fitted, FittedBlend, HeldOut, KernelBlend, Predictor
from lightning_gdyn.estimators.fitted import NewScores, State
from lightning_gdyn.estimators.node_record import recorded_ids
from lightning_gdyn.graph import Placement
from lightning_gdyn.graph.graph import stacked
from lightning_gdyn.graph.growth import Growth, differing_nodes
from lightning_gdyn.labelling.names import position, typed
from lightning_gdyn.labelling.tables import (
    GivenLabels,
    contradiction_table,
    long_table,
    prediction_table,
    ranking_table,
)
from lightning_gdyn.runtime.cache import Cache
from lightning_gdyn.runtime.folders import new_run_folder
from lightning_gdyn.runtime.isolation import full_precision
from lightning_gdyn.runtime.output import write_table, write_text
from lightning_gdyn.settings import UNSAVED, build
from lightning_gdyn.sources import Problem, Source, Tables
from lightning_gdyn.sources.labels import CLASS_KINDS
from lightning_gdyn.sources.tables.encoder import Encoder
from lightning_gdyn.stored.checkpoint import (
    checkpoint_in,
    checkpoint_of,
    holds_its_graph,
    open_checkpoint,
    read_checkpoint,
    write_checkpoint,
)
from lightning_gdyn.stored.migration import stamped
from lightning_gdyn.tasks import Task
from lightning_gdyn.tasks.calibration import CALIBRATIONS, Calibration, Ranking, Scores

log = logging.getLogger(__name__)


class Arrivals(NamedTuple):
    """k new nodes: their `ids` [k], their `growth` of the graph, the places of those `asked` for, and `kinds` [k]."""

    ids: np.ndarray
    growth: Growth
    asked: np.ndarray
    kinds: np.ndarray


@dataclass(eq=False, repr=False)
class Labelling:
    """A fitted blend and what turns its scores into a table. Every command and class answers through this one.

    It alone in this folder knows how a labelling's checkpoint is laid out, and how the blend scores new nodes.

    Attributes:
        blend: The blend's checkpoint, with the nodes' ids and the tables' encoder in its provenance.
        given: The labels that the user gave.
        held_out: Those that the calibration was learnt from, with their held-out scores.
        unreached: A mask [n] of the nodes that no label reaches.
        calibration: Turns scores into probabilities or intervals, and decides by them.
        notes: The `summary` of the run and the `settings` that it was given, as plain data.
        placement: Where new nodes are scored.
        kinds: The number of each node's kind [n], if there are several.
    """

    blend: State
    given: GivenLabels
    held_out: HeldOut
    unreached: np.ndarray
    calibration: Calibration
    notes: State
    placement: Placement = Placement()  # noqa: RUF009
    kinds: np.ndarray | None = None

    @classmethod
    def of(
        cls, fitted: FittedBlend, tables: Tables, given: GivenLabels, held_out: HeldOut, calibration: Calibration
    ) -> Self:
        assert fitted.unreached is not None
        stored = (
            tables if len(fitted.problem.split.test) else tables.with_settings(train_fraction=1.0, val_fraction=0.0)
        )
        model = cls(checkpoint_of(fitted, stored), given, held_out, fitted.unreached.numpy(force=True), calibration, {})
        model.kinds = fitted.problem.source.kinds
        if fitted.problem.placement == model.placement:  # It has its messages, and members that no state can hold.
            model._predictor = fitted.predictor
        return model

    @classmethod
    def open(cls, run: str | PathLike) -> Self:
        return cls.from_checkpoint(read_checkpoint(checkpoint_in(run)))

    @staticmethod
    def is_in(checkpoint: State) -> bool:
        return "labelling" in checkpoint["gdyn"]

    @classmethod
    def from_checkpoint(cls, checkpoint: State) -> Self:
        require(
            cls.is_in(checkpoint),
            "This checkpoint was written by gdyn fit or by version 0.1.0, and holds no calibration. Use it with "
            "gdyn predict or evaluate, or run gdyn label again.",
        )
        saved = apply_to_collection(checkpoint["gdyn"]["labelling"], Tensor, Tensor.numpy)
        held_out = HeldOut(**saved["held_out"] | {"scores": torch.from_numpy(saved["held_out"]["scores"])})
        calibration = CALIBRATIONS[saved["kind"]](**saved["calibration"])
        parts = GivenLabels(**saved["given"]), held_out, saved["unreached"], calibration, saved["notes"]
        return cls(checkpoint, *parts, kinds=saved.get("kinds"))

    def checkpoint(self) -> State:
        """The blend's checkpoint with the rest under `labelling`, as tensors and plain values."""
        own = {
            "given": self.given._asdict(),
            "held_out": self.held_out._asdict(),
            "unreached": self.unreached,
            "kind": "ranking" if isinstance(self.calibration, Ranking) else self.task.kind,
            "calibration": self.calibration.state(),
            "notes": self.notes,
            "kinds": self.kinds,
        }
        own = apply_to_collection(own, np.ndarray, torch.tensor)
        return self.blend | {"gdyn": self.blend["gdyn"] | {"labelling": own}}

    def save(self, root: str | PathLike, title: str) -> Path:
        """Write `root/label-TITLE-N`: the model, its scores, the labels in doubt, and the options that repeat it."""
        folder = new_run_folder(root, f"label-{title}")
        write_checkpoint(self.checkpoint(), folder / "checkpoints" / "best.ckpt")
        write_text(folder / "label.json", json.dumps(self.notes["summary"] | {"folder": str(folder)}, indent=2) + "\n")
        write_table(self.contradicted(), folder / "contradicted.csv")
        for name, config in {"config": self.blend["gdyn"]["config"], "label": self.notes.get("options")}.items():
            if config:
                write_text(folder / f"{name}.yaml", yaml.safe_dump(stamped(config), sort_keys=False))
        return folder

    def fitted(self, tables: Callable[[], Tables]) -> Fitted:
        """The blend on its graph again, where it can explain. Only a model that was saved without it reads `tables`."""
        return (
            self._on_own_graph
            if holds_its_graph(self.checkpoint())
            else open_checkpoint(self.checkpoint(), dataset=tables())
        )

    def predictor(self, tables: Callable[[], Tables]) -> Predictor:
        """What scores its nodes, with its graph. Only a model that was saved without that reads `tables`."""
        if holds_its_graph(self.checkpoint()):
            return self._predictor
        fitted = self.fitted(tables)
        assert isinstance(fitted, FittedBlend)
        return fitted.predictor

    @cached_property
    def _on_own_graph(self) -> Fitted:
        fitted = open_checkpoint(self.checkpoint())
        if isinstance(fitted, FittedBlend) and fitted.problem.placement == self.placement:
            fitted.predictor = self._predictor
        return fitted

    def refit(self, blend: KernelBlend, problem: Problem) -> FittedBlend:
        """Its members, steps and weights, fitted to a problem with more nodes or labels."""
        return blend.refit(problem, self.blend["state_dict"])

    def __getstate__(self) -> State:
        return {name: vars(self)[name] for name in self.__dataclass_fields__}

    @cached_property
    def cache(self) -> Cache:
        """For what others derive from it. It is not saved."""
        return Cache()

    @cached_property
    def task(self) -> Task:
        return build(self.blend["gdyn"]["task"], Task)

    @property
    def files(self) -> dict[str, Any]:
        """The paths of the `edges` and the `nodes`. Edges that were in memory leave a placeholder, and nodes `None`."""
        stored = self.blend["gdyn"]["config"]["data"]["init_args"]
        return {"edges": stored["edges"], "nodes": None if UNSAVED.search(repr(stored["nodes"])) else stored["nodes"]}

    @property
    def train(self) -> np.ndarray:
        """The nodes whose labels it was fitted on."""
        return self._record["train"].numpy()

    @cached_property
    def predicted(self) -> np.ndarray:
        """A mask [n] of the nodes of the kind that has labels."""
        return (
            np.ones(len(self.unreached), bool)
            if self.kinds is None
            else np.isin(self.kinds, self.kinds[self.given.nodes])
        )

    @cached_property
    def unlabelled(self) -> np.ndarray:
        """Those of them that have no label, ascending."""
        return np.setdiff1d(np.flatnonzero(self.predicted), self.given.nodes, assume_unique=True)

    @property
    def _record(self) -> State:
        """What the checkpoint remembers of the nodes."""
        return self.blend["gdyn"]["provenance"]["nodes"]

    @cached_property
    def ids(self) -> pd.Index:
        return pd.Index(recorded_ids(self._record), dtype=object)

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder.from_state(self._record["encoder"])

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor.from_state(self.blend["state_dict"], self.placement)

    @property
    def positive(self) -> int | None:
        """The number of the class or label of interest, if there is one."""
        return getattr(self.calibration, "positive", None)

    @cached_property
    def scores(self) -> Scores:
        """Every known node's uncalibrated scores."""
        return self.decoded(self._outputs)

    @cached_property
    def _outputs(self) -> NewScores:
        """The same on the scale of the targets. A ranking's sample was fitted as negatives, which must not count."""
        scores = self.blend["state_dict"]["scores"].cpu()
        if isinstance(self.calibration, Ranking):
            scores = scores.index_put((torch.from_numpy(self.held_out.nodes),), self.held_out.scores.to(scores))
        return NewScores(scores, torch.from_numpy(self.unreached))

    def numbers(self, ids: Any) -> np.ndarray:
        """The number of each of these ids among the known nodes, or −1, in constant time for each."""
        return self.ids.get_indexer(type(self.ids)(ids, dtype=object))

    def column_of(self, label: str | int) -> int:
        """The number of a class, label or quantity by its name."""
        return position(np.array(self.task.columns), self.class_type, label, "label")

    def prepare(self) -> None:
        """Build now what `predict_new` would build at its first call, such as the hash table of the ids."""
        _ = self.numbers(self.ids[:1]), self.encoder, self.task
        if not UNSAVED.search(repr([member["settings"] for member in self.blend["state_dict"]["members"]])):
            self._predictor.record()

    def table(self, source: Source | None = None) -> pd.DataFrame:
        """One row for each known node of the labelled kind, or for each such node of a `source` that has grown."""
        if source is None:
            table, predicted = self._table(self.ids.to_numpy(), self.scores, self.given), self.predicted
        else:
            assert source.ids is not None
            given = self.given._replace(nodes=np.flatnonzero(self.numbers(source.ids) >= 0)[self.given.nodes])
            table, predicted = self._table(source.ids, self.scores_on(source), given), source.of_same_kind(given.nodes)
        return self.typed(table if self.kinds is None else table[predicted].reset_index(drop=True))

    def best_labels(self, top: int) -> pd.DataFrame:
        """Each node's given labels, then the `top` likeliest that it may yet have, one to a row."""
        require(top >= 1, f"top must be at least 1, not {top}.")
        if self.task.kind == "regression" or isinstance(self.calibration, Ranking):
            log.warning(
                "top picks among classes or labels, and this task has none to pick. Each node gets its one row."
            )
            return self.table()
        scores, held = Scores(*map(np.copy, self.scores)), self.held_out.nodes
        if self.task.kind == "multilabel":  # The fit was told that a node lacks the labels that it was not given.
            if len(held) < len(self.train) and holds_its_graph(self.checkpoint()):
                held = np.sort(self.train)
                scores.values[held] = self.task.decode(self._predictor.cross_fitted().cpu()).numpy()
            scores.values[self.held_out.nodes], scores.unreached[self.held_out.nodes] = self.held_out.decoded(self.task)
        chances, nodes = self.calibration(scores).details, np.flatnonzero(self.predicted)
        table = long_table(self.task, chances, scores.unreached, self.given, held, top)
        table = table[table["id"].isin(nodes)].reset_index(drop=True)
        return self.typed(table.assign(id=self.ids.to_numpy()[table["id"]]))

    def contradicted(self) -> pd.DataFrame:
        """The given labels that their held-out scores contradict, the strongest case first."""
        return self.typed(contradiction_table(self.task, self.ids.to_numpy(), self.held_out, self.calibration))

    def predict_new(self, nodes: Any, edges: Any = None) -> pd.DataFrame:
        """The table's rows for unseen nodes, from their own columns and their neighbours' stored states.

        A node of a kind that is not predicted needs no row, and gets none.
        """
        ids, growth, asked, _ = self.arrivals(nodes, edges, self._predictor)
        return self.rows(ids[asked], self.decoded(self._new_outputs(growth)).at(asked))

    def arrivals(self, nodes: Any, edges: Any, predictor: Predictor) -> Arrivals:
        """The new nodes that these rows hold, and that their edges name, as they join the graph of `predictor`."""
        kinds = [0] if self.kinds is None else np.unique(self.kinds[self.given.nodes]).tolist()
        new, known = self.encoder.read(nodes, edges, kinds[0]), len(self.ids)
        require(len(new.ids), "There are no new nodes. Give a row for each.")
        if (taken := self.numbers(new.ids) >= 0).any():
            raise GdynError(
                f"The node {new.ids[taken][0]!r} is in the graph already. Ask for it with predict, or give the new "
                "node another id."
            )
        assert new.ends
        is_new = self.numbers(new.ends.ids) < 0
        if (lacks_row := is_new & np.isin(new.ends.kinds, kinds)).any():
            raise GdynError(
                f"An edge names the node {new.ends.ids[lacks_row][0]!r}, which is neither in the graph nor among the "
                "new nodes. Give it a row, or drop the edge."
            )
        ids, ends, features = np.r_[new.ids, new.ends.ids[is_new]], new.pairs.ravel(), new.features
        pairs, numbers = self.numbers(ends), {name: known + number for number, name in enumerate(ids)}
        pairs[pairs < 0] = [numbers[name] for name in ends[pairs < 0]]
        if features is not None and new.ends.features is not None and is_new.any():
            features = stacked([features, new.ends.features[is_new]])
        growth = predictor.growth(features, pairs.reshape(2, -1), new.weights, new.relations, len(ids))
        return Arrivals(
            ids, growth, np.flatnonzero(np.isin(new.kinds, kinds)), np.r_[new.kinds, new.ends.kinds[is_new]]
        )

    def rows(self, ids: np.ndarray, scores: Scores) -> pd.DataFrame:
        """The table's rows for nodes with these scores and no given label."""
        nobody = GivenLabels(self.given.nodes[:0], self.given.labels[:0], self.given.names)
        return self.typed(self._table(ids, scores, nobody))

    def isolated_scores(self) -> Scores:
        """Those of one new node that has no edge and no column."""
        return self.decoded(self._new_outputs(self._predictor.growth(None, [], count=1)))

    def scores_on(self, source: Source) -> Scores:
        """The scores of every node of `source`: as stored, unless it is new or has other columns or edges now."""
        return self.decoded(self.outputs_on(source))

    def outputs_on(self, source: Source) -> NewScores:
        """The same on the scale of the targets."""

        def score() -> NewScores:
            numbers, known, parts = self.numbers(source.ids), len(self.ids), [self._outputs]
            if len(new := np.flatnonzero(numbers < 0)):
                numbers[new] = known + np.arange(len(new))
                pairs, *columns = source.graph.edges.listed()
                kept = (numbers >= known)[pairs].any(0)
                features = source.graph.host_features()[new] if self._predictor.columns else None
                weights, types = (None if column is None else column[kept] for column in columns)
                growth = self._predictor.growth(features, numbers[pairs[:, kept]], weights, types, len(new))
                parts.append(self._new_outputs(growth))
            places = np.flatnonzero(numbers < known)
            if holds_its_graph(self.checkpoint()) and np.array_equal(numbers[places], np.arange(known)):
                predictor = self._predictor
                graph, earlier = source.graph.in_unit(predictor.weight_unit), predictor.training.nodes.graph
                is_changed = differing_nodes(graph, earlier, places)
                is_changed[np.intersect1d(self.train, self.given.nodes)] = False  # They would hear their own labels.
                if len(changed := places[is_changed]):
                    parts.append(self._new_outputs(Growth.within(graph, places, np.r_[changed, new], earlier.ids)))
                    numbers[changed] = known + len(new) + np.arange(len(changed))
            return NewScores(*(torch.cat(each)[numbers] for each in zip(*parts, strict=True)))

        return source.graph.cache.get("labelled", score, self)

    def _new_outputs(self, growth: Growth) -> NewScores:
        with torch.no_grad(), full_precision():
            return NewScores(*(part.cpu() for part in self._predictor.score_new(growth)))

    def decoded(self, outputs: NewScores) -> Scores:
        """Outputs on the scale of the targets, as a calibration takes them."""
        return Scores(self.task.decode(outputs.scores).numpy(), outputs.unreached.numpy())

    @cached_property
    def _unlabelled_scores(self) -> np.ndarray:
        return np.sort(self.scores.values[self.unlabelled, 1])

    def _table(self, ids: np.ndarray, scores: Scores, given: GivenLabels) -> pd.DataFrame:
        if isinstance(self.calibration, Ranking):
            ranks = self.calibration.ranks(scores.values[:, 1], self._unlabelled_scores)
            return ranking_table(ids, scores, ranks, given)
        found = self.calibration(scores)
        return prediction_table(self.task, ids, found, scores.unreached, given, self.positive)

    @property
    def class_type(self) -> str | None:
        return self.encoder.class_type if self.task.kind in CLASS_KINDS else None

    def typed(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table with its ids and classes in the types that the user's had."""
        types = {"id": self.encoder.id_type} | dict.fromkeys(("prediction", "given", "label"), self.class_type)
        for name in (name for name in table if types.get(name)):
            if (cells := table[name]).hasnans:
                cells = cells.dropna()
                table[name] = pd.Series(typed(cells, types[name]), cells.index).convert_dtypes()
            else:
                table[name] = typed(cells, types[name])
        return table
