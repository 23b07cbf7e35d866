"""Three ordinary ways to label a graph, written with SciPy, LightGBM and PyG alone. Each reads only given labels."""

from dataclasses import dataclass
from functools import cached_property

import lightgbm
import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import r2_score, roc_auc_score
from torch import nn
from torch.nn import functional
from torch_geometric.nn import MLP, GCNConv, SAGEConv
from torch_geometric.utils import to_torch_csr_tensor

FOLDS = 5
ALPHAS, PROPAGATION_STEPS = (0.5, 0.8, 0.9, 0.99), 20
WIDTH, EPOCHS, PATIENCE = 64, 300, 40


def score(kind: str, truth: np.ndarray, scores: np.ndarray) -> float:
    """In %: accuracy, R², or ROC-AUC averaged over the labels that have both values."""
    if kind == "multiclass":
        return 100 * float(np.mean(truth.argmax(1) == scores.argmax(1)))
    if kind == "regression":
        return 100 * r2_score(truth, scores)
    varied = truth.std(0) > 0
    return 100 * roc_auc_score(truth[:, varied], scores[:, varied])


@dataclass
class Graph:
    """A task's `links` [n, n], its `columns`, the `given` nodes, shuffled, and their `targets` [m, c]."""

    kind: str
    links: sparse.csr_array
    columns: pd.DataFrame
    given: np.ndarray
    targets: np.ndarray

    @property
    def folds(self) -> list[np.ndarray]:
        return [np.arange(len(self.given)) % FOLDS == fold for fold in range(FOLDS)]

    @cached_property
    def undirected(self) -> sparse.csr_array:
        return self.links.maximum(self.links.T).tocsr()

    def features(self, directions: int) -> np.ndarray:
        """Standardised numbers, one-hot categories, text as leading directions of tf-idf, log degree and PageRank."""
        degrees, rank = self.undirected.sum(1), np.ones(self.links.shape[0])
        for _ in range(20):
            rank = 0.15 + 0.85 * (self.undirected @ (rank / degrees.clip(min=1)))
        parts = [np.log(np.c_[degrees + 1, self.links.sum(0) + 1, self.links.sum(1) + 1, rank])]
        for name, column in self.columns.items():
            if name in ("words", "tags"):
                words = TfidfVectorizer(min_df=2).fit_transform(column.fillna(""))
                parts.append(TruncatedSVD(directions, random_state=0).fit_transform(words))
            elif pd.api.types.is_numeric_dtype(column):
                values = column.astype(float).fillna(column.median()).to_numpy()
                parts.append(np.arcsinh(values)[:, None])
            else:
                parts.append(pd.get_dummies(column).to_numpy())
        features = np.hstack(parts)
        return ((features - features.mean(0)) / features.std(0).clip(min=1e-6)).astype(np.float32)

    def propagate(self, alpha: float) -> tuple[np.ndarray, np.ndarray]:
        """Label propagation over the mass that arrives: out of fold for the given nodes [m, c], and for all [n, c]."""
        scale = sparse.diags_array(self.undirected.sum(1).clip(min=1) ** -0.5)
        hop, mean = (scale @ self.undirected @ scale).astype(np.float32), self.targets.mean(0)
        start = np.zeros((hop.shape[0], FOLDS + 1, self.targets.shape[1] + 1), np.float32)
        start[self.given] = np.c_[self.targets - mean, np.ones(len(self.given))][:, None]
        start[self.given, np.arange(len(self.given)) % FOLDS] = 0
        walked = flat = start.reshape(len(start), -1)
        for _ in range(PROPAGATION_STEPS):
            walked = alpha * (hop @ walked) + (1 - alpha) * flat
        walked = walked.reshape(start.shape)
        scores = mean + walked[..., :-1] / (walked[..., -1:] + 1e-12)
        return scores[self.given, np.arange(len(self.given)) % FOLDS], scores[:, FOLDS]


def propagation(graph: Graph) -> np.ndarray:
    """Label propagation, with α by cross-validation."""
    return max(map(graph.propagate, ALPHAS), key=lambda scores: score(graph.kind, graph.targets, scores[0]))[1]


def trees(graph: Graph) -> np.ndarray:
    """LightGBM in five bags, on the features, their means and extremes over neighbours, and propagated labels."""
    own, links = graph.features(32), graph.undirected + sparse.diags_array(1.0 * (graph.undirected.sum(1) == 0))
    links.eliminate_zeros()
    mean = sparse.diags_array(1 / links.sum(1)) @ links
    extremes = [
        pick.reduceat(column[links.indices], links.indptr[:-1]) for column in own.T for pick in (np.minimum, np.maximum)
    ]
    unseen, spread = graph.propagate(0.9)
    spread[graph.given] = unseen
    features = np.column_stack([own, mean @ own, mean @ (mean @ own), *extremes, spread])
    objective = {"multiclass": "multiclass", "regression": "l2"}.get(graph.kind, "binary")
    classes = graph.targets.shape[1] if graph.kind == "multiclass" else 1
    settings = {"objective": objective, "num_class": classes, "num_leaves": 15, "min_data_in_leaf": 10, "max_bin": 63}
    settings |= {"feature_fraction": 0.3, "lambda_l2": 1, "verbosity": -1, "num_threads": torch.get_num_threads()}
    known, scores = features[graph.given], []
    for labels in [graph.targets.argmax(1)] if graph.kind == "multiclass" else graph.targets.T:
        bags = []
        for held in graph.folds:
            data, stop = lightgbm.Dataset(known[~held], labels[~held]), lightgbm.early_stopping(20, verbose=False)
            model = lightgbm.train(
                settings, data, 400, [data.create_valid(known[held], labels[held])], callbacks=[stop]
            )
            bags.append(model.predict(features))
        scores.append(np.mean(bags, 0))
    return np.column_stack(scores)


class GCN(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = GCNConv(inputs, WIDTH, cached=True), GCNConv(WIDTH, outputs, cached=True)

    def forward(self, x: torch.Tensor, links: torch.Tensor) -> torch.Tensor:
        return self.second(functional.dropout(self.first(x, links).relu(), 0.5, self.training), links)


class ResidualSAGE(nn.Module):
    """Blocks of normalisation, GraphSAGE and a linear layer. With none it is an MLP."""

    def __init__(self, inputs: int, outputs: int, blocks: int) -> None:
        super().__init__()
        self.first, self.last = nn.Linear(inputs, WIDTH), MLP([WIDTH, WIDTH, outputs], dropout=0.3, norm=None)
        self.blocks = nn.ModuleList(
            nn.ModuleList([nn.LayerNorm(WIDTH), SAGEConv(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)]) for _ in range(blocks)
        )

    def forward(self, x: torch.Tensor, links: torch.Tensor) -> torch.Tensor:
        x = functional.dropout(functional.gelu(self.first(x)), 0.3, self.training)
        for norm, convolution, linear in self.blocks:
            x = x + linear(functional.dropout(functional.gelu(convolution(norm(x), links)), 0.3, self.training))
        return self.last(x)


def network(graph: Graph) -> np.ndarray:
    """The best, on a fifth of the labels, of a GCN, an MLP and residual GraphSAGEs of 2 and 5 blocks."""
    torch.manual_seed(0)
    x, held = torch.from_numpy(graph.features(128)), graph.folds[0]
    links = to_torch_csr_tensor(torch.tensor(np.stack(graph.undirected.nonzero())).long(), size=len(x))
    mean, scale = (graph.targets.mean(0), graph.targets.std(0)) if graph.kind == "regression" else (0, 1)
    y = torch.tensor((graph.targets[~held] - mean) / scale, dtype=torch.float32)
    losses = {"multiclass": functional.cross_entropy, "regression": functional.mse_loss}
    loss, sizes = losses.get(graph.kind, functional.binary_cross_entropy_with_logits), (x.shape[1], y.shape[1])
    results = []
    for model in (GCN(*sizes), *(ResidualSAGE(*sizes, blocks) for blocks in (0, 2, 5))):
        optimizer, best, best_epoch = torch.optim.AdamW(model.parameters(), 0.005), (-np.inf, np.empty(0)), 0
        for epoch in range(EPOCHS):
            optimizer.zero_grad()
            loss(model.train()(x, links)[graph.given[~held]], y).backward()
            optimizer.step()
            with torch.no_grad():
                scores = model.eval()(x, links).numpy() * scale + mean
            if (value := score(graph.kind, graph.targets[held], scores[graph.given[held]])) > best[0]:
                best, best_epoch = (value, scores), epoch
            elif epoch - best_epoch >= PATIENCE:
                break
        results.append(best)
    return max(results, key=lambda result: result[0])[1]


PEERS = {"propagation": propagation, "trees": trees, "network": network}
