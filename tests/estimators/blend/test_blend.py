"""What a blend finds, and what must not matter to it."""

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from lightning_gdyn import Dense, Gaussian, GdynError, Kernel, NeighborLabels, Predictor
from lightning_gdyn.estimators import BoostedTrees, KernelBlend, LabelPropagation, ResidualPropagation
from lightning_gdyn.estimators.blend import plan
from lightning_gdyn.graph import Edges, Placement
from lightning_gdyn.sources.splits import Split
from tests.estimators.blend.problems import both_ways, communities, problem_of

WEIGHT_FREE = KernelBlend(["RP", "LP"])


def hidden_score(estimator, problem):
    return estimator.fit(problem).score(problem.test)


def test_pure_noise_claims_no_skill():
    claimed = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        problem = problem_of(rng.integers(400, size=(2, 1600)), rng.integers(2, size=400), rng.normal(size=(400, 20)))
        fitted = KernelBlend().fit(problem)
        assert not fitted.shows_skill
        claimed.append(problem.task.score(fitted.held_out.scores, problem.train.labels))
    assert np.mean(claimed) < 0.6


def test_one_useful_column_is_found_among_fifty_without_trees():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(700, 51))
    problem = problem_of(rng.integers(700, size=(2, 2000)), (abs(features[:, 7]) > 0.7).astype(int), features)
    fitted = WEIGHT_FREE.fit(problem)
    assert fitted.score(problem.test) > 0.98
    assert next(iter(fitted.sources)) == "own columns"
    assert fitted.shows_skill


def test_a_few_labels_travel_far_along_a_grid():
    nodes = np.arange(1200).reshape(300, 4)
    pairs = np.hstack([[nodes[1:].ravel(), nodes[:-1].ravel()], [nodes[:, 1:].ravel(), nodes[:, :-1].ravel()]])
    problem = problem_of(both_ways(pairs), np.arange(1200) // 400, train=np.arange(25, 1200, 50))
    assert hidden_score(KernelBlend(["LP"]), problem) > 0.95


def test_edges_that_lead_to_another_class_are_used():
    pairs, labels, _ = communities(300, homophily=0.9, shift=1)
    problem = problem_of(pairs, labels)
    assert hidden_score(WEIGHT_FREE, problem) > 0.9 > 0.4 > hidden_score(LabelPropagation(steps=1), problem)


def test_a_telling_type_of_edge_is_not_drowned_by_another():
    telling, labels, _ = communities(300, degree=2, homophily=1)
    noise = np.random.default_rng(1).integers(300, size=(2, 9000))
    relations = {name: Edges.from_pairs(both_ways(pairs), 300) for name, pairs in (("a", noise), ("b", telling))}
    problem = problem_of(both_ways(np.hstack([telling, noise])), labels, relations=relations)
    assert hidden_score(WEIGHT_FREE, problem) > 0.9


def test_landmarks_and_folds_take_over_from_the_exact_fit_with_little_loss(monkeypatch):
    problem = problem_of(*communities(400, homophily=0.5))
    exact = WEIGHT_FREE.fit(problem)
    monkeypatch.setattr(plan, "EXACT_LABELS", 64)
    monkeypatch.setattr(plan, "LANDMARKS", (64,))
    linear = WEIGHT_FREE.fit(problem)
    assert "residuals, 2 hops" in {member.name for member in linear.members} - {each.name for each in exact.members}
    assert linear.score(problem.test) > exact.score(problem.test) - 0.04 > 0.8


@pytest.mark.parametrize("classes", [2, 3])
def test_names_order_and_units_change_nothing(classes):
    pairs, labels, features = communities(120, classes)
    rng = np.random.default_rng(1)
    nodes, names = rng.permutation(120), np.roll(np.arange(classes), 1)
    numbers = np.argsort(nodes)
    one = problem_of(pairs, labels, features)
    other = problem_of(
        numbers[pairs], names[labels][nodes], features[nodes, ::-1] * [1e3, 1, 1e-3, 7] + 5, numbers[:60]
    )
    scores = [KernelBlend().fit(each.to(Placement(dtype=torch.float64))).known_scores for each in (one, other)]
    torch.testing.assert_close(scores[1][numbers][:, names], scores[0], atol=1e-3, rtol=0)


def test_a_column_with_a_large_offset_keeps_its_differences():
    _, labels, features = communities(100, 2)
    assert hidden_score(WEIGHT_FREE, problem_of([], labels, 1.7e9 + features + 5 * labels[:, None])) > 0.99


def test_a_skewed_quantity_is_predicted_as_positive_and_in_proportion():
    pairs, _, features = communities(400)
    prices = np.exp(10 + features[:, :1] + 0.2 * np.random.default_rng(1).normal(size=(400, 1)))
    problem = problem_of(pairs, prices, features)
    fitted = WEIGHT_FREE.fit(problem)
    assert fitted.logarithmic == [True]
    assert np.log(problem.task.decode(fitted.known_scores).numpy() / prices)[200:].std() < 0.3


def test_given_held_out_nodes_are_predicted_without_each_other():
    pairs, labels, _ = communities(200, 2, homophily=1)
    # The latest nodes link only to each other, so the earlier labels say nothing of them.
    pairs = pairs[:, (pairs >= 100).sum(0) != 1]
    problem = problem_of(both_ways(pairs), labels, train=np.arange(200))
    by_folds, by_time = WEIGHT_FREE.fit(problem), WEIGHT_FREE.fit(problem, np.arange(100, 200))
    assert by_time.held_out.nodes.tolist() == list(range(100, 200))
    scores = [
        problem.task.score(each.held_out.scores[-100:], problem.train.labels[100:]) for each in (by_folds, by_time)
    ]
    assert scores[0] > 0.95 > 0.75 > scores[1]


PAIRS, LABELS, FEATURES = communities(40)
AWKWARD = {
    "one label": (PAIRS, LABELS, FEATURES, [0]),
    "two labels": (PAIRS, LABELS % 2, FEATURES, [0, 1]),
    "two quantities": (PAIRS, FEATURES[:, :1], FEATURES, [0, 1]),
    "a class of one and a class of none": (PAIRS, np.r_[3, LABELS[1:-1], 4], FEATURES),
    "no edges": ([], LABELS, FEATURES),
    "nothing at all": ([], LABELS),
    "a star": ([np.zeros(39), np.arange(1, 40)], LABELS),
    "a ring with constant columns": (both_ways(np.stack([np.arange(40), np.arange(1, 41) % 40])), LABELS, FEATURES * 0),
    "no words": (PAIRS, LABELS, csr_array((40, 100))),
    "a constant quantity": (PAIRS, np.full((40, 1), 3.0), FEATURES),
    "a label that is never known": (PAIRS, np.c_[LABELS == 0, np.full(40, np.nan)], FEATURES),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_problems_get_finite_scores(name):
    fitted = KernelBlend().fit(problem_of(*AWKWARD[name]))
    assert fitted.known_scores.isfinite().all()
    assert fitted.held_out.scores.isfinite().all()


def test_nodes_that_nothing_reaches_are_marked():
    fitted = WEIGHT_FREE.fit(problem_of([[0, 1, 4], [2, 3, 5]], np.arange(7) % 2, train=[0, 1]))
    assert fitted.unreached.tolist() == [False] * 4 + [True] * 3


def test_a_small_budget_names_what_it_leaves_out():
    fitted = KernelBlend(budget=1e-4).fit(problem_of(*communities()))
    assert {"all kernels", "trees"} <= set(fitted.left_out)
    assert {member.family for member in fitted.members} == {"LP"}


def test_listed_members_are_weighted_by_their_worth():
    pairs, labels, features = communities(homophily=0)
    members = [LabelPropagation(), BoostedTrees(), ResidualPropagation(steps=5)]
    fitted = KernelBlend(members=members).fit(problem_of(pairs, labels, features + 2 * np.eye(3, 4)[labels]))
    assert sorted(member.family for member in fitted.members) == ["LP", "RP", "Trees"]
    assert (fitted.members[0].family, fitted.members[0].source) == ("Trees", "own columns")
    assert fitted.members[0].weight > 0.8


@pytest.mark.parametrize("settings", [{"methods": ["RP", "Magic"]}, {"methods": []}, {"budget": 0}, {"members": []}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(GdynError):
        KernelBlend(**settings)


def test_validation_labels_are_read_only_when_they_are_to_weigh_the_members():
    pairs, labels, features = communities(150)
    split = Split(*np.split(np.arange(150), 3))
    shifted = np.where(np.isin(np.arange(150), split.val), 2, labels)
    problems = [problem_of(pairs, each, features).with_split(split) for each in (labels, shifted)]
    one, other = (KernelBlend(["LP"]).fit(problem) for problem in problems)
    assert torch.equal(one.known_scores, other.known_scores)
    weighed = KernelBlend(["LP"], [LabelPropagation()], weigh_on="validation").fit(problems[1])
    assert weighed.held_out.nodes.tolist() == split.val.tolist()
    assert (weighed.known_scores.argmax(1) == 2).all()


@pytest.mark.parametrize("count", [6, 60])
def test_one_label_of_each_class_splits_a_path_in_the_middle(count):
    labels, steps = np.arange(count) // (count // 2), np.stack([np.arange(count - 1), np.arange(1, count)])
    fitted = KernelBlend().fit(problem_of(both_ways(steps), labels, train=[0, count - 1]))
    assert fitted.known_scores.argmax(1).tolist() == labels.tolist()
    assert not fitted.shows_skill


def test_one_label_of_each_class_is_enough_for_telling_columns():
    _, labels, features = communities(60)
    assert hidden_score(KernelBlend(), problem_of([], labels, features + 6 * np.eye(3, 4)[labels], [0, 1, 2])) > 0.7


def test_a_network_joins_by_name_only_if_the_budget_allows():
    problem = problem_of(*communities(80))
    joined, left = (KernelBlend(["LP", "SGC"], budget=budget).fit(problem) for budget in (120, 0.01))
    assert next(member.score for member in joined.members if member.family == "SGC") > 0.6
    assert left.left_out == ["SGC"]


def test_trees_leave_rp_the_residuals_of_held_out_scores():
    problem = problem_of(*communities(120))
    trees = BoostedTrees().fit(problem)
    assert torch.equal(trees.scores(problem.train), trees.held_out.scores)
    assert hidden_score(ResidualPropagation(steps=5, start=BoostedTrees()), problem) >= trees.score(problem.test) > 0.7


class SameRemainder(Kernel):
    """Whether two nodes' numbers leave the same remainder."""

    def __init__(self, divisor: int, sign: float = 1.0):
        self.divisor, self.sign = divisor, sign

    def bind(self, rows, columns):
        return Dense(
            rows.graph.placement.tensor(self.sign * (rows.ids[:, None] % self.divisor == columns.ids % self.divisor))
        )


@pytest.mark.parametrize("methods", [None, ["LP"]])
def test_a_kernel_of_one_method_gets_a_learned_weight_in_the_sum_and_scores_new_nodes(methods):
    pairs, labels, _ = communities(120, homophily=0)
    problem = problem_of(pairs, labels)
    telling, useless = (KernelBlend(methods, kernels=[SameRemainder(divisor)]).fit(problem) for divisor in (3, 7))
    assert telling.score(problem.test) == 1
    assert telling.sources["SameRemainder"] > 0.5 > useless.sources.get("SameRemainder", 0)
    assert Predictor.from_state(telling.state()).predict_new(None, [], count=3).scores.argmax(1).tolist() == [0, 1, 2]
    assert not telling.replays


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [(SameRemainder(3, -1), "semi-definite"), (Gaussian(hops=0, features=NeighborLabels()), "reads labels")],
)
def test_a_kernel_that_cannot_join_the_sum_is_refused(kernel, cause):
    with pytest.raises(GdynError, match=cause):
        KernelBlend(kernels=[kernel]).fit(problem_of(*communities(60)))


def test_a_rare_class_that_no_stopping_label_has_does_not_end_a_members_fit():
    pairs, _, features = communities(100)
    problem = problem_of(pairs, 1 * np.isin(np.arange(100), [0, 1, 2, 70]), features)
    assert KernelBlend(members=[LabelPropagation()]).fit(problem).known_scores.isfinite().all()
