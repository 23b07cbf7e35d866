"""What a labelling promises, against labels that it was not given."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import average_precision_score, recall_score

from lightning_gdyn import KernelBlend, label
from lightning_gdyn.labelling.expectation import calibration_error, expected_score
from lightning_gdyn.tasks import Accuracy, RocAuc
from tests.labelling.graphs import NAMES, blocks, rare_class

QUICK = {"save": False, "methods": "LP"}


def test_the_interval_is_the_binomial_one_and_weights_count():
    labels, scores, guess = (np.arange(400) < 80).astype(int), np.tile([1.0, 0.0], (400, 1)), np.array([0.0, 1.0])
    low, high = binomtest(320, 400).proportion_ci(method="wilson")
    assert expected_score(Accuracy(), scores, labels, guess, 10**9)[1:5] == pytest.approx(
        (0.8, low, high, 0.2), abs=0.006
    )
    assert expected_score(Accuracy(), scores, labels, guess, 10**9, 1 + 3.0 * labels).score == pytest.approx(0.5)


def test_the_calibration_error():
    assert calibration_error(np.array([0.95, 1, 0.55, 0.55]), np.array([1, 0, 1, 0])) == pytest.approx(0.2625)


@pytest.mark.parametrize("seed", range(3))
def test_noise_claims_no_skill(seed, caplog):
    caplog.set_level(logging.INFO, "lightning_gdyn")
    edges, nodes, _ = blocks(classes=2)
    table = label(edges, nodes.assign(label=np.random.default_rng(seed).permutation(nodes["label"])), **QUICK)
    assert table.attrs["expected"]["low"] <= 0.5
    assert "not clearly better than guessing" in caplog.text
    assert "rest on" not in caplog.text


def test_a_skewed_quantity_stays_positive_and_its_intervals_widen():
    edges, nodes, truth = blocks(900, 6, names=np.arange(6))
    prices = np.exp(truth + np.random.default_rng(1).normal(0, 0.4, 900))
    table = label(edges, nodes.assign(label=np.where(nodes["label"].notna(), prices, np.nan)), **QUICK)
    inferred, expected = table["status"] != "given", table.attrs["expected"]
    assert (table["prediction"] == prices)[~inferred].all()
    assert table["low"].min() > 0
    held, widths = (table["low"] <= prices) & (prices <= table["high"]), (table["high"] - table["low"])[inferred]
    assert held[inferred].mean() == pytest.approx(0.9, abs=0.05)
    assert held[inferred & (truth == 5)].mean() > 0.75
    assert widths[truth[inferred] == 5].median() > 10 * widths[truth[inferred] == 0].median()
    assert expected["low"] < (table["prediction"] - prices)[inferred].pow(2).mean() ** 0.5 < expected["high"]


@pytest.mark.parametrize("hubs_only", [True, False])
def test_labels_that_favour_hubs_are_reweighted_or_promise_nothing(hubs_only):
    edges, nodes, truth = blocks(2400, homophily=0.6)
    rng = np.random.default_rng(1)
    is_hub = rng.random(2400) < 0.3
    edges = edges[rng.random(len(edges)) < np.where(is_hub, 1, 0.2)[edges.astype(int)].prod(1)]
    degrees = np.bincount(edges.astype(int).stack(), minlength=2400)
    given = degrees > 2 if hubs_only else rng.random(2400) < (0.08 + 0.15 * degrees)
    table = label(edges, nodes.assign(label=np.where(given, NAMES[truth], None)), **QUICK)
    expected, accuracy = table.attrs["expected"], (table["prediction"] == NAMES[truth])[~given].mean()
    assert "higher" in table.attrs["caveat"]
    if hubs_only:
        assert (expected["low"], expected["high"]) == (None, None)
    else:
        assert expected["low"] < accuracy < expected["high"]
        assert expected["score"] < max(table.attrs["validation"].values()) - 0.03


def test_with_or_without_times_the_expected_score_is_that_of_the_future():
    """A month's nodes link to each other and share a class, which says nothing of the next month's."""
    edges, nodes, month = blocks(600, 20, 1, 1, np.random.default_rng(0).choice(NAMES, 20))
    nodes = nodes.assign(month=month, label=nodes["label"].mask(month > 17))
    for options in ({"time": "month"}, {"skip": "month"}):
        assert label(edges, nodes, **QUICK | options).attrs["expected"]["score"] < 0.6


def test_thresholds_give_the_precision_or_recall_asked_for(caplog):
    caplog.set_level(logging.INFO, "lightning_gdyn")
    edges, nodes, is_fraud = rare_class()
    hidden, plain = nodes["label"].isna(), label(edges, nodes, methods="LP")
    assert plain.attrs["positive"] == "fraud"
    assert "precision and recall of 'fraud'" in caplog.text
    doubts = pd.read_csv(Path(plain.attrs["folder"], "contradicted.csv"))
    assert (doubts["given"] == "fraud").sum() < 0.25 * (nodes["label"] == "fraud").sum()
    for wanted in ({"recall": 0.8}, {"precision": 0.5}):
        table = label(edges, nodes, **QUICK | wanted)
        flagged, (name, share) = (table["prediction"] == "fraud")[hidden], *wanted.items()
        assert flagged.equals(table["probability_fraud"][hidden] >= round(table.attrs["threshold"], 6))
        reached = {"recall": flagged[is_fraud[hidden]].mean(), "precision": is_fraud[hidden][flagged].mean()}
        assert reached[name] == pytest.approx(share, abs=0.2)
    balanced = label(edges, nodes, metric="balanced_accuracy", **QUICK)
    recalls = [recall_score(is_fraud[hidden], each["prediction"][hidden] == "fraud") for each in (plain, balanced)]
    assert recalls[1] > recalls[0] + 0.1


def test_positives_alone_give_a_ranking(gdyn):
    edges, nodes, truth = blocks(900, 5, 0.2, 0.6, np.array(["gene", *[None] * 4], object))
    edges.to_csv("edges.csv", index=False)
    nodes.to_csv("nodes.csv", index=False)
    outcome = gdyn("label --edges edges.csv --nodes nodes.csv --methods LP --report report.html")
    table = pd.read_csv("predictions.csv")
    rest, expected = table[table["status"] != "given"], outcome.metrics
    assert "ranked" in outcome.err
    assert rest["prediction"].isna().all()
    assert rest.sort_values("rank")["score"].is_monotonic_decreasing
    assert average_precision_score(truth[rest.index] == 0, rest["score"]) > 0.7
    assert expected["low"] < (rest["rank"][truth[rest.index] == 0] <= len(rest) / 10).mean() < expected["high"]
    gdyn("predict --ckpt_path runs/label-nodes-0/checkpoints/best.ckpt --out again.csv")
    pd.testing.assert_frame_equal(pd.read_csv("again.csv"), table)
    assert "for 'gene'" in gdyn("explain --ckpt_path runs/label-nodes-0 --node 0005").out
    assert "0 of" in gdyn("label --edges edges.csv --nodes nodes.csv --update runs/label-nodes-0").err


def test_one_positive_ranks_its_own_block_first():
    edges, nodes, truth = blocks(600, 6, homophily=0.9, names=np.arange(6))
    table = label(edges, nodes.assign(label=np.where(nodes.index == 0, "gene", None)), save=False)
    assert average_precision_score(truth[1:] == 0, table["score"][1:]) > 0.7
    assert table.attrs["expected"] is None


def two_stars(leaves):
    edges = pd.DataFrame({"source": np.repeat(["a", "b"], leaves), "target": [f"leaf{at}" for at in range(2 * leaves)]})
    return edges, pd.DataFrame({"id": edges["target"], "label": np.repeat([10.5, 20.5], leaves)})


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("leaves", "options", "tolerance"),
    [
        (5, {}, 0.01),
        (200, {"methods": "LP"}, 0.3),
        (200, {}, 0.3),
        (200, {"methods": "RP"}, 0.5),
        (1000, {"methods": "RP", "budget": 0.2}, 1.5),
    ],
)
def test_the_hubs_of_two_stars_stay_near_their_leaves_value(leaves, options, tolerance):
    table = label(*two_stars(leaves), save=False, **options)
    assert table["prediction"][:2].tolist() == pytest.approx([10.5, 20.5], abs=tolerance)


def test_a_few_positives_that_rank_first_promise_little():
    labels = (np.arange(500) < 3).astype(int)
    expected = expected_score(RocAuc(), np.eye(2)[labels], labels, np.zeros(2), 1000)
    assert expected.low == pytest.approx(binomtest(3, 3).proportion_ci(method="wilson").low, abs=1e-4)


def test_a_clear_lead_on_few_positives_is_not_called_chance():
    edges, nodes, truth = blocks(400, 20, 0.4, 0, np.array(["fraud", *["ok"] * 19], object))
    nodes["size"] = 8 * (truth == 0) + np.random.default_rng(0).normal(size=400)
    assert (nodes["label"] == "fraud").sum() < 12
    assert label(edges, nodes, save=False, methods="RP").attrs["expected"]["low"] > 0.6


def test_the_unlabelled_side_of_a_bipartite_graph_is_no_shift():
    rng = np.random.default_rng(0)
    users = rng.integers(200, size=1500)
    edges = pd.DataFrame(
        {"user": users, "item": 2 * rng.integers(20, size=1500) + users % 2 * (rng.random(1500) < 0.5)}
    )
    truth = np.array(["x", "y"] * 100, object)
    nodes = pd.DataFrame({"id": range(200), "label": np.where(rng.random(200) < 0.5, truth, None)})
    table = label(edges, nodes, bipartite=True, metric="Accuracy", **QUICK)
    found = table.set_index("id")["prediction"][nodes["id"]].to_numpy()
    accuracy = (found == truth)[nodes["label"].isna()].mean()
    assert table.attrs["caveat"] is None
    assert table.attrs["expected"]["low"] <= accuracy <= table.attrs["expected"]["high"]


@pytest.mark.parametrize("left", [1, 20])
def test_few_nodes_left_to_predict_cast_no_doubt_on_the_model(left, caplog):
    caplog.set_level(logging.INFO, "lightning_gdyn")
    edges, nodes, _ = blocks(600, 2, given=1, homophily=0.14)
    whole = label(edges, nodes, **QUICK).attrs["expected"]
    expected = label(edges, nodes.assign(label=nodes["label"][left:]), **QUICK).attrs["expected"]
    assert "Nothing in the graph" not in caplog.text
    assert "not clearly better" not in caplog.text
    width = pytest.approx(whole["high"] - whole["low"], abs=0.02)
    assert expected["high"] - expected["low"] == width if left == 1 else expected["low"] < 0.5


def test_a_constant_ranking_promises_nothing(monkeypatch):
    """The held-out scores are one constant, and the last fit's are a lower one."""

    def fit(self, *arguments, fit=KernelBlend.fit):
        fitted = fit(self, *arguments)
        fitted.held_out.scores[:], fitted.known_scores[:] = 0.3, 0.2
        return fitted

    monkeypatch.setattr(KernelBlend, "fit", fit)
    edges, nodes, _ = blocks(9000, 3, 0.02, names=np.array(["fraud", None, None]))
    table = label(edges, nodes, **QUICK)
    assert table.attrs["expected"]["score"] == 0
    assert table["rank"][table["status"] != "given"].min() == 1500
