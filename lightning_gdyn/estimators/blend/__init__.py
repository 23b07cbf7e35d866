"""The blend: a plan of cheap members, and a stack over them."""

from lightning_gdyn.estimators.blend.estimator import KernelBlend
from lightning_gdyn.estimators.blend.trees import BoostedTrees
from lightning_gdyn.estimators.stack.fitted import FittedBlend
from lightning_gdyn.estimators.stack.predictor import Predictor

__all__ = ["BoostedTrees", "FittedBlend", "KernelBlend", "Predictor"]
