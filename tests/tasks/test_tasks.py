import math

import pytest
import torch
from torch.nn import functional

from lightning_gdyn import (
    AbsoluteError,
    Binary,
    CrossEntropy,
    GdynError,
    MultiClass,
    MultiLabel,
    Regression,
    SquaredError,
)

CLASSES, LABELS = MultiClass(list("abc")), MultiLabel(list("abc"))
QUANTITIES = Regression(list("ab"), mean=[100.0, 0.0], scale=[10.0, 2.0])


@pytest.mark.parametrize(
    ("loss", "task", "reference"),
    [
        (SquaredError(), CLASSES, lambda *pair, reduction: functional.mse_loss(*pair, reduction=reduction) / 2),
        (AbsoluteError(), CLASSES, functional.l1_loss),
        (CrossEntropy(), CLASSES, functional.cross_entropy),
        (CrossEntropy(), LABELS, functional.binary_cross_entropy_with_logits),
    ],
)
def test_a_loss_is_pytorchs_and_its_residual_is_minus_the_gradient(loss, task, reference):
    outputs = torch.randn(20, 3, dtype=torch.float64, requires_grad=True)
    targets = task.encode(torch.randint(3, (20,)) if task is CLASSES else torch.randint(2, (20, 3)), torch.float64)
    expected = reference(outputs, targets, reduction="sum")
    torch.testing.assert_close(loss.terms(outputs, targets, task).sum(), expected)
    torch.testing.assert_close(loss.residual(outputs, targets, task), -torch.autograd.grad(expected, outputs)[0])


def test_cross_entropy_refuses_quantities():
    with pytest.raises(GdynError, match="needs classes"):
        CrossEntropy().scores(torch.zeros(1, 2), QUANTITIES)


def test_classes_are_one_hot_and_decided_by_the_top_score():
    assert CLASSES.encode(torch.tensor([2, 0]), torch.float32).tolist() == [[0, 0, 1], [1, 0, 0]]
    predictions, confidence = CLASSES.decide(torch.tensor([[1e-9, 3e-9, -5.0], [-3, -2, -1]]))
    assert predictions.tolist() == [1, 2]
    assert confidence.tolist() == pytest.approx([0.75, 1 / 3])


def test_labels_are_decided_at_one_half():
    predictions, confidence = LABELS.decide(torch.tensor([[1.2, 0.4, -0.1]]))
    assert predictions.tolist() == [[True, False, False]]
    assert confidence.tolist() == pytest.approx([(1 + 0.6 + 1) / 3])


def test_quantities_are_fitted_standardised_and_scored_in_their_own_units():
    labels = torch.tensor([[110.0, 4.0]], dtype=torch.float64)
    targets = QUANTITIES.encode(labels, torch.float32)
    assert targets.tolist() == [[1, 2]]
    assert QUANTITIES.decode(targets).tolist() == labels.tolist()
    assert QUANTITIES.scorer(labels)(torch.zeros(1, 1, 2)) == (10 + 4) / 2


def test_scores_that_are_not_numbers_have_no_metric():
    assert math.isnan(Binary(["a", "b"]).score(torch.full((4, 2), torch.nan), torch.tensor([0, 1, 0, 1])))
