"""What is predicted: targets, losses and metrics."""

from lightning_gdyn.tasks.losses import AbsoluteError, CrossEntropy, Loss, SquaredError
from lightning_gdyn.tasks.metrics import RMSE, Accuracy, Metric, RocAuc
from lightning_gdyn.tasks.task import Binary, MultiClass, MultiLabel, Regression, Task

__all__ = [
    "RMSE",
    "AbsoluteError",
    "Accuracy",
    "Binary",
    "CrossEntropy",
    "Loss",
    "Metric",
    "MultiClass",
    "MultiLabel",
    "Regression",
    "RocAuc",
    "SquaredError",
    "Task",
]
