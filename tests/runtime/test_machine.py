"""What the machine lacks is said in one line."""

import errno
import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from pytorch_lightning.accelerators import MPSAccelerator
from pytorch_lightning.callbacks import LambdaCallback

from lightning_gdyn import GCN, LP, SBM, GdynError, cli, fit, sweep
from lightning_gdyn.runtime import devices, memory
from lightning_gdyn.runtime.failures import plain_failures
from tests.cases import ENVIRONMENT
from tests.processes import Python, finish

FIT = "fit --model GCN --data SBM --data.nodes 100 --trainer.max_epochs 6"


def full_gpu():
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 GiB. GPU 0 has a total capacity of\n...")


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (lambda: torch.empty(10**15), "no memory left for 4,000,000.0 GB"),
        (lambda: torch.empty(10**15, 10**15), "no memory left"),
        (lambda: np.empty(10**15), "no memory left for 7.11 PiB"),
        (lambda: np.empty((10**15, 10**15)), "no memory left"),
        (full_gpu, "The GPU has no memory left for 20.00 GiB"),
    ],
)
def test_each_librarys_lack_of_memory(job, message):
    with pytest.raises(memory.TooLargeError, match=message), plain_failures():
        job()


def test_other_errors_are_not_disguised():
    with pytest.raises(RuntimeError, match="cannot be multiplied"), plain_failures():
        torch.ones(2, 3) @ torch.ones(2, 3)


def test_an_oversized_network_is_refused_before_it_is_built_and_leaves_no_folder(refusal, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "200")
    assert "Lower hidden" in refusal(f"{FIT} --model.layers 3 --model.hidden 3000")
    assert not list(Path().glob("runs/*"))


FILLING = """
import contextlib, io, resource, sys
from lightning_gdyn import cli
for limit, command in zip(sys.argv[1::2], sys.argv[2::2]):
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(limit), resource.RLIM_INFINITY))
    with contextlib.redirect_stderr(io.StringIO()) as err:
        status = cli.main(command.split())
    resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    print(err.getvalue(), file=sys.stderr)
    assert status == 2, command
"""


def test_a_disk_that_fills():
    commands = [
        *("0", FIT),
        *("8000", f"{FIT} --model.hidden 500"),
        *("5000", f"{FIT} --model.hidden 1 --trainer.max_epochs 150 --model.patience 500"),
        *("8000", "sweep --model GCN --model.hidden 500 --data SBM --data.nodes 100 --trainer.max_epochs 2"),
    ]
    Path("filling.py").write_text(FILLING)
    _, err = finish(Python("filling", *commands))
    assert "Traceback" not in err, err
    assert err.count("(File too large)") == 4, err
    assert not list(Path().rglob(".draft*"))


@pytest.mark.parametrize(
    "command",
    [
        FIT,
        "sweep --model LP --data SBM",
        "diagnose --data SBM",
        "figure ablations",
        "label --edges edges.csv --nodes nodes.csv",
    ],
)
def test_a_read_only_folder_is_found_before_any_work(refusal, monkeypatch, command):
    def read_only(*args, **kwargs):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr("tempfile.TemporaryFile", read_only)
    monkeypatch.setattr(SBM, "read", lambda self: pytest.fail("The work began."))
    assert "(Read-only file system)" in refusal(command)


def interrupt(trainer, model):
    if trainer.current_epoch == 3:
        raise KeyboardInterrupt  # As Python's own handler would. A job in the background ignores the signal itself.


def test_ctrl_c_exits_130_and_says_how_to_resume(gdyn, monkeypatch):
    expected, handler = gdyn(FIT).metrics["val"], signal.getsignal(signal.SIGINT)
    with monkeypatch.context() as patch:
        patch.setattr(GCN, "on_train_epoch_start", lambda model: interrupt(model.trainer, model))
        assert "start over" in gdyn(FIT, status=130).err
        clock = iter(range(0, 10**9, 10))
        patch.setattr("lightning_gdyn.callbacks.checkpointer.time.monotonic", lambda: next(clock) ** 3)
        advice = gdyn(FIT, status=130).err.splitlines()[-1]
    assert gdyn(advice.removeprefix("gdyn: interrupted. Resume with: gdyn ")).metrics["val"] == expected
    with pytest.raises(KeyboardInterrupt):
        fit(GCN(), SBM(nodes=100), callbacks=[LambdaCallback(on_train_epoch_start=interrupt)])
    assert signal.getsignal(signal.SIGINT) == handler


@pytest.mark.parametrize(
    ("listing", "files", "limits"),
    [
        ("0::/", {"memory.max": 5}, [5]),
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": 7}, [7]),
        ("3:cpu:/other\n2:memory:/slurm/job", {"memory/slurm/job/memory.limit_in_bytes": 9}, [9]),
        ("2:memory:/docker/unseen", {"memory/memory.limit_in_bytes": 3}, [3]),
    ],
)
def test_a_containers_memory_limit_is_read(tmp_path, listing, files, limits):
    for name, text in [("proc/self/cgroup", listing), *((f"sys/fs/cgroup/{name}", files[name]) for name in files)]:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{text}\n")
    assert memory._cgroup_limits(tmp_path) == limits


@pytest.mark.parametrize("reserved", [{"MEM_PER_NODE": "200"}, {"MEM_PER_CPU": "50", "CPUS_ON_NODE": "4"}])
def test_memory_guards_respect_a_jobs_limit(monkeypatch, reserved):
    memory.require_memory(2e8, torch.device("cpu"), "This", "")
    for name, value in reserved.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    with pytest.raises(GdynError, match=r"may take 0\.1 GB"):
        memory.require_memory(2e8, torch.device("cpu"), "This", "")


def test_a_run_names_its_device_and_a_gpu_that_it_cannot_use(gdyn, monkeypatch):
    Path("nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Some card'\n")
    Path("nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    devices._warn_of_an_unusable_gpu.cache_clear()
    said = gdyn(FIT).err
    assert "Running on the CPU." in said
    assert "A GPU is present that PyTorch cannot use" in said


def test_a_sweep_on_a_mac_uses_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(MPSAccelerator, "is_available", staticmethod(lambda: True))
    assert sweep(LP(steps=2), SBM(nodes=100), devices="auto").metrics["test"]


def test_a_console_in_cp1252_shows_help_with_equations(monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    with pytest.raises(SystemExit):
        cli.main(["fit", "--model.help", "RP"])
    assert rb"\u" in console.buffer.getvalue()


READING = """
from lightning_gdyn.runtime.parser import OneLineParser
parser = OneLineParser()
parser.add_argument("--config", action="config")
parser.add_argument("--label")
print(ascii(parser.parse_args(["--config", "saved.yaml"]).label))
"""


def test_a_config_is_utf_8_whatever_the_locale():
    Path("saved.yaml").write_text("label: Ámbito", encoding="utf-8-sig")
    plain = ENVIRONMENT | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert subprocess.check_output([sys.executable, "-c", READING], env=plain, text=True).strip() == ascii("Ámbito")
