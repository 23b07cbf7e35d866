"""The blend: many cheap members, weighted by held-out labels."""

from lightning_gdyn.estimators.blend.estimator import KernelBlend
from lightning_gdyn.estimators.blend.fitted import FittedBlend, HeldOut
from lightning_gdyn.estimators.blend.predictor import NewScores, Predictor
from lightning_gdyn.estimators.blend.report import MemberReport, MemberShare

__all__ = ["FittedBlend", "HeldOut", "KernelBlend", "MemberReport", "MemberShare", "NewScores", "Predictor"]
