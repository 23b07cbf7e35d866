import math

import networkx as nx
import numpy as np
import pytest
import torch

from lightning_gdyn import Planetoid, WebKB
from lightning_gdyn.analysis import (
    BayesOptimal,
    EmpiricalNTK,
    IdealKernel,
    KernelMatrix,
    alignment,
    alignments,
    drift,
    homophily,
    homophily_by_hop,
    label_distances,
    matrix,
    risk_bound,
    top_eigenvalues,
)
from lightning_gdyn.errors import GdynError
from lightning_gdyn.graph import Placement, View
from lightning_gdyn.kernels import AdjacencyPower, Dense, Kernel
from lightning_gdyn.networks import GCN
from lightning_gdyn.tasks import MultiClass, MultiLabel
from tests.reference import as_graph, dense_adjacency, random_data

DATA, TASK = random_data(nodes=300), MultiClass(list("abc"))
ROWS = np.flatnonzero(~DATA.test_mask.numpy())
VIEW = View(as_graph(DATA), ROWS, DATA.y[ROWS])
A, Y = dense_adjacency(DATA), torch.eye(3, dtype=torch.float64)[DATA.y[ROWS]]
NTK = EmpiricalNTK(GCN(hidden=16), outputs=3)


class Given(Kernel):
    symmetric = True

    def __init__(self, values):
        self.values = values

    def bind(self, rows, columns):
        return Dense(rows.graph.placement.tensor(self.values))


def cosine(first, second, centered=True):
    center = torch.eye(len(first), dtype=torch.float64) - centered / len(first)
    return float(torch.cosine_similarity((center @ first @ center).flatten(), (center @ second @ center).flatten(), 0))


def among(whole):
    return whole[ROWS][:, ROWS]


@pytest.mark.parametrize("centered", [True, False])
def test_exact_alignments_follow_definition_8(centered):
    theta, graph = KernelMatrix(NTK, VIEW).dense, among(A.matrix_power(4))
    expected = [cosine(*pair, centered) for pair in ((theta, Y @ Y.T), (theta, graph), (graph, Y @ Y.T))]
    np.testing.assert_allclose(alignments(NTK, VIEW, TASK, centered=centered), [[value, 0] for value in expected])


@pytest.mark.parametrize("centered", [True, False])
def test_error_bars_cover_the_truth_as_often_as_they_claim(centered):
    kernel, graph = KernelMatrix(NTK, VIEW), KernelMatrix(AdjacencyPower(4), VIEW)
    truth = np.array(alignments(kernel, VIEW, TASK, graph, centered=centered))[:, 0]
    found = np.array(
        [alignments(kernel, VIEW, TASK, graph, centered=centered, exact=False, seed=seed) for seed in range(200)]
    )
    assert np.abs(found[..., 0] / truth - 1).mean(0).max() < 0.01
    deviations = np.abs(found[..., 0] - truth) / found[..., 1]
    assert (deviations < 1).mean(0) == pytest.approx(0.68, abs=0.1)
    assert (deviations < 2).mean(0) == pytest.approx(0.95, abs=0.05)


def test_an_estimate_forms_no_matrix_and_an_exact_one_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr(matrix, "CHEAP_ENTRIES", 100)
    monkeypatch.setattr("lightning_gdyn.runtime.memory.total_bytes", lambda device: 1e6)
    kernel = KernelMatrix(NTK, VIEW)
    assert alignments(kernel, VIEW, TASK).kernel_graph.error > 0
    assert "dense" not in vars(kernel)
    with pytest.raises(GdynError, match=r"needs .* GB.*products"):
        alignments(kernel, VIEW, TASK, exact=True)


@pytest.mark.parametrize(("source", "name", "expected"), [(Planetoid, "Cora", 0.10603), (WebKB, "texas", 0.07884)])
def test_the_papers_homophily(real, source, name, expected):
    real(name)
    data = source(name)
    found = homophily(View(data.graph, labels=torch.from_numpy(data.labels)), data.task)
    assert found == pytest.approx((expected, 0), abs=5e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("exact", [True, False])
def test_a_constant_kernel_or_one_class_is_undefined(exact):
    view = VIEW.to(Placement())
    for value in (0, 0.1, 7e5):
        found = alignments(Given(torch.full((len(ROWS),) * 2, float(value))), view, TASK, exact=exact)
        assert [str(each) == "undefined" for each in found] == [True, True, False]
    found = alignments(NTK, View(view.graph, ROWS, torch.ones(len(ROWS), dtype=int)), TASK, exact=exact)
    assert [math.isnan(each.value) for each in found] == [True, False, True]


@pytest.mark.parametrize("exact", [True, False])
def test_a_large_constant_does_not_drown_the_rest_in_float32(exact):
    found = alignment(Given(Y @ Y.T + 1e3), IdealKernel(TASK), VIEW.to(Placement()), exact=exact)
    assert found.value == pytest.approx(1, abs=1e-5)


def test_unknown_labels_count_as_their_columns_mean():
    labels = torch.tensor([[1, 0], [0, math.nan], [1, 1], [math.nan, 1]], dtype=torch.float64)
    filled = labels.nan_to_num(2 / 3)
    found = KernelMatrix(IdealKernel(MultiLabel(["a", "b"])), View(VIEW.graph, np.arange(4), labels))
    torch.testing.assert_close(found.dense, filled @ filled.T)


def test_drift():
    later = NTK.with_settings(seed=1)
    start, end = KernelMatrix(NTK, VIEW).dense, KernelMatrix(later, VIEW).dense
    assert drift(later, NTK, VIEW, centered=False) == pytest.approx((float((end - start).norm() / start.norm()), 0))
    center = torch.eye(len(ROWS), dtype=torch.float64) - 1 / len(ROWS)
    expected = float((center @ (end - start) @ center).norm() / (center @ start @ center).norm())
    assert drift(later, NTK, VIEW) == pytest.approx((expected, 0))
    value, error = drift(later, NTK, VIEW, exact=False)
    assert abs(value - expected) < 4 * error < 0.02 * expected
    assert drift(NTK, NTK, VIEW, exact=False) == (0, 0)


@pytest.mark.parametrize("kernel", [NTK, AdjacencyPower(1), IdealKernel(TASK), Given(torch.zeros(210, 210))])
def test_top_eigenvalues(kernel):
    expected = torch.linalg.eigvalsh(KernelMatrix(kernel, VIEW).dense).flip(0)[:2]
    np.testing.assert_allclose(top_eigenvalues(kernel, VIEW, 2), expected)


def test_top_eigenvalues_of_a_few_nodes():
    expected = torch.linalg.eigvalsh(A[:3, :3]).flip(0)
    np.testing.assert_allclose(top_eigenvalues(AdjacencyPower(1), View(VIEW.graph, np.arange(3)), 5), expected)


def test_theorem_9s_kernel():
    torch.testing.assert_close(KernelMatrix(BayesOptimal(AdjacencyPower(2)), VIEW).dense, 2 * among(A @ A) - 1)


def test_the_bound_of_eq_16():
    size, constant = len(ROWS), 0.8 * (Y @ Y.T).norm() * among(A).norm()
    expected = math.sqrt((size - constant * cosine(among(A), Y @ Y.T, False)) / size) + math.sqrt(math.log(10) / size)
    assert risk_bound(VIEW, TASK, alpha=0.8, delta=0.1) == pytest.approx(expected)


def test_homophily_by_hop_is_the_correlation_across_walks():
    weights = dense_adjacency(DATA, "none", self_loops=False)
    found = homophily_by_hop(VIEW, TASK, 3)
    labelled = nx.from_numpy_array(among(weights).numpy())
    nx.set_node_attributes(labelled, dict(enumerate(VIEW.labels.tolist())), "class")
    assert found[0] == pytest.approx(nx.attribute_assortativity_coefficient(labelled, "class"))
    for hop in (1, 2):
        walks = among(weights @ dense_adjacency(DATA, "row", self_loops=False).matrix_power(hop)).fill_diagonal_(0)
        mixing = Y.T @ walks @ Y / walks.sum()
        chance = mixing.sum(0).square().sum()
        assert found[hop] == pytest.approx(float((mixing.trace() - chance) / (1 - chance)), abs=0.02)


def test_homophily_by_hop_is_undefined_without_walks_or_classes():
    alone = View(VIEW.graph.without_edges(), ROWS, VIEW.labels)
    for view in (alone, View(VIEW.graph, ROWS, VIEW.labels * 0)):
        assert np.isnan(homophily_by_hop(view, TASK)).all()


def test_label_distances():
    lengths = nx.multi_source_dijkstra_path_length(nx.from_numpy_array((A > 0).int().numpy()), {0, 1})
    assert label_distances(View(VIEW.graph, np.arange(2))).tolist() == [lengths.get(i, math.inf) for i in range(300)]
