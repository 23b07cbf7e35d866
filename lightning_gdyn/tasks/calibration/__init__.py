"""From a model's scores to predictions whose confidence can be taken at its word."""

from lightning_gdyn.tasks.calibration.base import Calibration, Predictions, Scores
from lightning_gdyn.tasks.calibration.conformal import ConformalInterval
from lightning_gdyn.tasks.calibration.probabilities import ClassProbabilities, LabelProbabilities
from lightning_gdyn.tasks.calibration.ranking import Ranking

__all__ = ["CALIBRATIONS", "Calibration", "Predictions", "Ranking", "Scores"]

CALIBRATIONS: dict[str, type[Calibration]] = {
    "multiclass": ClassProbabilities,
    "binary": ClassProbabilities,
    "multilabel": LabelProbabilities,
    "regression": ConformalInterval,
    "ranking": Ranking,
}
