"""What a user may ask of a labelling, beside how the tables are read."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

from lightning_gdyn.errors import require
from lightning_gdyn.estimators import Estimator, KernelBlend
from lightning_gdyn.estimators.blend.estimator import BUILT_IN, DEFAULT_BUDGET
from lightning_gdyn.runtime.isolation import require_seed
from lightning_gdyn.settings import build, describe, importing_only
from lightning_gdyn.tasks import Metric

METHODS = (*BUILT_IN, "GCN", "APPNP", "PMLP", "SAGE", "MLP", "SGC", "GCNII", "JKNet")
# The options of every data set that have no place here: labelling makes its own splits, on the whole graph.
NOT_OPTIONS = {
    *("split", "train_fraction", "val_fraction", "train_per_class", "val_per_class"),
    *("inductive", "features", "perturbation", "batch_size", "neighbors", "metrics"),
}


@dataclass(kw_only=True, eq=False, repr=False)
class LabelOptions:
    """The one list of them. Each is an argument of `label`, a flag of its command and a parameter of `NodeClassifier`.

    Args:
        methods: Blend only these, separated by commas. By default RP, LP and Trees, or none if there are `members`.
            GCN, APPNP, PMLP and SAGE may join.
        members: Estimators of your own to blend, such as an RP with your kernel.
        budget: About how many seconds the fit may take. It is spent by estimate, so that results repeat.
        metric: What the predictions are scored by: Accuracy, RocAuc, AveragePrecision, MacroF1, BalancedAccuracy, RMSE
            or MAE. By default accuracy, ROC-AUC or RMSE, as suits the task.
        positive: The class of interest; of two, by default the rarer.
        precision: Predict that class from the threshold at which this share of such predictions is right.
        recall: Predict that class from the threshold at which this share of its nodes is found.
        seed: Seeds the folds, the trees and the networks.
        accelerator: By default the GPU, if there is one.
    """

    methods: list[str] | str | None = None
    members: list[Estimator] | None = None
    budget: float = DEFAULT_BUDGET
    metric: Metric | str | None = None
    positive: str | int | None = None
    precision: float | None = None
    recall: float | None = None
    seed: int = 0
    accelerator: Literal["auto", "cpu", "cuda"] = "auto"


NAMES = [each.name for each in fields(LabelOptions)]


class LabelSettings(LabelOptions):
    """The options, checked. A member may be given as a saved run describes it."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        require(0 < self.budget < math.inf, f"budget must be a positive number of seconds, not {self.budget}.")
        require_seed(self.seed)
        require(self.precision is None or self.recall is None, "Ask for a precision or a recall, not both.")
        for name, share in (("precision", self.precision), ("recall", self.recall)):
            require(share is None or 0 < share <= 1, f"{name} must be above 0 and at most 1, as 0.9 is, not {share}.")
        members = self.members or []
        is_listed = isinstance(members, list | tuple) and all(map(_is_member, members))
        require(is_listed, "members must be a list of estimators, such as [RP(), LP()]. Names go in methods.")
        with importing_only():
            self.members = [build(each, Estimator) if isinstance(each, dict) else each for each in members] or None
        wanted = self.methods.replace(",", " ").split() if isinstance(self.methods, str) else self.methods or []
        names = {name.lower(): name for name in METHODS}
        require(
            bool(wanted) == bool(self.methods) and all(name.lower() in names for name in wanted),
            f"methods must be among {', '.join(METHODS)}, not {', '.join(wanted)}.",
        )
        self.methods = [names[name.lower()] for name in wanted] or None

    @property
    def has_threshold(self) -> bool:
        return bool(self.precision or self.recall)

    def blend(self, more: Sequence[Estimator] = ()) -> KernelBlend:
        methods = self.methods or (BUILT_IN if more and not self.members else None)
        return KernelBlend(methods, [*(self.members or ()), *more] or None, budget=self.budget, seed=self.seed)

    def saved(self) -> dict[str, Any]:
        """As plain data. The metric is saved with the task, and the device belongs to the machine."""
        return describe({name: getattr(self, name) for name in NAMES if name not in ("metric", "accelerator")})

    def after(self, saved: dict[str, Any]) -> Self:
        """For an update of the run that `saved` these: its own, but for a class or a threshold that is asked anew."""
        asked, then = self.saved(), dict[str, Any](members=None) | saved
        for name in ("methods", "members", "budget", "seed"):
            kept = then[name] or (list(BUILT_IN) if name == "methods" and not then["members"] else then[name])
            require(
                asked[name] in (getattr(LabelOptions, name), kept),
                f"--update keeps the earlier run's {name}. Drop --{name}, or label afresh without --update.",
            )
        anew = ["members"] * bool(self.members) + ["positive"] * (self.positive is not None)
        anew += ["precision", "recall"] * self.has_threshold
        return replace(self, **{name: value for name, value in then.items() if name not in anew})


def taking_options[Function: Callable[..., Any]](function: Function) -> Function:
    """Show the options in the signature and the docstring of a function that takes them among its `**` arguments."""
    signature = inspect.signature(function)
    *own, rest = signature.parameters.values()
    options = inspect.signature(LabelOptions).parameters.values()
    function.__signature__ = signature.replace(parameters=[*own, *options, rest])  # type: ignore[attr-defined]
    described = (inspect.getdoc(LabelOptions) or "").partition("Args:\n")[2]
    function.__doc__ = (inspect.getdoc(function) or "").replace(f"    {rest.name}:", f"{described}\n    {rest.name}:")
    return function


def _is_member(value: Any) -> bool:
    return isinstance(value, Estimator) or (isinstance(value, dict) and "class_path" in value)
