"""Ridge regression and conjugate residuals against dense float64 references."""

from itertools import islice

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from lightning_gdyn import RP, SBM, ConjugateResiduals, Dense, Limit, MultiLabel, System, fit
from lightning_gdyn.propagation.cholesky import cholesky, inverse, inverse_factor
from lightning_gdyn.propagation.ridge import JITTER, ridge


@pytest.mark.parametrize("landmarks", [40, 15])
def test_leave_one_out_is_what_a_fit_without_the_row_predicts(landmarks):
    rng = np.random.default_rng(0)
    points, targets, rows = rng.normal(size=(40, 3)), rng.normal(size=(40, 2)), rng.permutation(40)
    similarity = np.exp(-cdist(points, points))
    found = ridge(Dense(torch.tensor(similarity)), 0.3, torch.tensor(targets), torch.tensor(rows), landmarks, 10)
    kernel = 1 + similarity
    jittered = kernel + 2 * JITTER * np.eye(40)
    if landmarks < 40:
        jittered = kernel[:, :15] @ np.linalg.solve(jittered[:15, :15], kernel[:15])
    for row, predicted in zip(rows[-10:], found.left_out, strict=True):
        others = np.delete(np.arange(40), row)
        alpha = np.linalg.solve(jittered[np.ix_(others, others)] + 0.3 * np.eye(39), targets[others])
        np.testing.assert_allclose(predicted, jittered[row, others] @ alpha, atol=1e-3)


def test_an_indefinite_kernel_gives_no_number():
    found = ridge(Dense(-5 * torch.eye(4)), 0.1, torch.ones(4, 1), torch.arange(4), 4)
    assert found.coefficients.isnan().all()


@pytest.mark.parametrize("categories", [1, 2, 3])
@pytest.mark.parametrize("seed", range(8))
def test_conjugate_residuals_stay_at_the_least_squares_fit_once_they_have_reached_it(categories, seed):
    rng = np.random.default_rng(seed)
    columns, targets = np.eye(categories)[rng.integers(categories, size=1500)], 1.0 * (rng.random((1500, 2)) < 0.3)
    targets -= targets.mean(0)
    kernel = Dense(torch.tensor(columns @ columns.T, dtype=torch.float32))
    system = System(kernel, True, torch.tensor(targets, dtype=torch.float32), MultiLabel(["a", "b"]))
    coefficients, _, _ = next(islice(ConjugateResiduals().steps(system), 40, None))
    np.testing.assert_allclose(kernel @ coefficients, columns @ np.linalg.lstsq(columns, targets)[0], atol=1e-4)


def test_rp_reaches_its_limit_by_conjugate_residuals():
    one, other = (
        fit(RP(solver=solver, ridge=0.05, steps=40, keep="last"), SBM(nodes=120), save=False, precision=64).scores
        for solver in (ConjugateResiduals(), Limit())
    )
    torch.testing.assert_close(one, other, atol=1e-6, rtol=0)


@pytest.mark.parametrize("size", [1, 30])
def test_the_cholesky_factor_reads_one_triangle_and_gives_the_inverse(size):
    root = np.random.default_rng(0).normal(size=(size, 2 * size))
    matrix = root @ root.T
    upper = cholesky(torch.tensor(np.where(np.tri(size), matrix, np.nan)))
    np.testing.assert_allclose(upper, np.linalg.cholesky(matrix).T, atol=1e-12)
    np.testing.assert_allclose(inverse(upper), np.linalg.inv(matrix), atol=1e-12)
    np.testing.assert_allclose(inverse_factor(upper) @ upper, np.eye(size), atol=1e-12)
