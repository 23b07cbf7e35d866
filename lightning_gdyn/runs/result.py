"""What a run gives back."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from lightning_gdyn.data import GraphData
from lightning_gdyn.errors import require
from lightning_gdyn.models import GraphModel
from lightning_gdyn.runtime.isolation import full_precision
from lightning_gdyn.sources.labels import spelled

if TYPE_CHECKING:
    import pandas as pd


@dataclass
class Result:
    """A fitted model on a graph.

    Attributes:
        metrics: As in `metrics.json`: `metric`, `val`, `test`, `best_step` and `seconds`.
        model: Holding the step that was kept.
        data: The DataModule.
        folder: The run folder, if one was written.
    """

    metrics: dict[str, Any]
    model: GraphModel
    data: GraphData
    folder: Path | None = None

    def __post_init__(self) -> None:
        self._provenance = self.model.provenance

    def __repr__(self) -> str:
        return f"Result({self.metrics}, folder={self.folder})"

    def require_current(self) -> None:
        """Models are fitted in place, so a later fit takes this one's away."""
        require(
            self.model.provenance is self._provenance,
            "The model has been fitted again since this result. Read its scores first, or fit a new model each time.",
        )

    @cached_property
    def scores(self) -> Tensor:
        """Every node's scores [n, c] on the CPU, in the labels' own units."""
        self.require_current()
        with full_precision():
            return self.model.predict_step(self.data.everyone).cpu()

    @property
    def predictions(self) -> Tensor:
        """Every node's class number [n], or its labels or quantities [n, c]."""
        return self.model.task.decide(self.scores)[0]

    def table(self) -> pd.DataFrame:
        """One row per node: `id`, `prediction`, an uncalibrated `confidence`, and the node's `split`."""
        import pandas as pd  # Slow to import, and a fit does without.

        task = self.model.task
        predictions, confidence = (values.numpy() for values in task.decide(self.scores))
        columns = {"id": self.data.problem.ids, "prediction": spelled(task, predictions)}
        if task.kind == "regression":
            others = zip(task.columns[1:], predictions.T[1:], strict=True)
            columns |= {f"prediction_{name}": values for name, values in others}
        split = np.full(len(predictions), "", object)
        for part, nodes in self.data.problem.split._asdict().items():
            split[nodes] = part
        return pd.DataFrame(columns | {"confidence": confidence, "split": split})
