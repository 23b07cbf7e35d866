"""Figure 2 of the RP paper."""

from dataclasses import dataclass

import pandas as pd
from matplotlib.figure import Figure

from lightning_gdyn.data import OGB, GraphData
from lightning_gdyn.errors import require
from lightning_gdyn.estimators import LabelPropagation, ResidualPropagation
from lightning_gdyn.graph import Placement
from lightning_gdyn.kernels import AdjacencyPower
from lightning_gdyn.runtime.devices import choose_device
from lightning_gdyn.workflows.figures.figure import INK, PaperFigure, require_positive, shades

# Validation scores of networks that use the features, quoted from the paper's table 1.
PUBLISHED = {
    "ogbn-arxiv": {"linear GNN": 0.7067, "GCN": 0.7300},
    "ogbn-proteins": {"linear GNN": 0.6611, "GCN": 0.7921},
    "ogbn-products": {"linear GNN": 0.8897, "GCN": 0.9200},
}


@dataclass
class LearningCurves(PaperFigure):
    """Figure 2: RP's validation score by step and step size, beside LP and the published GNNs.

    Args:
        data: By default ogbn-arxiv.
        hops: K.
        steps: How many steps each curve has.
        step_sizes: One for each curve.
    """

    name = "learning-curves"
    data: GraphData | None = None
    hops: int = 7
    steps: int = 100
    step_sizes: tuple[float, ...] = (1, 0.5, 0.2, 0.1, 0.05, 0.02, 0.01)

    def __post_init__(self) -> None:
        require_positive(hops=self.hops, steps=self.steps, step_sizes=self.step_sizes)

    def measure(self) -> pd.DataFrame:
        data, rows = self.data or OGB("ogbn-arxiv"), []
        require(len(data.val), "This figure shows validation scores. Hold out some validation nodes.")
        problem = data.problem.to(Placement(choose_device("auto")))
        for step_size in self.step_sizes:
            curve = ResidualPropagation(AdjacencyPower(self.hops), step_size, steps=self.steps).fit(problem).curve
            rows += [{"method": "RP", "step_size": step_size, "step": step, "val": val} for step, val in curve.items()]
        rows.append(
            {"method": "LP, α = 1", "val": LabelPropagation(alpha=1, steps=self.hops).fit(problem).curve[self.hops]}
        )
        rows += [{"method": f"{name} (published)", "val": val} for name, val in PUBLISHED.get(data.title, {}).items()]
        return pd.DataFrame(rows).assign(graph=data.title, metric=data.task.metric.name)

    def draw(self, table: pd.DataFrame, figure: Figure) -> None:
        figure.set_size_inches(8.5, 4.4)
        axes, curves = figure.subplots(), table[table.method == "RP"].groupby("step_size", sort=False)
        for (step_size, curve), color in zip(curves, shades("viridis", len(curves), 0.95, 0), strict=True):
            axes.plot(curve.step, curve.val, color=color, label=f"RP, η = {step_size:g}")
        for level, dashes in zip(table[table.method != "RP"].itertuples(), (":", "-.", "--"), strict=False):
            axes.axhline(level.val, color=INK, linestyle=dashes, linewidth=1.1, label=level.method)
        axes.set(xlabel="step", ylabel=f"validation {table.metric[0]}")
        figure.legend(loc="outside right center")
        figure.suptitle(f"RP on {table.graph[0]}, with no features and no weights")
