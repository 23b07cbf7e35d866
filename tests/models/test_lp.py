import logging

import numpy as np
import pytest
import torch
from torch_geometric.nn import LabelPropagation
from torch_geometric.utils import remove_self_loops, to_undirected

from lightning_gdyn import LP, RP, Adjacency, FromPyG, GdynError, Planetoid
from tests.cases import KINDS, data_for, quick_fit
from tests.reference import dense_adjacency, random_data

FORMS = {"paper": ("symmetric", True, False), "ogb": ("column", False, True), "pyg": ("symmetric", False, True)}


def trajectory(graph, steps, form="paper", alpha=0.9):
    """Eq. 3 on dense matrices. Nodes that no label has reached get the training mean."""
    normalization, self_loops, clip = FORMS[form]
    matrix, train = dense_adjacency(graph, normalization, self_loops), graph.train_mask
    start = torch.eye(3, dtype=torch.float64)[graph.y] * train[:, None]
    scores = start
    for _ in range(steps):
        scores = alpha * matrix @ scores + (1 - alpha) * start
        scores = scores.clamp(0, 1) if clip else scores
        yield torch.where(scores.any(1, keepdim=True), scores, start[train].mean(0))


def lp(form, **options):
    normalization, self_loops, clip = FORMS[form]
    return LP(adjacency=Adjacency(normalization, self_loops), clip=clip, **options)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("steps", [1, 2, 70])
def test_each_form_is_its_dense_recurrence(form, steps):
    graph = random_data(seed=steps)
    *_, expected = trajectory(graph, steps, form, alpha=0.8)
    result = quick_fit(lp(form, alpha=0.8, steps=steps, keep="last"), graph, precision="64-true")
    torch.testing.assert_close(result.scores, expected, rtol=0, atol=1e-13)
    assert result.metrics["best_step"] == steps


def test_pygs_form_is_pygs_wherever_a_label_reaches():
    graph = random_data()
    edges = to_undirected(remove_self_loops(graph.edge_index)[0])
    expected = LabelPropagation(10, 0.9)(graph.y, edges, graph.train_mask)
    result = quick_fit(lp("pyg", steps=10, keep="last"), graph)
    assert torch.equal(result.model.unreached, ~expected.any(1))
    torch.testing.assert_close(result.scores[expected.any(1)], expected[expected.any(1)])


@pytest.mark.parametrize("seed", range(3))
def test_the_last_of_the_best_validation_steps_is_kept(seed):
    graph = random_data(seed, nodes=150, degree=8)
    hits = torch.stack([scores.argmax(1) == graph.y for scores in trajectory(graph, 80)]).double()
    val, test = hits[:, graph.val_mask].mean(1), hits[:, graph.test_mask].mean(1)
    best = int((val == val.max()).nonzero()[-1])
    metrics = quick_fit(LP(steps=80), graph, precision="64-true").metrics
    assert (metrics["best_step"], metrics["val"], metrics["test"]) == (best + 1, val[best], test[best])


def test_edge_weights_count():
    graph = random_data()
    graph.edge_index = to_undirected(remove_self_loops(graph.edge_index)[0])
    graph.edge_weight = 1.0 + graph.edge_index.prod(0) % 5
    weights = torch.eye(60).index_put_(tuple(graph.edge_index), graph.edge_weight / graph.edge_weight.quantile(0.5))
    start = torch.eye(3)[graph.y] * graph.train_mask[:, None]
    expected = 0.9 * weights / weights.sum(1, keepdim=True) @ start + 0.1 * start
    scores = quick_fit(LP(adjacency=Adjacency("row"), steps=1), graph).scores
    torch.testing.assert_close(scores[expected.any(1)], expected[expected.any(1)])


def test_an_inductive_run_validates_without_the_test_nodes_and_tests_with_them():
    graph = random_data(nodes=150, degree=8)
    visible = graph.subgraph(~graph.test_mask)
    (*_, partial), (*_, whole) = trajectory(visible, 5), trajectory(graph, 5)
    result = quick_fit(LP(steps=5, keep="last"), FromPyG(graph, inductive=True), precision="64-true")
    torch.testing.assert_close(result.model.scores(result.data.val), partial[visible.val_mask])
    torch.testing.assert_close(result.scores, whole)


@pytest.mark.parametrize("model", [LP, RP])
@pytest.mark.parametrize("kind", KINDS)
def test_nodes_that_no_label_reaches_get_the_training_mean_and_are_counted(model, kind, caplog):
    graph = data_for(kind)
    island = graph.test_mask.nonzero()[:7, 0]
    graph.edge_index = graph.edge_index[:, ~torch.isin(graph.edge_index, island).any(0)]
    with caplog.at_level(logging.WARNING):
        result = quick_fit(model(steps=20, keep="last"), graph)
    labels = result.data.train.labels
    mean = labels.nanmean(0) if labels.ndim == 2 else labels.bincount() / len(labels)
    np.testing.assert_allclose(result.scores[island], mean.expand(7, -1), rtol=1e-5)
    assert caplog.text.count("No label reaches 7 of 120 nodes") == 1


@pytest.mark.parametrize(("name", "count"), [("Cora", 59), ("CiteSeer", 310)])
def test_the_test_nodes_that_pyg_calls_class_zero_are_found(real, name, count):
    real(name)
    result = quick_fit(LP(steps=50, keep="last"), Planetoid(name))
    assert result.model.unreached[result.data.test.rows].sum() == count


def test_quantities_are_never_clipped():
    with pytest.raises(GdynError, match="cannot be clipped"):
        quick_fit(LP(clip=True), data_for("regression"))


@pytest.mark.parametrize("kind", KINDS)
def test_a_walk_that_overflows_keeps_its_best_step(kind, caplog):
    result = quick_fit(LP(adjacency=Adjacency("none"), steps=200, keep="last"), data_for(kind))
    assert result.model.diverged
    assert "LP overflowed" in caplog.text
    sound = quick_fit(LP(adjacency=Adjacency("none"), steps=result.metrics["best_step"], keep="last"), data_for(kind))
    assert result.scores.isfinite().all()
    assert torch.equal(result.scores, sound.scores)
