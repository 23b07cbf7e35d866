"""The race, on graphs far smaller than those that have one by default."""

import numpy as np
import pytest
import torch

from lightning_gdyn.estimators import KernelBlend, Predictor
from lightning_gdyn.estimators.blend import estimator, race, recipes
from lightning_gdyn.estimators.folds import Folds
from lightning_gdyn.estimators.training_set import TrainingSet
from lightning_gdyn.features import NormalScores, Triangles
from lightning_gdyn.runtime.isolation import isolated
from tests.estimators.blend.problems import both_ways, communities, problem_of

SIZE = 3000


@pytest.fixture(autouse=True)
def _races(monkeypatch):
    monkeypatch.setattr(race, "RACED_NODES", 0)
    monkeypatch.setattr(race, "RACED_LABELS", 0)


def families(fitted):
    return {each.family if each.family != "RP" else each.name for each in fitted.members}


def test_members_that_add_nothing_are_never_tried_in_full():
    pairs, labels, features = communities(SIZE, degree=6, homophily=0.3)
    problem = problem_of(both_ways(pairs), labels, np.random.default_rng(1).normal(size=features.shape))
    fitted = KernelBlend().fit(problem)
    assert "LP" in families(fitted)
    assert not {"own columns", "Trees"} & families(fitted)


def test_a_member_that_adds_much_is_kept_and_scores_new_nodes():
    pairs, _, features = communities(SIZE, homophily=0)
    labels = 1 * (features[:, 0] * features[:, 1] > 0)
    problem = problem_of(both_ways(pairs), labels, features)
    fitted = KernelBlend().fit(problem, np.arange(SIZE // 4, SIZE // 2))
    assert fitted.score(problem.test) > 0.97
    new = Predictor.from_state(fitted.state()).predict_new(np.array([[2.0, 2, 0, 0], [2, -2, 0, 0]]), [[SIZE], [0]])
    assert new.scores.argmax(1).tolist() == [1, 0]


def test_a_tiny_budget_keeps_label_propagation_at_its_length():
    pairs, labels, features = communities(SIZE)
    fitted = KernelBlend(budget=1e-4).fit(problem_of(both_ways(pairs), labels, features))
    assert (families(fitted), max(each.step for each in fitted.members)) == ({"LP"}, 8)
    assert {"all kernels", "trees"} <= {*fitted.left_out}


def test_a_sample_takes_whole_groups_and_its_nodes_hear_only_the_other_labels():
    problem = problem_of(*communities())
    training = TrainingSet(problem.train, problem.task)
    groups = np.arange(len(training)) % 25
    training.folds = Folds.stratified(training.strata, training.placement, groups)
    sample, places = training.sampled(20)
    assert len(places) == np.isin(groups, groups[places]).sum() == 24
    assert torch.equal(sample.labels, training.labels[places])
    heard = sample.without(sample.folds.split()[0]).nodes.labels[:, -1].nonzero()[:, 0]
    assert {*heard.tolist()} == {*np.delete(training.view.rows, places)}


@pytest.mark.parametrize("are_telling", [False, True])
def test_costly_triangles_are_counted_only_if_they_go_with_the_labels(are_telling, monkeypatch):
    monkeypatch.setattr(recipes, "FREE_TRIANGLE_ENTRIES", 0)
    pairs, labels, _ = communities(600, 2, homophily=0)
    rings = np.arange(0, 600, 2).reshape(3, -1) if are_telling else np.arange(300).reshape(-1, 3).T
    problem = problem_of(np.hstack([pairs, [rings.ravel(), np.roll(rings, 1, 0).ravel()]]), labels)
    assert (Triangles() in recipes.Recipes(TrainingSet(problem.train, problem.task).nodes).narrow()) == are_telling


def test_a_few_triangles_that_miss_one_class_by_chance_are_no_evidence(monkeypatch):
    monkeypatch.setattr(recipes, "FREE_TRIANGLE_ENTRIES", 0)
    rings = 11 * np.arange(7) + np.arange(3)[:, None]  # None has the tenth class.
    problem = problem_of([rings.ravel(), np.roll(rings, 1, 0).ravel()], np.arange(2000) % 10)
    assert Triangles() not in recipes.Recipes(TrainingSet(problem.train, problem.task).nodes).narrow()


def test_a_sample_takes_a_quarter_of_a_rare_class():
    problem = problem_of([], 1 * (np.arange(4000) % 50 == 0))
    assert np.bincount(TrainingSet(problem.train, problem.task).sampled(100)[0].labels).tolist() == [90, 10]


def test_too_few_held_out_labels_for_a_sample_are_not_raced():
    pairs, labels, features = communities(1200)
    fitted = KernelBlend(["RP", "LP"]).fit(problem_of(both_ways(pairs), labels, features), np.arange(2))
    assert fitted.held_out.nodes.tolist() == [0, 1]
    assert {"all kernels", "own columns", "neighbours' labels"} <= families(fitted)


def test_the_descriptors_that_only_losers_read_are_dropped(monkeypatch):
    pairs, _, features = communities(SIZE, homophily=0)
    problem, winners, kept = problem_of(both_ways(pairs), features[:, :3].argmax(1), features), race.Race.winners, []

    def watched(self, entrants):
        yield from winners(self, entrants[:1])
        kept.extend([*self.training.nodes.cache, *self.training.nodes.recording.messages])

    monkeypatch.setattr(race, "LEAST_GAIN", np.inf)
    monkeypatch.setattr(race.Race, "winners", watched)
    KernelBlend(["RP", "LP"]).fit(problem)
    assert NormalScores() in kept
    assert "TwoHopMeans" not in str(kept)


@pytest.mark.parametrize(("most", "threads"), [(10**9, 1), (0, 2)])
def test_only_a_small_fit_runs_on_one_thread_and_the_threads_are_given_back(most, threads, monkeypatch):
    monkeypatch.setattr(estimator, "SMALL_WORK", most)
    seen, plan = [], KernelBlend.plan
    monkeypatch.setattr(KernelBlend, "plan", lambda *given: seen.append(torch.get_num_threads()) or plan(*given))
    with isolated():
        torch.set_num_threads(2)
        KernelBlend(["LP"]).fit(problem_of(*communities()))
        assert (seen, torch.get_num_threads()) == ([threads], 2)
