"""Spending the time budget."""

from dataclasses import dataclass

import numpy as np

from lightning_gdyn.errors import require
from lightning_gdyn.sources import Problem, Split
from lightning_gdyn.workflows.label.costs import Costs
from lightning_gdyn.workflows.label.folds import FOLDS, Folds
from lightning_gdyn.workflows.label.methods import FAMILIES, Method, candidates

# The winner is fitted once without each fold, and once on every label.
LAST_FITS = FOLDS + 1
# More validation labels than this would seldom change the choice.
ENOUGH_VALIDATION = 2000


@dataclass
class Plan:
    """The `methods` to try, each on all `splits`, and those that the budget leaves out."""

    methods: list[Method]
    left_out: list[Method]
    splits: list[Split]

    @property
    def validation_labels(self) -> int:
        return sum(len(split.val) for split in self.splits)


def make_plan(data: Problem, folds: Folds, budget: float, families: list[str] | None) -> Plan:
    """Methods in their order while they fit, and always one; then more splits, with what is left."""
    wanted = [family.upper() for family in families or FAMILIES]
    require(set(wanted) <= set(FAMILIES), f"methods must be among {', '.join(FAMILIES)}, not {', '.join(wanted)}.")
    costs = Costs.of(data, len(folds.known))
    offered = [method for method in candidates(costs, budget / (LAST_FITS + 3)) if method.family in wanted]
    require(offered, f"{' and '.join(wanted)} cannot run without node features, and there are none. Try RP or LP.")

    def fits(methods: list[Method], splits: int) -> bool:
        seconds = [method.seconds for method in methods]
        return splits * sum(seconds) + LAST_FITS * max(seconds) <= budget

    methods: list[Method] = []
    for method in offered:
        methods += [method] if fits([*methods, method], 1) else []
    methods = methods or [min(offered, key=lambda method: method.seconds)]
    enough = 1 + np.searchsorted(np.cumsum([len(split.val) for split in folds.trials]), ENOUGH_VALIDATION)
    splits = next((count for count in range(enough, 1, -1) if fits(methods, min(count, len(folds.trials)))), 1)
    return Plan(methods, [method for method in offered if method not in methods], folds.trials[:splits])
