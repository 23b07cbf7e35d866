"""What a run gives back."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from lightning_gdyn.data import GraphData
from lightning_gdyn.models import GraphModel

if TYPE_CHECKING:
    import pandas as pd

LABEL_SEPARATOR = "|"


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

    def __repr__(self) -> str:
        return f"Result({self.metrics}, folder={self.folder})"

    @cached_property
    def scores(self) -> Tensor:
        """Every node's scores [n, c] on the CPU, in the labels' own units."""
        return self.model.predict_step(self.data.everyone).cpu()

    @property
    def predictions(self) -> Tensor:
        """Every node's class number [n], or its labels or quantities [n, c]."""
        return self.model.task.decide(self.scores)[0]

    def table(self) -> "pd.DataFrame":
        """One row per node: `id`, `prediction`, an uncalibrated `confidence`, and the node's `split`."""
        import pandas as pd  # Slow to import, and a fit does without.

        task, ids = self.model.task, self.data.source.ids
        predictions, confidence = (values.numpy() for values in task.decide(self.scores))
        names = np.array(task.columns, object)
        columns: dict[str, Any] = {"id": np.arange(len(predictions)) if ids is None else ids}
        if task.kind == "regression":
            others = zip(task.columns[1:], predictions.T[1:], strict=True)
            columns |= {"prediction": predictions[:, 0]} | {f"prediction_{name}": values for name, values in others}
        elif task.kind == "multilabel":
            columns["prediction"] = [LABEL_SEPARATOR.join(names[row]) for row in predictions]
        else:
            columns["prediction"] = names[predictions]
        split = np.full(len(predictions), "", object)
        for part, nodes in self.data.nodes._asdict().items():
            split[nodes] = part
        return pd.DataFrame(columns | {"confidence": confidence, "split": split})
