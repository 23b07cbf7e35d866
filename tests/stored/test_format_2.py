"""Runs that release 0.2.0 stored, which every later release must open with the same results."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch

from lightning_gdyn import evaluate, label, load
from tests.stored import outputs
from tests.stored.outputs import RUN

FOLDER = Path(__file__).with_name("format_2")
LABELLINGS, FITS = (sorted(path.name for path in FOLDER.glob(f"{kind}_*")) for kind in ("label", "fit"))


def opened(name):
    """Copies a stored run and its tables to the current folder, and gives what it gave."""
    shutil.copytree(FOLDER / name, ".", dirs_exist_ok=True)
    return json.loads(Path("expected.json").read_text())


def assert_close(now, then, where=""):
    """Terms of an explanation may be missing where they are zero, and a table may have gained columns."""
    if where.endswith("terms"):
        now, then = ({node: terms.get(node, 0.0) for node in now | then} for terms in (now, then))
    if isinstance(then, dict):
        for key in then:
            assert_close(now[key], then[key], f"{where}/{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for place, pair in enumerate(zip(now, then, strict=True)):
            assert_close(*pair, f"{where}/{place}")
    else:
        assert now == (pytest.approx(then, rel=2e-4, abs=2e-4) if isinstance(then, float) else then), where


def assert_alike(table, then):
    """A new fit need not give the same bits, but it must predict much the same for the unlabelled nodes."""
    then = pd.DataFrame({name: then[name] for name in ("id", "prediction", "status", "score") if name in then})
    assert table["id"].astype(str).tolist() == then["id"].tolist()
    assert (table["status"] == "given").tolist() == (then["status"] == "given").tolist()
    now, then = (
        each[each["status"] != "given"]["score" if "score" in then else "prediction"] for each in (table, then)
    )
    assert (now.corr(then, "spearman") if then.dtype == float else (now.astype(str) == then).mean()) > 0.75


@pytest.mark.parametrize("name", LABELLINGS)
def test_a_labelling_gives_what_it_gave_and_can_be_updated(name):
    expected = opened(name)
    updated = expected.pop("updated")
    assert_close(outputs.of_labelling(), expected)
    table = label(**outputs.files("grown"), update=RUN, save=False)
    assert_alike(table, updated)
    kept = ("new_nodes", "new_labels", "compared", "earlier_score")
    assert_close(table.attrs["update"], {key: updated["update"][key] for key in kept})


@pytest.mark.parametrize("name", ["label_binary", "label_skewed", "label_ranking", "label_wide"])
def test_a_labelling_can_be_repeated(gdyn, name):
    expected = opened(name)
    gdyn(f"label --config {RUN}/label.yaml --out again.parquet")
    assert_alike(pd.read_parquet("again.parquet"), expected["table"])


def test_a_rankings_tied_nodes_keep_the_first_of_their_places():
    opened("label_ranking")
    contents = torch.load(outputs.CHECKPOINT, weights_only=True)
    contents["gdyn"]["labelling"]["held_out"][2][:] = 0.5
    torch.save(contents, "tied.ckpt")
    assert set(load("tied.ckpt").table()["rank"]) == {0, 1}


@pytest.mark.parametrize("name", FITS)
def test_a_fit_gives_what_it_gave(name):
    expected = opened(name)
    expected.pop("resumed", None)
    assert_close(outputs.of_fit(explains="explained" in expected), expected)


@pytest.mark.parametrize("name", ["fit_rp", "fit_rp_start", "fit_lp", "fit_gcn", "fit_gcn_quantity"])
def test_a_fit_resumes_and_its_config_repeats_it(gdyn, name):
    expected, scores = opened(name), ("val", "test", "best_step")
    assert_close(gdyn(f"fit --config {RUN}/config.yaml").metrics, {key: expected[key] for key in scores})
    flag = "--trainer.max_epochs" if "gcn" in name else "--model.steps"
    resumed = gdyn(f"fit --ckpt_path {RUN}/checkpoints/last.ckpt {flag} 12").metrics
    assert_close(resumed, {key: expected["resumed"][key] for key in scores})


@pytest.mark.parametrize("name", ["fit_blend_members", "fit_trees"])
def test_a_blends_config_repeats_it(gdyn, name):
    expected = opened(name)
    assert gdyn(f"fit --config {RUN}/config.yaml").metrics["test"] > expected["test"] - 0.15


def test_a_sweep_fits_nothing_again(gdyn):
    command = opened("sweep")["command"]
    then, runs = json.loads(Path("sweep/metrics.json").read_text()), pd.read_csv("sweep/runs.csv")
    assert evaluate(next(Path("sweep/best").iterdir())).metrics["test"] == then["test"]
    assert gdyn(command).metrics == then
    assert pd.read_csv("sweep/runs.csv")["seconds"].equals(runs["seconds"])
