"""Feature kernels and their combinations, against dense float64 matrices."""

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from lightning_gdyn.errors import GdynError
from lightning_gdyn.features.points import Points
from lightning_gdyn.graph import Adjacency, Edges, Graph, Placement, View
from lightning_gdyn.kernels import AdjacencyPower, Cosine, DotProduct, Gaussian, Product, Scaled, Sigmoid, Sum, tiled
from tests.reference import FLOAT64, as_graph, dense_adjacency, random_data


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(tiled, "BLOCK_ENTRIES", 1)
    monkeypatch.setattr(tiled, "MIN_BLOCK_ROWS", 7)


def gaussian(x, z, gamma=0.05):
    return torch.exp(-gamma * (x[:, None] - z).square().sum(-1))


def normalized_gaussian(x, z):
    return gaussian(x, z) / gaussian(x, z).sum(1).clamp(min=1).outer(gaussian(z, z).sum(1)).sqrt()


def cosine(x, z):
    return torch.nn.functional.cosine_similarity(x[:, None], z, dim=-1)


KERNELS = {
    "gaussian": (Gaussian(gamma=0.05), normalized_gaussian),
    "unnormalised": (Gaussian(gamma=0.05, normalize=False), gaussian),
    "full-rank": (Gaussian(gamma=0.05, rank=1000), normalized_gaussian),
    "sigmoid": (Sigmoid(gamma=0.1, offset=-0.3), lambda x, z: torch.tanh(0.1 * x @ z.T - 0.3)),
    "full-rank-sigmoid": (Sigmoid(gamma=0.1, rank=1000), lambda x, z: torch.tanh(0.1 * x @ z.T)),
    "linear": (DotProduct(gamma=2), lambda x, z: 2 * x @ z.T),
    "cosine": (Cosine(), cosine),
}


def matrix(kernel, rows, columns):
    return kernel.bind(rows, columns) @ torch.eye(len(columns), dtype=rows.graph.placement.dtype)


def sample(form):
    data = random_data(features=100 if form == "sparse" else 8)
    if form == "repeated":
        data.x = data.x[np.arange(60) % 11]
    if form == "sparse":
        data.x = data.x * (torch.rand(data.x.shape) < 0.08)
        return data, Graph(as_graph(data).edges, lambda: csr_array(data.x.numpy()), placement=FLOAT64)
    return data, as_graph(data)


@pytest.mark.parametrize("form", ["dense", "sparse", "repeated"])
@pytest.mark.parametrize("name", KERNELS)
def test_blocks_equal_the_dense_kernel(name, form):
    (kernel, reference), (data, graph), rng = KERNELS[name], sample(form), np.random.default_rng(0)
    for hops, normalization, size in [(0, "symmetric", 4), (0, "symmetric", 50), (1, "row", 3), (3, "symmetric", 40)]:
        power = dense_adjacency(data, normalization).matrix_power(hops)
        rows, columns = rng.permutation(60)[: size + 5], rng.permutation(60)[:size]
        kernel = kernel.with_settings(hops=hops, adjacency=Adjacency(normalization))
        expected = power[rows] @ reference(data.x, data.x) @ power[columns].T
        torch.testing.assert_close(matrix(kernel, View(graph, rows), View(graph, columns)), expected)


@pytest.mark.parametrize("form", ["dense", "sparse"])
@pytest.mark.parametrize("name", KERNELS)
def test_inductive_blocks_hop_on_each_graph(name, form):
    (kernel, reference), (data, graph) = KERNELS[name], sample(form)
    seen = data.subgraph(data.train_mask)
    expected = dense_adjacency(data) @ reference(data.x, seen.x) @ dense_adjacency(seen)
    fitted = View(graph.subgraph(np.flatnonzero(data.train_mask)))
    torch.testing.assert_close(matrix(kernel.with_settings(hops=1), View(graph), fitted), expected)


@pytest.mark.parametrize("kernel", [Gaussian(), Gaussian(rank=9), Sigmoid(), DotProduct(), Cosine()])
def test_an_inductive_block_knows_nothing_of_other_nodes(kernel):
    def block(others):
        data = random_data()
        data.x[data.test_mask] *= others
        graph = as_graph(data)
        rows, fitted = View(graph, np.flatnonzero(data.val_mask)), graph.subgraph(np.flatnonzero(data.train_mask))
        return matrix(kernel.with_settings(hops=0), rows, View(fitted))

    torch.testing.assert_close(block(1), block(-50))


def test_default_gamma_is_the_inverse_median_squared_distance():
    data = random_data()
    everyone = View(as_graph(data))
    gamma = -matrix(Gaussian(hops=0, normalize=False), everyone, everyone)[0, 1].log() / data.x[0].dist(data.x[1]) ** 2
    assert gamma.item() == pytest.approx(torch.pdist(data.x).median().item() ** -2, rel=0.05)


@pytest.mark.parametrize("kernel", [Gaussian(), Gaussian(rank=20), Sigmoid(), DotProduct(), Cosine()])
def test_defaults_do_not_depend_on_the_features_scale(kernel):
    def block(scale):
        data = random_data()
        data.x = data.x * scale
        everyone = View(as_graph(data, Placement()))
        return matrix(kernel, everyone, everyone)

    for scale in (1e-30, 1e30, 1e200):
        torch.testing.assert_close(block(scale), block(1), atol=1e-5, rtol=1e-4)


def test_an_offset_costs_the_gaussian_no_precision():
    data = random_data()
    expected, data.x = normalized_gaussian(data.x, data.x).float(), data.x + 1e6
    everyone = View(as_graph(data, Placement()))
    torch.testing.assert_close(matrix(Gaussian(gamma=0.05, hops=0), everyone, everyone), expected)


@pytest.mark.parametrize("rank", [None, 10])
def test_a_huge_gamma_leaves_each_node_alone(rank):
    everyone = View(as_graph(random_data(), Placement()))
    block = matrix(Gaussian(gamma=1e60, hops=0, rank=rank), everyone, everyone)
    torch.testing.assert_close(block, block.diag().round().diag())
    assert block.trace() == pytest.approx(rank or 60)


def test_the_low_rank_error_falls_with_the_rank():
    everyone = View(as_graph(random_data(nodes=300, features=4)))
    exact = matrix(Gaussian(), everyone, everyone)
    errors = [matrix(Gaussian(rank=rank), everyone, everyone).dist(exact) / exact.norm() for rank in (8, 32, 128)]
    assert errors[0] > 3 * errors[1] > 9 * errors[2]
    assert errors[2] < 5e-3


def test_a_matrix_that_cannot_fit_is_refused():
    nodes = 750_000
    edges = Edges.from_pairs(np.zeros((2, 0), int), nodes)
    graph = Graph(edges, lambda: np.arange(nodes, dtype=np.float32)[:, None])
    with pytest.raises(GdynError, match=r"needs 1,125.0 GB.* --model.kernel.rank"):
        Gaussian(hops=0).bind(View(graph), View(graph))


def test_gammas_share_inner_products_and_hops_share_the_matrix(monkeypatch):
    data, calls = random_data(features=40), []
    everyone, products = View(as_graph(data)), Points.products
    monkeypatch.setattr(Points, "products", lambda *args: calls.append(args) or products(*args))
    Gaussian(gamma=1).bind(everyone, everyone)
    calls.clear()
    torch.testing.assert_close(
        matrix(Gaussian(gamma=0.05, hops=0), everyone, everyone), normalized_gaussian(*[data.x] * 2)
    )
    assert not calls
    monkeypatch.setattr(Gaussian, "similarity", None)
    Gaussian(gamma=0.05, hops=3).bind(everyone, everyone)


def test_sums_scalings_and_products():
    data = random_data()
    graph, rows, columns = as_graph(data), np.arange(50), np.arange(59, 30, -1)
    wide, narrow = Gaussian(gamma=0.05, hops=0, normalize=False), Gaussian(gamma=0.3, hops=0, normalize=False)
    kernel = Sum([Product([wide, AdjacencyPower(2), Cosine(hops=0)]), Scaled(narrow, 3), wide], [2, 1, -0.5])
    expected = 2 * gaussian(data.x, data.x) * dense_adjacency(data).matrix_power(2) * cosine(data.x, data.x)
    expected += 3 * gaussian(data.x, data.x, 0.3) - 0.5 * gaussian(data.x, data.x)
    torch.testing.assert_close(matrix(kernel, View(graph, rows), View(graph, columns)), expected[rows][:, columns])
    assert kernel.symmetric
    assert not Sum([wide, AdjacencyPower(2, Adjacency("row"))]).symmetric


@pytest.mark.parametrize("symmetric", [False, True])
def test_blocks_are_the_matrix(symmetric):
    whole, x = torch.randn(30, 30, dtype=torch.float64), torch.randn(30, 3, dtype=torch.float64)
    whole = whole + whole.T if symmetric else whole
    operator = tiled.TiledMatrix(lambda rows, columns: whole[rows, columns], (30, 30), FLOAT64, symmetric)
    torch.testing.assert_close((operator @ x, operator.T @ x, operator.dense(x)), (whole @ x, whole.T @ x, whole))
    assert sum(block.numel() * 8 for *_, block in operator.blocks) == tiled.stored_bytes((30, 30), FLOAT64, symmetric)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Gaussian(gamma=0), "gamma must be positive"),
        (lambda: DotProduct(gamma=float("nan")), "gamma must be positive"),
        (lambda: Gaussian(rank=0), "rank must lie between"),
        (lambda: Cosine(hops=-1), "hops cannot be negative"),
        (lambda: Sum([]), "at least one kernel"),
        (lambda: Sum([Cosine()], [1, 2]), "one weight for each"),
    ],
)
def test_bad_settings_are_refused(build, message):
    with pytest.raises(GdynError, match=message):
        build()
