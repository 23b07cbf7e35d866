"""A fitted blend that is saved, explained, given new nodes and refitted."""

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array, hstack

from lightning_gdyn import GdynError
from lightning_gdyn.estimators import KernelBlend, LabelPropagation, ResidualPropagation
from lightning_gdyn.estimators.blend import Predictor
from lightning_gdyn.estimators.blend.fitted import predictor_of
from lightning_gdyn.estimators.blend.residuals import ResidualWalk, ResidualWords
from lightning_gdyn.estimators.blend.scope import BOTH
from lightning_gdyn.estimators.blend.stacking import Stack
from lightning_gdyn.estimators.blend.study import Study
from lightning_gdyn.graph import Edges
from lightning_gdyn.sources import FeatureBlock
from tests.estimators.blend.problems import communities, problem_of

COUNT, KNOWN = 240, 220
PAIRS, LABELS, NUMBERS = communities(COUNT, 2, degree=8, homophily=0.4)
RNG = np.random.default_rng(0)
WORDS = RNG.random((COUNT, 30)) < 0.1 + 0.1 * (np.arange(30) % 2 == LABELS[:, None])
FEATURES = hstack([csr_array(each * 1.0) for each in (NUMBERS, np.eye(3)[RNG.integers(3, size=COUNT)], WORDS)], "csr")
BLOCKS = [
    FeatureBlock(kind, kind, slice(*span)) for kind, span in (("number", (4,)), ("category", (4, 7)), ("text", (7, 37)))
]
WEIGHTS, TYPES = RNG.uniform(100, 300, PAIRS.shape[1]), RNG.choice(["a", "b"], PAIRS.shape[1])
OLD = (PAIRS < KNOWN).all(0)


def tables(count, labelled=120):
    """The first `count` nodes, with every kind of column, and directed, weighted edges of two types."""
    kept = (count > PAIRS).all(0)
    typed = {name: kept & (name == TYPES) for name in "ab"}
    relations = {name: Edges.from_pairs(PAIRS[:, mask], count, WEIGHTS[mask]) for name, mask in typed.items()}
    parts = PAIRS[:, kept], LABELS[:count], FEATURES[:count], np.arange(labelled), WEIGHTS[kept]
    return problem_of(*parts, feature_blocks=BLOCKS, relations=relations)


@pytest.fixture(scope="module")
def fitted():
    return KernelBlend().fit(tables(KNOWN))


@pytest.fixture
def saved(fitted):
    torch.save(fitted.state(), "blend.pt")
    return torch.load("blend.pt", weights_only=True)


def test_the_saved_state_alone_scores_new_nodes_nearly_as_a_refit_does(fitted, saved):
    arguments = FEATURES[KNOWN:], PAIRS[:, ~OLD], WEIGHTS[~OLD], TYPES[~OLD]
    new = Predictor.from_state(saved).predict_new(*arguments)
    assert torch.equal(new.scores, fitted.predictor.predict_new(*arguments).scores)
    refitted = KernelBlend().refit(tables(COUNT), saved)
    assert (new.scores - refitted.known_scores[KNOWN:]).abs().mean() < 0.05
    assert refitted.members == fitted.members


def test_every_member_scores_a_new_copy_of_a_node_as_it_scores_the_node():
    study, node = Study(tables(KNOWN), 0), 200
    candidates = [*KernelBlend().plan(study).members, ResidualWalk("residuals", [BOTH] * 4), ResidualWords("words")]
    candidates.append(ResidualWalk("averaged", [BOTH] * 2, averaging=True))
    members = [member for candidate in candidates for member, _ in candidate.validate(study)]
    count = len(members)
    stack = Stack(torch.ones(count), torch.zeros(1), torch.zeros(count, 1), torch.ones(count))
    predictor, _ = predictor_of(study, [member.fit(study) for member in members], stack)
    own = OLD & (node == PAIRS).any(0) & (PAIRS[0] != PAIRS[1])
    pairs = np.where(PAIRS[:, own] == node, KNOWN, PAIRS[:, own])
    scope = predictor.new_nodes(FEATURES[[node]], pairs, WEIGHTS[own], TYPES[own])
    for member in predictor.members:
        known = member.scores(study.scope)
        assert abs(member.scores(scope) - known[node]) < 0.5 * known[120:].std(), member.name


def test_new_nodes_may_have_no_edge_or_only_each_other():
    pairs, labels, _ = communities(60, homophily=1)
    predictor = KernelBlend(["RP", "LP"]).fit(problem_of(pairs, labels)).predictor
    new = predictor.predict_new(None, [[60, 1, 60, 61, 62], [1, 60, 61, 60, 63]], count=5)
    assert new.unreached.tolist() == [False, False, True, True, True]
    assert new.scores[0].argmax() == labels[1]
    torch.testing.assert_close(new.scores.sum(1), torch.ones(5))


def test_bad_new_nodes_and_other_columns_are_refused(fitted, saved):
    with pytest.raises(GdynError, match="does not exist"):
        fitted.predictor.predict_new(FEATURES[:1], [[0], [KNOWN + 1]])
    with pytest.raises(GdynError, match="37 columns"):
        fitted.predictor.predict_new(FEATURES[:1, :5], [])
    with pytest.raises(GdynError, match="Fit afresh"):
        KernelBlend().refit(problem_of(PAIRS, LABELS, NUMBERS), saved)


@pytest.mark.parametrize("column", [0, 1])
def test_shares_add_up_to_the_prediction_after_a_restore(fitted, saved, column):
    restored = KernelBlend().restore(fitted.problem, saved)
    assert torch.equal(restored.known_scores, fitted.known_scores)
    terms, start = restored.explain(200, column)
    assert float(terms.sum()) + start == pytest.approx(float(fitted.known_scores[200, column].logit()), abs=1e-3)


@pytest.mark.parametrize("members", [None, [ResidualPropagation(steps=9), LabelPropagation(steps=3)]])
def test_the_labelled_nodes_account_for_every_difference_between_two_nodes(members):
    fitted = KernelBlend(None if members else ["RP", "LP"], members).fit(problem_of(*communities(100, homophily=0.8)))
    one, other = fitted.shares(70, 1), fitted.shares(80, 1)
    assert one
    for first, second in zip(one, other, strict=True):
        assert float((first.terms - second.terms).sum()) == pytest.approx(first.share - second.share, abs=2e-3)
    # Training nodes of the node's own class speak for it, in the order of the training nodes.
    assert fitted.problem.train.labels[fitted.explain(70, 1).terms.argmax()] == 1
