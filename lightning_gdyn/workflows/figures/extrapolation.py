"""Theorems 4 and 5 of the PMLP poster."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from scipy.sparse import block_diag, csr_array

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Adjacency, Edges, Graph, Placement, View
from lightning_gdyn.kernels import InfiniteGCN, InfinitePMLP
from lightning_gdyn.workflows.figures.figure import GREY, INK, PaperFigure, shades

# The last feature stands for the bias: it is 1 at the training nodes and the test node. The test node moves along v.
DIRECTION, BIAS = np.array([1.0, 0, 0]), np.array([0, 0, 1.0])
NEAREST, FARTHEST, STRIDE = 0.1, 1000, 0.01
TRAINING_NODES, RIDGE = 64, 1e-3
KERNEL = InfinitePMLP(InfiniteGCN(adjacency=Adjacency("row")))
FLOAT64 = Placement(dtype=torch.float64)


@dataclass
class Extrapolation(PaperFigure):
    """The poster's theorems 4 and 5: the slope of an infinitely wide PMLP far from its training data.

    The MLP is fitted to ‖x‖² on the square [−1, 1]². The test node sits at t · v. It has degree d, its neighbours have
    degree d + 1, and the features around it have length 1 and cosine α with v. What is left of them lies along the
    bias, which is theorem 5's worst case.

    Args:
        degrees: Values of d, which counts the node's own loop, each at the smallest α.
        similarities: Values of α, each at the largest d.
        points: How many values of t.
    """

    name = "extrapolation"
    degrees: tuple[int, ...] = (2, 4, 8)
    similarities: tuple[float, ...] = (0.0, 0.9, 1.0)
    points: int = 120

    def __post_init__(self) -> None:
        require(self.degrees and all(2 <= d <= 32 for d in self.degrees), "degrees must lie between 2 and 32.")
        require(self.similarities and all(0 <= a <= 1 for a in self.similarities), "similarities must lie in [0, 1].")
        require(2 <= self.points <= 1000, f"points must lie between 2 and 1,000, not {self.points}.")

    def measure(self) -> pd.DataFrame:
        plane = np.random.default_rng(0).uniform(-1, 1, (TRAINING_NODES, 2))
        x, y = np.c_[plane, np.ones(len(plane))], torch.from_numpy(np.square(plane).sum(1, keepdims=True))
        train = View(_graph([], x))
        coefficients = torch.linalg.solve(KERNEL.bind(train, train).dense(y) + RIDGE * torch.eye(len(x)), y)

        def predict(tree: csr_array, roots: np.ndarray, others: np.ndarray) -> np.ndarray:
            """The prediction at the root of one copy of `tree` for each of the features `roots`."""
            features = np.tile(others, (len(roots) * tree.shape[0], 1))
            features[:: tree.shape[0]] = roots
            graph = _graph([tree] * len(roots), np.r_[x, features])
            rows = View(graph, np.arange(len(x), graph.num_nodes, tree.shape[0]))
            return (KERNEL.bind(rows, View(graph, train.rows)) @ coefficients)[:, 0].numpy()

        # The network is homogeneous, so its slope at infinity is its value at v with the bias off.
        (mlp_slope,) = predict(_tree(1), DIRECTION[None], BIAS)
        t, tables = np.geomspace(NEAREST, FARTHEST, self.points), []
        cases = [(1, 1.0), *((d, min(self.similarities)) for d in self.degrees)]
        for degree, similarity in dict.fromkeys([*cases, *((max(self.degrees), a) for a in self.similarities)]):
            tree, others = _tree(degree), similarity * DIRECTION + np.sqrt(1 - similarity**2) * BIAS
            here, ahead = (predict(tree, np.outer(at, DIRECTION) + BIAS, others) for at in (t, t + STRIDE))
            slope, limit = (ahead - here) / STRIDE / mlp_slope, (1 / degree + (degree - 1) / (degree + 1)) / degree
            values = {"prediction": here, "slope": slope, "limit": limit, "error": abs(slope / limit - 1)}
            tables.append(pd.DataFrame({"degree": degree, "similarity": similarity, "t": t} | values))
        return pd.concat(tables, ignore_index=True)

    def draw(self, table: pd.DataFrame, figure: Figure) -> None:
        figure.set_size_inches(12, 3.9)
        slopes, by_degree, by_similarity = figure.subplots(1, 3)
        mlp, pmlp = table[table.degree == 1], table[table.degree > 1]
        similarity, degree = pmlp.similarity.min(), pmlp.degree.max()
        curves = pmlp[pmlp.similarity == similarity].groupby("degree")
        colors = [GREY, *shades("Blues", len(curves), 0.45, 1)]
        for (value, curve), color in zip([(1, mlp), *curves], colors, strict=True):
            label = "MLP" if value == 1 else f"PMLP, d = {value}"
            slopes.semilogx(curve.t, curve.slope, color=color, label=label)
            slopes.axhline(curve.limit.iloc[0], color=color, linestyle="--", linewidth=1)
            by_degree.loglog(curve.t, curve.error, color=color, label=label)
        curves = pmlp[pmlp.degree == degree].groupby("similarity")
        for (value, curve), color in zip(curves, shades("Blues", len(curves), 1, 0.45), strict=True):
            by_similarity.loglog(curve.t, curve.error, color=color, label=f"α = {value:g}")
        slopes.set(title="Slope, and theorem 4's limit (dashed)", ylabel="slope / the MLP's final slope")
        by_degree.set(title=f"Rate by degree, at α = {similarity:g}", ylabel="|slope / limit − 1|")
        by_similarity.set(title=f"Rate by neighbours' similarity, at d = {degree}")
        by_similarity.sharey(by_degree)
        lag = 1 + degree * np.sqrt(1 - similarity**2)
        far = mlp.t[mlp.t >= lag]
        for axes in (by_degree, by_similarity):
            axes.loglog(
                far, lag / far, color=INK, linestyle=":", linewidth=1.1, label="theorem 5's order for the slowest"
            )
            axes.legend()
        for axes in figure.axes:
            axes.set_xlabel("distance t")
            axes.xaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_major_formatter("{x:g}")
        figure.suptitle("Far from the training data a PMLP turns linear, and the graph delays it")


def _tree(degree: int) -> csr_array:
    """Edges from node 0 to its `degree` − 1 neighbours, and from each of those to `degree` − 1 leaves."""
    size = 1 + (degree - 1) * degree
    children = np.arange(1, size)
    return Edges.from_pairs([(children - 1) // max(1, degree - 1), children], size).undirected


def _graph(trees: list[csr_array], features: np.ndarray) -> Graph:
    """The training nodes, which have no edges, and then the trees."""
    alone = csr_array((TRAINING_NODES, TRAINING_NODES), dtype=bool)
    return Graph(Edges.symmetric(block_diag([alone, *trees], "csr")), lambda: features, placement=FLOAT64)
