"""Which labels are hidden together."""

import numpy as np
import pytest
import torch

from lightning_gdyn.estimators import Folds
from lightning_gdyn.graph import Placement

CLASSES = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [48, 24, 4]))
FOLDS = Folds.stratified(CLASSES, Placement())


def test_each_label_is_hidden_once_and_each_fold_has_its_share_of_a_class():
    assert (sum(fold.mask for fold in FOLDS.split()) == 1).all()
    for fold in FOLDS.split():
        assert np.bincount(CLASSES[fold.hidden]).tolist() == [12, 6, 1]
        assert fold.shown.tolist() == np.flatnonzero(~fold.mask).tolist()


@pytest.mark.parametrize(("fine", "coarse"), [(12, 6), (12, 4), (4, 2)])
def test_coarse_folds_hold_fine_ones_whole(fine, coarse):
    assert all(any(large.mask[small.mask].all() for large in FOLDS.split(coarse)) for small in FOLDS.split(fine))


@pytest.mark.parametrize("folds", [FOLDS, FOLDS.holding_out(np.arange(76) >= 30)], ids=["in turn", "together"])
def test_a_group_has_no_say_in_its_own_step(folds):
    history, gains = [torch.full((len(folds.held), 1), float(step)) for step in range(3)], np.zeros((3, 4))
    gains[1], gains[2, 0] = 1, 100
    step, scores = folds.best_step(history, gains)
    assert step == 2
    assert [scores[group].unique().item() for group in folds.quarters()] == [1, 2, 2, 2]
