"""What a user may ask of a labelling, beside how the tables are read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from lightning_gdyn.errors import require
from lightning_gdyn.estimators import KernelBlend
from lightning_gdyn.estimators.blend.estimator import BUILT_IN, DEFAULT_BUDGET
from lightning_gdyn.runtime.isolation import require_seed

METHODS = (*BUILT_IN, "GCN", "APPNP", "PMLP", "SAGE", "MLP", "SGC", "GCNII", "JKNet")


@dataclass(frozen=True)
class LabelSettings:
    """The arguments of `label` that shape the model, which are described there."""

    methods: Sequence[str] | str | None = None
    budget: float = DEFAULT_BUDGET
    seed: int = 0
    positive: str | int | None = None
    precision: float | None = None
    recall: float | None = None

    def __post_init__(self) -> None:
        require(0 < self.budget < math.inf, f"budget must be a positive number of seconds, not {self.budget}.")
        require_seed(self.seed)
        require(self.precision is None or self.recall is None, "Ask for a precision or a recall, not both.")
        for name, share in (("precision", self.precision), ("recall", self.recall)):
            require(share is None or 0 < share <= 1, f"{name} must be above 0 and at most 1, as 0.9 is, not {share}.")
        _ = self.families

    @property
    def families(self) -> list[str]:
        """The methods, as their classes spell them."""
        wanted = self.methods.replace(",", " ").split() if isinstance(self.methods, str) else self.methods or BUILT_IN
        names = {name.lower(): name for name in METHODS}
        require(
            wanted and all(name.lower() in names for name in wanted),
            f"methods must be among {', '.join(METHODS)}, not {', '.join(wanted)}.",
        )
        return [names[name.lower()] for name in wanted]

    @property
    def has_threshold(self) -> bool:
        return bool(self.precision or self.recall)

    def blend(self) -> KernelBlend:
        return KernelBlend(self.families if self.methods else None, budget=self.budget, seed=self.seed)
