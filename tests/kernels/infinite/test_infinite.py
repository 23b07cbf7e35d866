import math
from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from lightning_gdyn import fit
from lightning_gdyn.data import FromPyG
from lightning_gdyn.errors import GdynError
from lightning_gdyn.graph import Adjacency, Edges, Graph, Placement, View
from lightning_gdyn.kernels import AdjacencyPower
from lightning_gdyn.kernels.infinite import (
    DecoupledGNTK,
    InfiniteAPPNP,
    InfiniteGCN,
    InfiniteMLP,
    InfinitePMLP,
    InfiniteSGC,
    LinearGNTK,
    TwoLayerGNTK,
    recursion,
)
from lightning_gdyn.models import RP
from tests.reference import FLOAT64, as_graph, dense_adjacency, random_data

SMALL = random_data(nodes=10, features=4, degree=3)
LAZY, ROW = Adjacency(laziness=0.5), Adjacency("row")
EYE = torch.eye(10, dtype=torch.float64)
A = dense_adjacency(SMALL)
LAZY_A = (A + EYE) / 2


def matrix(kernel, rows, columns=None):
    rows = rows if isinstance(rows, View) else View(rows)
    like = torch.empty(0, dtype=rows.graph.placement.dtype)
    return kernel.bind(rows, rows if columns is None else columns).dense(like)


def error(ours, theirs):
    return float((ours - theirs).norm() / theirs.norm())


def embedding(adjacency):
    values, vectors = torch.linalg.eigh(adjacency)
    return vectors * values.clamp(min=0).sqrt()


def empirical_ntk(left, right, hops, width, trained=slice(None), bias=0.0, gain=2.0):
    """⟨∇f(left), ∇f(right)⟩ for one random network; a side is (A, X), and layer l propagates hops[l] times."""
    widths = [left[1].shape[1], *[width] * (len(hops) - 1), 1]
    shapes = pairwise(widths)
    layers = [[torch.randn(shape, requires_grad=True), torch.randn(shape[1], requires_grad=True)] for shape in shapes]
    layers[-1].pop()

    def jacobian(adjacency, h):
        h = h.float()
        for (weight, *shift), count in zip(layers, hops, strict=True):
            h = adjacency.float().matrix_power(count) @ h @ weight
            h = (h + bias * shift[0]).relu() * math.sqrt(gain / width) if shift else h
        parameters = [parameter for layer in layers[trained] for parameter in layer]
        gradients = (torch.autograd.grad(output, parameters, retain_graph=True) for output in h[:, 0])
        return torch.stack([torch.cat([part.flatten() for part in gradient]) for gradient in gradients])

    first = jacobian(*left)
    return (first @ (first if right is left else jacobian(*right)).T).double()


def assert_is_the_limit(kernel, left, right, hops, **options):
    """The error of a finite network falls as 1 / √width, and is small in the end."""
    widths, draws = ((16, 256, 16384), 4) if len(hops) < 3 else ((8, 64, 512), 8)
    samples = [[empirical_ntk(left, right, hops, width, **options) for _ in range(draws)] for width in widths]
    errors = [np.mean([error(sample, kernel) for sample in each]) for each in samples]
    assert errors[0] > 1.5 * errors[1] > 2.25 * errors[2]
    assert error(sum(samples[-1]) / draws, kernel) < (0.02 if len(hops) < 3 else 0.08)


def dense_recursion(left, right, hops, kind="ntk", bias=0.0):
    """Appendix B.3 as printed, on the two sides' graphs laid side by side."""
    adjacency, x = torch.block_diag(left[0], right[0]), torch.cat([left[1], right[1]])
    covariance = tangent = x @ x.T
    for layer, count in enumerate(hops):
        hop = adjacency.matrix_power(count)
        covariance, tangent = hop @ covariance @ hop.T, hop @ tangent @ hop.T
        if layer < len(hops) - 1:
            covariance, tangent = covariance + bias**2, tangent + bias**2 * (kind == "ntk" or layer == 0)
            norms = covariance.diag().outer(covariance.diag()).sqrt()
            angle = (covariance / norms).clamp(-1, 1).acos()
            covariance = norms * (angle.sin() + (math.pi - angle) * angle.cos()) / math.pi
            tangent = tangent * (math.pi - angle) / math.pi + covariance * (kind == "ntk")
    return (covariance if kind == "nngp" else tangent)[: len(left[0]), len(left[0]) :]


@pytest.mark.parametrize(
    ("kernel", "adjacency", "x", "hops", "options"),
    [
        (InfiniteGCN(), A, SMALL.x, [1, 1], {}),
        (InfiniteGCN(layers=3, bias=1.0), A, SMALL.x, [1, 1, 1], {"bias": 1.0}),
        (InfiniteGCN(kind="nngp"), A, SMALL.x, [1, 1], {"trained": slice(-1, None)}),
        (InfiniteGCN(kind="first_layer", bias=2.0), A, SMALL.x, [1, 1], {"trained": slice(1), "bias": 2.0}),
        (InfiniteGCN(adjacency=ROW), dense_adjacency(SMALL, "row"), SMALL.x, [1, 1], {}),
        (InfiniteGCN(inputs="spectral"), A, embedding(A), [1, 1], {}),
        (InfiniteMLP(), A, SMALL.x, [0, 0], {}),
        (InfiniteSGC(hops=3), A, SMALL.x, [3, 0], {}),
        (InfiniteAPPNP(hops=3), A, SMALL.x, [0, 3], {}),
        (TwoLayerGNTK(), A, EYE, [1, 1], {"trained": slice(1), "gain": 1.0}),
        (TwoLayerGNTK("spectral", LAZY), LAZY_A, embedding(LAZY_A), [1, 1], {"trained": slice(1), "gain": 1.0}),
    ],
)
def test_finite_networks_tend_to_the_kernel(kernel, adjacency, x, hops, options):
    side = (adjacency, x)
    assert_is_the_limit(matrix(kernel, as_graph(SMALL)), side, side, hops, **options)


def test_finite_networks_tend_to_theorem_6():
    side, factor = (A, EYE), 2 - 1 / math.pi
    assert_is_the_limit(factor * matrix(DecoupledGNTK(hops=2), as_graph(SMALL)), side, side, [0, 2])


def test_finite_networks_tend_to_the_inductive_and_pmlp_kernels():
    graph, train, others = as_graph(SMALL), np.arange(6), np.arange(6, 10)
    part = SMALL.subgraph(torch.from_numpy(train))
    inductive = matrix(InfiniteGCN(), graph, View(graph.subgraph(train)))
    assert_is_the_limit(inductive, (A, SMALL.x), (dense_adjacency(part), part.x), [1, 1])
    cross = InfiniteGCN().block(View(graph), View(graph), propagates=(True, False))
    assert_is_the_limit(cross, (A, SMALL.x), (EYE, SMALL.x), [1, 1])
    assert error(cross, cross.T) > 0.1
    pmlp = matrix(InfinitePMLP(), graph, View(graph, train))
    torch.testing.assert_close(pmlp[others], cross[others][:, train])
    torch.testing.assert_close(pmlp[train], matrix(InfiniteMLP(), View(graph, train)))


@pytest.mark.parametrize(("inputs", "x", "hops"), [("identity", EYE, 4), ("spectral", embedding(LAZY_A), 5)])
def test_corollary_7_is_exact_at_any_width(inputs, x, hops):
    graph, side = as_graph(SMALL), (LAZY_A, x)
    ours = matrix(LinearGNTK(2, inputs, LAZY), graph)
    assert error(ours, empirical_ntk(side, side, [2], width=1)) < 1e-6
    torch.testing.assert_close(ours, matrix(AdjacencyPower(hops, LAZY), graph))
    torch.testing.assert_close(ours, matrix(InfiniteSGC(2, layers=1, inputs=inputs, adjacency=LAZY), graph))


@pytest.mark.parametrize("inductive", [False, True])
@pytest.mark.parametrize("kind", ["ntk", "nngp", "first_layer"])
@pytest.mark.parametrize(
    ("network", "hops"),
    [
        *((InfiniteGCN(layers), [1] * layers) for layers in range(1, 6)),
        (InfiniteMLP(3), [0, 0, 0]),
        (InfiniteSGC(layers=3), [2, 0, 0]),
        (InfiniteAPPNP(layers=3), [0, 0, 2]),
    ],
)
def test_blocks_equal_the_dense_recursion(network, hops, kind, inductive, monkeypatch):
    monkeypatch.setattr(recursion, "SLAB_ENTRIES", 1)
    monkeypatch.setattr(recursion, "SLAB_ROWS", 7)
    data, bias = random_data(nodes=80, degree=2), 0.5 * (len(hops) % 2)
    kernel = network.with_settings(kind=kind, bias=bias, adjacency=ROW)
    graph, kept = as_graph(data), np.arange(0, 80, 2) if inductive else np.arange(80)
    rows, columns, part = np.array([70, 3, 11, 4]), np.array([9, 2, 30]), data.subgraph(torch.from_numpy(kept))
    sending = View(graph.subgraph(kept) if inductive else graph, columns)
    left, right = (dense_adjacency(data, "row"), data.x), (dense_adjacency(part, "row"), part.x)
    expected = dense_recursion(left, right, hops, kind, bias)[rows][:, columns]
    assert error(matrix(kernel, View(graph, rows), sending), expected) < 1e-7
    expected = dense_recursion(left, (torch.eye(len(kept)), part.x), hops, kind, bias)[rows][:, columns]
    assert error(kernel.block(View(graph, rows), sending, (True, False)), expected) < 1e-7


@pytest.mark.parametrize(
    ("inputs", "adjacency", "inductive"),
    [("identity", Adjacency(), False), ("identity", ROW, True), ("spectral", LAZY, False)],
)
def test_theorems_agree_with_the_recursion(inputs, adjacency, inductive):
    graph = as_graph(random_data())
    views = (
        View(graph, np.arange(50, 5, -2)),
        View(graph.subgraph(np.arange(10, 50)) if inductive else graph, np.arange(9)),
    )
    general = matrix(InfiniteGCN(kind="first_layer", inputs=inputs, adjacency=adjacency), *views)
    assert error(2 * matrix(TwoLayerGNTK(inputs, adjacency), *views), general) < 1e-7
    for layers in (1, 2, 3, 8):
        closed = DecoupledGNTK(2, layers, adjacency)
        general = matrix(InfiniteAPPNP(2, layers=layers, inputs="identity", adjacency=adjacency), *views)
        assert error(layers / (1 + closed.constant) * matrix(closed, *views), general) < 1e-7


@pytest.mark.parametrize("kernel", [TwoLayerGNTK(), DecoupledGNTK(), LinearGNTK(), InfiniteGCN(inputs="identity")])
def test_featureless_kernels_need_no_features(kernel):
    graph = as_graph(SMALL)
    torch.testing.assert_close(matrix(kernel, Graph(graph.edges, placement=FLOAT64)), matrix(kernel, graph))


def test_the_constant_of_theorem_6():
    constants = [DecoupledGNTK(layers=layers).constant for layers in (1, 2, 3)]
    assert constants == pytest.approx([0, 1 / (2 * math.pi - 1), 0.296], abs=5e-4)


def test_the_spectral_closed_forms_differ_from_the_network_when_a_is_indefinite():
    graph = as_graph(random_data())
    general = matrix(InfiniteGCN(kind="first_layer", inputs="spectral"), graph)
    assert 1e-5 < error(2 * matrix(TwoLayerGNTK("spectral"), graph), general) < 0.05


def test_sparse_features_and_float32_give_the_same_kernel():
    data = random_data(nodes=200, features=300)
    data.x *= torch.rand(data.x.shape) < 0.01
    data.x[:3], data.x[4] = 0, data.x[5]
    sparse = Graph(as_graph(data).edges, lambda: csr_array(data.x.float().numpy()), placement=Placement())
    for kernel in (InfiniteGCN(3), InfiniteMLP(), InfiniteSGC(4)):
        assert error(matrix(kernel, sparse).double(), matrix(kernel, as_graph(data))) < 1e-5


@pytest.mark.parametrize("value", [0.0, 1.0, 1e30])
def test_constant_and_huge_features_give_finite_scores(value):
    data = random_data()
    data.x = torch.full_like(data.x, value)
    assert fit(RP(InfiniteGCN(3), steps=5), data, save=False).scores.isfinite().all()


def test_a_block_reads_only_the_features_that_it_depends_on():
    path = Edges.from_pairs([np.arange(19), np.arange(1, 20)], 20)
    x = np.random.default_rng(0).standard_normal((20, 3))
    graphs = [
        Graph(path, lambda x=x: x, placement=FLOAT64) for x in (x, np.where(np.arange(20)[:, None] < 5, x, np.nan))
    ]
    torch.testing.assert_close(*(matrix(InfiniteGCN(3), View(graph, np.arange(2))) for graph in graphs))


def test_rp_is_gradient_descent_on_a_wide_pmlp():
    data, width, rate = random_data(nodes=30), 20000, 2e-3
    result = fit(RP(InfinitePMLP(), rate, steps=20, keep="last"), FromPyG(data), save=False, precision="64-true")
    first, second = torch.randn(8, width).double().requires_grad_(), torch.randn(width, 3).double().requires_grad_()

    def network(adjacency):
        return adjacency @ (adjacency @ data.x @ first).relu() @ second * math.sqrt(2 / width)

    off, on, train = torch.eye(30).double(), dense_adjacency(data), data.train_mask
    start_off, start_on = network(off).detach(), network(on).detach()
    optimizer = torch.optim.SGD([first, second], rate)
    for _ in range(20):
        optimizer.zero_grad()
        ((network(off) - start_off - torch.eye(3)[data.y])[train].square().sum() / 2).backward()
        optimizer.step()
    assert error(result.scores[~train], (network(on).detach() - start_on)[~train]) < 0.03


@pytest.mark.parametrize(
    "kernel",
    ["InfiniteGCN --model.kernel.layers 3", "InfinitePMLP --model.kernel.backbone InfiniteSGC", "TwoLayerGNTK"],
)
@pytest.mark.parametrize("inductive", ["false", "true"])
def test_the_command_trains_and_restores_an_infinite_network(gdyn, kernel, inductive, tmp_path):
    data = f"--data SBM --data.nodes 300 --data.degree 8 --data.train_fraction 0.6 --data.inductive {inductive}"
    fitted = gdyn(f"fit --model RP --model.kernel {kernel} --model.steps 50 {data}").metrics
    assert fitted["test"] > 0.6
    assert gdyn(f"test --ckpt_path {next(tmp_path.rglob('best.ckpt'))}").metrics["test"] == fitted["test"]


@pytest.mark.parametrize("kernel", [InfiniteGCN(), InfinitePMLP(), TwoLayerGNTK(), InfiniteGCN(inputs="spectral")])
def test_what_cannot_fit_is_refused_at_once(kernel):
    nodes = 1_000_000
    star = Graph(Edges.from_pairs([np.zeros(nodes, int), np.arange(nodes)], nodes))
    columns = np.arange(1 if getattr(kernel, "inputs", "") == "spectral" else nodes // 2)
    with pytest.raises(GdynError, match="GNTK"):
        kernel.bind(View(star), View(star, columns))


@pytest.mark.parametrize(
    ("kernel", "memory"),
    [(InfiniteMLP(), 2e4), (InfiniteGCN(), 4e4), (InfiniteGCN(3), 4e5), (InfinitePMLP(), 2e4), (TwoLayerGNTK(), 5e4)],
)
def test_a_prediction_that_cannot_fit_is_made_in_parts(kernel, memory, monkeypatch):
    x = np.random.default_rng(0).standard_normal((600, 3))
    path = Graph(Edges.from_pairs([np.arange(599), np.arange(1, 600)], 600), lambda: x, placement=FLOAT64)
    train, coefficients = View(path, np.arange(0, 600, 40)), torch.randn(15, 2, dtype=torch.float64)
    expected = kernel.bind(View(path), train) @ coefficients
    monkeypatch.setattr("lightning_gdyn.runtime.memory.total_bytes", lambda device: memory)
    torch.testing.assert_close(kernel.bind(View(path), train) @ coefficients, expected)
    with pytest.raises(GdynError, match="needs"):  # A fit on as many rows.
        kernel.bind(View(path, np.arange(1, 600)), train)


@pytest.mark.parametrize(
    "kernel", [InfiniteGCN(inputs="spectral"), TwoLayerGNTK("spectral"), LinearGNTK(inputs="spectral")]
)
def test_spectral_inputs_cannot_be_inductive(kernel):
    graph = as_graph(SMALL)
    with pytest.raises(GdynError, match="inductive"):
        kernel.bind(View(graph), View(graph.subgraph(np.arange(5))))
