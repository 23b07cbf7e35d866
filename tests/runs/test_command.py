"""`gdyn fit`, `validate`, `test` and `predict`."""

import io
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lightning_gdyn import GCN, LP, RP, SBM, Accuracy, fit
from lightning_gdyn.runs.command import Command
from tests.cases import ENVIRONMENT, quick_fit, timeless

DATA = "--data SBM --data.nodes 300 --data.homophily 0.8 --data.degree 12"
MODELS = {
    "rp": "--model RP --model.steps 30",
    "lp": "--model LP --model.steps 30",
    "gcn": "--model GCN --trainer.max_epochs 30",
}


def graph(**options):
    return SBM(0.8, nodes=300, degree=12, **options)


def curves(folder):
    events = EventAccumulator(str(folder)).Reload()
    return {tag: {event.step: event.value for event in events.Scalars(tag)} for tag in events.Tags()["scalars"]}


@pytest.mark.parametrize("name", MODELS)
def test_a_run_from_fit_to_predict(gdyn, name):
    metrics = gdyn(f"fit {MODELS[name]} {DATA} --data.split 3 --seed_everything 5").metrics
    folder = Path(f"runs/{name}-sbm-0")
    best = folder / "checkpoints/best.ckpt"
    assert list(metrics) == ["metric", "val", "test", "best_step", "seconds"]
    assert json.loads((folder / "metrics.json").read_text()) == metrics
    assert sorted(path.name for path in best.parent.iterdir()) == ["best.ckpt", "last.ckpt"]

    curve = curves(folder)["val/accuracy"]
    assert list(curve) == list(range(1, 31))
    assert max((value, step) for step, value in curve.items()) == pytest.approx((metrics["val"], metrics["best_step"]))

    assert gdyn(f"test --ckpt_path {best}").metrics == metrics
    assert gdyn(f"validate --ckpt_path {best}").metrics == metrics | {"test": None}
    last = gdyn(f"validate --ckpt_path {best.with_stem('last')}").metrics
    assert (last["best_step"], last["val"]) == pytest.approx((30, curve[30]))

    gdyn(f"predict --ckpt_path {best} --out answers/nodes.csv")
    table, data = pd.read_csv("answers/nodes.csv"), graph(split=3)
    assert table["id"].tolist() == list(range(300))
    assert (table["prediction"] == data.labels)[data.nodes.test].mean() == pytest.approx(metrics["test"])
    assert table["confidence"].between(0, 1).all()

    assert timeless(gdyn(f"fit --config {folder}/config.yaml").metrics) == timeless(metrics)
    assert sorted(path.name for path in Path("runs").iterdir()) == [f"{name}-sbm-0", f"{name}-sbm-1"]
    model = {"rp": RP(steps=30), "lp": LP(steps=30), "gcn": GCN()}[name]
    assert timeless(quick_fit(model, data, 30, seed=5).metrics) == timeless(metrics)


def test_the_config_of_a_python_fit_runs_as_a_command(gdyn):
    result = fit(GCN(hidden=8), graph(metric=Accuracy(), inductive=True), seed=2, max_epochs=5, precision="64-true")
    assert timeless(gdyn(f"fit --config {result.folder}/config.yaml").metrics) == timeless(result.metrics)


def test_optimisers_and_schedulers_come_from_flags(gdyn):
    flags = "--optimizer SGD --optimizer.lr 0.5 --lr_scheduler StepLR --lr_scheduler.step_size 3 --lr_scheduler.gamma 0"
    gdyn(f"fit --model GCN --model.dropout 0 --trainer.max_epochs 8 {DATA} {flags}")
    losses = list(curves("runs/gcn-sbm-0")["train/loss"].values())
    assert losses[0] > losses[2] > losses[3] == losses[7]


def test_flags_win_over_a_config_and_print_config_gives_one(gdyn, capsys):
    with pytest.raises(SystemExit):
        gdyn(f"fit --model LP --model.steps 7 --model.keep last {DATA} --print_config")
    Path("lp.yaml").write_text(capsys.readouterr().out)
    assert gdyn("fit --config lp.yaml").metrics["best_step"] == 7
    assert gdyn("fit --config lp.yaml --model.steps 2 --trainer.default_root_dir other").metrics["best_step"] == 2
    assert yaml.safe_load(Path("other/lp-sbm-0/config.yaml").read_text())["model"]["init_args"]["steps"] == 2


def test_a_config_saved_on_windows_reads_alike(gdyn):
    text = "# Résumé\nmodel: {class_path: LP, init_args: {steps: 3, keep: last, alpha: 5e-1, clip: TRUE}}\ndata: SBM\n"
    Path("lp.yaml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    expected = quick_fit(LP(0.5, clip=True, steps=3, keep="last"), SBM()).metrics
    assert timeless(gdyn("fit --config lp.yaml").metrics) == timeless(expected)


def test_a_tilde_in_the_root_is_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert fit(LP(steps=1), graph(), default_root_dir="~/mine").folder == tmp_path / "home/mine/lp-sbm-0"


def test_a_long_curve_is_thinned_but_has_its_best_step():
    result = fit(RP(steps=5000, step_size=0.01), graph())
    curve = curves(result.folder)["val/accuracy"]
    assert 200 < len(curve) < 1000
    assert curve[result.metrics["best_step"]] == pytest.approx(result.metrics["val"])


def test_a_terminal_gets_a_progress_bar_in_the_models_steps(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    quick_fit(RP(steps=30), graph())
    assert "/30 [" in sys.stderr.getvalue()


def test_a_normal_run_prints_only_its_own_lines():
    command = [sys.executable, "-m", "lightning_gdyn", *f"fit {MODELS['rp']} {DATA}".split()]
    run = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, check=True)
    assert json.loads(run.stdout)["test"] > 0.5
    assert [line.split()[:2] for line in run.stderr.splitlines()] == [
        ["Running", "on"],
        ["SBM:", "300"],
        ["The", "run"],
    ]


@pytest.mark.filterwarnings("error", "ignore::DeprecationWarning")
@pytest.mark.parametrize("name", MODELS)
def test_no_command_raises_a_warning(gdyn, name):
    gdyn(f"fit {MODELS[name]} {DATA}")
    checkpoint = f"--ckpt_path runs/{name}-sbm-0/checkpoints/last.ckpt"
    assert [len(gdyn(f"{each} {checkpoint}").err.splitlines()) for each in ("test", "predict", "fit")] == [1, 2, 3]


def test_null_reaches_an_option_of_a_nested_class():
    command = Command(
        "fit",
        [
            "--model",
            "RP",
            "--model.kernel",
            "Gaussian",
            "--model.kernel.gamma",
            "2",
            "--model.kernel.gamma",
            "null",
            "--data",
            "SBM",
        ],
    )
    assert command.model.kernel.gamma is None
