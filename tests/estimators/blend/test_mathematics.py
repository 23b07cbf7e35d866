"""The blend's parts against dense float64 references."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from lightning_gdyn.estimators import KernelBlend
from lightning_gdyn.estimators.blend.descriptors import block, describe, label_blocks
from lightning_gdyn.estimators.blend.evidence import JITTER, weighted_terms
from lightning_gdyn.estimators.blend.residuals import ResidualWalk
from lightning_gdyn.estimators.blend.ridge import ridge
from lightning_gdyn.estimators.blend.scope import BOTH
from lightning_gdyn.estimators.blend.stacking import stacked
from lightning_gdyn.estimators.blend.study import Study
from lightning_gdyn.estimators.blend.terms import Linear, Matern, matern
from lightning_gdyn.estimators.blend.walks import LabelWalk
from lightning_gdyn.graph import Placement
from tests.estimators.blend.problems import communities, problem_of

DOUBLE = Placement(dtype=torch.float64)


def study_and_adjacency(classes=3, weighted=False):
    pairs, labels, features = communities(60, classes)
    weights = np.random.default_rng(0).uniform(1, 3, pairs.shape[1]) if weighted else None
    problem = problem_of(pairs, labels, features, weights=weights).to(DOUBLE)
    links = problem.graph.edges.undirected.toarray() + np.eye(60)
    return Study(problem, 0), links / np.sqrt(np.outer(links.sum(1), links.sum(1)))


@pytest.mark.parametrize("landmarks", [40, 15])
def test_leave_one_out_is_what_a_fit_without_the_row_predicts(landmarks):
    rng = np.random.default_rng(0)
    points, targets = rng.normal(size=(40, 3)), rng.normal(size=(40, 2))
    distances = cdist(points, points)
    kernel = (1 + distances) * np.exp(-distances)
    np.testing.assert_allclose(matern(*[torch.tensor(points)] * 2)[0], kernel, atol=1e-9)
    rows = rng.permutation(40)
    gram = lambda left, right: torch.tensor(kernel[np.ix_(left, right)])  # noqa: E731
    _, _, left_out = ridge(gram, 0.3, torch.tensor(targets), rows, landmarks, left_out=10)
    jittered = kernel + JITTER * np.eye(40)
    if landmarks < 40:
        jittered = kernel[:, :15] @ np.linalg.solve(jittered[:15, :15], kernel[:15])
    for row, found in zip(rows[-10:], left_out, strict=True):
        others = np.delete(np.arange(40), row)
        alpha = np.linalg.solve(jittered[np.ix_(others, others)] + 0.3 * np.eye(39), targets[others])
        np.testing.assert_allclose(found, jittered[row, others] @ alpha, atol=1e-3)


def test_folds_as_columns_are_separate_propagations():
    study, adjacency = study_and_adjacency()
    (_, scores), *_ = LabelWalk("labels", [BOTH] * 3, divisors=["none"]).validate(study)
    kernel = np.linalg.matrix_power(adjacency, 3)[np.ix_(study.nodes, study.nodes)]
    np.testing.assert_allclose(scores, kernel * (study.fold[:, None] != study.fold) @ study.targets.numpy(), atol=1e-12)


def test_residual_steps_leave_the_least_residual_that_so_many_products_can():
    study, adjacency = study_and_adjacency()
    member = ResidualWalk("residuals", [BOTH] * 2, steps=3).fit(study)
    kernel, targets = (adjacency @ adjacency)[:, study.nodes], study.targets.numpy()
    krylov = [np.linalg.matrix_power(kernel[study.nodes], power) @ targets for power in range(4)]
    mix = np.linalg.lstsq(np.stack([each.ravel() for each in krylov[1:]], 1), targets.ravel())[0]
    np.testing.assert_allclose(member.scores(study.scope), kernel @ np.tensordot(mix, krylov[:3], 1), atol=1e-8)


@pytest.mark.parametrize("weighted", [False, True])
def test_no_descriptor_of_a_node_reads_its_own_label(weighted):
    study, _ = study_and_adjacency(2, weighted)
    without = study.scope.with_labels(study.sent(np.arange(len(study)) > 0))
    names = label_blocks(study.scope.memory, 1)
    assert len(names) == 3
    for name in names:
        shown, hidden = block(study.scope, name), block(without, name)
        torch.testing.assert_close(shown[study.nodes[0]], hidden[study.nodes[0]])
        assert not torch.equal(shown, hidden)


def test_the_evidence_finds_the_noise_and_the_column_that_matters():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(300, 6))
    labels = np.sin(2 * features[:, :1]) + 0.3 * rng.normal(size=(300, 1))
    study = Study(problem_of([], labels, features, np.arange(300)), 0)
    terms = [Linear(["numbers"]), Matern(["values"], learns_scales=True)]
    (linear, curved), noise = weighted_terms(terms, study.scope, study.nodes, study.targets, np.arange(300))
    assert noise == pytest.approx(0.09 / labels.var(), rel=0.3)
    assert curved.share > 10 * linear.share
    assert curved.scales[0] > 5 * curved.scales[1:].max()


def test_a_stack_recovers_true_weights_and_gives_none_to_a_contrary_member():
    logits, other = torch.randn(2, 5000, 1)
    labels = torch.bernoulli((2 * logits - other).sigmoid())
    stack, outputs = stacked("sigmoid", [7 * logits, other.clone(), -other], labels, np.arange(5000))
    assert stack.weights.tolist() == pytest.approx([2, 0, 1], abs=0.15)
    assert (outputs - 2 * logits + other).abs().mean() < 0.15


@pytest.mark.parametrize("name", ["all kernels", "neighbours' labels", "own columns", "labels"])
def test_a_members_held_out_score_does_not_move_with_the_nodes_own_label(name):
    def held_out(flip):
        study, _ = study_and_adjacency(2)
        describe(study.scope, label_blocks(study.scope.memory, 1))  # Fixes the scales of the descriptors.
        study.targets[0] *= flip
        study.scope.labels, study.scope.of_labels = study.sent(np.ones(len(study), bool)), {}
        (member,) = (each for each in KernelBlend().plan(study).members if each.name == name)
        return list(member.validate(study))[1 if name == "labels" else 0][1]

    one, other = held_out(1), held_out(-1)
    # The kernels' weights see the label only among their neighbours' descriptors.
    assert abs(one - other)[0] <= (0.2 if name == "neighbours' labels" else 1e-9) * abs(one - other).max()
    assert not torch.equal(one, other)
