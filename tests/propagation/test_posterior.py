"""The low-rank posterior against a dense Gaussian process that is solved afresh for every candidate."""

import numpy as np
import pytest
import torch

from lightning_gdyn.propagation.posterior import Posterior

rng = np.random.default_rng(0)
FEATURES, NOISE, IMPORTANCE = rng.normal(size=(40, 12)), 2.5, rng.random(40) ** 3
KERNEL, VALUES = FEATURES @ FEATURES.T, rng.normal(size=(40, 2))


def gain(seen):
    return KERNEL[:, seen] @ np.linalg.inv(KERNEL[np.ix_(seen, seen)] + NOISE * np.eye(len(seen)))


def variances(seen):
    return np.diag(KERNEL - gain(seen) @ KERNEL[seen])


def greedy(seen, merit):
    """Ten of the points from the sixth on."""
    chosen = []
    for _ in range(10):
        chosen.append(max(set(range(5, 40)) - set(chosen), key=lambda point: merit([*seen, *chosen], point)))
    return [point - 5 for point in chosen]


def posterior(known, pending):
    return Posterior(torch.tensor(FEATURES[: known + pending]), torch.tensor(VALUES[:known]), NOISE)


def test_values_that_are_yet_to_come_do_not_move_the_mean():
    np.testing.assert_allclose(FEATURES @ posterior(3, 2).weights.numpy(), gain([0, 1, 2]) @ VALUES[:3])


@pytest.mark.parametrize(("known", "pending"), [(0, 0), (3, 2)])
def test_each_choice_leaves_the_least_weighted_variance(known, pending):
    expected = greedy(range(known + pending), lambda seen, point: -IMPORTANCE[5:] @ variances([*seen, point])[5:])
    found = posterior(known, pending).most_informative(10, torch.tensor(FEATURES[5:]), torch.tensor(IMPORTANCE[5:]))
    assert found.tolist() == expected


def test_each_choice_of_a_hunt_has_the_highest_bound():
    means = gain([0, 1, 2]) @ VALUES[:3, 0]
    expected = greedy(range(5), lambda seen, point: means[point] + 0.7 * variances(seen)[point] ** 0.5)
    assert posterior(3, 2).most_promising(10, torch.tensor(FEATURES[5:]), 0.7).tolist() == expected
