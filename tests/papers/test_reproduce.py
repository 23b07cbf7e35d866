import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from lightning_gdyn.papers import cells
from lightning_gdyn.papers.costs import step_cost
from lightning_gdyn.workflows.sweep import runner
from lightning_gdyn.workflows.sweep.cli import SweepCommand


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    monkeypatch.setattr("pooch.HTTPDownloader", lambda **options: pytest.fail("A download was started."))


def results():
    return pd.read_csv("runs/reproduce/results.csv", dtype={"table": str}).set_index(["table", "method", "graph"])


def test_cells_are_measured_kept_and_rerun_by_their_command(gdyn, real, monkeypatch):
    real("Cora"), real("CiteSeer")
    assert "82.70 (82.70, +0.00)" in gdyn("reproduce --method RP --graph cora").out
    gdyn("reproduce --table 4 --method rp --graph CiteSeer")
    table = results()
    assert table.ours.dropna().to_dict() == pytest.approx({("4", "RP", "Cora"): 82.7, ("4", "RP", "CiteSeer"): 72.7})
    assert (table.ours.notna() == table.note.isna()).all()
    assert (
        "| 82.70 (82.70, +0.00) | 72.70 (73.00, -0.30) | not run (80.10)"
        in Path("runs/reproduce/results.md").read_text()
    )
    gdyn("reproduce --copy_configs configs")
    command = table.command.to_dict()["4", "RP", "CiteSeer"]
    assert gdyn(command.removeprefix("gdyn ")).metrics["test"] == pytest.approx(0.727)
    monkeypatch.setattr(runner, "fit", lambda *args, **kwargs: pytest.fail("A finished run was fitted again."))
    gdyn("reproduce --method RP --graph Cora CiteSeer")
    assert results().equals(table)


def test_without_data_every_cell_says_why_it_was_not_run(gdyn):
    gdyn("reproduce --root empty")
    table = results()
    assert len(table) == (5 * 2 + 3) * 3 + 6 * 7 + 10 * 5 + 7 * 7
    assert table.ours.isna().all()
    assert table.note.str.contains("--download|not part of").all()
    assert not Path("empty").exists()


def test_a_refused_cell_gives_its_reason_and_the_rest_go_on(gdyn):
    for name in ("minesweeper", "tolokers"):
        Path(f"data/{name}/raw").mkdir(parents=True)
    Path("data/minesweeper/raw/minesweeper.npz").write_text("cut short")
    rng, parts = np.random.default_rng(0), np.tile(np.arange(60) % 3, (10, 1))
    np.savez(
        "data/tolokers/raw/tolokers.npz",
        edges=rng.integers(60, size=(100, 2)),
        node_labels=np.arange(60) % 2,
        node_features=rng.random((60, 3)),
        **{f"{name}_masks": parts == number for number, name in enumerate(("train", "val", "test"))},
    )
    gdyn("reproduce --root data --table 5")
    table = results()
    assert "damaged" in table.note.to_dict()["5", "RP", "minesweeper"]
    assert table.runs.to_dict()["5", "RP", "tolokers"] == 10


def test_every_config_parses_and_gives_its_cell_the_right_model_and_graph():
    sample = {tuple(shlex.split(cell.run)[:2]): cell for cell in cells.all_cells() if cell.run}
    for cell in sample.values():
        point = SweepCommand(cell.arguments()).points[0]
        assert (type(point.data).__name__, point.data.name) == cell.source
        assert type(point.model).__name__ == cell.method.partition("-")[0]
        assert point.data.inductive == (cell.table == "poster")
        if cell.method == "RP":
            assert yaml.safe_load(Path(cell.arguments()[1]).read_text())["data"]["init_args"]["name"] == cell.source[1]


def test_fit_runs_a_config_made_for_sweeps(gdyn, real):
    real("Cora")
    mlp, pmlp = (gdyn(f"fit --config {cells.CONFIGS}/paper/poster_{name}.yaml").metrics for name in ("mlp", "pmlp_gcn"))
    assert pmlp["test"] > mlp["test"] + 0.15


def test_a_step_is_timed_on_generated_features_only_where_there_are_none(real):
    assert not step_cost(shlex.split("--model GCN --data SBM"), 2)["generated"]
    real("ogbn_arxiv")
    cost = step_cost(shlex.split("--model MLP --model.hidden 2 --data OGB --data.name ogbn-arxiv"), 1)
    assert cost["generated"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--table 2", "Choose among: 1, 4, 5, poster"),
        ("--graph texas", "no graph texas"),
        ("--table 5 --graph Cora", "No cell"),
        ("--copy_configs .", "exists already"),
        ("--out file/out", "Cannot write"),
    ],
)
def test_refusals(refusal, arguments, cause):
    Path("file").touch()
    assert cause in refusal(f"reproduce --root empty {arguments}")
