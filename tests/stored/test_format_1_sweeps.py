"""Sweep folders that release 0.1.0 wrote, less their TensorBoard files. Never write them again."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from lightning_gdyn.workflows.sweep import runner
from tests.cases import timeless

DATA = "--data SBM --data.nodes 80 --data.train_fraction 0.4 --data.dimensions 4 --data.homophily 0.6"
HOPS = f"sweep --model RP --model.steps 5 {DATA} --data.classes 3 --sweep.grid.model.kernel.hops [1,2]"
MIXED = f"sweep --model GCN {DATA} --trainer.max_epochs 3 --data.metric Accuracy --sweep.grid.model [RP,LP,GCN]"


@pytest.fixture
def fitted(monkeypatch):
    """Copies the folders to runs/, and lists the model and number of classes of each run fitted for choosing."""
    shutil.copytree(Path(__file__).with_name("format_1") / "sweeps", "runs")
    calls, fit = [], runner.fit

    def counted(model, data, **options):
        if not options["test"]:
            calls.append((type(model).__name__, data.task.width if data.task.kind == "multiclass" else 2))
        return fit(model, data, **options)

    monkeypatch.setattr(runner, "fit", counted)
    return calls


def test_the_same_command_finds_its_folder_and_fits_only_what_is_missing(gdyn, fitted):
    (folder,) = Path("runs").glob("sweep-*")
    then, points = json.loads((folder / "metrics.json").read_text()), pd.read_csv(folder / "points.csv")
    assert gdyn(f"test --ckpt_path {folder}/best/rp-sbm-0/checkpoints/best.ckpt").metrics["test"] == then["test"]
    # One hop leaves classes exactly tied at the first step, and how rounding breaks such ties depends on the BLAS.
    typed = gdyn(f"fit --model RP --model.steps 5 --model.kernel.hops 1 {DATA} --data.classes 3").metrics
    assert timeless(gdyn(f"fit --config {folder}/best.yaml").metrics) == timeless(typed)
    assert gdyn(HOPS).metrics == then
    assert not fitted
    records = {entry: json.loads(entry.read_text())["record"] for entry in folder.glob("journal/*")}
    (two_hops,) = (entry for entry, run in records.items() if not run["folder"] and run["seconds"] == points.seconds[1])
    two_hops.unlink()
    assert gdyn(HOPS).metrics == then
    assert len(fitted) == 1
    assert pd.read_csv(folder / "points.csv").val.equals(points.val)


def test_runs_whose_defaults_changed_are_fitted_again(gdyn, fitted):
    command = f"{MIXED} --sweep.grid.data.classes [2,3] --out"
    gdyn(f"{command} runs/mixed")
    assert sorted(fitted) == [("GCN", 2), ("GCN", 3), ("LP", 2), ("RP", 2)]
    gdyn(f"{command} fresh")
    resumed, fresh = (pd.read_csv(f"{name}/runs.csv")[["val", "test", "best_step"]] for name in ("runs/mixed", "fresh"))
    pd.testing.assert_frame_equal(resumed, fresh)


def test_with_the_old_setting_a_networks_runs_are_reused(gdyn, fitted):
    options = "--trainer.max_epochs 3 --data.metric Accuracy --model.class_order numbered"
    gdyn(f"sweep --model GCN {DATA} {options} --sweep.grid.data.classes [2,3] --out runs/mixed")
    assert not fitted
