"""The model that `gdyn label` saves: a fitted blend with its calibration, ids and encoder."""

from lightning_gdyn.estimators.labelling.labelling import Labelling
from lightning_gdyn.estimators.labelling.tables import GivenLabels, HeldOutLabels

__all__ = ["GivenLabels", "HeldOutLabels", "Labelling"]
