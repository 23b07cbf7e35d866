"""Checkpoints of format 1, which every later release must open. Never write these files again."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from torch_geometric.data import Data

from lightning_gdyn import Tables, evaluate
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
