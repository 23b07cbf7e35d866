"""All that makes a labelling's answer. It needs neither the graph nor the tables."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from lightning_utilities.core.apply_func import apply_to_collection
from torch import Tensor

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.estimators.blend import Predictor
from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.estimators.growth import recorded_ids
from lightning_gdyn.estimators.labelling.tables import (
    GivenLabels,
    HeldOutLabels,
    contradiction_table,
    prediction_table,
    ranking_table,
)
from lightning_gdyn.graph import Placement
from lightning_gdyn.settings import build
from lightning_gdyn.sources import Source
from lightning_gdyn.sources.labels import CLASS_KINDS
from lightning_gdyn.tasks import Task
from lightning_gdyn.tasks.calibration import CALIBRATIONS, Calibration, Scores

if TYPE_CHECKING:
    import pandas as pd

    from lightning_gdyn.sources.tables.encoder import Encoder


@dataclass(eq=False, repr=False)
class Labelling:
    """A fitted blend and what turns its scores into a table. Every command and class answers through this one.

    Attributes:
        blend: The blend's checkpoint, with the nodes' ids and the tables' encoder in its provenance.
        given: The labels that the user gave.
        held_out: Those that the calibration was learnt from, with their held-out scores.
        unreached: A mask [n] of the nodes that no label reaches.
        calibration: Turns scores into probabilities or intervals, and decides by them.
        notes: The `summary` of the run and the `settings` that it was given, as plain data.
        placement: Where new nodes are scored.
    """

    blend: State
    given: GivenLabels
    held_out: HeldOutLabels
    unreached: np.ndarray
    calibration: Calibration
    notes: State
    placement: Placement = Placement()  # noqa: RUF009

    @classmethod
    def from_checkpoint(cls, checkpoint: State) -> Self:
        require(
            "labelling" in checkpoint["gdyn"],
            "This checkpoint was written by gdyn fit or by version 0.1.0, and holds no calibration. Use it with "
            "gdyn predict or evaluate, or run gdyn label again.",
        )
        saved = apply_to_collection(checkpoint["gdyn"]["labelling"], Tensor, Tensor.numpy)
        nodes, labels, *scores = saved["held_out"]
        calibration = CALIBRATIONS[build(checkpoint["gdyn"]["task"], Task).kind](**saved["calibration"])
        held_out = HeldOutLabels(nodes, labels, Scores(*scores))
        return cls(checkpoint, GivenLabels(*saved["given"]), held_out, saved["unreached"], calibration, saved["notes"])

    def checkpoint(self) -> State:
        """The blend's checkpoint with the rest under `labelling`, as tensors and plain values."""
        own = {
            "given": list(self.given),
            "held_out": [self.held_out.nodes, self.held_out.labels, *self.held_out.scores],
            "unreached": self.unreached,
            "calibration": self.calibration.state(),
            "notes": self.notes,
        }
        own = apply_to_collection(own, np.ndarray, torch.tensor)
        return self.blend | {"gdyn": self.blend["gdyn"] | {"labelling": own}}

    def __getstate__(self) -> State:
        return {name: vars(self)[name] for name in self.__dataclass_fields__}

    @cached_property
    def task(self) -> Task:
        return build(self.blend["gdyn"]["task"], Task)

    @property
    def record(self) -> State:
        """What the checkpoint remembers of the nodes."""
        return self.blend["gdyn"]["provenance"]["nodes"]

    @cached_property
    def ids(self) -> "pd.Index":
        import pandas as pd  # Slow to import, and other commands do without.

        return pd.Index(recorded_ids(self.record), dtype=object)

    @cached_property
    def encoder(self) -> "Encoder":
        from lightning_gdyn.sources.tables.encoder import Encoder

        return Encoder.from_state(self.record["encoder"])

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor.from_state(self.blend["state_dict"], self.placement)

    @property
    def is_ranking(self) -> bool:
        """Whether only positives were known. The blend then told them from a sample of the other nodes."""
        return self.task.kind != "regression" and len(self.given.names) == 1

    @property
    def positive(self) -> int | None:
        """The number of the class or label of interest, if there is one."""
        return getattr(self.calibration, "positive", None)

    @cached_property
    def scores(self) -> Scores:
        """Every known node's uncalibrated scores."""
        values = self.task.decode(self.blend["state_dict"]["scores"].cpu()).numpy()
        if self.is_ranking:  # The sampled nodes were fitted as negatives, which must not count against them.
            values = values.copy()
            values[self.held_out.nodes] = self.held_out.scores.values
        return Scores(values, self.unreached)

    def numbers(self, ids: Any) -> np.ndarray:
        """The number of each of these ids among the known nodes, or −1, in constant time for each."""
        return self.ids.get_indexer(type(self.ids)(ids, dtype=object))

    def prepare(self) -> None:
        """Build now what `predict_new` would build at its first call, such as the hash table of the ids."""
        _ = self.numbers(self.ids[:1]), self.encoder, self.predictor

    def table(self, source: Source | None = None) -> "pd.DataFrame":
        """One row for each known node, or for each node of a `source` that has grown from them."""
        if source is None or source.edges.num_nodes == len(self.ids):
            return self._table(self.ids.to_numpy(), self.scores, self.given)
        assert source.ids is not None
        places = np.flatnonzero(self.numbers(source.ids) >= 0)
        return self._table(source.ids, self.scores_on(source), self.given._replace(nodes=places[self.given.nodes]))

    def contradicted(self) -> "pd.DataFrame":
        """The given labels that their held-out scores contradict, the strongest case first."""
        rows = slice(0 if self.is_ranking else None)
        held_out = HeldOutLabels(self.held_out.nodes[rows], self.held_out.labels[rows], self.held_out.scores.at(rows))
        return self.typed(contradiction_table(self.task, self.ids.to_numpy(), held_out, self.calibration))

    def predict_new(self, nodes: Any, edges: Any = None) -> "pd.DataFrame":
        """The table's rows for unseen nodes, from their own columns and their neighbours' stored states."""
        new, known = self.encoder.read(nodes, edges), len(self.ids)
        require(len(new.ids), "There are no new nodes. Give a row for each.")
        if (taken := self.numbers(new.ids) >= 0).any():
            raise GdynError(
                f"The node {new.ids[taken][0]!r} is in the graph already. Ask for it with predict, or give the new "
                "node another id."
            )
        ends, numbers = new.pairs.ravel(), {name: known + number for number, name in enumerate(new.ids)}
        pairs = self.numbers(ends)
        pairs[pairs < 0] = [numbers.get(name, -1) for name in ends[pairs < 0]]
        if (pairs < 0).any():
            raise GdynError(
                f"An edge names the node {ends[pairs < 0][0]!r}, which is neither in the graph nor among the new "
                "nodes. Give it a row, or drop the edge."
            )
        scores = self._new_scores(new.features, pairs.reshape(2, -1), new.weights, new.relations, len(new.ids))
        return self._table(new.ids, scores, GivenLabels(self.given.nodes[:0], self.given.labels[:0], self.given.names))

    def isolated_scores(self) -> Scores:
        """Those of one new node that has no edge and no column."""
        return self._new_scores(None, np.empty((2, 0), int), None, None, 1)

    def scores_on(self, source: Source) -> Scores:
        """The scores of every node of `source`: a known one's as stored, and the others' as new nodes."""
        return source.graph.cache.get("labelled", lambda: self._scores_on(source), self)

    def _scores_on(self, source: Source) -> Scores:
        numbers, known = self.numbers(source.ids), len(self.ids)
        new = np.flatnonzero(numbers < 0)
        if not len(new):
            return self.scores.at(numbers)
        numbers[new] = known + np.arange(len(new))
        pairs, weights, relations = [], [], []
        for name, edges in (source.relations or {"": source.edges}).items():
            links = edges.incoming.tocoo()
            kept = (numbers >= known)[links.row] | (numbers >= known)[links.col]
            pairs.append(numbers[np.stack([links.col[kept], links.row[kept]])])
            weights.append(links.data[kept])
            relations += [name] * int(kept.sum())
        found = self._new_scores(
            source.graph.host_features()[new] if self.predictor.columns else None,
            np.hstack(pairs),
            np.concatenate(weights) if source.edges.weighted else None,
            relations if source.relations else None,
            len(new),
        )
        return Scores(*map(np.concatenate, zip(self.scores, found, strict=True))).at(numbers)

    def _new_scores(self, *arguments: Any) -> Scores:
        with torch.no_grad():
            scores, unreached = self.predictor.predict_new(*arguments)
        return Scores(self.task.decode(scores).numpy(force=True), unreached.numpy(force=True))

    @cached_property
    def _unlabelled_scores(self) -> np.ndarray:
        return np.sort(np.delete(self.scores.values[:, 1], self.given.nodes))

    def _table(self, ids: np.ndarray, scores: Scores, given: GivenLabels) -> "pd.DataFrame":
        if self.is_ranking:
            rivals, is_hopeful = self._unlabelled_scores, "ties" not in self.notes
            return self.typed(ranking_table(ids, scores.values[:, 1], scores.unreached, given, rivals, is_hopeful))
        found = self.calibration(scores)
        return self.typed(prediction_table(self.task, ids, found, scores.unreached, given, self.positive))

    @property
    def class_type(self) -> str | None:
        return self.encoder.class_type if self.task.kind in CLASS_KINDS else None

    def typed(self, table: "pd.DataFrame") -> "pd.DataFrame":
        """The table with its ids and classes in the types that the user's had."""
        import pandas as pd

        from lightning_gdyn.estimators.labelling.names import typed

        types = {"id": self.encoder.id_type} | dict.fromkeys(("prediction", "given", "label"), self.class_type)
        for name in (name for name in table if types.get(name)):
            cells = table[name].dropna()
            values = pd.Series(typed(cells, types[name]), cells.index)
            table[name] = values if len(cells) == len(table) else values.convert_dtypes()
        return table
