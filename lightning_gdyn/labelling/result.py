"""What `evaluate` gives for the checkpoint of a labelling: the very answers that `label` gave."""

import logging
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lightning_gdyn.data import GraphData
from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.labelling.model import Labelling
from lightning_gdyn.models import GraphModel
from lightning_gdyn.runs.result import Result
from lightning_gdyn.tasks.calibration import Predictions, Scores

log = logging.getLogger(__name__)


class LabellingResult(Result):
    """Its scores are calibrated, and its table is `label`'s.

    `val` is the score of the held-out labels, and `test` that of the labels which the model never read.
    """

    labelling: Labelling

    @classmethod
    def of(cls, checkpoint: State, model: GraphModel, data: GraphData, stage: str) -> Self:
        model.attach(data, fresh=True)
        model.on_load_checkpoint(checkpoint)
        model.load_state_dict(checkpoint["state_dict"])
        result = cls({}, model, data)
        result.labelling = labelling = Labelling.from_checkpoint(checkpoint)
        if data.problem.earlier is not None:
            log.warning(
                "The graph has grown or changed. Only the nodes that did are scored anew, until gdyn label --update."
            )
        if stage != "predict":
            held_out, test = labelling.held_out, data.problem.split.test
            result.metrics = {
                "metric": model.task.metric.name,
                "val": result._score(held_out.decoded(labelling.task), held_out.labels),
                "test": result._score(result._raw.at(test), data.problem.labels[test]) if stage == "test" else None,
                "best_step": model.held_step,
                "seconds": round(model.seconds, 3),
            }
        return result

    @cached_property
    def scores(self) -> Tensor:
        """Every node's probabilities or quantity, [n, c]."""
        found = self._calibrated
        return torch.from_numpy(found.labels if self.model.task.kind == "regression" else found.details)

    @property
    def predictions(self) -> Tensor:
        return torch.from_numpy(self._calibrated.labels)

    def table(self) -> pd.DataFrame:
        return self.labelling.table(self.data.source)

    @cached_property
    def _raw(self) -> Scores:
        return self.labelling.scores_on(self.data.source)

    @cached_property
    def _calibrated(self) -> Predictions:
        return self.labelling.calibration(self._raw)

    def _score(self, scores: Scores, labels: np.ndarray) -> float | None:
        if not len(labels):
            return None
        metric, found = self.model.task.metric, self.labelling.calibration(scores)
        return float(metric.bind(torch.from_numpy(labels))(torch.from_numpy(found.scored_by(metric))[None]))
