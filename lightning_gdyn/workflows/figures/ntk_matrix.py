"""Figure 4 of the RP paper."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from lightning_gdyn.analysis import EmpiricalNTK
from lightning_gdyn.data import GraphData, Planetoid
from lightning_gdyn.errors import require
from lightning_gdyn.graph import View
from lightning_gdyn.models import GCN
from lightning_gdyn.runs import fit
from lightning_gdyn.runtime.isolation import require_seed
from lightning_gdyn.workflows.figures.figure import PaperFigure, require_positive

MAX_ROWS = 2000


@dataclass
class NTKMatrix(PaperFigure):
    """Figure 4: the full NTK of a trained GCN on a few nodes, and its means over nodes and over outputs.

    Args:
        data: By default Cora.
        nodes: How many validation nodes to draw at random. They are sorted by class.
        width: Of the two-layer GCN.
        epochs: How long it trains, with Adam.
        seed: Fixes the weights and the nodes.
    """

    name = "ntk-matrix"
    data: GraphData | None = None
    nodes: int = 50
    width: int = 16
    epochs: int = 200
    seed: int = 0

    def __post_init__(self) -> None:
        require_positive(nodes=self.nodes, width=self.width, epochs=self.epochs)
        require_seed(self.seed)

    def measure(self) -> pd.DataFrame:
        data = self.data or Planetoid("Cora")
        most, outputs = min(len(data.val), MAX_ROWS // data.task.width), np.arange(data.task.width)
        require(self.nodes <= most, f"This figure can show {most} of {data.title}'s nodes at most. Lower --nodes.")
        model = GCN(hidden=self.width, patience=None, class_order="numbered")
        fit(model, data, seed=self.seed, save=False, test=False, max_epochs=self.epochs)
        chosen = np.random.default_rng(self.seed).permutation(len(data.val))[: self.nodes]
        classes = data.task.encode(data.val.labels[chosen], torch.float32).argmax(1).numpy()
        view = View(data.val.graph, data.val.rows[chosen[classes.argsort(kind="stable")]])
        matrix = EmpiricalNTK(model.network).full(view, view).dense(torch.empty(0))
        index = pd.MultiIndex.from_product(
            [view.ids, outputs] * 2, names=["node", "output", "other_node", "other_output"]
        )
        return pd.DataFrame({"ntk": matrix.flatten().numpy()}, index).reset_index()

    def draw(self, table: pd.DataFrame, figure: Figure) -> None:
        figure.set_size_inches(12, 4.1)
        n, c = table.node.nunique(), table.output.nunique()
        full = table.ntk.to_numpy().reshape(n, c, n, c)
        panels = [
            ("c × c: mean over nodes", "output", full.mean((0, 2))),
            ("n × n: mean over outputs", "node, sorted by class", full.mean((1, 3))),
            ("nc × nc: the full NTK", "output, then node", full.transpose(1, 0, 3, 2).reshape(n * c, n * c)),
        ]
        for axes, (title, label, matrix) in zip(figure.subplots(1, 3), panels, strict=True):
            # A few nodes' own entries would leave all else white.
            top = np.quantile(abs(matrix), 0.99)
            colors, norm = ("RdBu", Normalize(-top, top)) if matrix.min() < 0 else ("Blues", Normalize(vmax=top))
            figure.colorbar(axes.imshow(matrix, colors, norm, interpolation="none"), shrink=0.8, extend="max")
            axes.set(title=title, xlabel=label)
            axes.grid(False)
        figure.suptitle("A trained GCN's NTK, between outputs and between nodes")
