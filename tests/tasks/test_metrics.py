import sys

import numpy as np
import pytest
import torch
from sklearn import metrics

from lightning_gdyn import RMSE, Accuracy, GdynError, RocAuc


@pytest.fixture
def ogb_score(monkeypatch):
    monkeypatch.setitem(sys.modules, "outdated", None)  # Or importing ogb would check its version over the network.
    from ogb.nodeproppred import Evaluator

    def score(name, truth, predictions):
        (value,) = Evaluator(name).eval({"y_true": truth, "y_pred": predictions}).values()
        return value

    return score


def test_accuracy_is_ogbs_on_unbalanced_classes(ogb_score):
    labels = torch.multinomial(torch.tensor([20.0, 5, 1, 1]), 300, replacement=True)
    steps = torch.randn(3, 300, 4) + torch.tensor([1.0, 0, 0, 0])
    expected = [ogb_score("ogbn-arxiv", labels[:, None], scores.argmax(1, keepdim=True)) for scores in steps]
    assert Accuracy().bind(labels)(steps).tolist() == pytest.approx(expected, abs=1e-12)


def test_accuracy_takes_the_first_of_equal_scores():
    assert Accuracy().bind(torch.tensor([1, 2]))(torch.tensor([[[0.0, 1, 1], [0, 1, 1]]])) == 0.5


def test_accuracy_over_labels_leaves_out_the_unknown():
    labels = torch.tensor([[1, torch.nan], [0, 1]])
    assert Accuracy().bind(labels)(torch.tensor([[[0.9, 0.9], [0.6, 0.7]]])) == pytest.approx(2 / 3)


def test_roc_auc_is_ogbs_with_gaps_ties_and_one_class_tasks(ogb_score):
    labels = (torch.rand(80, 112) < 0.3).float()
    labels[:, 5], labels[:, 6] = 0, 1
    steps = (torch.randn(2, 80, 112) + labels).round()
    labels[torch.rand(80, 112) < 0.1] = torch.nan
    expected = [ogb_score("ogbn-proteins", labels, scores) for scores in steps]
    assert RocAuc().bind(labels)(steps).tolist() == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("scale", [1, 1e-8, 1e-30, 1e8])
def test_roc_auc_ranks_signed_scores_of_any_size(scale):
    labels = torch.randint(2, (200,))
    scores = torch.randn(200, 2) + labels[:, None]
    expected = metrics.roc_auc_score(labels, scores[:, 1])
    assert RocAuc().bind(labels)(scale * scores[None]) == pytest.approx(expected, abs=1e-12)


def test_rmse_is_the_mean_over_columns_of_the_known_values():
    labels, scores = torch.randn(2, 50, 3, dtype=torch.float64)
    labels[::3, 0], labels[:, 2] = torch.nan, torch.nan
    known = labels.isfinite()
    errors = [metrics.root_mean_squared_error(labels[known[:, c], c], scores[known[:, c], c]) for c in (0, 1)]
    assert RMSE().bind(labels)(scores[None]) == pytest.approx(np.mean(errors))


@pytest.mark.parametrize(
    ("metric", "labels", "message"),
    [(RocAuc, [1, 1], "one class"), (RocAuc, [0, 1, 2], "two classes"), (RMSE, [0, 1], "not classes")],
)
def test_a_metric_refuses_labels_that_it_cannot_score(metric, labels, message):
    with pytest.raises(GdynError, match=message):
        metric().bind(torch.tensor(labels))
