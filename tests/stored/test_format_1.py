"""Checkpoints of format 1, which every later release must open. Never write these files again."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

from lightning_gdyn import GCN, LP, RP, SBM, Tables, evaluate, explain, fit
from lightning_gdyn.settings import describe
from lightning_gdyn.stored.format_1 import migrated_config
from tests.cases import data_for

FOLDER = Path(__file__).with_name("format_1")
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
WEIGHTED = json.loads((FOLDER / "weighted.json").read_text())


@pytest.mark.parametrize("name", ["rp", "lp", "gcn"])
def test_it_gives_the_scores_that_it_gave(gdyn, name):
    path, expected = FOLDER / f"{name}.ckpt", EXPECTED[name]
    assert gdyn(f"test --ckpt_path {path}").metrics == expected["metrics"]
    torch.testing.assert_close(evaluate(path).scores[::20], torch.tensor(expected["scores"]), rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "flag"), [("rp", "--model.steps"), ("lp", "--model.steps"), ("gcn", "--trainer.max_epochs")]
)
def test_it_resumes(gdyn, name, flag):
    shutil.copyfile(FOLDER / f"{name}.ckpt", "old.ckpt")
    assert gdyn(f"fit --ckpt_path old.ckpt {flag} 12").metrics["val"] >= EXPECTED[name]["metrics"]["val"]
    assert evaluate(f"runs/{name}-sbm-0/checkpoints/last.ckpt").metrics["best_step"] == 12


@pytest.mark.parametrize("name", WEIGHTED)
def test_it_keeps_the_defaults_that_it_was_fitted_with(name):
    """These were fitted from zero, without averaging, and with edge weights as they came."""
    expected = WEIGHTED[name]
    graph = data_for(expected["kind"], nodes=60)
    graph.edge_weight = 0.01 + 0.02 * (graph.edge_index.sum(0) % 5)
    result = evaluate(FOLDER / f"{name}.ckpt", graph)
    assert result.metrics["test"] == pytest.approx(expected["test"])
    torch.testing.assert_close(result.scores[::12].float(), torch.tensor(expected["scores"]), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", ["rp", "gcn"])
def test_its_tables_keep_the_features_that_it_was_fitted_on(name):
    """The tables hold text, an outlier, local dates, a row number and a class `unknown`, now all read otherwise."""
    folder = FOLDER / "tables"
    files = {"edges": str(folder / "edges.csv"), "nodes": str(folder / "nodes.csv")}
    contents = torch.load(folder / f"{name}.ckpt", weights_only=True)
    contents["gdyn"]["config"]["data"]["init_args"] |= files
    torch.save(contents, "moved.ckpt")
    expected = torch.tensor(json.loads((folder / "expected.json").read_text())[name])
    for data in (None, Tables(**files, train_fraction=0.6, inductive=name == "gcn")):
        torch.testing.assert_close(evaluate("moved.ckpt", data).scores[::5].float(), expected, rtol=0, atol=1e-5)


def test_whole_numbers_stored_as_floats_stay_the_quantity_that_it_was_fitted_on():
    path = torch.stack([torch.arange(29), torch.arange(1, 30)])
    result = evaluate(FOLDER / "whole_floats.ckpt", Data(edge_index=path, y=(torch.arange(30) // 10).float()))
    assert result.metrics["test"] == pytest.approx(0.0315616, abs=1e-5)


SIX_STEPS = {
    "rp_binary": (RP(steps=6), {}),
    "lp_regression": (LP(steps=6), {}),
    "gcn": (GCN(hidden=4), {"max_epochs": 6}),
}


@pytest.mark.parametrize("name", SIX_STEPS)
def test_a_runs_config_repeats_it_and_python_resumes_it_with_default_settings(gdyn, name):
    folder = FOLDER / f"{name}_run"
    expected = json.loads((folder / "expected.json").read_text())
    repeated = gdyn(f"fit --config {folder / 'config.yaml'}").metrics
    assert repeated["test"] == pytest.approx(expected["test"])
    shutil.copyfile(folder / "last.ckpt", "old.ckpt")
    model, limit = SIX_STEPS[name]
    data = SBM(nodes=200, classes=2, task="regression" if name == "lp_regression" else None)
    assert fit(model, data, ckpt_path="old.ckpt", **limit).metrics["test"] == pytest.approx(expected["resumed"])


def test_a_typed_config_gets_todays_defaults():
    typed = {"model": {"class_path": "lightning_gdyn.models.LP", "init_args": {"steps": 3, "alpha": 0.5}}}
    written = {"model": describe(LP())}
    assert migrated_config(typed) is migrated_config(written) is migrated_config([]) is None


def test_a_labellings_run_folder_still_works(gdyn, refusal):
    """That release wrote these files. Only the paths of the tables have been made relative since."""
    shutil.copytree(FOLDER / "labelling", ".", dirs_exist_ok=True)
    checkpoint, then = "rp-nodes-0/checkpoints/best.ckpt", pd.read_csv("predicted.csv")
    gdyn(f"predict --ckpt_path {checkpoint} --out now.csv")
    pd.testing.assert_frame_equal(pd.read_csv("now.csv"), then, atol=1e-4)
    terms = pd.read_csv("explained.csv", dtype={"id": str})
    pd.testing.assert_frame_equal(explain(checkpoint, node="1"), terms, atol=1e-4)
    assert "of the 36 training labels" in gdyn(f"explain --ckpt_path {checkpoint}").out
    gdyn("label --config rp-nodes-0/label.yaml")
    assert (pd.read_csv("predictions.csv")["prediction"] == then["prediction"]).mean() > 0.9
    assert "version 0.1.0" in refusal("label --edges edges.csv --nodes nodes.csv --update rp-nodes-0")
