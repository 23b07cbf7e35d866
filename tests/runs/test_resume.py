"""A fit that is killed goes on from `last.ckpt` to the same result."""

import signal
import time
from functools import partial
from pathlib import Path

import pytest
import torch
from pytorch_lightning import Callback
from torch.optim import SGD, lr_scheduler

from lightning_gdyn import GCN, LP, PMLP, RP, SBM, Lanczos, Spectral, Stepwise, evaluate, fit, networks
from tests.cases import assert_same_state, quick_fit, timeless
from tests.processes import Python

LAST = "killed/{}-sbm-0/checkpoints/last.ckpt"
PLATEAU = {
    "max_epochs": 12,
    "optimizer": partial(SGD, lr=0.05, momentum=0.9),
    "lr_scheduler": partial(lr_scheduler.ReduceLROnPlateau, factor=0.5, patience=1, threshold=0.2),
}


class Killed(BaseException):
    pass


class Kill(Callback):
    """Makes each epoch seem to take an hour, so that it is saved, and ends the fit at the start of one."""

    def __init__(self, epoch, monkeypatch):
        self.epoch, self.hours, clock = epoch, 0, time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: clock() + 3600 * self.hours)

    def on_train_epoch_start(self, trainer, model):
        self.hours += 1
        if trainer.current_epoch == self.epoch:
            raise Killed


@pytest.mark.parametrize(
    ("model", "epoch", "data", "options"),
    [
        (lambda: RP(solver=Stepwise(), steps=1500, step_size=0.02, momentum=0.5, keep="last"), 1, {}, {}),
        (lambda: RP(solver=Lanczos()), 2, {}, {}),
        (lambda: RP(solver=Spectral(), steps=200), 3, {"inductive": True}, {"precision": "64-true"}),
        (lambda: LP(steps=200), 1, {}, {}),
        (lambda: LP(0.99, steps=200, keep="last"), 2, {}, {}),
        (lambda: GCN(patience=10), 7, {}, {}),
        (lambda: GCN(norm="batch", input_dropout=0.3), 4, {}, {"max_epochs": 12, "precision": "64-true"}),
        (lambda: PMLP(networks.APPNP()), 4, {"batch_size": 4}, {"max_epochs": 12}),
        (GCN, 4, {}, {"max_epochs": 12, "lr_scheduler": partial(lr_scheduler.StepLR, step_size=2, gamma=0.7)}),
        (GCN, 4, {}, PLATEAU),
        (GCN, 5, {}, PLATEAU),
    ],
)
def test_a_killed_fit_resumes_to_the_same_result(gdyn, monkeypatch, model, epoch, data, options):
    data = SBM(0.8, nodes=300, degree=8, **data)
    whole = fit(model(), data, **options)
    with pytest.raises(Killed):
        fit(model(), data, default_root_dir="killed", callbacks=[Kill(epoch, monkeypatch)], **options)
    last = Path(LAST.format(type(whole.model).__name__.lower()))
    assert evaluate(last).metrics["best_step"] < whole.model.progress.step
    assert timeless(gdyn(f"fit --ckpt_path {last}").metrics) == timeless(whole.metrics)
    for name in ("best.ckpt", "last.ckpt"):
        assert_same_state(evaluate(last.with_name(name)).model, evaluate(whole.folder / "checkpoints" / name).model)


STALL = """
import os, signal, time
from pytorch_lightning import Callback

class Stall(Callback):
    def on_train_epoch_start(self, trainer, model):
        if trainer.current_epoch == 3 and "KILL" in os.environ:
            time.monotonic = lambda clock=time.monotonic: clock() + 3600
        if trainer.current_epoch == 5 and "KILL" in os.environ:
            os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_real_kill(gdyn, monkeypatch):
    Path("stall.py").write_text(STALL)
    monkeypatch.syspath_prepend(Path.cwd())
    command = "fit --model GCN --data SBM --data.nodes 200 --trainer.max_epochs 15"
    doomed = f"{command} --trainer.default_root_dir killed --trainer.callbacks+=stall.Stall"
    status, _, err = Python("lightning_gdyn", *doomed.split(), KILL="1").wait()
    assert status == -signal.SIGKILL
    assert "Traceback" not in err
    assert timeless(gdyn(f"fit --ckpt_path {LAST.format('gcn')}").metrics) == timeless(gdyn(command).metrics)
    assert Path("killed/gcn-sbm-0/metrics.json").exists()


@pytest.mark.parametrize(
    ("model", "flag"),
    [(RP(steps=10), "--model.steps 40"), (LP(steps=10), "--model.steps 40"), (GCN(), "--trainer.max_epochs 40")],
)
def test_a_finished_fit_can_be_extended(gdyn, model, flag):
    data = SBM(0.8, nodes=300, degree=8)
    last = quick_fit(model, data, 10, save=True).folder / "checkpoints/last.ckpt"
    gdyn(f"fit --ckpt_path {last} {flag}")
    whole = quick_fit(model.with_settings(steps=40) if "steps" in flag else model, data, 40, save=True)
    for name in ("best.ckpt", "last.ckpt"):
        extended, expected = evaluate(last.with_name(name)), evaluate(whole.folder / "checkpoints" / name)
        assert extended.metrics["best_step"] == expected.metrics["best_step"]
        torch.testing.assert_close(extended.scores, expected.scores)


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("best", "", "Resume from last.ckpt"),
        ("last", "--model.dropout 0.1", "cannot change the model (dropout)"),
        ("last", "--optimizer SGD", "optimizer"),
        ("last", "--trainer.max_epochs 2", "max_epochs"),
        ("last", "--data.perturbation.drop_edges 0.1", "another graph or split"),
    ],
)
def test_what_cannot_be_resumed_is_refused(refusal, name, flags, message):
    folder = quick_fit(GCN(), SBM(nodes=200), save=True).folder
    config = (folder / "config.yaml").read_text()
    assert message in refusal(f"fit --ckpt_path {folder}/checkpoints/{name}.ckpt {flags}")
    assert (folder / "config.yaml").read_text() == config


def test_a_fit_cannot_be_shortened(refusal):
    folder = quick_fit(RP(steps=10), SBM(nodes=200), save=True).folder
    assert "already at step 10" in refusal(f"fit --ckpt_path {folder}/checkpoints/last.ckpt --model.steps 3")


def test_an_optimiser_given_in_python_is_restored_or_asked_for(gdyn, refusal):
    by_class, by_function = (
        quick_fit(GCN(), SBM(nodes=200), save=True, optimizer=optimizer).folder / "checkpoints/last.ckpt"
        for optimizer in (SGD, lambda parameters: SGD(parameters, 0.1))
    )
    gdyn(f"fit --ckpt_path {by_class} --trainer.max_epochs 9")
    assert "momentum" in torch.load(by_class, weights_only=True)["optimizer_states"][0]["param_groups"][0]
    assert "which a config cannot hold" in refusal(f"fit --ckpt_path {by_function} --trainer.max_epochs 9")
