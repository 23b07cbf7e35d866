"""A member of the kind that format 2 held for any estimator: its scores, and not its fit."""

from typing import Any

import numpy as np
from torch import Tensor

from lightning_gdyn.estimators import CrossFitted, Fitted, FittedMember
from lightning_gdyn.graph import NodeView, View
from lightning_gdyn.graph.nodes import ALL_EDGES
from lightning_gdyn.sources.labels import canonical

# One label in so many stopped the estimator's fit.
STOPPING_EVERY = 7


class NeighborMean(CrossFitted):
    """A known node has its stored score, and a new one the mean of its neighbours'."""

    replays = True

    def with_settings(self, **changes: Any) -> Any:
        """Fitted again, it is an estimator like any other."""
        return CrossFitted(**self.init_args | changes)

    def outputs(self, fitted: FittedMember, rows: NodeView) -> Tensor:
        stored = rows.nodes.state(fitted.key, lambda known: known.recording.originals[fitted.key])
        return (stored / (rows.nodes.degrees(ALL_EDGES) + 1).sqrt())[rows.index]

    def model(self, fitted: FittedMember) -> Fitted:
        """The estimator, fitted again as it was then. It has `learned` the validation labels, if those stopped it."""
        training, val = fitted.training, fitted.learned
        graph, rows = training.nodes.graph, training.view.rows
        stops = np.argsort(np.argsort(training.strata, kind="stable")) % STOPPING_EVERY == STOPPING_EVERY - 1
        views = [training.subset(~stops), training.subset(stops)]
        if val:
            labels = training.placement.tensor(canonical(val["labels"].numpy(force=True), training.task.kind))
            views = [
                training.subset(rows >= 0),
                View(graph, val["nodes"].numpy(force=True), labels.to(training.labels)),
            ]
        return fitted.cache.get("model", lambda: self._fitted(training, *views))
