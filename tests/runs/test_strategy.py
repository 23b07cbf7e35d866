"""Several CPU processes against one. They talk over the loopback interface only."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch

from lightning_gdyn import Placement, evaluate
from lightning_gdyn.graph.team import Team
from tests.runs.several_devices import CASES, graph, run

LOOPBACK = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
ENVIRONMENT = os.environ | {
    "GLOO_SOCKET_IFNAME": LOOPBACK,
    "OMP_NUM_THREADS": "1",
    "PYTHONPATH": str(Path(__file__).parents[2]),
}
SBM = ["--data", "SBM", "--data.nodes", "300", "--trainer.accelerator", "cpu"]


def python(*arguments, **options):
    return subprocess.Popen(
        [sys.executable, *arguments],
        env=ENVIRONMENT,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def finish(process):
    out, err = process.communicate(timeout=400)
    assert process.returncode == 0, err[-3000:]
    return out, err


def test_the_parts_are_uneven_and_one_has_no_training_node():
    data = graph("")
    for size in (2, 3):
        partition = data.graph.to(Placement(team=Team(0, size))).partition
        assert len(set(partition.bounds[1:] - partition.bounds[:-1])) == size
        assert partition.owners(data.train.rows).max() < size - 1


def test_two_and_three_processes_give_what_one_gives():
    alone = {name: run(name, 1) for name in CASES}
    for devices in (2, 3):
        finish(python("-m", "tests.runs.several_devices", str(devices)))
        first, *others = (torch.load(f"{devices}/rank-{rank}.pt") for rank in range(devices))
        for name, expected in alone.items():
            where, outcome = f"{name} on {devices}", first[name]
            assert len(list(Path(f"{devices}/{name}").iterdir())) == 1, where
            for other in others:
                torch.testing.assert_close(other[name]["weights"], outcome["weights"], rtol=0, atol=0, msg=where)
                assert other[name]["metrics"]["best_step"] == outcome["metrics"]["best_step"], where
            if name == "dropout":
                continue
            if not name.startswith(("rp", "lp")):
                assert len(outcome["losses"]) >= 5, where
                assert outcome["losses"] == pytest.approx(expected["losses"], rel=1e-5), where
            assert outcome["metrics"] | {"seconds": 0} == expected["metrics"] | {"seconds": 0}, where
            error = (outcome["scores"] - expected["scores"]).abs().max() / expected["scores"].abs().max()
            assert error < 1e-5, where
        assert "cannot divide" in first["plugin"]
        torch.testing.assert_close(first["checkpoint of one"], alone["gcn"]["scores"])
        for name in ("rp", "gcn"):
            (checkpoint,) = Path(f"{devices}/{name}").glob("*/checkpoints/best.ckpt")
            torch.testing.assert_close(evaluate(checkpoint, graph(name)).scores, first[name]["scores"])


def test_torchrun_needs_no_flag_and_one_process_speaks(gdyn):
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    out, err = finish(python(*launch, "-m", "lightning_gdyn", "fit", "--model", "LP", *SBM))
    assert err.count("SBM: 300 nodes") == 1
    assert "Warning" not in err
    assert len(list(Path("runs").iterdir())) == 1
    assert json.loads(out) | {"seconds": 0} == gdyn(f"fit --model LP {' '.join(SBM)}").metrics | {"seconds": 0}


def test_when_a_process_is_killed_the_other_stops_and_the_run_resumes(gdyn):
    model = ["--model", "RP", "--model.solver", "Stepwise", "--model.step_size", "0.01", "--model.keep", "last"]
    process = python("-m", "lightning_gdyn", "fit", *model, "--model.steps", "1000000", *SBM, "--trainer.devices", "2")
    checkpoint = Path("runs/rp-sbm-0/checkpoints/last.ckpt")
    try:
        while not checkpoint.exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.1)
        psutil.Process(process.pid).children()[0].kill()
        assert "Traceback" not in process.communicate(timeout=60)[1]
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            for each in [*psutil.Process(process.pid).children(), process]:
                each.kill()
    assert process.returncode != 0
    steps = torch.load(checkpoint)["gdyn"]["step"] + 50
    resumed = gdyn(f"fit --ckpt_path {checkpoint} --model.steps {steps}").metrics
    unbroken = gdyn(f"fit {' '.join(model + SBM)} --model.steps {steps}").metrics
    assert resumed | {"seconds": 0} == unbroken | {"seconds": 0}


def test_lightnings_own_ddp_is_refused(refusal):
    assert "GraphStrategy" in refusal("fit --model LP --data SBM --trainer.devices 2 --trainer.strategy ddp")
