"""SLURM's cases, from its environment variables."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from pytorch_lightning.callbacks import LambdaCallback
from pytorch_lightning.utilities.exceptions import SIGTERMException

from lightning_gdyn import GCN, LP, SBM, GdynError, evaluate, fit
from lightning_gdyn.runs import folder
from lightning_gdyn.runs.launch import placement
from lightning_gdyn.runtime.isolation import isolated
from tests.cases import timeless

SRUN = {"ntasks": 4, "step_num_tasks": 4, "procid": 3, "localid": 3}
TWO_MACHINES = {"step_num_nodes": 2, "step_nodelist": "gpu[07-08]", "nodeid": 1}


@pytest.fixture
def job(monkeypatch):
    """`job(ntasks=4)` makes this process the start of a job's script, with SLURM_NTASKS=4."""

    def start(**variables):
        folder._fits_in_this_job.clear()
        for name, value in ({"job_id": 42, "job_name": "fit", "ntasks": 1, "procid": 0} | variables).items():
            monkeypatch.setenv(f"SLURM_{name.upper()}", str(value))

    return start


def small_fit(seed=0, **options):
    return fit(GCN(), SBM(nodes=100), seed=seed, max_epochs=6, **options)


@pytest.mark.parametrize(
    ("variables", "options", "expected"),
    [
        ({"ntasks": 4}, {}, (1, 1, None, None)),
        ({"ntasks": 4}, {"devices": 4}, (4, 1, None, None)),
        ({"step_num_tasks": 1}, {"devices": 2}, (2, 1, None, None)),
        (SRUN, {}, (1, 1, None, None)),
        (SRUN, {"devices": 4}, (4, 1, "0", "3")),
        (SRUN, {"devices": "auto"}, (4, 1, "0", "3")),
        (SRUN | {"pty_port": 1}, {"devices": 2}, (2, 1, None, None)),
        (SRUN | TWO_MACHINES | {"localid": 1}, {"devices": 2, "num_nodes": 2}, (2, 2, "1", "1")),
        (TWO_MACHINES | {"step_num_tasks": 2}, {"devices": 4, "num_nodes": 2}, (4, 2, "1", None)),
    ],
)
def test_tasks_join_one_run_and_a_lone_task_starts_the_others(job, variables, options, expected):
    job(**variables)
    with isolated():
        placed = placement(options | {"accelerator": "cpu"})
        ranks = [os.environ.get(name) for name in ("NODE_RANK", "LOCAL_RANK")]
        assert (placed["devices"], placed["num_nodes"], *ranks) == expected
        assert placed["num_nodes"] == 1 or os.environ["MASTER_ADDR"] == "gpu07"


@pytest.mark.parametrize(
    ("variables", "options", "advice"),
    [
        (SRUN, {"devices": 2}, "Use --trainer.devices 4,"),
        (SRUN | TWO_MACHINES, {"devices": 2}, "Use --trainer.devices 2 --trainer.num_nodes 2"),
        (TWO_MACHINES | {"step_num_tasks": 3}, {"devices": 2, "num_nodes": 2}, "--ntasks-per-node"),
        ({}, {"num_nodes": 2}, "srun --nodes 2"),
    ],
)
def test_a_job_that_does_not_fit_the_options_is_told_what_to_change(job, variables, options, advice):
    job(**variables)
    with pytest.raises(GdynError, match=advice), isolated():
        placement(options | {"accelerator": "cpu"})


def test_one_device_works_whatever_was_reserved(job, gdyn, refusal):
    command = "fit --model LP --data SBM --data.nodes 100"
    expected = timeless(gdyn(command).metrics)
    job(ntasks=4)
    assert timeless(gdyn(command).metrics) == expected
    job(**SRUN | {"procid": 0})
    assert "add --trainer.devices 4" in gdyn(command).err
    assert "srun --ntasks 1" in refusal("sweep --model LP --data SBM")


def test_no_run_loads_a_checkpoint_that_it_was_not_given(job):
    expected = small_fit()
    other = fit(GCN(), SBM(nodes=100), seed=5, max_epochs=2)
    shutil.copy(other.folder / "checkpoints/last.ckpt", "runs/hpc_ckpt_1.ckpt")
    job()
    for result in (small_fit(), small_fit(save=False), evaluate(expected.folder / "checkpoints/best.ckpt")):
        assert result.scores.equal(expected.scores)
        assert timeless(result.metrics) == timeless(expected.metrics)
    assert fit(LP(), SBM(nodes=100)).metrics["test"]


def test_a_requeued_job_resumes_its_own_runs(job, monkeypatch):
    Path("scontrol").write_text('#!/bin/sh\necho "$@" > asked\nkill -TERM $PPID\n')
    Path("scontrol").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}")
    expected, epochs = [small_fit(seed, save=False).scores for seed in (0, 1)], []

    def watch(trainer, model):
        epochs.append(trainer.current_epoch)
        if len(epochs) == 9 and "SLURM_RESTART_COUNT" not in os.environ:
            signal.raise_signal(signal.SIGUSR1)

    def script():
        epochs.clear()
        return [small_fit(seed, callbacks=[LambdaCallback(on_train_epoch_start=watch)]) for seed in (0, 1)]

    job(array_job_id=40, array_task_id=2)
    with pytest.raises(SIGTERMException):
        script()
    assert Path("asked").read_text() == "requeue 40_2\n"
    assert not list(Path().rglob("hpc_ckpt*"))
    job(restart_count=1)
    results = script()
    assert [result.folder.name for result in results] == ["gcn-sbm-0", "gcn-sbm-1"]
    assert epochs == [3, 4, 5]
    assert results[1].scores.equal(expected[1])
    job(job_id=43)
    assert small_fit().folder.name == "gcn-sbm-2"


def test_every_device_in_a_notebook_is_one_and_two_are_refused(monkeypatch):
    monkeypatch.setattr(sys, "ps1", ">>> ", raising=False)
    assert small_fit(devices="auto", save=False).metrics["test"]
    with pytest.raises(GdynError, match="In a notebook, use devices=1"):
        small_fit(devices=2, accelerator="cpu")
