"""Figure 3 of the RP paper."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from pytorch_lightning import Callback, Trainer

from lightning_gdyn import networks
from lightning_gdyn.callbacks import NTKTracker
from lightning_gdyn.callbacks.ntk_views import OtherGraph, with_other_edges
from lightning_gdyn.data import SBM, GraphData, Perturbation, Planetoid, WebKB
from lightning_gdyn.errors import require
from lightning_gdyn.models import PMLP, TrainedModel
from lightning_gdyn.runs import fit
from lightning_gdyn.runtime.isolation import require_seed
from lightning_gdyn.workflows.figures.figure import PaperFigure, require_positive

Name = Literal["SBM", "Cora", "Texas"]

# The learning rate and the number of steps on each graph.
SCHEDULES = {"SBM": (5e-5, 20_000), "Cora": (1e-2, 5_000), "Texas": (3e-4, 20_000)}
MOMENTUM, WEIGHT_DECAY, WIDTH = 0.9, 5e-4, 16
MAX_LEVELS = 21
COLUMNS = {
    "kernel_graph": "Kernel–graph alignment",
    "kernel_target": "Kernel–target alignment\nand homophily (dashed)",
    "test": "Test accuracy",
}


@dataclass
class Alignment(PaperFigure):
    """Figure 3: how a GCN's NTK aligns with the graph and with the labels while it trains.

    One set of weights is trained on each graph, as in appendix D.2, and is run under other edges: from homophilic to
    heterophilic on the SBM, where it trains without any; from all to none on Cora and Texas.

    Args:
        graphs: One for each row.
        levels: How many sets of edges, from one end to the other.
        steps: Of gradient descent. By default the paper's 20,000, but on Cora 5,000 for its 50,000.
        measurements: How many along each run, after the one at its start.
        normalize: Divide Cora's features by their row sum, which lets the degrees swamp its NTK.
        seed: Fixes the weights.
    """

    name = "alignment"
    graphs: tuple[Name, ...] = ("SBM", "Cora", "Texas")
    levels: int = 11
    steps: int | None = None
    measurements: int = 20
    normalize: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        require(self.graphs, f"Choose some graphs from: {', '.join(SCHEDULES)}.")
        require(2 <= self.levels <= MAX_LEVELS, f"levels must lie between 2 and {MAX_LEVELS}, not {self.levels}.")
        require_positive(steps=1 if self.steps is None else self.steps, measurements=self.measurements)
        require_seed(self.seed)

    def measure(self) -> pd.DataFrame:
        return pd.concat(map(self._follow, dict.fromkeys(self.graphs)), ignore_index=True)

    def _data(self, name: str) -> GraphData:
        if name != "Cora":
            return SBM() if name == "SBM" else WebKB(name)
        data = Planetoid(name)
        if not self.normalize:
            source = data.source
            words = (source.graph.host_features() > 0).astype(np.float32)
            data = data.with_source(replace(source, features=lambda: words))
        return data

    def _follow(self, name: str) -> pd.DataFrame:
        data = self._data(name)
        graphs: dict[str, OtherGraph] = {
            f"{level:.4g}": SBM(level) if name == "SBM" else Perturbation(drop_edges=1 - level)
            for level in np.linspace(0, 1, self.levels).tolist()
        }
        rate, steps = SCHEDULES[name][0], self.steps or SCHEDULES[name][1]
        interval = max(1, steps // self.measurements)
        tracker = NTKTracker(interval, "all", graphs, eigenvalues=0, drift=False, heat_map_nodes=0)
        scores = _TestScores(interval, graphs)
        network = networks.GCN(hidden=WIDTH, dropout=0, class_order="numbered")
        fit(
            (PMLP if name == "SBM" else TrainedModel)(network, patience=None),
            data,
            seed=self.seed,
            save=False,
            test=False,
            optimizer=partial(torch.optim.SGD, lr=rate, momentum=MOMENTUM, weight_decay=WEIGHT_DECAY),
            max_epochs=steps,
            check_val_every_n_epoch=interval,
            callbacks=[tracker, scores],
        )
        table = pd.DataFrame(tracker.history).merge(pd.DataFrame(scores.history), on=["epoch", "graph"])
        table = table.assign(level=table.graph.astype(float), graph=name, step=table.epoch)
        return table[["graph", "level", "step", "homophily", *COLUMNS]]

    def draw(self, table: pd.DataFrame, figure: Figure) -> None:
        graphs, colors = table.groupby("graph", sort=False), ScalarMappable(cmap="coolwarm")
        colors.set_clim(0, 1)
        figure.set_size_inches(11, 1 + 2.6 * len(graphs))
        panels = figure.subplots(len(graphs), len(COLUMNS), sharex="row", squeeze=False)
        for row, (name, runs) in zip(panels, graphs, strict=True):
            for level, run in runs.groupby("level"):
                for axes, column in zip(row, COLUMNS, strict=True):
                    axes.plot(run.step, run[column], color=colors.to_rgba(level))
                if name == "SBM" or level == 1:
                    row[1].axhline(run.homophily.iloc[0], color=colors.to_rgba(level), linestyle="--", linewidth=1)
            row[0].locator_params("x", nbins=5)
            row[0].set_ylim(bottom=0)
            row[0].set_ylabel(name, fontsize=12, weight="bold")
            figure.colorbar(colors, ax=row[-1], label="edges within a class" if name == "SBM" else "edges kept")
        for top, bottom, title in zip(panels[0], panels[-1], COLUMNS.values(), strict=True):
            top.set_title(title)
            bottom.set_xlabel("step")
        figure.suptitle("A GCN's NTK during training, under other edges")


class _TestScores(Callback):
    """Scores the network under each graph whenever the tracker measures it. Nothing is chosen by these scores."""

    def __init__(self, interval: int, graphs: dict[str, OtherGraph]) -> None:
        self.interval, self.graphs = interval, graphs
        self.history: list[dict[str, Any]] = []

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        test = pl_module.data.test.to(pl_module.placement)
        self._views = {name: with_other_edges(other, test, test.graph.num_nodes) for name, other in self.graphs.items()}
        self._score(pl_module, 0)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        if (trainer.current_epoch + 1) % self.interval == 0:
            self._score(pl_module, trainer.current_epoch + 1)

    @torch.no_grad()
    def _score(self, model: TrainedModel, epoch: int) -> None:
        for name, view in self._views.items():
            score = model.task.scorer(view.labels)(model.network.outputs(view)[None])
            self.history.append({"epoch": epoch, "graph": name, "test": float(score)})
