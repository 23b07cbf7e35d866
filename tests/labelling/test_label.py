import html
import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import yaml
from sklearn.base import clone

from lightning_gdyn import (
    Gaussian,
    GdynError,
    LabelPropagation,
    NodeClassifier,
    ResidualPropagation,
    explain,
    label,
    load,
)
from lightning_gdyn.cli import main
from lightning_gdyn.runtime.output import write_table
from tests.cases import ENVIRONMENT
from tests.labelling.graphs import FILES, NAMES, blocks, save

QUICK = {"save": False, "methods": "LP"}


def test_the_command_labels_every_node_and_its_run_folder_repeats_it(gdyn):
    edges, nodes, truth = blocks()
    nodes.loc[3, "label"] = NAMES[1]  # A wrong label.
    nodes.loc[300] = ["alone", None]
    save(edges, nodes)
    outcome = gdyn(f"label {FILES} --label LABEL --out out.parquet")
    table, given = pd.read_parquet("out.parquet"), nodes["label"].notna()
    assert list(table) == [
        "id",
        "prediction",
        "confidence",
        "status",
        *(f"probability_{name}" for name in sorted(NAMES)),
    ]
    assert table["id"].tolist() == nodes["id"].tolist()
    assert table["status"].tolist() == [*np.where(given[:-1], "given", "inferred"), "out of reach"]
    assert table[given][["prediction", "confidence"]].values.tolist() == [[name, 1] for name in nodes["label"][given]]
    assert table["confidence"].iloc[-1] < 0.5
    probabilities = table.filter(like="probability_")
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    assert probabilities.max(axis=1).equals(table["confidence"])
    accuracy = (table["prediction"][:-1] == NAMES[truth])[~given[:-1]].mean()
    assert accuracy > 0.9
    assert outcome.metrics["baseline"] < 0.45 < outcome.metrics["low"] <= accuracy <= outcome.metrics["high"]
    assert "The predictions rest on near labels" in outcome.err

    folder = Path("runs/label-nodes-0")
    assert pd.read_csv(folder / "contradicted.csv", dtype=str)["id"][0] == "0003"
    assert json.loads((folder / "label.json").read_text())["expected"] == outcome.metrics
    gdyn(f"label --config {folder}/label.yaml --out again.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("again.parquet"), table)


def test_without_a_network_or_trees_nothing_imports_lightning_or_lightgbm():
    save(*blocks(90)[:2])
    script = f"""
import sys
from lightning_gdyn.cli import main
assert main("label {FILES} --methods RP,LP".split()) == 0
assert main("explain --ckpt_path runs/label-nodes-0 --node 0001".split()) == 0
import lightning_gdyn
assert {{"NodeClassifier", "NodeRegressor", "load", "GCN", "fit"}} < set(dir(lightning_gdyn))
lightning_gdyn.load("runs/label-nodes-0").predict_new([{{"id": "new"}}], [("new", "0001")])
assert not {{"pytorch_lightning", "torch_geometric", "torchmetrics", "lightgbm"}} & set(sys.modules)
"""
    run = subprocess.run([sys.executable, "-c", script], env=ENVIRONMENT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_the_order_and_direction_of_rows_change_nothing():
    edges, nodes, _ = blocks()
    both_ways = pd.concat([edges, edges.set_axis(["target", "source"], axis=1)]).sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(label(both_ways, nodes[::-1], **QUICK), label(edges, nodes, **QUICK))


@pytest.mark.parametrize("names", [["a", "b", "c"], ["a", "b", "b"]], ids=["three", "two"])
def test_the_names_of_classes_change_nothing(names):
    edges, nodes, _ = blocks(homophily=0.4, names=np.array(names, object))
    renaming = {"a": "z", "b": "y", "c": "x"}
    first, second = (
        label(edges, each, save=False, metric="AveragePrecision")
        for each in (nodes, nodes.assign(label=nodes["label"].map(renaming)))
    )
    assert first["prediction"].map(renaming).equals(second["prediction"])
    np.testing.assert_allclose(first["probability_a"], second["probability_z"], atol=1e-4)
    assert first.attrs["expected"] == pytest.approx(second.attrs["expected"], abs=1e-4)
    assert first.attrs["weights"] == pytest.approx(second.attrs["weights"], abs=1e-4)


def test_test_labels_influence_nothing_but_their_score(gdyn):
    edges, nodes, _ = blocks(given=0.8)
    nodes["split"] = np.repeat(["train", "val", "test"], 100)
    first, tested = label(edges, nodes, save=False), nodes["label"][200:].dropna().index
    nodes.loc[tested, "label"] = [*np.roll(nodes["label"][tested], 1)[1:], "+ only here"]
    save(edges, nodes)
    second = label("edges.csv", "nodes.csv")
    assert second["prediction"][tested].equals(nodes["label"][tested].astype(second["prediction"].dtype))
    pd.testing.assert_frame_equal(second.drop(tested), first.drop(tested))
    assert [first.attrs[key] for key in ("validation", "step")] == [second.attrs[key] for key in ("validation", "step")]
    nodes.loc[tested, "label"] = np.roll(nodes["label"][tested], 1)
    assert label(edges, nodes, save=False).attrs["expected"]["score"] < 0.4 < 0.8 < first.attrs["expected"]["score"]
    metrics = gdyn("test --ckpt_path runs/label-nodes-0/checkpoints/best.ckpt").metrics
    assert metrics["test"] == second.attrs["expected"]["score"]


def test_features_are_used_where_the_graph_says_nothing():
    edges, nodes, truth = blocks(classes=2, homophily=0)
    table = label(edges, nodes.assign(colour=np.array(["red", "blue"])[truth]), save=False, methods="rp,pmlp")
    assert "PMLP" in table.attrs["validation"]
    assert (table["prediction"] == NAMES[truth]).mean() > 0.97
    assert next(iter(table.attrs["sources"])) == "own columns"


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
def test_test_labels_of_one_class_are_scored_by_accuracy(names, caplog):
    edges, nodes, truth = blocks(classes=2, given=1, names=np.array(names, object))
    nodes["split"] = np.where((truth == 0) & (nodes.index < 40), "test", "train")
    expected = label(edges, nodes, **QUICK).attrs["expected"]
    assert expected["metric"] == "accuracy"
    assert expected["score"] > 0.8
    assert "none is left to infer" in caplog.text


def test_two_labels_are_enough_but_promise_nothing(caplog):
    table = label([(node, node + 1) for node in range(5)], {0: "left", 5: "right"}, report="report.html")
    assert table["prediction"].tolist() == ["left"] * 3 + ["right"] * 3
    assert table.attrs["expected"] is None
    assert "not calibrated" in caplog.text


def test_a_label_that_all_neighbours_share_is_not_contradicted(real):
    folder = real("awkward/small-graph-overfit")
    run = label(folder / "edges.csv", folder / "nodes.csv").attrs["folder"]
    assert 22 not in pd.read_csv(Path(run, "contradicted.csv"))["id"].tolist()


def test_repeated_tables_of_nodes_are_joined(gdyn):
    edges, nodes, truth = blocks(90)
    save(edges, nodes)
    nodes[["id"]].assign(size=truth / 2).to_csv("more.csv", index=False)
    assert "1 numeric (size)" in gdyn(f"label {FILES} --nodes more.csv --methods LP --save false").err


def test_text_that_a_spreadsheet_would_run_is_neutralised():
    cells = ["=1+1", "-1", "+1e5", "@x", "-1+1", " =x", "\t1", "a\r=x", "007", "NA"]
    write_table(pd.DataFrame({"=id": cells}), "out.csv")
    written = pd.read_csv("out.csv", dtype=str, keep_default_na=False)["'=id"].tolist()
    assert written == ["'=1+1", "-1", "+1e5", "'@x", "'-1+1", "' =x", "'\t1", "a\r=x", "007", "NA"]


@pytest.mark.parametrize("path", ["out.csv", "out.tsv", "out.csv.gz"])
@pytest.mark.parametrize("text", ["plain", "a,b", "a\tb", 'say "é"', "two\nlines"])
def test_a_written_table_reads_back_as_it_was(path, text):
    numbers = {"p": [0.123457, np.nan], "n": [2**60, -1], "is": [True, False]}
    table = pd.DataFrame({"id": [text, "x"], "blank": ["y", None], text: [1e-6, 1.0]} | numbers)
    write_table(table, path)
    pd.testing.assert_frame_equal(pd.read_csv(path, sep="\t" if "tsv" in path else ","), table)


@pytest.mark.parametrize("backend", [None, pd.ArrowDtype])
def test_long_ids_durations_and_columns_of_one_name_are_written_as_they_read(backend):
    table = pd.DataFrame({"id": [12345678901.0, np.nan], "x": pd.to_timedelta(["1D", "2D"]), "y": [0.5, 2]})
    table = pa.table(table).to_pandas(types_mapper=backend)
    write_table(table.rename(columns={"y": "x"}), "out.csv")
    assert re.fullmatch(r"id,x,x\n12345678901,1 days.*,0.5\n,2 days.*,2\n", Path("out.csv").read_text())


def test_a_formula_after_an_unusual_space_is_neutralised_and_plain_text_gets_no_quotes():
    for space in filter(str.isspace, map(chr, range(0x3001))):
        write_table(pd.DataFrame({"id": [f"{space}=1"]}), "out.csv")
        assert pd.read_csv("out.csv")["id"].tolist() == [f"'{space}=1"]
    write_table(pd.DataFrame({"id": ["a b"], "p": np.float32([0.1])}), "out.csv")
    assert Path("out.csv").read_text() == "id,p\na b,0.1\n"


def test_the_report_keeps_text_as_text(gdyn):
    save(*blocks()[:2])
    gdyn(f"label {FILES} --report report.html --methods rp,lp --positive '{NAMES[1]}'")
    page = Path("report.html").read_text()
    assert NAMES[1] not in page
    for text in (
        html.escape(NAMES[1]),
        "Weight",
        "confusion matrix",
        "recall curve",
        "Calibration",
        "Expected accuracy",
    ):
        assert text in page
    assert yaml.safe_load(next(Path("runs").glob("*/label.yaml")).read_text())["methods"] == ["RP", "LP"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--edges edges.csv", "--nodes"),
        (f"{FILES} --out ./nodes.csv", "is an input"),
        (f"{FILES} --out nodes.csv/out.csv", "Cannot write"),
        (f"{FILES} --default_root_dir nodes.csv", "Cannot write"),
        (f"{FILES} --report edges.csv", "is an input"),
        (f"{FILES} --report predictions.csv", "its own file"),
        (f"{FILES} --out Members.XLSX", "names a workbook"),
        (f"{FILES} --budget 0", "positive"),
        (f"{FILES} --methods SVM", "among RP, LP"),
        (f"{FILES} --methods GCN", "without node features"),
        (f"{FILES} --metric best", "No metric is named"),
        (f"{FILES} --metric MAE", "scores quantities"),
        (f"{FILES} --positive nobody", "no training node"),
        (f"{FILES} --recall 0.9", "--positive"),
        (f"{FILES} --precision 90", "at most 1"),
        (f"{FILES} --update nowhere", "no checkpoint"),
    ],
)
def test_refusals(refusal, arguments, message):
    save(*blocks(90)[:2])
    assert message in refusal(f"label {arguments}")
    assert sorted(path.name for path in Path().iterdir()) == ["edges.csv", "nodes.csv"]


def test_members_join_from_python_the_command_and_a_config(gdyn, refusal):
    edges, nodes, truth = blocks(120, homophily=0)
    save(edges, nodes.assign(size=truth + np.random.default_rng(0).normal(0, 0.1, 120)))
    members = [ResidualPropagation(Gaussian(hops=0), steps=5)]
    table = label("edges.csv", "nodes.csv", members=members, out="python.csv")
    assert len(table.attrs["validation"]) == 1
    assert (table["prediction"] == NAMES[truth]).mean() > 0.9
    flags = "--members+=ResidualPropagation --members.kernel Gaussian --members.kernel.hops 0 --members.steps 5"
    for options in (f"{FILES} {flags}", "--config runs/label-nodes-0/label.yaml"):
        gdyn(f"label {options}")
        assert Path("predictions.csv").read_text() == Path("python.csv").read_text()
    known, model = nodes.dropna(), load("runs/label-nodes-1")
    assert clone(model).fit(known["id"], known["label"]).summary_["validation"] == table.attrs["validation"]
    assert label("edges.csv", "nodes.csv", update="runs/label-nodes-2").attrs["weights"] == table.attrs["weights"]
    assert explain("runs/label-nodes-0", "0001").attrs["members"].keys() == table.attrs["weights"].keys()
    assert len(label(edges, nodes, members=[LabelPropagation()], **QUICK).attrs["validation"]) > 1
    assert "Drop --members" in refusal(f"label {FILES} --update runs/label-nodes-0 --members+=LabelPropagation")
    for wrong in (["RP"], members[0]):
        with pytest.raises(GdynError, match="list of estimators"):
            label(edges, nodes, members=wrong)


def test_every_option_is_an_argument_a_flag_and_a_parameter(capsys):
    with pytest.raises(SystemExit):
        main(["label", "--help"])
    shown = capsys.readouterr().out
    for name in ("methods", "members", "budget", "metric", "positive", "precision", "recall", "seed", "accelerator"):
        assert f"--{name} " in shown
        assert f"{name}: " in label.__doc__
        assert inspect.signature(label).parameters[name].default == NodeClassifier(None).get_params()[name]
    assert "--task " in shown
