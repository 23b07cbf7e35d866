"""A fitted blend that is saved, explained, given new nodes and refitted."""

from pathlib import Path

import numpy as np
import pytest
import torch

from lightning_gdyn import GdynError
from lightning_gdyn.estimators import KernelBlend, LabelPropagation, Predictor, ResidualPropagation
from tests.estimators.blend.problems import Tables, communities, problem_of

COUNT, KNOWN = 240, 220
TABLES = Tables(COUNT)


@pytest.fixture(scope="module")
def fitted():
    return KernelBlend().fit(TABLES.problem(KNOWN))


@pytest.fixture
def saved(fitted):
    torch.save(fitted.state(), "blend.pt")
    return torch.load("blend.pt", weights_only=True)


def test_the_saved_state_alone_scores_new_nodes_nearly_as_a_refit_does(fitted, saved):
    new = Predictor.from_state(saved).predict_new(*TABLES.later(KNOWN))
    assert torch.equal(new.scores, fitted.predict_new(*TABLES.later(KNOWN)).scores)
    refitted = KernelBlend().refit(TABLES.problem(COUNT), saved)
    assert (new.scores - refitted.known_scores[KNOWN:]).abs().mean() < 0.05
    assert refitted.members == fitted.members


def test_the_state_holds_the_graph_and_not_its_messages():
    pairs, labels, features = communities(3000, 10, degree=10, homophily=0.4, columns=16)
    torch.save(
        KernelBlend(["RP", "LP"]).fit(problem_of(pairs, labels, features.astype(np.float32), np.arange(300))).state(),
        "blend.pt",
    )
    assert Path("blend.pt").stat().st_size < 400 * 3000


def test_new_nodes_may_have_no_edge_or_only_each_other():
    pairs, labels, _ = communities(60, homophily=1)
    predictor = KernelBlend(["RP", "LP"]).fit(problem_of(pairs, labels)).predictor
    new = predictor.predict_new(None, [[60, 1, 60, 61, 62], [1, 60, 61, 60, 63]], count=5)
    assert new.unreached.tolist() == [False, False, True, True, True]
    assert new.scores[0].argmax() == labels[1]
    torch.testing.assert_close(new.scores.sum(1), torch.ones(5))


def test_bad_new_nodes_and_other_columns_are_refused(fitted, saved):
    with pytest.raises(GdynError, match="does not exist"):
        fitted.predictor.predict_new(TABLES.features[:1], [[0], [KNOWN + 1]])
    with pytest.raises(GdynError, match="37 columns"):
        fitted.predictor.predict_new(TABLES.features[:1, :5], [])
    with pytest.raises(GdynError, match="Fit afresh"):
        KernelBlend().refit(problem_of(*communities(60, 2)), saved)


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
