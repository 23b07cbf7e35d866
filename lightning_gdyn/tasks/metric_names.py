"""Metrics by name."""

from lightning_gdyn.errors import require
from lightning_gdyn.tasks.imbalanced import AveragePrecision, BalancedAccuracy, MacroF1
from lightning_gdyn.tasks.metrics import MAE, RMSE, Accuracy, Metric, RocAuc

METRICS = (Accuracy, RocAuc, AveragePrecision, MacroF1, BalancedAccuracy, RMSE, MAE)


def as_metric(metric: Metric | str | None) -> Metric | None:
    """The metric that a name such as `RocAuc` or `roc_auc` stands for. A metric, or `None`, is returned as it is."""
    if metric is None or isinstance(metric, Metric):
        return metric
    named = {each.__name__.lower(): each for each in METRICS}
    name = "".join(filter(str.isalnum, str(metric).lower()))
    require(name in named, f"No metric is named {metric}. Give one of {', '.join(each.__name__ for each in METRICS)}.")
    return named[name]()
