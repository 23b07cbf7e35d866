"""The blend's kernels and descriptors, as RP and the alignments use them, against dense float64 references."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from lightning_gdyn import (
    Adjacency,
    Bag,
    Centrality,
    Components,
    Diffused,
    DotProduct,
    Gaussian,
    GdynError,
    Joined,
    KnownNodes,
    Matern,
    Metapath,
    NeighborExtremes,
    NeighborLabels,
    NeighborMeans,
    NormalScores,
    Placement,
    Position,
    Propagated,
    ResidualPropagation,
    SharedWalks,
    Standardized,
    TwoHopMeans,
    View,
    alignments,
)
from lightning_gdyn.features import Triangles
from lightning_gdyn.graph import Edges, Graph
from lightning_gdyn.graph.growth import Growth
from lightning_gdyn.graph.new_nodes import NewNodes
from tests.estimators.blend.problems import Tables

PROBLEM = Tables(150).problem(150).to(Placement(dtype=torch.float64))
GRAPH, TRAIN, SOME = PROBLEM.train.graph, PROBLEM.train, View(PROBLEM.train.graph, np.arange(100, 150))
LINKS = GRAPH.edges.undirected.toarray()
MEAN = LINKS / LINKS.sum(1, keepdims=True)
A = (LINKS + np.eye(150)) / np.sqrt(np.outer(LINKS.sum(1) + 1, LINKS.sum(1) + 1))


def standardized(x):
    return ((x - x.mean(0)) / x.std(0)).clip(-6, 6)


def normalized(links):
    links = links + np.eye(len(links))
    return links / np.sqrt(np.outer(links.sum(1), links.sum(0)))


X = standardized(GRAPH.host_features()[:, :4].toarray())
TEXT = GRAPH.host_features()[:, 7:].toarray()
TEXT = TEXT / np.linalg.norm(TEXT, axis=1, keepdims=True).clip(min=1e-300)
R = np.sqrt(0.3) * cdist(X, X)
TYPED, FORWARD = GRAPH.edges.types["a"].undirected.toarray(), GRAPH.edges.incoming.toarray()
KERNELS = {
    "matern": (Matern(gamma=0.3, hops=0, features=Standardized()), (1 + R) * np.exp(-R)),
    "matern between hops": (Matern(gamma=0.3, hops=1, features=Standardized()), A @ ((1 + R) * np.exp(-R)) @ A),
    "linear": (DotProduct(gamma=2, hops=0, features=Standardized()), 2 * X @ X.T),
    "words": (DotProduct(gamma=1, hops=0, features=Bag("text")), TEXT @ TEXT.T),
    "metapath": (
        Metapath([Adjacency(edge_type="a"), Adjacency(direction="forward"), Adjacency()]),
        A @ normalized(FORWARD) @ normalized(TYPED),
    ),
}


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernels_product_transpose_and_blocks_are_those_of_its_matrix(name):
    kernel, matrix = KERNELS[name]
    operator, matrix, like = kernel.bind(SOME, TRAIN), matrix[100:, :120], torch.ones(1, dtype=torch.float64)
    np.testing.assert_allclose(operator @ torch.eye(120).double(), matrix, atol=1e-6)
    np.testing.assert_allclose(operator.T.multiply(torch.eye(50).double()), matrix.T, atol=1e-6)
    rows, columns = torch.tensor([7, 2]), torch.tensor([5, 119, 0])
    np.testing.assert_allclose(operator.block(rows, columns, like), matrix[np.ix_(rows, columns)], atol=1e-6)


def test_shared_walks_are_the_cosine_of_rows_without_the_leading_eigenvector():
    leading = np.sqrt((LINKS.sum(1) + 1) / (LINKS.sum() + 150))
    rows = A - np.outer(leading, leading)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    operator = SharedWalks(probes=4096).bind(SOME, TRAIN)
    for found in (operator.dense(torch.ones(1).double()), operator @ torch.eye(120).double()):
        np.testing.assert_allclose(found, (rows @ rows.T)[100:, :120], atol=0.08, rtol=0)


def diffused():
    walked = X
    for _ in range(10):
        walked = 0.9 * A @ walked + 0.1 * X
    return walked


def extremes():
    neighbors = np.where(LINKS[:, :, None] > 0, X, np.nan)
    return np.hstack([np.nanmax(neighbors, 1), -np.nanmin(neighbors, 1)])


@pytest.mark.parametrize(
    ("aggregate", "expected"),
    [
        (NeighborMeans, MEAN @ X),
        (TwoHopMeans, MEAN @ MEAN @ X),
        (Propagated, A @ A @ X),
        (Diffused, diffused()),
        (NeighborExtremes, extremes()),
    ],
)
def test_an_aggregate_is_its_formula(aggregate, expected):
    np.testing.assert_allclose(aggregate(Standardized()).values(KnownNodes(GRAPH)), standardized(expected), atol=1e-6)


@pytest.mark.parametrize("inductive", [False, True])
@pytest.mark.parametrize(
    "kernel",
    [
        SharedWalks(),
        Matern(features=Joined([NormalScores(), Centrality(), NeighborLabels()]), hops=0),
        Matern(gamma=0.1, features=Propagated(NormalScores()), hops=0),
        Gaussian(features=Joined([NormalScores(), Position(8), Components("text", 4)])),
    ],
    ids=["walks", "labels", "as it is", "between hops"],
)
def test_rp_and_the_alignments_take_the_blends_kernels(kernel, inductive):
    problem = type(PROBLEM)(PROBLEM.source, PROBLEM.graph, PROBLEM.task, PROBLEM.labels, PROBLEM.split, inductive)
    assert ResidualPropagation(kernel, steps=20).fit(problem).score(problem.test) > 0.8
    assert alignments(kernel, problem.train, problem.task).kernel_target.value > 0.05


def test_a_kind_of_column_that_is_missing_is_named():
    with pytest.raises(GdynError, match="no columns of the kind vector"):
        Components("vector").values(KnownNodes(GRAPH))


@pytest.mark.parametrize("most_degree", [8, 99])
def test_triangles_of_known_and_new_nodes(most_degree):
    rng = np.random.default_rng(0)
    pairs, triangles = rng.integers(50, size=(2, 220)), Triangles(most_degree)
    is_known = (pairs < 40).all(0)
    graph = Graph(Edges.from_pairs(pairs[:, is_known], 40, rng.random(is_known.sum()) + 1), None)
    known, growth = KnownNodes(graph), Growth.from_pairs(lambda: graph, (40, 0), 1, None, pairs[:, ~is_known], count=10)
    found = torch.cat([triangles.values(known), triangles.values(NewNodes(growth, known.recording, known.placement))])

    links = 1.0 * Edges.from_pairs(pairs, 50).undirected.toarray()
    is_small = np.r_[links[:40, :40].sum(1), links[40:].sum(1)] <= most_degree
    closing = links * np.outer(is_small, is_small)
    before, after = (np.log1p(np.diag(links[:n, :n] @ closing[:n, :n] @ links[:n, :n]) / 2) for n in (40, 50))
    expected = (np.r_[before, after[40:]] - before.mean()) / max(before.std(), 0.3)
    np.testing.assert_allclose(found[:, 0], expected, atol=1e-5)
