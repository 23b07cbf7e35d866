"""Methods that need no Trainer: `fit(problem)` gives a `Fitted`."""

from lightning_gdyn.estimators.blend import BoostedTrees, FittedBlend, KernelBlend, Predictor
from lightning_gdyn.estimators.estimator import Estimator
from lightning_gdyn.estimators.fitted import Contributions, Fitted
from lightning_gdyn.estimators.folds import Folds, HeldOut
from lightning_gdyn.estimators.lp import LabelPropagation
from lightning_gdyn.estimators.members import (
    Boosting,
    ClassNames,
    CrossFitted,
    KernelRidge,
    LabelSpreading,
    Line,
    Member,
    StoppedRP,
)
from lightning_gdyn.estimators.rp import ResidualPropagation
from lightning_gdyn.estimators.stack.member import FittedMember, Trial
from lightning_gdyn.estimators.training_set import TrainingSet

__all__ = [
    "BoostedTrees",
    "Boosting",
    "ClassNames",
    "Contributions",
    "CrossFitted",
    "Estimator",
    "Fitted",
    "FittedBlend",
    "FittedMember",
    "Folds",
    "HeldOut",
    "KernelBlend",
    "KernelRidge",
    "LabelPropagation",
    "LabelSpreading",
    "Line",
    "Member",
    "Predictor",
    "ResidualPropagation",
    "StoppedRP",
    "TrainingSet",
    "Trial",
]
