"""The PMLP poster's additional discussions."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import pandas as pd
from matplotlib.figure import Figure
from tqdm import tqdm

from lightning_gdyn.data import SBM, GraphData, Perturbation, Planetoid
from lightning_gdyn.errors import require
from lightning_gdyn.graph import Adjacency, View
from lightning_gdyn.models import PMLP, TrainedModel
from lightning_gdyn.networks import APPNP, GCN, SGC, Network
from lightning_gdyn.runs import fit
from lightning_gdyn.workflows.figures.figure import BLUE, GREY, ORANGE, PaperFigure, require_positive

Study = Literal["depth", "residual", "width", "activation", "propagation", "sparsity", "noise", "heterophily"]


class Variant(NamedTuple):
    """What one point of a study changes: the network, the edges, or the whole graph for an SBM."""

    network: Network = GCN()
    perturbation: Perturbation = Perturbation()
    homophily: float | None = None


DEPTHS = (2, 4, 8, 16)
PROPAGATIONS = {
    "GCN": GCN(),
    "mean": GCN(adjacency=Adjacency("row")),
    "no loops": GCN(adjacency=Adjacency(self_loops=False)),
    "SGC": SGC(layers=2),
    "APPNP": APPNP(hops=2, teleport=0),
}
# Each study's axis, and its points by their labels.
STUDIES: dict[Study, tuple[str, dict[Any, Variant]]] = {
    "depth": ("layers", {n: Variant(GCN(layers=n)) for n in DEPTHS}),
    "residual": ("layers, with residual links", {n: Variant(GCN(layers=n, residual=True)) for n in DEPTHS}),
    "width": ("hidden units", {n: Variant(GCN(hidden=n)) for n in (4, 16, 64, 256)}),
    "activation": ("", {name: Variant(GCN(activation=name)) for name in ("relu", "elu", "tanh", "cos")}),
    "propagation": ("", {name: Variant(network) for name, network in PROPAGATIONS.items()}),
    "sparsity": ("share of edges dropped", {p: Variant(perturbation=Perturbation(p)) for p in (0, 0.25, 0.5, 0.75, 1)}),
    "noise": ("random edges per real one", {p: Variant(perturbation=Perturbation(0, p)) for p in (0, 0.5, 1, 2, 4)}),
    "heterophily": ("SBM: edges between classes", {p: Variant(homophily=1 - p) for p in (0, 0.25, 0.5, 0.75, 1)}),
}
TRAINING: dict[str, Any] = {"lr": 0.1, "weight_decay": 0.01, "patience": None}  # As for the poster's table.
MARKS: dict[str, dict[str, Any]] = {
    "MLP": {"color": GREY, "marker": "o"},
    "PMLP": {"color": ORANGE, "marker": "o"},
    "GNN": {"color": BLUE, "marker": "s", "markersize": 7, "fillstyle": "none"},
}


@dataclass
class Ablations(PaperFigure):
    """The poster's ablations: inductive test scores of an MLP, its PMLP and the GNN, as one thing changes.

    Args:
        data: By default Cora. It is made inductive. The study of heterophily uses an SBM.
        studies: One for each panel.
        seeds: How many runs each point is the mean of.
        epochs: The length of each run.
    """

    name = "ablations"
    data: GraphData | None = None
    studies: tuple[Study, ...] = tuple(STUDIES)
    seeds: int = 5
    epochs: int = 100

    def __post_init__(self) -> None:
        require_positive(seeds=self.seeds, epochs=self.epochs)
        require(self.studies, f"Choose some studies from: {', '.join(STUDIES)}.")

    def measure(self) -> pd.DataFrame:
        base, rows = self.data or Planetoid("Cora"), []
        require(len(base.test), "This figure shows test scores. Hold out some test nodes.")
        points = [(study, *point) for study in dict.fromkeys(self.studies) for point in STUDIES[study][1].items()]
        for study, label, variant in tqdm(points, self.name, leave=False, disable=None):
            data = _changed(base, variant)
            for seed in range(self.seeds):
                common = {"study": study, "value": str(label), "seed": seed, "graph": data.title}
                for model, score in self._scores(variant.network, data, seed).items():
                    rows.append(common | {"model": model, "metric": data.task.metric.name, "test": score})
        return pd.DataFrame(rows)

    def _scores(self, network: Network, data: GraphData, seed: int) -> dict[str, float | None]:
        """The MLP is the PMLP's own weights, with message passing left off."""
        network = network.with_settings(norm="standardize", class_order="numbered")
        gnn, pmlp = (kind(network, **TRAINING) for kind in (TrainedModel, PMLP))
        for model in (gnn, pmlp):
            fit(model, data, seed=seed, save=False, test=False, max_epochs=self.epochs, enable_progress_bar=False)
        edgeless = View(data.test.graph.without_edges(), data.test.rows, data.test.labels)
        return {"MLP": pmlp.score(edgeless), "PMLP": pmlp.score(data.test), "GNN": gnn.score(data.test)}

    def draw(self, table: pd.DataFrame, figure: Figure) -> None:
        studies = table.groupby("study", sort=False)
        columns = min(4, len(studies))
        rows = -(-len(studies) // columns)
        figure.set_size_inches(max(7, 3 * columns), 0.8 + 2.7 * rows)
        panels = figure.subplots(rows, columns, sharey=True, squeeze=False)
        for axes, (study, results) in zip(panels.flat, studies, strict=False):
            label = STUDIES[study][0]
            for model, marks in MARKS.items():
                scores = results[results.model == model].groupby("value", sort=False).test
                mean, line = scores.mean(), "-" if label else "none"
                axes.errorbar(mean.index, mean, scores.std(ddof=0), linestyle=line, elinewidth=1, label=model, **marks)
            axes.set(title=study.capitalize(), xlabel=label, xmargin=0.1)
        for axes in panels.flat[len(studies) :]:
            axes.remove()
        for axes in panels[:, 0]:
            axes.set_ylabel(f"test {table.metric[0]}")
        figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
        figure.suptitle(f"Training with and without the graph: {table.graph[0]}, inductive")


def _changed(base: GraphData, variant: Variant) -> GraphData:
    if variant.homophily is not None:
        return SBM(variant.homophily, inductive=True)
    return base.with_settings(inductive=True, perturbation=variant.perturbation).with_source(base.source)
