"""Every fitted model scores new nodes in one way."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from lightning_gdyn import (
    MLP,
    Adjacency,
    AdjacencyPower,
    Blend,
    Gaussian,
    KernelBlend,
    LabelPropagation,
    Matern,
    NormalScores,
    ResidualPropagation,
    Split,
    evaluate,
    fit,
)
from lightning_gdyn import Tables as TablesModule
from tests.estimators.blend.problems import Tables, both_ways, communities, problem_of

TABLES, KNOWN = Tables(), 236
ESTIMATORS = {
    "RP": (ResidualPropagation(AdjacencyPower(4), steps=10), True),
    "RP by type": (ResidualPropagation(AdjacencyPower(3, Adjacency("row", edge_type="a")), steps=10), True),
    "RP on descriptors": (ResidualPropagation(Matern(gamma=0.2, hops=0, features=NormalScores()), steps=10), True),
    "RP from LP": (ResidualPropagation(AdjacencyPower(2), steps=3, start=LabelPropagation(steps=2)), True),
    "LP": (LabelPropagation(steps=4), True),
    "LP by sums": (LabelPropagation(steps=4, average=False), True),
    "clipped LP": (LabelPropagation(steps=4, clip=True), False),
    "Gaussian RP": (ResidualPropagation(Gaussian(hops=1), steps=10), False),
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_new_nodes_score_as_in_the_grown_graph_exactly_or_by_replay(name):
    (estimator, replays), problem = ESTIMATORS[name], TABLES.problem(KNOWN)
    fitted = estimator.fit(problem)
    if replays:  # The known nodes do not hear of a new one, so a copy of one of them scores nearly as it does.
        expected, found = fitted.predict(problem.graph)[[200]], fitted.predict_new(*TABLES.copy_of(200, KNOWN))
    else:
        grown = TABLES.problem(240).source.graph.in_unit(problem.weight_unit)
        expected, found = fitted.predict(grown)[KNOWN:], fitted.predict_new(*TABLES.later(KNOWN))
    assert fitted.replays == replays
    assert not found.unreached[:2].any()
    assert abs(found.scores - expected).max() < (5e-3 if replays else 1e-5) < abs(expected - 0.5).max() / 5


@pytest.mark.parametrize("name", ["RP", "LP", "LP by sums", "clipped LP"])
def test_a_new_node_without_an_edge_gets_the_training_mean(name):
    found = ESTIMATORS[name][0].fit(TABLES.problem(KNOWN)).predict_new(None, [], count=1)
    assert found.unreached.tolist() == [True]
    assert found.scores[0].tolist() == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize("member", [ResidualPropagation(Gaussian(hops=0)), MLP(patience=10)], ids=["RP", "network"])
def test_a_blends_only_member_scores_an_inductive_run_as_it_does_alone(member):
    pairs, labels, features = communities(240, homophily=0)
    problem = replace(problem_of(pairs, labels, features + 3 * np.eye(3, 4)[labels]), inductive=True)
    problem = problem.with_split(Split(np.arange(0, 240, 2), np.arange(1, 40, 2), np.arange(41, 240, 2)))
    fitted = KernelBlend(members=[member]).fit(problem)
    assert fitted.score(problem.test) >= member.fit(problem).score(problem.test) - 0.03 > 0.9
    restored = KernelBlend(members=[member]).restore(problem, fitted.state())
    torch.testing.assert_close(restored.scores(problem.test), fitted.scores(problem.test))
    new = fitted.predict_new(6 * np.eye(3, 4), [])
    assert new.scores.argmax(1).tolist() == [0, 1, 2]


def test_a_blends_checkpoint_keeps_the_types_of_edges_on_a_grown_graph():
    telling, labels, _ = communities(300, degree=3, homophily=1)
    pairs = np.hstack([both_ways(telling), np.random.default_rng(1).integers(300, size=(2, 9000))])
    edges = pd.DataFrame({"source": pairs[0], "target": pairs[1], "kind": np.repeat(["kin", "noise"], [1800, 9000])})
    nodes = pd.DataFrame({"id": range(300), "label": np.array(list("abc"))[labels]})
    earlier = TablesModule(edges[pairs.max(0) < 250], nodes[:250], edge_type="kind")
    folder = fit(Blend(["LP"]), earlier).folder
    assert evaluate(folder, TablesModule(edges, nodes, edge_type="kind")).metrics["test"] > 0.95
