import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_curve

from lightning_gdyn.tasks.calibration import ClassProbabilities, ConformalInterval, Scores
from lightning_gdyn.tasks.calibration.thresholds import PrecisionRecall
from lightning_gdyn.tasks.logistic import logistic_regression


def reached(values):
    return Scores(values, np.zeros(len(values), bool))


def two_classes(chances):
    return reached(np.column_stack([1 - chances, chances]))


def test_the_logistic_regression_is_scikit_learns():
    rng = np.random.default_rng(0)
    design, outcomes = rng.normal(size=(80, 3)), rng.random(80) < 0.3
    reference = LogisticRegression(alpha=2, fit_intercept=False, tol=1e-10).fit(design, outcomes)
    np.testing.assert_allclose(logistic_regression(design, outcomes, 2), reference.coef_[0], atol=1e-4)


def test_overconfident_scores_become_the_true_probabilities():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, 20_000)
    labels, scores = (rng.random(len(logits)) < expit(logits - 1)).astype(int), two_classes(expit(2 * logits))
    assert abs(ClassProbabilities.fit(scores, labels)(scores).details[:, 1] - expit(logits - 1)).mean() < 0.01
    logits = rng.normal(0, 1.5, (20_000, 5))
    labels, scores = (logits + rng.gumbel(size=logits.shape)).argmax(1), reached(softmax(2 * logits, 1))
    found = ClassProbabilities.fit(scores, labels)(scores)
    assert found.confidence.mean() == pytest.approx(np.mean(found.labels == labels), abs=0.015)
    assert (found.labels == logits.argmax(1)).all()
    np.testing.assert_allclose(found.details.sum(1), 1)


def test_a_rare_class_is_not_contradicted_for_being_rare():
    rng = np.random.default_rng(0)
    chances = expit(rng.normal(-4, 1, 20_000))
    labels, scores = (rng.random(len(chances)) < chances).astype(int), two_classes(chances)
    calibration = ClassProbabilities.fit(scores, labels)
    found = calibration(scores)
    assert (found.labels == 0).mean() > 0.99
    assert 0 < np.mean(calibration.contradiction(found, labels)[labels == 1] > 0) < 0.1


def test_the_conformal_margin_is_the_right_order_statistic():
    errors = np.arange(1.0, 30)[:, None]
    assert ConformalInterval.fit(reached(0 * errors), -errors) == ConformalInterval(27, 27)


def test_precision_and_recall_are_scikit_learns():
    rng = np.random.default_rng(0)
    chances = rng.random(300).round(2)
    truth = rng.random(300) < chances
    curve, (precision, recall, _) = PrecisionRecall.of(chances, truth), precision_recall_curve(truth, chances)
    np.testing.assert_allclose([curve.precision, curve.recall], [precision[-2::-1], recall[-2::-1]])
    assert 0.8 <= curve.precision[curve.at_precision(0.8)] < 0.83
    assert 0.8 <= curve.recall[curve.at_recall(0.8)] < 0.83
