"""What is predicted: targets, losses and metrics."""

from lightning_gdyn.tasks.imbalanced import AveragePrecision, BalancedAccuracy, MacroF1
from lightning_gdyn.tasks.losses import AbsoluteError, CrossEntropy, Loss, SquaredError
from lightning_gdyn.tasks.metrics import MAE, RMSE, Accuracy, Metric, RocAuc
from lightning_gdyn.tasks.task import Binary, MultiClass, MultiLabel, Regression, Task
from lightning_gdyn.tasks.torch_metric import TorchMetric

__all__ = [
    "MAE",
    "RMSE",
    "AbsoluteError",
    "Accuracy",
    "AveragePrecision",
    "BalancedAccuracy",
    "Binary",
    "CrossEntropy",
    "Loss",
    "MacroF1",
    "Metric",
    "MultiClass",
    "MultiLabel",
    "Regression",
    "RocAuc",
    "SquaredError",
    "Task",
    "TorchMetric",
]
