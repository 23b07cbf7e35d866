"""Several CPU processes against one. They talk over the loopback interface only."""

import json
import time
from pathlib import Path

import pandas as pd
import pytest
import torch

from lightning_gdyn import Placement, evaluate
from lightning_gdyn.runs.launch import placement
from lightning_gdyn.runtime.processes import ProcessGroup
from tests.processes import Python, finish, free_port, torchrun
from tests.runs.several_devices import CASES, ON_THREE, SAMPLED, commands, graph, run, run_sampled

ONE_TASK = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "1", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"}
SBM = ["--data", "SBM", "--data.nodes", "300", "--trainer.accelerator", "cpu"]


def test_the_parts_are_uneven_and_one_has_no_training_node():
    data = graph("")
    for size in (2, 3):
        partition = data.graph.to(Placement(group=ProcessGroup(0, size))).partition
        assert len(set(partition.bounds[1:] - partition.bounds[:-1])) == size
        assert partition.owners(data.train.rows).max() < size - 1


def test_two_and_three_processes_give_what_one_gives(gdyn):
    gdyn(f"fit --model RP --model.steps 5 {' '.join(SBM)}")
    alone, printed = {name: run(name, 1) for name in CASES}, commands(1)
    assert len(alone["gcn multilabel watched"]["ntk"]) == 3
    for devices, nodes in ((2, 1), (3, 3)):
        script, port = ["tests.runs.several_devices", str(devices // nodes), str(nodes)], free_port()
        _, err = finish(*(Python(*script, NODE_RANK=str(node), MASTER_PORT=port) for node in range(nodes)))
        assert "Warning" not in err.replace("FutureWarning: `torch.jit.script`", ""), err  # PyG's, on import.
        first, *others = (torch.load(f"{devices}/rank-{rank}.pt") for rank in range(devices))
        for name in SAMPLED:
            outcome = first[f"sampled {name}"]
            for other in others:
                assert torch.equal(other[f"sampled {name}"]["scores"], outcome["scores"])
            loaded = evaluate(outcome["folder"], graph("", batch_size=2, neighbors=[3, 2]), stage="predict")
            torch.testing.assert_close(loaded.scores, outcome["scores"])
            if name != "batch norm":  # Its statistics follow the first process's batches.
                expected = run_sampled(name, 1, accumulate_grad_batches=devices)
                torch.testing.assert_close(outcome["weights"], expected["weights"])
        for name in ON_THREE if devices == 3 else CASES:
            where, outcome, expected = f"{name} on {devices}", first[name], alone[name]
            assert len(list(Path(f"{devices}/{name}").iterdir())) == 1, where
            for other in others:
                torch.testing.assert_close(other[name]["weights"], outcome["weights"], rtol=0, atol=0, msg=where)
                assert other[name]["metrics"]["best_step"] == outcome["metrics"]["best_step"], where
            if name == "dropout":
                continue
            if name == "bfloat16":
                assert outcome["losses"] == pytest.approx(expected["losses"], rel=0.02), where
                continue
            if not name.startswith(("rp", "lp", "blend")):
                assert len(outcome["losses"]) >= 5, where
                assert outcome["losses"] == pytest.approx(expected["losses"], rel=1e-5), where
            for key in ("val", "test", "best_step"):
                assert outcome["metrics"][key] == pytest.approx(expected["metrics"][key], rel=1e-5), where
            pd.testing.assert_frame_equal(pd.DataFrame(outcome["ntk"]), pd.DataFrame(expected["ntk"]), rtol=1e-3)
            error = (outcome["scores"] - expected["scores"]).abs().max() / expected["scores"].abs().max()
            assert error < (1e-10 if "float64" in name else 1e-5), where
        assert devices == 3 or first["gcn regression float64 terminated"]["weights"]["network.spare"] == 1
        assert json.loads(first["printed"]) == json.loads(printed)
        assert not any(other["printed"] for other in others)
        pd.testing.assert_frame_equal(*(pd.read_csv(f"{size}/predictions.csv") for size in (1, devices)))
        assert "cannot divide" in first["plugin"]
        torch.testing.assert_close(first["checkpoint of one"], alone["gcn"]["scores"])
        for name in ("rp", "gcn"):
            (checkpoint,) = Path(f"{devices}/{name}").glob("*/checkpoints/best.ckpt")
            torch.testing.assert_close(evaluate(checkpoint, graph(name)).scores, first[name]["scores"])


def test_torchrun_needs_no_flag_and_one_process_speaks(gdyn):
    out, err = finish(torchrun(2, "fit", "--model", "LP", *SBM))
    assert err.count("SBM: 300 nodes") == 1
    assert "Warning" not in err
    assert len(list(Path("runs").iterdir())) == 1
    assert json.loads(out) | {"seconds": 0} == gdyn(f"fit --model LP {' '.join(SBM)}").metrics | {"seconds": 0}


def test_the_tasks_of_srun_divide_one_run(gdyn):
    job = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "2", "SLURM_STEP_NUM_TASKS": "2", "MASTER_PORT": free_port()}
    command = ["lightning_gdyn", "fit", "--model", "LP", *SBM, "--trainer.devices", "2"]
    out, err = finish(*(Python(*command, **job, SLURM_PROCID=rank, SLURM_LOCALID=rank) for rank in "01"))
    assert "in 2 processes" in err
    assert len(list(Path("runs").iterdir())) == 1
    assert json.loads(out) | {"seconds": 0} == gdyn(f"fit --model LP {' '.join(SBM)}").metrics | {"seconds": 0}


def test_when_a_process_is_killed_the_other_stops_and_the_run_resumes(gdyn):
    model = ["--model", "RP", "--model.solver", "Stepwise", "--model.step_size", "0.01", "--model.keep", "last"]
    run = Python(
        "lightning_gdyn", "fit", *model, "--model.steps", "1000000", *SBM, "--trainer.devices", "2", **ONE_TASK
    )
    checkpoint = Path("runs/rp-sbm-0/checkpoints/last.ckpt")
    try:
        while not checkpoint.exists():
            assert run.process.is_alive(), run.wait()
            time.sleep(0.1)
        next(each for each in run.children() if "fit" in each.cmdline()).kill()
        status, _, err = run.wait(60)
    finally:
        run.kill()
    assert status not in (0, None)
    assert "Traceback" not in err
    steps = torch.load(checkpoint)["gdyn"]["step"] + 50
    resumed = gdyn(f"fit --ckpt_path {checkpoint} --model.steps {steps}").metrics
    unbroken = gdyn(f"fit {' '.join(model + SBM)} --model.steps {steps}").metrics
    assert resumed | {"seconds": 0} == unbroken | {"seconds": 0}


def test_torchrun_gives_the_number_of_machines_whatever_the_flags(monkeypatch, refusal):
    for name, value in {"TORCHELASTIC_RUN_ID": "0", "LOCAL_WORLD_SIZE": "2", "WORLD_SIZE": "6"}.items():
        monkeypatch.setenv(name, value)
    for given in (1, 2, "auto"):
        options = placement({"devices": given, "accelerator": "cpu"})
        assert (options["devices"], options["num_nodes"]) == (2, 3)
    assert "torchrun starts 2" in refusal("fit --model LP --data SBM --trainer.devices 3")


def test_lightnings_own_ddp_is_refused(refusal):
    assert "GraphStrategy" in refusal("fit --model LP --data SBM --trainer.devices 2 --trainer.strategy ddp")


def test_ddp_on_one_device_changes_nothing(gdyn):
    command = "fit --model LP --data SBM --data.nodes 200"
    assert gdyn(f"{command} --trainer.strategy ddp").metrics["test"] == gdyn(command).metrics["test"]
