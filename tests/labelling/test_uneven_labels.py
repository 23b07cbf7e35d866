"""Labels that are few, wrong, or no random sample."""

import logging

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, r2_score

from lightning_gdyn import GdynError, LabelSpreading, label, load
from tests.labelling.graphs import NAMES, blocks

QUICK = {"save": False, "label": "label"}


def labelled(columns, truth, given, edges=None, **options):
    """The table's rows for the nodes that are not `given`, and their true labels."""
    nodes = pd.DataFrame(columns).assign(id=np.arange(len(truth)), label=pd.Series(truth).where(given))
    table = label(edges, nodes, **QUICK | options)
    return table[~given], truth[~given]


def accuracy(table, truth):
    return np.mean(table["prediction"] == truth)


@pytest.mark.parametrize("route", ["folds", "audit", "split_column", "update"])
def test_copies_promise_no_more_than_their_originals_teach(route):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 6))
    truth = np.where(x[:, 0] + 2 * rng.normal(size=1000) > 0, "a", "b")
    x[100:300], truth[100:300] = np.tile(x[:100], (2, 1)) + 0.01 * rng.normal(size=(200, 6)), np.tile(truth[:100], 2)
    columns, rows, options = pd.DataFrame(x).add_prefix("x"), np.arange(1000), {"metric": "Accuracy"}
    if marks := {"audit": [rows < 100], "split_column": [np.where(rows % 7, "train", "test")]}.get(route):
        columns, options = columns.assign(mark=marks[0]), options | {route: "mark"}
    if route == "update":
        options["update"] = labelled(columns, truth, rows < 100, save=True, **options)[0].attrs["folder"]
    table, truth = labelled(columns, truth, rows < (195 if route == "update" else 300), **options)
    table, truth = table[-700:], truth[-700:]
    assert table.attrs["expected"]["low"] < accuracy(table, truth) < table.attrs["expected"]["high"] < 0.8
    assert table["confidence"].mean() == pytest.approx(accuracy(table, truth), abs=0.1)


@pytest.mark.parametrize("count", [4, 19, 20])
@pytest.mark.parametrize("telling", ["edges", "columns"])
def test_a_few_labels_find_what_tells_among_noise(telling, count):
    edges, _, truth = blocks(400, 2, homophily=0.9 * (telling == "edges"))
    x = np.random.default_rng(0).normal(size=(400, 6)) + 4 * (telling == "columns") * np.eye(2, 6)[truth]
    found = labelled(pd.DataFrame(x).add_prefix("x"), NAMES[truth], np.arange(400) < count, edges.astype(int))
    assert accuracy(*found) > (0.85 if count == 4 else 0.95)


def test_a_few_whole_regions_allow_for_classes_that_none_of_them_has():
    rng, regions = np.random.default_rng(0), np.arange(1200) // 20
    edges = pd.DataFrame(np.argwhere(regions[:, None] == regions), columns=["source", "target"])
    classes = np.where(regions < 48, regions % 3, 3)
    x = pd.DataFrame(rng.normal(size=(1200, 3)) + 4 * np.eye(4, 3)[np.where(classes < 3, classes, regions % 3)])
    table, truth = labelled(x.add_prefix("x"), np.array([*"abcd"])[classes], regions < 9, edges, methods="RP")
    assert table.attrs["expected"]["low"] < accuracy(table, truth) < 0.8


def test_a_long_tail_of_classes_is_judged_and_calibrated():
    rng = np.random.default_rng(0)
    classes = np.sort(np.minimum(rng.zipf(1.25, 900), 600))
    source = np.repeat(np.arange(900), 3)
    target = rng.integers(*(classes.searchsorted(classes[source], side) for side in ("left", "right")))
    edges = pd.DataFrame(
        {"source": source, "target": np.where(rng.random(2700) < 0.7, target, rng.permutation(source))}
    )
    truth = np.char.add("c", np.where(classes == 600, 600 + np.arange(900), classes).astype(str))
    table, truth = labelled({}, truth, rng.random(900) < 0.25, edges, methods="LP", task="multiclass")
    assert table.attrs["expected"]["low"] < accuracy(table, truth) < table.attrs["expected"]["high"]
    assert table["confidence"].mean() == pytest.approx(table.attrs["expected"]["score"], abs=0.05)


def test_one_more_class_than_get_trees_of_their_own_costs_nothing(monkeypatch):
    monkeypatch.setattr("lightning_gdyn.estimators.blend.plan.MOST_TREE_CLASSES", 4)
    x = np.random.default_rng(0).random((600, 4))
    truth = np.array(list("abcd"), object)[2 * (x[:, 0] > 0.5) + (x[:, 1] > 0.5)]
    truth[0] = "odd"
    table, truth = labelled(pd.DataFrame(x).add_prefix("x"), truth, np.arange(600) < 200)
    assert table.attrs["validation"]["trees"] > 0.9
    assert accuracy(table, truth) > 0.93


def test_a_skewed_quantity_is_not_fitted_as_its_logarithm_if_that_does_worse():
    """Most values are tiny and tell nothing, but would be all that a logarithm sees."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=900)
    truth = np.where(x > 0.3, x + 0.1 * rng.random(900), 10 ** rng.uniform(-9, -1, 900))
    table, truth = labelled({"x": x}, truth, np.arange(900) < 300)
    assert r2_score(truth, table["prediction"]) > 0.95


def test_a_line_in_a_skewed_column_is_followed_beyond_the_labels():
    rng = np.random.default_rng(0)
    x = np.exp(rng.normal(size=900))
    x[-1] = 3 * x.max()
    truth = 10 * x + 5 + 0.5 * rng.normal(size=900)
    table, truth = labelled({"x": x, "noise": rng.normal(size=900)}, truth, np.arange(900) < 300)
    assert np.sqrt(np.mean((table["prediction"] - truth) ** 2)) < 0.6


@pytest.mark.parametrize(("mean", "typo"), [(0, 100), (6, 9999), (6, 1e9)])
def test_one_wild_label_is_named_and_does_little_harm(mean, typo, caplog):
    rng = np.random.default_rng(0)
    x = rng.normal(size=900)
    truth = mean + x + 0.5 * rng.normal(size=900)
    truth[7] = typo
    table, truth = labelled({"x": x}, truth, np.arange(900) < 300)
    assert f"Check the labels of 7 ({typo:g})" in caplog.text
    assert r2_score(truth, table["prediction"]) > 0.76
    assert table.attrs["expected"]["score"] == pytest.approx(0.5, abs=0.07)


def test_classes_that_were_labelled_unevenly_are_set_right():
    rng = np.random.default_rng(0)
    classes = np.arange(3000) % 3
    x = rng.normal(size=(3000, 3)) + 1.3 * np.eye(3)[classes]
    given = rng.random(3000) < np.array([0.4, 0.05, 0.05])[classes]
    table, truth = labelled(pd.DataFrame(x).add_prefix("x"), NAMES[classes], given, methods="RP")
    assert f"More of the labelled nodes are {NAMES[0]!r}" in table.attrs["caveat"]
    assert table[f"probability_{NAMES[0]}"].mean() == pytest.approx(np.mean(truth == NAMES[0]), abs=0.05)
    assert accuracy(table, truth) > np.mean(x.argmax(1)[~given] == classes[~given]) - 0.05


def test_a_weak_model_does_not_take_strangers_for_a_shift_in_the_classes():
    """A third of the nodes have no class, and share a tag that hints at the first."""
    rng = np.random.default_rng(0)
    classes, is_stranger = np.arange(3000) % 3, np.arange(3000) >= 2000
    tags = np.where(is_stranger, 0, np.where(rng.random(3000) < 0.25, classes, rng.integers(3, size=3000)))
    table, truth = labelled({"tag": np.array([*"xyz"])[tags]}, NAMES[classes], np.arange(3000) < 600, methods="RP")
    assert accuracy(table[:1400], truth[:1400]) > 0.45


@pytest.mark.parametrize("least", [10, 12])
@pytest.mark.parametrize("time", [None, "when"])
def test_where_only_hubs_are_labelled_no_route_promises_a_score(time, least):
    edges, _, truth = blocks(900, homophily=0.6)
    edges, rng = edges.astype(int), np.random.default_rng(0)
    given = np.bincount(edges.stack(), minlength=900) > least
    options = {"time": time} if time else {"skip": "when"}
    table, _ = labelled({"when": rng.random(900)}, NAMES[truth], given, edges, methods="LP", **options)
    assert [table.attrs["expected"][key] for key in ("score", "low", "high")] == [None] * 3
    assert "An audit of about 400 nodes" in table.attrs["caveat"]


def test_a_drift_in_the_latest_labels_does_not_move_every_nodes_chance():
    """A long walk gives all nodes about the mean label, which is another one in the last fit."""
    edges, _, blocks_of = blocks(1500, 2, homophily=0.3)
    rng = np.random.default_rng(0)
    is_fraud, when = rng.random(1500) < np.where(blocks_of, 0.5, 0.1), rng.random(1500)
    when += 0.3 * is_fraud
    table, _ = labelled(
        {"when": when},
        np.where(is_fraud, "fraud", "ok"),
        np.arange(1500) < 900,
        edges.astype(int),
        time="when",
        members=[LabelSpreading(repeats=32, divisors=["mass"])],
    )
    latest = is_fraud[:900][when[:900] > np.quantile(when[:900], 0.8)].mean()
    assert table["probability_fraud"].mean() == pytest.approx(latest, abs=0.15)


def sought():
    """Most frauds with a high risk have been found, and a tenth of the others were audited."""
    rng = np.random.default_rng(0)
    is_fraud = rng.random(6000) < 0.08
    risk = rng.normal(size=6000) + 2 * is_fraud
    is_found = rng.random(6000) < np.where(is_fraud, 0.9 * (risk > 1.5), 0.03)
    audited = ~is_found & (rng.random(6000) < 0.15)
    return (
        {"risk": risk, "audited": np.where(audited, "Yes", None)},
        np.where(is_fraud, "fraud", "ok"),
        is_found | audited,
    )


def test_labels_that_were_sought_promise_no_precision(caplog):
    caplog.set_level(logging.INFO, "lightning_gdyn")
    table, _ = labelled(*sought(), skip="audited", metric="AveragePrecision", precision=0.8, methods="Trees")
    assert (table.attrs["expected"]["score"], table.attrs["cut_offs"]) == (None, [])
    assert "cannot tell what the threshold" in caplog.text
    assert "Expected average_precision" not in caplog.text


def test_an_audit_gives_the_base_rate_and_the_score():
    table, truth = labelled(*sought(), audit="audited", metric="AveragePrecision", methods="Trees")
    expected, chances = table.attrs["expected"], table["probability_fraud"]
    assert expected["low"] < average_precision_score(truth == "fraud", chances) < expected["high"] < 0.4
    assert chances.sum() == pytest.approx(np.sum(truth == "fraud"), rel=0.3)
    assert table.attrs["cut_offs"]
    assert "audited" not in table.attrs["read"][3]


def test_an_audit_that_is_too_small_or_no_mark_says_so(caplog):
    edges, nodes, _ = blocks(90)
    label(edges, nodes.assign(drawn=nodes.index < 9), audit="drawn", methods="LP", **QUICK)
    assert "audited nodes have a label, and it takes 20" in caplog.text
    with pytest.raises(GdynError, match="--audit needs yes, no or a blank"):
        label(edges, nodes.assign(drawn="perhaps"), audit="drawn", **QUICK)


@pytest.mark.parametrize(("given", "is_promised"), [(0.25, True), (0.9, False)])
def test_a_ranking_promises_nothing_once_the_easy_positives_are_used_up(given, is_promised):
    edges, nodes, _ = blocks(1200, 10, given, 0.7, np.array(["fraud", *[None] * 9], object))
    assert (label(edges, nodes, methods="LP", **QUICK).attrs["expected"]["score"] is not None) == is_promised


def test_an_update_chooses_afresh_once_the_labels_have_doubled_in_all(caplog):
    edges, nodes, _ = blocks(given=1)
    folder = None
    for count, is_afresh in ((50, False), (75, False), (99, False), (100, True), (150, False)):
        caplog.clear()
        table = label(edges, nodes.assign(label=nodes["label"][:count]), methods="LP", update=folder)
        folder = table.attrs["folder"]
        assert ("made afresh" in caplog.text) == is_afresh
    assert load(folder).table().equals(table)


def test_a_far_label_that_a_column_explains_is_not_wild(caplog):
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    x[7] = 30
    truth = x + 0.1 * rng.normal(size=600)
    table, truth = labelled({"x": x}, truth, np.arange(600) < 200)
    assert r2_score(truth, table["prediction"]) > 0.98
    assert "Check the labels" not in caplog.text
