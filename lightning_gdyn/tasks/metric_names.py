"""Metrics by name."""

from typing import Any

from lightning_gdyn.errors import require
from lightning_gdyn.tasks.imbalanced import AveragePrecision, BalancedAccuracy, MacroF1
from lightning_gdyn.tasks.metrics import MAE, RMSE, Accuracy, Metric, RocAuc
from lightning_gdyn.tasks.torch_metric import TorchMetric

METRICS = (Accuracy, RocAuc, AveragePrecision, MacroF1, BalancedAccuracy, RMSE, MAE)


def as_metric(metric: Any) -> Metric | None:
    """One of ours for a name such as `RocAuc` or `roc_auc`, or for a metric of torchmetrics. `None` stays `None`."""
    if metric is None or isinstance(metric, Metric):
        return metric
    if hasattr(metric, "metric_state"):  # Asking torchmetrics would import it.
        return TorchMetric.of(metric)
    named = {each.__name__.lower(): each for each in METRICS}
    name = "".join(filter(str.isalnum, str(metric).lower()))
    require(name in named, f"No metric is named {metric}. Give one of {', '.join(each.__name__ for each in METRICS)}.")
    return named[name]()
