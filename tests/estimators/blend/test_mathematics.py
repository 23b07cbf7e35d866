"""The blend's parts against dense float64 references."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from lightning_gdyn.estimators import FittedMember, KernelRidge, LabelSpreading, StoppedRP, TrainingSet, Trial
from lightning_gdyn.estimators.blend.recipes import Recipes, linear, matern
from lightning_gdyn.estimators.stack.weights import Stacking
from lightning_gdyn.features import NormalScores, Standardized
from lightning_gdyn.graph import Placement
from lightning_gdyn.kernels import AdjacencyPower
from tests.estimators.blend.problems import communities, problem_of

DOUBLE = Placement(dtype=torch.float64)


def training_and_adjacency(classes=3, weighted=False):
    pairs, labels, features = communities(60, classes)
    weights = np.random.default_rng(0).uniform(1, 3, pairs.shape[1]) if weighted else None
    problem = problem_of(pairs, labels, features, weights=weights).to(DOUBLE)
    links = problem.graph.edges.undirected.toarray() + np.eye(60)
    return TrainingSet(problem.train, problem.task), links / np.sqrt(np.outer(links.sum(1), links.sum(1)))


def test_folds_as_columns_are_separate_propagations():
    training, adjacency = training_and_adjacency()
    (trial,) = LabelSpreading(repeats=3, divisors=["none"]).cross_validate(training)
    rows, parts = training.view.rows, training.folds.parts
    kernel = np.linalg.matrix_power(adjacency, 3)[np.ix_(rows, rows)]
    np.testing.assert_allclose(trial.outputs, kernel * (parts[:, None] != parts) @ training.targets.numpy(), atol=1e-12)


def test_residual_steps_leave_the_least_residual_that_so_many_products_can():
    training, adjacency = training_and_adjacency()
    member = StoppedRP(AdjacencyPower(2), steps=3)
    outputs = FittedMember(member, member.learn(training), "", (0,), lambda: training).outputs(training.nodes.view())
    kernel, targets = (adjacency @ adjacency)[:, training.view.rows], training.targets.numpy()
    krylov = [np.linalg.matrix_power(kernel[training.view.rows], power) @ targets for power in range(4)]
    mix = np.linalg.lstsq(np.stack([each.ravel() for each in krylov[1:]], 1), targets.ravel())[0]
    np.testing.assert_allclose(outputs, kernel @ np.tensordot(mix, krylov[:3], 1), atol=1e-8)


@pytest.mark.parametrize("weighted", [False, True])
def test_no_descriptor_of_a_node_reads_its_own_label(weighted):
    training, _ = training_and_adjacency(2, weighted)
    node, descriptors = int(training.view.rows[0]), Recipes(training.nodes).labels(1)
    without = training.unlabelled.with_labels(lambda: training.nodes.labels.index_fill(0, torch.tensor(node), 0))
    assert len(descriptors) == 3
    for descriptor in descriptors:
        shown, hidden = descriptor.values(training.nodes), descriptor.values(without)
        torch.testing.assert_close(shown[node], hidden[node])
        assert not torch.equal(shown, hidden)


def test_the_marginal_likelihood_finds_the_noise_and_the_column_that_matters():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(600, 6))
    labels = np.sin(2 * features[:, :1]) + 0.3 * rng.normal(size=(600, 1))
    problem = problem_of([], labels, features, np.arange(600))
    member = KernelRidge([linear(NormalScores()), matern(Standardized())], relevances=[1])
    (trial,) = member.cross_validate(TrainingSet(problem.train, problem.task))
    curved = trial.member.kernel.kernels[-1]
    assert trial.member.noise == pytest.approx(0.09 / labels.var(), rel=0.3)
    assert trial.member.kernel.weights[-1] > 0.9 * sum(trial.member.kernel.weights)
    assert curved.features.scales[0] > 5 * max(curved.features.scales[1:])


def stacking(link, outputs, encoded, prior=0.0):
    rows = np.arange(len(encoded))
    held = SimpleNamespace(
        coding=SimpleNamespace(link=link), encoded=encoded, quarters=np.split(rows, 4), judged=rows >= 0
    )
    held.group_size, held.dependence, held.prior_weights = 1, 1, lambda trials, allowed: prior * allowed
    return Stacking([Trial(LabelSpreading(divisors=["none"]), each, {}, prior=prior) for each in outputs], held)


def test_labels_outweigh_a_prior_by_degrees():
    labels, weights = torch.tensor([[0.0], [1.0]]).repeat(200, 1), []
    for count in (4, 16, 64, 400):  # The member's outputs say nothing.
        outputs = torch.tensor([[1.0], [1.0], [-1.0], [-1.0]]).repeat(count // 4, 1)
        weights.append(float(stacking("sigmoid", [outputs], labels[:count], 1.0).fit(np.ones(1, bool))[0].weights))
        assert 8 * (weights[-1] - 1) + count * np.tanh(weights[-1] / 2) / 2 == pytest.approx(0, abs=0.05)
    assert weights[0] > 0.85 > 0.1 > weights[-1]


def test_a_stack_recovers_true_weights_and_gives_none_to_a_contrary_member():
    logits, other = torch.randn(2, 5000, 1)
    labels = torch.bernoulli((2 * logits - other).sigmoid())
    stack, outputs = stacking("sigmoid", [7 * logits, other.clone(), -other], labels).fit(np.ones(3, bool))
    assert stack.weights.tolist() == pytest.approx([2, 0, 1], abs=0.15)
    assert (outputs - 2 * logits + other).abs().mean() < 0.15


@pytest.mark.parametrize("link", ["softmax", "sigmoid", "identity"])
def test_a_quarters_labels_change_nothing_of_its_stacked_outputs_but_a_shared_bias(link):
    members, labels = torch.randn(6, 80, 3), torch.eye(3)[torch.randint(3, (80,))]
    changed = torch.cat([labels[:20].roll(1, 1), labels[20:]])
    one, other = (stacking(link, list(members + labels), each).fit(np.ones(6, bool))[1] for each in (labels, changed))
    shift = (one - other)[0] * (link == "sigmoid")
    torch.testing.assert_close(one[:20] - shift, other[:20])
    assert not torch.allclose(one[20:] - shift, other[20:], atol=1e-3)
