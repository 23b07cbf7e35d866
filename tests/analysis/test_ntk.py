import copy

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from torch_geometric.nn import GAT, GraphSAGE

from lightning_gdyn import RP, FromPyG, fit
from lightning_gdyn.analysis import EmpiricalNTK
from lightning_gdyn.errors import GdynError
from lightning_gdyn.graph import Adjacency, Edges, Graph, Placement, View
from lightning_gdyn.kernels import Kernel
from lightning_gdyn.networks import APPNP, GCN, GCNII, MLP, SAGE, SGC, JKNet, Plugin
from lightning_gdyn.settings import build, describe
from tests.reference import FLOAT64, as_graph, dense_adjacency, random_data

DATA = random_data(nodes=30, degree=2)
ROWS, COLUMNS = np.array([17, 2, 9, 28, 5]), np.array([3, 9, 11, 20])
LIKE = torch.empty(0, dtype=torch.float64)
STRUCTURED = {
    "mlp": MLP(hidden=5, layers=3, norm="layer", residual=True),
    "linear": SGC(),
    "sgc": SGC(layers=2, hidden=5, norm="batch", activation="tanh"),
    "appnp": APPNP(hops=3, hidden=5, layers=3, adjacency=Adjacency("row")),
    "linear appnp": APPNP(hops=2, layers=1),
    "gcn": GCN(hidden=5),
    "gcn with norm": GCN(hidden=5, norm="batch", adjacency=Adjacency("column", direction="forward")),
    "shallow gcn": GCN(layers=1, bias=False),
}
OTHERS = {
    "deep gcn": GCN(hidden=5, layers=3, norm="layer"),
    "standardized": GCN(hidden=5, norm="standardize"),
    "own state": SAGE(hidden=5),
    "linear head": GCN(hidden=5, layers=1, linear_head=True),
    "gcnii": GCNII(hidden=5, layers=2),
    "jknet": JKNet(hidden=5),
    "gat": Plugin(GAT, {"hidden_channels": 4, "num_layers": 2, "heads": 2, "norm": "batch_norm"}),
    "sage": Plugin(GraphSAGE, {"hidden_channels": 4, "num_layers": 2, "aggr": "max"}),
}


def built(network, inputs=8):
    """A copy with weights, none of them at a special value."""
    network = network.with_settings()
    network.build(inputs, 3)
    for name, value in network.double().state_dict().items():
        if value.is_floating_point():
            value.add_(0.3 * (torch.rand_like(value) if "running" in name else torch.randn_like(value)))
    return network.eval()


def jacobian(network, graph, prefix=""):
    """[n, c, p], by one backward pass for each output of the whole graph."""
    outputs = network.outputs(View(graph))
    parameters = [value for name, value in network.named_parameters() if name.startswith(prefix)]
    rows = [torch.autograd.grad(entry, parameters, retain_graph=True) for entry in outputs.flatten()]
    return torch.stack([torch.cat([part.flatten() for part in row]) for row in rows]).view(*outputs.shape, -1)


def assert_is(operator, expected, tolerance=1e-10, like=LIKE):
    x = torch.randn(expected.shape[1], 2, dtype=torch.float64)
    for found, wanted in ((operator.dense(like), expected), (operator @ x.to(like), expected @ x)):
        assert not found.requires_grad
        assert (found - wanted).norm() <= tolerance * wanted.norm()


def assert_all_forms(network, route, rows, columns, left, right, **options):
    full = torch.einsum("ikp,jlp->ikjl", left[rows.rows], right[columns.rows])
    pseudo, trace = (EmpiricalNTK(network, reduction, route=route) for reduction in ("pseudo", "trace"))
    assert_is(pseudo.bind(rows, columns), full.sum((1, 3)), **options)
    assert_is(trace.bind(rows, columns), torch.einsum("ikjk->ij", full), **options)
    assert_is(pseudo.full(rows, columns), full.flatten(0, 1).flatten(1), **options)


@pytest.mark.filterwarnings("error", "ignore:.*(_eval_type|torch.jit.script)")
@pytest.mark.parametrize("name", STRUCTURED | OTHERS)
def test_every_route_gives_the_explicit_jacobians_kernel(name):
    network, graph = built((STRUCTURED | OTHERS)[name]), as_graph(DATA)
    explicit, single = jacobian(network, graph), graph.to(Placement())
    for route in ["jacobian", "products", "structured" if name in STRUCTURED else "auto"]:
        assert_all_forms(network, route, View(graph, ROWS), View(graph, COLUMNS), explicit, explicit)
        view = View(single, np.arange(30)[::-1].copy())
        operator, summed = EmpiricalNTK(network, route=route).bind(view, view), explicit.sum(1).flip(0)
        assert_is(operator, summed @ summed.T, 1e-5, LIKE.float())


@pytest.mark.parametrize("name", ["mlp", "linear", "gcn", "appnp"])
def test_sparse_features(name):
    x = csr_array(np.random.default_rng(0).random((30, 70)).clip(0.93) - 0.93)
    graph, network = Graph(as_graph(DATA).edges, lambda: x, placement=FLOAT64), built(STRUCTURED[name], 70)
    explicit = jacobian(network, Graph(graph.edges, x.toarray, placement=FLOAT64))
    for route in ("structured", "jacobian", "products"):
        assert_all_forms(network, route, View(graph, ROWS), View(graph, COLUMNS), explicit, explicit)


@pytest.mark.parametrize("route", ["structured", "jacobian", "products"])
def test_between_two_graphs_as_pmlp_has(route):
    graph, network = as_graph(DATA), built(STRUCTURED["gcn"])
    alone = graph.without_edges()
    left, right = jacobian(network, graph), jacobian(network, alone)
    assert_all_forms(network, route, View(graph, ROWS), View(alone, COLUMNS), left, right)


def test_networks_that_share_a_view_keep_their_own_kernels():
    view = View(as_graph(DATA))
    for network in map(built, (GCN(hidden=5), SGC(hops=2), APPNP(hops=2, hidden=5))):
        summed = jacobian(network, view.graph).sum(1)
        assert_is(EmpiricalNTK(network).bind(view, view), summed @ summed.T)


class ScaledGCN(GCN):
    def convolve(self, *args, **kwargs):
        return 2 * super().convolve(*args, **kwargs)


class SparseProduct(torch.nn.Module):
    """It has a product that `vmap` cannot batch, and keeps an activation, which `deepcopy` cannot copy."""

    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.linear = torch.nn.Linear(in_channels, out_channels)

    def forward(self, x, edge_index):
        edges = torch.sparse_coo_tensor(edge_index, x.new_ones(edge_index.shape[1]), (30, 30), check_invariants=True)
        self.kept = [self.linear(x).tanh()]
        return torch.sparse.mm(edges, self.kept[0])


@pytest.mark.parametrize("network", [ScaledGCN(hidden=5), Plugin(SparseProduct)])
def test_unusual_plugins(network):
    network, graph = built(network), as_graph(DATA)
    explicit = jacobian(network, graph)
    for route in ("auto", "products"):
        assert_all_forms(network, route, View(graph, ROWS), View(graph, COLUMNS), explicit, explicit)


def test_fresh_weights_fit_each_graph_and_given_ones_refuse_other_features():
    wide, narrow = (View(as_graph(random_data(nodes=30, features=width))) for width in (8, 5))
    fresh = EmpiricalNTK()
    fresh.bind(wide, wide)
    assert_is(fresh.bind(narrow, narrow), EmpiricalNTK().bind(narrow, narrow).dense(LIKE))
    with pytest.raises(GdynError, match="takes 8 features"):
        EmpiricalNTK(built(GCN())).bind(narrow, narrow)


def test_a_linear_gnn_on_one_hot_features_has_corollary_7s_kernel():
    view = View(Graph(Edges.from_pairs(DATA.edge_index, 30), lambda: np.eye(30), placement=FLOAT64))
    assert_is(EmpiricalNTK(SGC(hops=2, bias=False)).bind(view, view), dense_adjacency(DATA).matrix_power(4))


@pytest.mark.parametrize("name", ["gcn with norm", "gat"])
def test_layers_have_their_own_kernels(name):
    network, view = built((STRUCTURED | OTHERS)[name]), View(as_graph(DATA))
    ntk = EmpiricalNTK(network)
    layers = ntk.per_layer()
    assert_is(ntk.bind(view, view), sum(layer.bind(view, view).dense(LIKE) for layer in layers.values()))
    last, summed = list(layers)[-1], jacobian(network, view.graph, list(layers)[-1]).sum(1)
    assert_is(EmpiricalNTK(network, parameters=[last]).bind(view, view), summed @ summed.T)


def test_frozen_and_unused_parameters_add_nothing():
    network, view = built(OTHERS["deep gcn"]), View(as_graph(DATA))
    expected = EmpiricalNTK(network, parameters=["linears"]).bind(view, view).dense(LIKE)
    network.norms.requires_grad_(False)
    network.unused = torch.nn.Parameter(torch.ones(2))
    for route in ("jacobian", "products"):
        assert_is(EmpiricalNTK(network, route=route).bind(view, view), expected)


def test_a_small_gradient_step_moves_the_outputs_as_eq_12_says():
    graph, network, step_size = as_graph(DATA), built(GCN(hidden=16)), 1e-7
    train, everyone = View(graph, COLUMNS), View(graph)
    ntk, before = EmpiricalNTK(network), network.outputs(everyone).detach()
    residual = torch.eye(3, dtype=torch.float64)[DATA.y[COLUMNS]] - network.outputs(train)
    (residual.square().sum() / 2).backward()
    torch.optim.SGD(network.parameters(), step_size).step()
    moved = network.outputs(everyone).detach() - before
    predicted = step_size * (ntk.full(everyone, train) @ residual.detach().reshape(-1, 1)).view(30, 3)
    assert (moved - predicted).norm() < 1e-5 * moved.norm()


@pytest.mark.parametrize("route", ["structured", "jacobian", "products"])
def test_it_works_under_inference_mode_and_leaves_the_network_alone(route):
    network, view = built(STRUCTURED["gcn with norm"]).train(), View(as_graph(DATA), ROWS)
    summed = jacobian(copy.deepcopy(network).eval(), as_graph(DATA)).sum(1)[ROWS]
    with torch.inference_mode():
        assert_is(EmpiricalNTK(network, route=route).bind(view, view), summed @ summed.T)
    assert network.training
    network.outputs(view).sum().backward()


def test_rp_runs_under_it_and_tells_weights_apart():
    data = FromPyG(DATA)
    train, everyone = data.train.to(FLOAT64), data.everyone.to(FLOAT64)
    for _ in range(2):
        ntk = EmpiricalNTK(built(GCN(hidden=5)))
        result = fit(RP(ntk, step_size=1e-3, steps=1), data, save=False, precision="64-true")
        expected = 1e-3 * ntk.bind(everyone, train).dense(LIKE) @ torch.eye(3).double()[train.labels]
        torch.testing.assert_close(result.scores, expected)
    with pytest.raises(GdynError, match="configs do not hold"):
        build(describe(ntk), Kernel)


def test_fresh_weights_come_from_the_seed_alone(gdyn):
    fitted = gdyn("fit --model RP --model.kernel EmpiricalNTK --model.kernel.seed 3 --model.steps 9 --data SBM").metrics
    assert gdyn("test --ckpt_path runs/rp-sbm-0/checkpoints/best.ckpt").metrics == fitted


def test_what_cannot_fit_is_refused_and_auto_finds_a_way(monkeypatch):
    network, view = built(GCN(hidden=16)), View(as_graph(DATA))
    expected = EmpiricalNTK(network, "trace").bind(view, view).dense(LIKE)
    monkeypatch.setattr("lightning_gdyn.runtime.memory.total_bytes", lambda device: 24_000)
    for route in ("structured", "jacobian"):
        with pytest.raises(GdynError, match=r"needs .* GB.*route products"):
            EmpiricalNTK(network, "trace", route=route).bind(view, view)
    assert_is(EmpiricalNTK(network, "trace").bind(view, view), expected)
    with pytest.raises(GdynError, match=r"90 × 90 NTK needs .* products"):
        EmpiricalNTK(network).full(view, view).dense(LIKE)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"network": GCNII(), "route": "structured"}, "structured route needs"),
        ({"parameters": ["linears.7"]}, "no parameter under linears.7"),
        ({"reduction": "full"}, "pseudo or trace"),
    ],
)
def test_refusals(options, message):
    view = View(as_graph(DATA))
    with pytest.raises(GdynError, match=message):
        EmpiricalNTK(**options).bind(view, view)
