"""Where the papers' forms would be wrong, the defaults are right."""

import networkx as nx
import numpy as np
import pytest
import torch
from torch_geometric.data import Data

from lightning_gdyn import AdjacencyPower, Cosine, Gaussian, Lanczos, PersonalizedPageRank, Spectral, Sum
from lightning_gdyn.estimators import LabelPropagation, ResidualPropagation
from lightning_gdyn.graph import Placement
from lightning_gdyn.sources import FromPyG, Heterophilous
from tests.cases import data_for
from tests.reference import dense_adjacency

EXACT = Placement(dtype=torch.float64)


def predicted(estimator, problem):
    return problem.task.decode(estimator.fit(problem).scores(problem.everyone))


@pytest.mark.parametrize("kind", ["binary", "multilabel"])
def test_rp_starts_from_the_training_mean(kind):
    graph = data_for(kind)
    del graph.val_mask
    problem = FromPyG(graph).problem.to(EXACT)
    targets, rows = problem.targets, problem.train.rows
    kernel, expected = dense_adjacency(graph).matrix_power(2)[:, rows], targets.nanmean(0).repeat(120, 1)
    for _ in range(7):
        expected += 0.5 * kernel @ (targets - expected[rows]).nan_to_num()
    torch.testing.assert_close(predicted(ResidualPropagation(AdjacencyPower(2), 0.5, steps=7), problem), expected)


@pytest.mark.parametrize("kind", ["binary", "multilabel", "regression"])
def test_lp_gives_the_weighted_mean_of_the_labels_that_arrive(kind):
    graph = data_for(kind)
    problem = FromPyG(graph).problem.to(EXACT)
    walks = torch.eye(120, dtype=torch.float64)
    for _ in range(6):
        walks = 0.9 * dense_adjacency(graph) @ walks + 0.1 * torch.eye(120, dtype=torch.float64)
    walks, targets = walks[:, problem.train.rows], problem.targets
    expected = walks @ targets.nan_to_num() / (walks @ targets.isfinite().double())
    fitted = LabelPropagation(steps=6, keep="last").fit(problem)
    torch.testing.assert_close(fitted.scores(problem.everyone), expected)
    terms, start = fitted.explain(5, 1)
    assert start + float(terms.sum()) == pytest.approx(float(expected[5, 1]))


@pytest.mark.parametrize("estimator", [ResidualPropagation(steps=200), LabelPropagation(steps=30)], ids=type)
def test_the_hubs_of_two_stars_get_their_leaves_value(estimator):
    leaves = torch.arange(2, 202)
    y = torch.cat([torch.full([2], torch.nan), 10.5 + 10 * (leaves % 2)])
    graph = Data(edge_index=torch.stack([leaves % 2, leaves]), y=y, train_mask=y.isfinite())
    assert predicted(estimator, FromPyG(graph).problem)[:2, 0].tolist() == pytest.approx([10.5, 20.5], abs=0.05)


@pytest.mark.parametrize("links", [1, 3])
@pytest.mark.parametrize("smoothing", [2, 6])
def test_quantities_on_a_graph_with_hubs_come_close_to_the_iterated_mean(links, smoothing):
    graph, rng = nx.barabasi_albert_graph(2000, links, seed=0), np.random.default_rng(0)
    matrix = nx.to_scipy_sparse_array(graph, dtype=float)
    mean, values = matrix / matrix.sum(1)[:, None], rng.standard_normal(2000)
    for _ in range(smoothing):
        values = (values + mean @ values) / 2
    values = 40 + 8 * values / values.std()
    features = torch.from_numpy(values + 4 * rng.standard_normal(2000))[:, None]
    data = Data(features, torch.tensor(list(graph.edges)).T, y=torch.from_numpy(values))
    problem = FromPyG(data, train_fraction=0.3, val_fraction=0.1).problem
    train, _, test = problem.split
    iterated = np.full(2000, values[train].mean())
    for _ in range(200):
        iterated[train] = values[train]
        iterated = mean @ iterated
    limit = 1.5 * np.sqrt(np.mean((iterated - values)[test] ** 2))
    kernels = [AdjacencyPower(), Sum([PersonalizedPageRank(), Cosine()]), Gaussian()]
    for estimator in [LabelPropagation(), *map(ResidualPropagation, kernels)]:
        assert estimator.fit(problem).score(problem.test) < limit, estimator.init_args


@pytest.mark.parametrize("estimator", [ResidualPropagation(), LabelPropagation()], ids=type)
def test_a_ranking_that_stops_early_still_predicts_the_rarer_outcome(estimator):
    graph = data_for("multiclass", nodes=600)
    for labels in (graph.y == 0, torch.stack([graph.y == 0, graph.y == 1], 1)):
        problem = FromPyG(Data(edge_index=graph.edge_index, y=labels.float()), train_fraction=0.5).problem
        found = predicted(estimator.with_settings(steps=2), problem)[:, 1] > 0.5
        assert 0.15 < found.double().mean() < 0.45


@pytest.mark.parametrize(
    ("estimator", "least"), [(ResidualPropagation(), 0.75), (LabelPropagation(), 0.7)], ids=["RP", "LP"]
)
def test_tolokers_scores_alike_with_its_classes_swapped(estimator, least, real):
    real("tolokers")
    source = Heterophilous("tolokers").source
    swapped = type(source)(source.edges, 1 - source.labels, splits=source.splits)
    problems = [Heterophilous("tolokers").with_source(each).problem for each in (source, swapped)]
    one, other = (estimator.with_settings(steps=100).fit(problem).score(problem.test) for problem in problems)
    assert one == pytest.approx(other, abs=1e-6)
    assert one > least


@pytest.mark.parametrize("solver", [Spectral(), Lanczos()], ids=type)
def test_a_long_fit_scores_a_grid_of_steps_and_more_round_the_best(solver):
    problem = FromPyG(data_for("regression").update({"y": data_for("multiclass").x[:, 0]})).problem.to(EXACT)
    estimator = ResidualPropagation(Gaussian(hops=0), step_size=3e-3, solver=solver)
    sparse = estimator.fit(problem)
    full = estimator.with_settings(steps=max(sparse.curve)).fit(problem)
    assert full.step > 4096
    assert len(sparse.curve) < 4096 + (len(full.curve) - 4096) / 10
    assert sparse.curve == pytest.approx({step: full.curve[step] for step in sparse.curve})
    assert sparse.score(problem.val) == pytest.approx(sparse.curve[sparse.step]) == pytest.approx(full.curve[full.step])
