"""Which labels lie too close to each other to be held out alone."""

import numpy as np
import pytest
import torch

from lightning_gdyn.estimators import KernelBlend, Predictor, TrainingSet, grouping
from lightning_gdyn.features import NeighborLabels, NormalScores
from lightning_gdyn.sources import Split
from tests.estimators.blend.problems import both_ways, communities, problem_of


def grouped(problem, **options):
    training = TrainingSet(problem.train, problem.task)
    training.group([NormalScores()] * problem.graph.has_features, **options)
    return training


def households(count=200, labelled=40, seed=0):
    """Cliques of five that share a class, with a few edges between them. Whole ones are labelled."""
    rng, (one, other) = np.random.default_rng(seed), np.triu_indices(5, 1)
    first, labels = 5 * np.arange(count)[:, None], np.repeat(rng.integers(3, size=count), 5)
    pairs = np.hstack([[(first + one).ravel(), (first + other).ravel()], rng.integers(5 * count, size=(2, 2 * count))])
    features = rng.normal(size=(5 * count, 4)) + 1.5 * np.eye(3, 4)[labels]
    return problem_of(both_ways(pairs), labels, features, np.arange(5 * labelled))


def with_copies(copied):
    """Of 200 labels, so many are near copies of another."""
    pairs, labels, features = communities(1000, columns=8)
    features[200 - copied : 200] = features[:copied] + 0.01
    return problem_of(pairs, labels, features, np.arange(200))


def is_whole(training, units):
    """Whether all the labels of each unit [n] are in one part."""
    return len({*zip(units[training.view.rows], training.folds.parts, strict=True)}) == len(
        {*units[training.view.rows]}
    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("count", [12, 300])
def test_a_random_sample_has_no_groups(count, seed):
    pairs, labels, features = communities(900, seed=seed)
    rows = np.random.default_rng(seed).choice(900, count, replace=False)
    assert grouped(problem_of(pairs, labels, features.round(seed % 3), rows)).folds.groups is None


def test_hubs_are_no_group():
    rng = np.random.default_rng(0)
    pairs = (2000 * rng.random((2, 12000)) ** 3).astype(int)
    assert grouped(problem_of(both_ways(pairs), np.arange(2000) % 2, train=np.arange(0, 300, 2))).folds.groups is None


@pytest.mark.parametrize("labelled", [4, 40])
def test_households_are_held_out_whole(labelled):
    training = grouped(households(labelled=labelled))
    assert is_whole(training, np.arange(1000) // 5)
    assert training.folds.group_size < 7


@pytest.mark.parametrize("window", [8192, 128])
@pytest.mark.parametrize("copied", [30, 100])
def test_copies_are_held_out_together_even_if_most_labels_have_none(copied, window, monkeypatch):
    monkeypatch.setattr(grouping, "WINDOW", window)
    training = grouped(with_copies(copied))
    groups = training.folds.groups[np.argsort(training.view.rows)]
    assert np.sum(groups[:copied] != groups[200 - copied :]) <= 3 * (window < 200)
    assert training.folds.group_size < 2.5


def test_an_audited_label_stays_alone_unless_its_housemates_were_labelled_after_it():
    audited, problem = np.arange(1000) % 25 == 0, households()
    rows = np.union1d(np.arange(100), np.flatnonzero(audited))
    training = grouped(problem.with_split(Split(rows, rows[:0], rows[:0])), audited=audited)
    assert (np.bincount(training.folds.groups)[training.folds.groups] == 1)[audited[training.view.rows]].all()
    assert is_whole(grouped(problem, audited=np.arange(1000) % 5 == 0), np.arange(1000) // 5)


def test_like_columns_do_not_cut_large_households_into_pieces():
    rng, homes = np.random.default_rng(0), np.arange(2000) // 40
    pairs = np.hstack([np.nonzero(homes[:, None] == homes), rng.integers(2000, size=(2, 2000))])
    features = 2 * rng.normal(size=(50, 4))[homes] + rng.normal(size=(2000, 4))
    assert is_whole(grouped(problem_of(pairs, homes % 3, features, np.arange(480))), homes)


def test_labels_that_are_held_out_by_time_take_their_groups_along():
    training = grouped(households())
    folds = training.folds.holding_out(np.arange(200) % 4 == 0)
    assert not np.isin(folds.groups[folds.together], folds.groups[~folds.together]).any()


def test_no_descriptor_shows_a_node_the_labels_of_its_group():
    training, seen = grouped(households()), []
    for each in (training, training.without(training.folds.split()[0])):
        seen.append(float((NeighborLabels().rows(each.view).argmax(1) == each.targets.argmax(1)).float().mean()))
    assert max(seen) < 0.5


def test_whole_households_teach_no_less_than_one_label_from_each_and_the_groups_are_saved():
    problem = households()
    single = problem_of(
        np.stack(problem.graph.edges.incoming.nonzero()),
        problem.labels,
        problem.graph.host_features(),
        np.arange(0, 200, 5),
    )
    fitted = KernelBlend().fit(problem)
    whole, one = (
        (each.known_scores.argmax(1).numpy() == problem.labels)[200:].mean()
        for each in (fitted, KernelBlend().fit(single))
    )
    assert whole > one - 0.02 > 0.8
    assert problem.task.score(fitted.held_out.scores, problem.train.labels) == pytest.approx(whole, abs=0.1)
    new = problem.graph.host_features()[:1], [[1000, 1000], [3, 700]]
    assert torch.equal(Predictor.from_state(fitted.state()).predict_new(*new).scores, fitted.predict_new(*new).scores)
