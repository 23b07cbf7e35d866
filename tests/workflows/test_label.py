import html
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import expit
from scipy.stats import binomtest

from lightning_gdyn.data import Tables
from lightning_gdyn.runtime.output import write_table
from lightning_gdyn.tasks import Accuracy
from lightning_gdyn.workflows.label import label
from lightning_gdyn.workflows.label.assessment import Assessment, calibration_error
from lightning_gdyn.workflows.label.calibration import Interval, TopClass, TwoClasses, Verdict
from lightning_gdyn.workflows.label.folds import Folds, Scores
from lightning_gdyn.workflows.label.plan import LAST_FITS, make_plan

NAMES = np.array(["=1+1", "<b>é</b>", "-1"], object)
FILES = "--edges edges.csv --nodes nodes.csv"


def blocks(count=300, classes=3, given=0.4, homophily=0.8, names=NAMES):
    """The edges, the nodes with some labels, and every node's class."""
    rng = np.random.default_rng(0)
    source, target = rng.integers(count, size=(2, 4 * count))
    target += (source % classes - target % classes) * (rng.random(len(source)) < homophily)
    ids, truth = np.array([f"{node:04}" for node in range(count)], object), np.arange(count) % classes
    nodes = pd.DataFrame({"id": ids, "label": np.where(rng.random(count) < given, names[truth], None)})
    return pd.DataFrame({"source": ids[source], "target": ids[target]}), nodes, truth


def save(edges, nodes):
    edges.to_csv("edges.csv", index=False)
    nodes.to_csv("nodes.csv", index=False)


def test_the_command_labels_every_node_and_its_run_folder_repeats_it(gdyn):
    edges, nodes, truth = blocks()
    nodes.loc[3, "label"] = NAMES[1]  # A wrong label.
    nodes.loc[300] = ["alone", None]
    save(edges, nodes)
    outcome = gdyn(f"label {FILES} --label LABEL --out out.parquet")
    table, given = pd.read_parquet("out.parquet"), nodes["label"].notna()
    assert list(table) == ["id", "prediction", "confidence", "status"]
    assert table["id"].tolist() == nodes["id"].tolist()
    assert table["status"].tolist() == [*np.where(given[:-1], "given", "inferred"), "out of reach"]
    assert table[given][["prediction", "confidence"]].values.tolist() == [[name, 1] for name in nodes["label"][given]]
    assert table["confidence"].iloc[-1] < 0.5
    accuracy = (table["prediction"][:-1] == NAMES[truth])[~given[:-1]].mean()
    assert accuracy > 0.9
    assert outcome.metrics["baseline"] < 0.45 < outcome.metrics["low"] <= accuracy <= outcome.metrics["high"]

    (folder,) = Path("runs").iterdir()
    assert pd.read_csv(folder / "contradicted.csv", dtype=str)["id"][0] == "0003"
    assert json.loads((folder / "label.json").read_text())["expected"] == outcome.metrics
    gdyn(f"label --config {folder}/label.yaml --out again.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("again.parquet"), table)
    gdyn(f"predict --ckpt_path {folder}/checkpoints/best.ckpt --out refit.parquet")
    refit = pd.read_parquet("refit.parquet")
    assert refit["prediction"][~given].tolist() == table["prediction"][~given].tolist()
    assert (refit["split"] == "train").tolist() == given.tolist()


def test_the_order_and_direction_of_rows_change_nothing():
    edges, nodes, _ = blocks()
    both_ways = pd.concat([edges, edges.set_axis(["target", "source"], axis=1)]).sample(frac=1, random_state=0)
    clean, shuffled = (
        label(*tables, save=False, methods="LP") for tables in ((edges, nodes), (both_ways, nodes[::-1]))
    )
    pd.testing.assert_frame_equal(shuffled, clean)


def test_held_out_labels_take_no_part_in_the_choice():
    edges, nodes, _ = blocks(given=1)
    nodes["split"] = np.repeat(["train", "val", "test"], 100)
    first = label(edges, nodes, save=False).attrs
    nodes.loc[200:, "label"] = np.roll(nodes["label"][200:], 1)
    nodes.loc[299, "label"] = "+ held out alone"
    table = label(edges, nodes, save=False)
    second = table.attrs
    assert table["prediction"].tolist() == nodes["label"].tolist()
    assert [first[key] for key in ("validation", "step")] == [second[key] for key in ("validation", "step")]
    assert second["expected"]["score"] < 0.2 < 0.8 < first["expected"]["score"]


def test_features_are_used_where_the_graph_says_nothing():
    edges, nodes, truth = blocks(classes=2, given=0.8, homophily=0)
    nodes["split"] = np.repeat(["train", "val", "test"], 100)
    nodes["colour"] = np.array(["red", "blue"])[truth]
    table = label(edges, nodes, save=False)
    assert {"LP", "GCN", "PMLP", "APPNP", "RP, neighbourhoods"} < set(table.attrs["validation"])
    assert (table["prediction"] == NAMES[truth]).mean() > 0.97
    assert ((table[f"probability_{NAMES[0]}"] > 0.5) == (table["prediction"] == NAMES[0])).all()


def test_a_quantity_gets_an_interval():
    edges, nodes, truth = blocks(600)
    values = 1000 + 10 * truth + np.random.default_rng(1).normal(size=600)
    table = label(edges, nodes.assign(label=np.where(nodes["label"].notna(), values, np.nan)), save=False, methods="RP")
    inferred, expected = table["status"] == "inferred", table.attrs["expected"]
    assert (table["prediction"] == values)[~inferred].all()
    assert ((table["low"] <= values) & (values <= table["high"]))[inferred].mean() == pytest.approx(0.9, abs=0.06)
    assert expected["low"] < (table["prediction"] - values)[inferred].pow(2).mean() ** 0.5 < expected["high"]
    assert expected["high"] < expected["baseline"]


def test_several_labels_per_node():
    names = np.array(["a|b", "b", "c"], object)
    edges, nodes, truth = blocks(names=names)
    table = label(edges, nodes, save=False, methods="RP")
    assert (table["prediction"] == names[truth]).mean() > 0.9
    assert list(table)[4:] == ["probability_a", "probability_b", "probability_c"]


@pytest.mark.parametrize("others", [NAMES, np.array(["common"] * 3, object)])
def test_a_class_with_one_example(others):
    edges, nodes, _ = blocks(names=others)
    nodes.loc[5, "label"] = "rare"
    table = label(edges, nodes, methods="LP")
    assert table.loc[5, ["prediction", "status"]].tolist() == ["rare", "given"]
    assert table.attrs["expected"]["score"] > 0.8
    assert "rare" not in Path(table.attrs["folder"], "contradicted.csv").read_text()


@pytest.mark.parametrize("names", [["a", "b"], ["a|b", "b"]])
def test_held_out_labels_of_one_class_are_scored_by_accuracy(names, caplog):
    edges, nodes, truth = blocks(classes=2, given=1, names=np.array(names, object))
    nodes["split"] = np.where((truth == 0) & (nodes.index < 40), "test", "train")
    expected = label(edges, nodes, save=False, methods="LP").attrs["expected"]
    assert expected["metric"] == "accuracy"
    assert expected["score"] > 0.8
    assert "none is left to infer" in caplog.text


def test_two_labels_are_enough_but_promise_nothing(caplog):
    table = label([(node, node + 1) for node in range(5)], {0: "left", 5: "right"}, save=False)
    assert table["prediction"].tolist() == ["left"] * 3 + ["right"] * 3
    assert table.attrs["expected"] is None
    assert "not calibrated" in caplog.text


@pytest.mark.parametrize("budget", [1e-3, 1, 1000])
def test_a_plan_keeps_to_its_budget(budget):
    edges, nodes, truth = blocks()
    data = Tables(edges, nodes.assign(size=truth))
    plan = make_plan(data, Folds.of(data, np.random.default_rng(0)), budget, None)
    seconds = [method.seconds for method in plan.methods]
    assert len(plan.splits) * sum(seconds) + LAST_FITS * max(seconds) <= budget or len(seconds) == 1
    assert bool(plan.left_out) == (budget < 1000)


def test_the_confidence_is_calibrated_whatever_the_scale_of_the_scores():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, 20_000)
    labels = (rng.random(len(logits)) < expit(logits - 1)).astype(int)
    scores = Scores(1e-4 * np.stack([5 - logits / 2, 5 + logits / 2], 1), np.zeros(len(logits), bool))
    verdict = TwoClasses(scores, labels)(scores)
    assert abs(verdict.scores[:, 1] - expit(logits - 1)).mean() < 0.01
    verdict = TopClass(scores, labels)(scores)
    assert calibration_error(verdict.confidence, verdict.predictions == labels) < 0.02


def test_the_conformal_margin_is_the_right_order_statistic():
    errors = np.arange(1.0, 30)[:, None]
    assert Interval(Scores(0 * errors, np.zeros(29, bool)), errors).margin == 27


def test_the_interval_is_the_binomial_one_widened_by_the_gain():
    labels = (np.arange(400) < 80).astype(int)
    verdict = Verdict(np.zeros(400, int), np.ones(400), np.tile([1.0, 0.0], (400, 1)))
    estimate = Assessment(verdict, labels, labels == 0).estimate(Accuracy(), np.array([0.0, 1.0]), 0.05, 10**9)
    low, high = binomtest(320, 400).proportion_ci(method="wilson")
    assert estimate[1:] == pytest.approx((0.8, low, high + 0.05, 0.2), abs=0.004)


def test_the_calibration_error():
    assert calibration_error(np.array([0.95, 1, 0.55, 0.55]), np.array([1, 0, 1, 0])) == pytest.approx(0.2625)


def test_text_that_a_spreadsheet_would_run_is_neutralised():
    cells = ["=1+1", "-1", "+1e5", "@x", "-1+1", " =x", "\t1", "a\r=x", "007", "NA"]
    write_table(pd.DataFrame({"=id": cells}), "out.csv")
    written = pd.read_csv("out.csv", dtype=str, keep_default_na=False)["'=id"].tolist()
    assert written == ["'=1+1", "-1", "+1e5", "'@x", "'-1+1", "' =x", "'\t1", "a\r=x", "007", "NA"]


def test_the_report_keeps_text_as_text(gdyn):
    save(*blocks()[:2])
    gdyn(f"label {FILES} --report report.html --methods rp,lp")
    page = Path("report.html").read_text()
    assert NAMES[1] not in page
    for text in (html.escape(NAMES[1]), "RP, 4 hops", "Precision", "Calibration", "Expected accuracy"):
        assert text in page
    assert yaml.safe_load(next(Path("runs").glob("*/label.yaml")).read_text())["methods"] == ["rp", "lp"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--edges edges.csv", "needs --nodes"),
        (f"{FILES} --out ./nodes.csv", "is an input"),
        (f"{FILES} --report edges.csv", "is an input"),
        (f"{FILES} --report predictions.csv", "its own file"),
        (f"{FILES} --out Members.XLSX", "names a workbook"),
        (f"{FILES} --budget 0", "positive"),
        (f"{FILES} --methods SVM", "among RP, LP"),
        (f"{FILES} --methods GCN", "without node features"),
    ],
)
def test_refusals(refusal, arguments, message):
    save(*blocks()[:2])
    assert message in refusal(f"label {arguments}")
    assert sorted(path.name for path in Path().iterdir()) == ["edges.csv", "nodes.csv"]


def test_lastfm_beats_the_diffusion_of_its_labels(real):
    folder = real("tables/lastfm-asia")
    nodes = pd.read_csv(folder / "lastfm_asia_target.csv")
    hidden = np.random.default_rng(0).permutation(len(nodes)) < 0.8 * len(nodes)
    table = label(folder / "lastfm_asia_edges.csv", nodes.assign(target=nodes["target"].mask(hidden)), save=False)
    right, expected = (table["prediction"] == nodes["target"].astype(str))[hidden], table.attrs["expected"]
    assert max(0.86, expected["low"]) < right.mean() < expected["high"]
    assert calibration_error(table["confidence"][hidden].to_numpy(), right.to_numpy()) < 0.05
