"""Score `gdyn label` on hidden labels, beside its peers: `python scripts/check_labelling.py [GRAPH ...]`.

The graphs under $GDYN_DATA/tables lose 80% of their labels. minesweeper and tolokers are exported to CSV with the
test labels of a split hidden. The tuned model is a GCN for the former, and the one in configs/best for the latter.
"""

import argparse
import itertools
import logging
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_matrix
from sknetwork.classification import DiffusionClassifier
from torch_geometric.nn import LabelPropagation

from lightning_gdyn.data import GraphData, Heterophilous, Split, Tables
from lightning_gdyn.graph import Adjacency
from lightning_gdyn.models import GCN
from lightning_gdyn.runs import fit
from lightning_gdyn.runs.command import Command
from lightning_gdyn.workflows.label import label
from lightning_gdyn.workflows.label.assessment import calibration_error, score_of

# The edges, the nodes, and the nodes' separator and header.
TABLES = {
    "lastfm-asia": ("lastfm_asia_edges.csv", "lastfm_asia_target.csv", ",", 0),
    "cora-linqs": ("cora.cites", "cora.content", "\t", None),
    "blogcatalog": ("edges.csv", "group-edges.csv", ",", None),
}
EXPORTED = ("minesweeper", "tolokers")
HIDDEN_SHARE = 0.8


def hide(name: str, seed: int, scratch: Path) -> tuple[GraphData, np.ndarray, Path, Path]:
    """The graph with all its labels, a mask of the hidden ones, and its two files without them."""
    nodes = scratch / "nodes.csv"
    if name in EXPORTED:
        truth, edges = Heterophilous(name, split=seed), scratch / "edges.csv"
        hidden = np.isin(np.arange(len(truth.labels)), truth.nodes.test)
        pd.DataFrame(np.stack(truth.graph.edges.undirected.nonzero(), 1)).to_csv(edges, index=False, header=False)
        table = pd.DataFrame(truth.graph.host_features()).add_prefix("x")
        table.assign(label=np.where(hidden, "", truth.labels.astype(str))).to_csv(nodes, index_label="id")
        return truth, hidden, edges, nodes
    edges, original = (Path(os.environ["GDYN_DATA"], "tables", name, file) for file in TABLES[name][:2])
    truth, (separator, header) = Tables(edges, original), TABLES[name][2:]
    hidden = np.random.default_rng(seed).permutation(len(truth.labels)) < HIDDEN_SHARE * len(truth.labels)
    table = pd.read_csv(original, sep=separator, header=header, dtype=str)
    table.loc[table.iloc[:, 0].isin(truth.source.ids[hidden]), table.columns[-1]] = ""
    table.to_csv(nodes, sep=separator, index=False, header=header is not None)
    return truth, hidden, edges, nodes


def outcome(table: pd.DataFrame, truth: GraphData) -> tuple[np.ndarray, np.ndarray]:
    """The predictions as scores [n, c], and how right each is, [n]."""
    names, labels = truth.task.columns, truth.labels
    chosen = table["prediction"].str.get_dummies("|").reindex(columns=names, fill_value=0).to_numpy()
    right = labels.mean(1, where=chosen == 1) if labels.ndim == 2 else chosen.argmax(1) == labels
    chances = table.filter(like="probability_").to_numpy(copy=True)
    return (np.hstack([1 - chances, chances]) if truth.kind == "binary" else chances if chances.size else chosen), right


def diffusion(truth: GraphData, hidden: np.ndarray) -> list[np.ndarray]:
    """scikit-network's scores. It takes one class per node, so several labels take a run each."""
    adjacency = csr_matrix(truth.graph.edges.undirected, dtype=float)

    def fitted(labels: np.ndarray, steps: int) -> DiffusionClassifier:
        return DiffusionClassifier(steps).fit(adjacency, np.where(hidden, -1, labels).astype(int))

    if truth.labels.ndim == 1:
        return [np.eye(truth.task.width)[fitted(truth.labels, steps).labels_] for steps in (3, 10, 30)]
    return [np.stack([fitted(each, steps).predict_proba()[:, 1] for each in truth.labels.T], 1) for steps in (3, 10)]


def pyg(truth: GraphData, hidden: np.ndarray) -> list[np.ndarray]:
    adjacency = truth.graph.adjacency(Adjacency(self_loops=False)).csr
    targets = truth.task.encode(torch.from_numpy(truth.labels), torch.float32)
    settings = itertools.product((3, 10, 50), (0.5, 0.9, 0.99))
    # Any edge weight makes PyG skip its own normalisation, which this matrix already has.
    arguments = targets, adjacency, torch.from_numpy(~hidden), torch.empty(0)
    return [LabelPropagation(*each)(*arguments).numpy() for each in settings]


def tuned_gcn(truth: GraphData, hidden: np.ndarray) -> float:
    """The best of eight on a fifth of the given labels, refitted on all of them."""
    given, nobody = np.random.default_rng(0).permutation(np.flatnonzero(~hidden)), np.empty(0, int)
    val, train = map(np.sort, np.split(given, [len(given) // 5]))
    trial = truth.problem.with_split(Split(train, val, nobody))
    grid = itertools.product((2, 3), (0.0, 0.5), (5e-4, 5e-3))
    models = [GCN(layers=layers, input_dropout=rate, weight_decay=decay) for layers, rate, decay in grid]
    best = max((fit(model, trial, save=False, max_epochs=300) for model in models), key=lambda run: run.metrics["val"])
    final = truth.problem.with_split(Split(np.sort(given), nobody, np.flatnonzero(hidden)))
    return fit(best.model.with_settings(), final, save=False, max_epochs=best.metrics["best_step"]).metrics["test"]


def best_config(truth: GraphData) -> float:
    model = Command("fit", ["--config", str(Path(__file__).parents[1] / f"configs/best/{truth.title}.yaml")]).model
    return fit(model, truth, save=False).metrics["test"]


def row(name: str, seed: int, peers: bool) -> list[object]:
    with tempfile.TemporaryDirectory() as scratch:
        truth, hidden, edges, nodes = hide(name, seed, Path(scratch))
        table = label(edges, nodes, save=False)
    scores, right = outcome(table, truth)

    def score(scores: np.ndarray) -> str:
        return f"{100 * score_of(truth.task.metric, scores[hidden], truth.labels[hidden]):.1f}"

    expected = "{:.1f} ({:.1f} to {:.1f})".format(*(100 * table.attrs["expected"][k] for k in ("score", "low", "high")))
    error = calibration_error(table["confidence"].to_numpy()[hidden], right[hidden])
    cells = [name, seed, table.attrs["method"], score(scores), expected, f"{error:.3f}"]
    if not peers:
        return [*cells, "", "", ""]
    if name in EXPORTED:
        return [*cells, "", "", f"{100 * best_config(truth):.1f}"]
    # Each peer gets its best setting on the hidden labels themselves.
    cells += [max(map(score, peer(truth, hidden)), key=float) for peer in (diffusion, pyg)]
    return [*cells, f"{100 * tuned_gcn(truth, hidden):.1f}" if truth.source.features else ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=[*TABLES, *EXPORTED])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="each hides other labels")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--verbose", action="store_true", help="show what gdyn label says")
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("lightning_gdyn").setLevel(logging.INFO if args.verbose else logging.ERROR)
    print("| Graph | Seed | Chosen | Score | Expected | Calibration error | Diffusion | PyG's LP | Tuned model |")
    print("|---|--:|---|--:|--:|--:|--:|--:|--:|")
    for name, seed in itertools.product(args.graphs, args.seeds):
        print("|", " | ".join(map(str, row(name, seed, not args.no_peers))), "|", flush=True)


if __name__ == "__main__":
    main()
