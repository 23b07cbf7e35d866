"""Methods that need no Trainer: `fit(problem)` gives a `Fitted`."""

from lightning_gdyn.estimators.blend import FittedBlend, KernelBlend
from lightning_gdyn.estimators.estimator import Estimator
from lightning_gdyn.estimators.fitted import Contributions, Fitted
from lightning_gdyn.estimators.lp import LabelPropagation
from lightning_gdyn.estimators.rp import ResidualPropagation
from lightning_gdyn.estimators.trees import BoostedTrees

__all__ = [
    "BoostedTrees",
    "Contributions",
    "Estimator",
    "Fitted",
    "FittedBlend",
    "KernelBlend",
    "LabelPropagation",
    "ResidualPropagation",
]
