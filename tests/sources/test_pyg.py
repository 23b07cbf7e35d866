"""Graphs given in Python, and the task that their labels imply."""

import numpy as np
import pytest
import torch
from scipy.sparse import issparse

from lightning_gdyn import GCN, LP, SBM, FromPyG, GdynError
from tests.cases import data_for, quick_fit
from tests.reference import random_data


@pytest.mark.parametrize(
    ("labels", "kind", "width", "metric"),
    [
        (lambda y: y, "multiclass", 3, "accuracy"),
        (lambda y: y[:, None].to(torch.uint8), "multiclass", 3, "accuracy"),
        (lambda y: y - 1, "binary", 2, "roc_auc"),
        (lambda y: y == 0, "binary", 2, "roc_auc"),
        (lambda y: (y == 0).half(), "binary", 2, "roc_auc"),
        (lambda y: torch.nn.functional.one_hot(y), "multilabel", 3, "roc_auc"),
        (lambda y: y / 2, "regression", 1, "rmse"),
    ],
)
def test_the_task_follows_from_the_labels(labels, kind, width, metric):
    graph = random_data()
    graph.y = labels(graph.y)
    task = FromPyG(graph).task
    assert (task.kind, task.width, task.metric.name) == (kind, width, metric)


@pytest.mark.parametrize(("kind", "width"), [("multiclass", 2), ("multilabel", 1), ("regression", 1)])
def test_a_task_can_be_asked_for(kind, width):
    assert quick_fit(LP(), SBM(nodes=200, classes=2, task=kind)).model.task.width == width


def test_quantities_are_standardised_by_the_training_nodes_alone():
    graph = data_for("regression")
    train, task = graph.y[graph.train_mask].double().numpy(), FromPyG(graph).task
    np.testing.assert_allclose([task.mean, task.scale], [np.nanmean(train, 0), np.nanstd(train, 0)])


def test_masks_may_be_lists_of_nodes_or_hold_several_splits():
    graph = random_data()
    train, val, test = (np.flatnonzero(graph[f"{part}_mask"]) for part in ("train", "val", "test"))
    graph.train_mask, graph.val_mask = (
        torch.stack([graph.train_mask, graph.val_mask], 1),
        torch.stack([graph.val_mask, graph.train_mask], 1).long(),
    )
    graph.test_mask = torch.from_numpy(test).flip(0)
    np.testing.assert_equal(tuple(FromPyG(graph, split=1).nodes), (val, train, test))


def test_a_graph_without_masks_is_split_at_random():
    graph = random_data()
    del graph.train_mask, graph.val_mask, graph.test_mask
    assert [len(part) for part in FromPyG(graph).nodes] == [48, 6, 6]


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("form", [torch.Tensor.to_sparse_coo, torch.Tensor.to_sparse_csr, torch.Tensor.clone])
def test_sparse_features_stay_sparse_and_bags_of_words_become_so(form):
    graph, words = random_data(), (torch.rand(60, 200) < 0.05).float()
    graph.x = form(words)
    features = FromPyG(graph).graph.host_features()
    assert issparse(features)
    assert np.array_equal(features.toarray(), words)


def test_identity_features_are_one_hot_and_sparse():
    assert np.array_equal(FromPyG(random_data(), features="identity").graph.host_features().toarray(), np.eye(60))


def test_a_fit_leaves_the_users_tensors_alone():
    graph = data_for("regression")
    graph.x = graph.x.float()
    before = graph.clone()
    for model in (LP(), GCN(input_dropout=0.5)):
        quick_fit(model, graph)
    torch.testing.assert_close(graph.to_dict(), before.to_dict(), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("edge_index", lambda data: data.edge_index + 1, "node that does not exist: nodes run from 0 to 59"),
        ("edge_index", lambda data: data.edge_index - 1, "node that does not exist"),
        ("edge_index", lambda data: data.edge_index.T, r"shape \[2, edges\]"),
        ("edge_index", lambda data: None, "no `edge_index`"),
        ("edge_weight", lambda data: -torch.ones(data.num_edges), "weight -1.0.*not negative"),
        ("edge_weight", lambda data: torch.full([data.num_edges], torch.nan), "weight nan.*finite"),
        ("edge_weight", lambda data: torch.ones(3), "one weight per edge"),
        ("train_mask", lambda data: data.train_mask & False, "no labelled training nodes"),
        ("train_mask", lambda data: data.train_mask | data.test_mask, "train and test splits overlap in 18 nodes"),
        ("train_mask", lambda data: data.train_mask[1:], "one entry per node"),
        ("train_mask", lambda data: torch.tensor([60]), "node that does not exist"),
        ("x", lambda data: data.x.log(), "Features must be finite"),
        ("x", lambda data: None, "--data.features identity"),
        ("y", lambda data: data.y[1:], "60 rows and `y` has 59"),
        ("y", lambda data: None, "no labelled training nodes"),
        ("y", lambda data: data.y / 0.0, "infinite"),
        ("y", lambda data: data.y * 10**6, "limit of 10,000 classes"),
    ],
)
def test_a_bad_graph_is_refused_in_one_line(name, change, message):
    graph = random_data()
    graph[name] = change(graph)
    with pytest.raises(GdynError, match=message) as error:
        quick_fit(GCN(), graph)
    assert "\n" not in str(error.value)
