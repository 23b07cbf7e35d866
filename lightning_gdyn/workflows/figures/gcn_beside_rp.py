"""The RP paper's central claim: gradient descent on a GNN is RP under its NTK (eq. 12).

The GCN has the NTK parameterisation and no bias, and its hidden units come in pairs that cancel, so it starts at zero
as RP does. RP's kernel is n × n, the mean of the outputs' own kernels (eq. 101). So the gap has two causes, and both
fade with width. The GCN's kernel drifts as it trains, and in a finite network an error in one output moves the others
too. The paper does not plot this.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from torch import Tensor
from tqdm import tqdm

from lightning_gdyn.analysis import EmpiricalNTK
from lightning_gdyn.data import GraphData, Planetoid
from lightning_gdyn.errors import require
from lightning_gdyn.graph import View
from lightning_gdyn.kernels import Dense
from lightning_gdyn.networks import GCN
from lightning_gdyn.propagation import Schedule, Stepwise, System
from lightning_gdyn.propagation.step_size import safe_step_size
from lightning_gdyn.propagation.system import fitting_operator
from lightning_gdyn.runtime.isolation import require_seed
from lightning_gdyn.workflows.figures.figure import (
    INK,
    PaperFigure,
    log_axis,
    require_positive,
)

MAX_WIDTH = 1 << 15
TRACED_NODES = 4
# The share of the initial kernel's safe step that is taken: a narrow network's kernel grows as it trains.
STEP_SHARE = 0.25
# Outputs are compared at about this many steps, evenly spaced on a logarithmic axis.
SAMPLED_STEPS = 40
NODE_COLORS = ("C0", "C1", "C2", "C4")
STYLES: dict[Any, dict[str, Any]] = {
    "GCN": {"linewidth": 5, "alpha": 0.33},
    "RP": {"linewidth": 1.7, "linestyle": (0, (3, 1.5))},
}


@dataclass
class GCNBesideRP(PaperFigure):
    """The central claim: a GCN under gradient descent, beside RP under the GCN's initial NTK, at several widths.

    Args:
        data: By default Cora.
        widths: The even widths of the two-layer GCNs. The first, the middle and the last get panels of their own.
        steps: How many steps both take.
        seed: Fixes the weights.
    """

    name = "gcn-beside-rp"
    data: GraphData | None = None
    widths: tuple[int, ...] = (16, 64, 256, 1024, 4096)
    steps: int = 1000
    seed: int = 0

    def __post_init__(self) -> None:
        require_positive(widths=self.widths, steps=self.steps)
        require_seed(self.seed)
        usable = all(width % 2 == 0 and width <= MAX_WIDTH for width in self.widths)
        require(usable, f"widths must be even, and at most {MAX_WIDTH:,}.")

    def measure(self) -> pd.DataFrame:
        data, rows = self.data or Planetoid("Cora"), []
        require(len(data.val), "This figure shows validation nodes. Hold some out.")
        steps = np.unique(np.geomspace(1, self.steps, SAMPLED_STEPS).round().astype(int)).tolist()
        targets, score = data.task.encode(data.train.labels, torch.float32), data.task.scorer(data.val.labels)
        truth = data.task.encode(data.val.labels[:TRACED_NODES], torch.float32).nan_to_num(0).argmax(1)
        for width in tqdm(sorted(set(self.widths)), self.name, leave=False, disable=None):
            network = _silent_gcn(data, width, self.seed)
            # The trace NTK adds up the kernels of the c outputs, so their mean is the Θ̄ of eq. 101.
            matrix = fitting_operator(EmpiricalNTK(network, "trace"), data.train, data.val).dense(targets)
            system = System(Dense(matrix / data.task.width), True, targets, data.task)
            schedule = Schedule(STEP_SHARE * safe_step_size(system), self.steps)
            rp = torch.cat([block.outputs for block in Stepwise().run(system, schedule)])
            for step, gcn in _descend(network, data.train, data.val, system, schedule, steps):
                gap = float((gcn - rp[step - 1]).norm() / gcn.norm())
                for method, outputs in (("GCN", gcn), ("RP", rp[step - 1])):
                    traced = {f"node {data.val.ids[row]}": float(outputs[row, k]) for row, k in enumerate(truth)}
                    values = {"gap": gap, "val": float(score(outputs[None]))} | traced
                    rows.append({"width": width, "method": method, "step": step} | values)
        return pd.DataFrame(rows).assign(graph=data.title, metric=data.task.metric.name)

    def draw(self, table: pd.DataFrame, figure: Figure) -> None:
        figure.set_size_inches(12, 5.6)
        widths = table.width.unique()
        shown = list(dict.fromkeys(widths[[0, len(widths) // 2, -1]]))
        grid = figure.add_gridspec(1, 2, width_ratios=[len(shown), 1.2])
        left, right = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
        panels = left.subplots(2, len(shown), sharex=True, sharey="row", squeeze=False, height_ratios=[3, 2])
        for width, (traces, scores) in zip(shown, panels.T, strict=True):
            for method, run in table[table.width == width].groupby("method"):
                for node, color in zip(run.filter(like="node "), NODE_COLORS, strict=False):
                    traces.plot(run.step, run[node], color=color, **STYLES[method])
                scores.plot(run.step, run.val, color=INK, **STYLES[method])
            traces.set_title(f"Width {width:,}")
            scores.set_xlabel("step")
            log_axis(scores, [10**power for power in range(len(str(table.step.max())))])
        panels[0, 0].set_ylabel("true class's output\nat a few validation nodes")
        panels[1, 0].set_ylabel(f"validation {table.metric[0]}")
        _draw_gaps(table[table.step == table.step.max()].groupby("width").gap.first(), right.subplots())
        labels = [f"a GCN, trained by gradient descent on {table.graph[0]}", "RP under that GCN's initial NTK"]
        lines = [Line2D([], [], color=INK, **style) for style in STYLES.values()]
        figure.legend(lines, labels, loc="outside lower center", ncols=2, fontsize=11)
        figure.suptitle("The wider a GCN, the more exactly its training is residual propagation")


def _draw_gaps(gaps: pd.Series, axes: Axes) -> None:
    axes.plot(gaps.index, gaps, "o-", color=INK)
    for width, gap in gaps.items():
        axes.annotate(f"{gap:.0%}", (width, gap), (5, 5), textcoords="offset points")
    log_axis(axes, gaps.index)
    axes.margins(0.18, 0.12)
    axes.set(title="Gap at the last step", xlabel="width", ylabel="‖GCN − RP‖ / ‖GCN‖ on validation nodes", ylim=0)
    axes.yaxis.set_major_formatter("{x:.0%}")


def _silent_gcn(data: GraphData, width: int, seed: int) -> GCN:
    """A GCN whose outputs start at 0, as RP's do: its hidden units come in pairs with opposite output weights.

    Both layers have one scale, which makes it the NTK parameterisation for features whose mean squared norm is 1.
    """
    features, generator = data.train.graph.host_features(), torch.Generator().manual_seed(seed)
    squared_norm = float((features * features).sum()) / features.shape[0]
    require(0 < squared_norm < np.inf, "This figure needs features that are neither all zero nor huge. Rescale them.")
    network, scale = GCN(hidden=width, dropout=0, bias=False), (2 / width / squared_norm) ** 0.25
    network.build(features.shape[1], data.task.width)
    first, second = (
        scale * torch.randn(size, width // 2, generator=generator) for size in (features.shape[1], data.task.width)
    )
    weights = {"linears.0.weight": torch.cat([first, first], 1), "linears.1.weight": torch.cat([second, -second], 1).T}
    network.load_state_dict(weights)
    return network


def _descend(
    network: GCN, train: View, val: View, system: System, schedule: Schedule, steps: list[int]
) -> Iterator[tuple[int, Tensor]]:
    """Plain gradient descent on the summed squared error, giving the outputs on `val` after each of `steps`."""
    optimizer = torch.optim.SGD(network.parameters(), schedule.step_size)
    for step in range(1, schedule.steps + 1):
        optimizer.zero_grad()
        outputs = network.outputs(train)
        outputs.backward(-system.residual(outputs.detach(), None))
        optimizer.step()
        if step in steps:
            yield step, network.outputs(val).detach()
