import numpy as np
import pytest
import torch
from sklearn import metrics

from lightning_gdyn.errors import GdynError
from lightning_gdyn.sources import SBM
from lightning_gdyn.tasks import MAE, AveragePrecision, BalancedAccuracy, MacroF1

RNG = np.random.default_rng(0)
CLASSES = RNG.choice(4, 200, p=[0.8, 0.15, 0.05, 0])
FLAGS = np.where(RNG.random((200, 4)) < 0.1, np.nan, RNG.random((200, 4)) < 0.2)
SCORES = RNG.random((3, 200, 4)).round(1)  # With ties.


def ours(metric, labels, scores=SCORES):
    return metric.bind(torch.from_numpy(labels))(torch.from_numpy(scores.copy())).tolist()


@pytest.mark.filterwarnings("ignore:y_pred contains")
def test_classes_are_scored_as_by_scikit_learn():
    tops = SCORES.argmax(-1)
    assert ours(MacroF1(), CLASSES) == pytest.approx([metrics.f1_score(CLASSES, top, average="macro") for top in tops])
    recalls = [metrics.balanced_accuracy_score(CLASSES, top) for top in tops]
    assert ours(BalancedAccuracy(), CLASSES) == pytest.approx(recalls)
    each = np.array([[metrics.average_precision_score(c == CLASSES, step[:, c]) for c in range(3)] for step in SCORES])
    assert ours(AveragePrecision(), CLASSES) == pytest.approx(each.mean(1))
    assert ours(AveragePrecision(positive=1), CLASSES) == pytest.approx(each[:, 1])


@pytest.mark.parametrize(
    ("metric", "reference"),
    [
        (AveragePrecision(), metrics.average_precision_score),
        (MacroF1(), lambda truth, scores: metrics.f1_score(truth, scores > 0.5)),
        (BalancedAccuracy(), lambda truth, scores: metrics.balanced_accuracy_score(truth, scores > 0.5)),
        (MAE(), metrics.mean_absolute_error),
    ],
)
def test_columns_with_gaps_are_scored_as_by_scikit_learn(metric, reference):
    known = np.isfinite(FLAGS).T
    expected = [np.mean([reference(FLAGS[rows, c], step[rows, c]) for c, rows in enumerate(known)]) for step in SCORES]
    assert ours(metric, FLAGS) == pytest.approx(expected)


def test_average_precision_is_of_the_rarer_of_two_classes_whatever_its_number():
    rare, scores = CLASSES.clip(max=1), SCORES[..., :2]
    expected = [metrics.average_precision_score(rare, step[:, 1]) for step in scores]
    assert ours(AveragePrecision(), rare, scores) == pytest.approx(expected)
    assert ours(AveragePrecision(), 1 - rare, scores[..., ::-1]) == pytest.approx(expected)
    with pytest.raises(GdynError, match="undefined"):
        ours(AveragePrecision(), 0 * rare, scores)


def test_a_data_set_takes_its_metric_by_name():
    assert [SBM(metric=name).metric.name for name in ("MacroF1", "roc_auc", "MAE")] == ["macro_f1", "roc_auc", "mae"]
    with pytest.raises(GdynError, match="one of Accuracy, RocAuc"):
        SBM(metric="best")
