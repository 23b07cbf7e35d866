"""A labelling on two CPU processes against one."""

import os
import signal
import sys
import threading
import time
from concurrent.futures import Future
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import torch

from lightning_gdyn import AdjacencyPower, GdynError, label, load
from lightning_gdyn.estimators import ResidualPropagation
from lightning_gdyn.estimators.blend.sharing import shares
from lightning_gdyn.estimators.members import LabelSpreading, StoppedRP
from lightning_gdyn.runtime.launch import unless_one_fails
from tests.labelling.graphs import FILES, of_kind, save, without
from tests.processes import finish, torchrun


class Watched(LabelSpreading):
    """Leaves its process's number in a file. Then the first process, or the other, does what its name says."""

    def cost(self, training):
        return 1.0

    def cross_validate(self, training):
        is_first = not torch.distributed.get_rank()
        Path(f"pid-{os.getpid()}").touch()
        while len(processes()) < 2:
            time.sleep(0.01)
        act = self.name.split("/")[not is_first]
        if act == "dies":
            os.kill(os.getpid(), signal.SIGKILL)
        if act == "refuses":
            raise GdynError("It refuses.")
        if act == "is interrupted":  # By then it waits for the other.
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        while act == "goes on":
            time.sleep(0.01)
        yield from super().cross_validate(training)


@pytest.fixture
def ctrl_c():
    """A shell starts a job in the background with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def processes():
    return [int(path.name[4:]) for path in Path().glob("pid-*")]


def test_the_dearest_member_goes_to_the_process_with_least_work():
    assert shares([1, 7, 2, 3, 4], 2) == [[1, 2], [0, 3, 4]]
    assert shares([5], 3) == [[0], [], []]


@pytest.mark.parametrize("kind", ["multiclass", "regression"])
def test_two_processes_give_the_predictions_and_the_model_of_one(kind, forked_workers):
    edges, nodes = of_kind(kind)
    if kind == "regression":  # It is tried under several codings.
        nodes["label"] = np.exp(2 * nodes["label"])
    earlier, (new_edges, new_nodes) = without(edges, nodes, nodes["id"][-3:])
    one, two = (label(*earlier, label="label", devices=devices) for devices in (1, 2))
    pd.testing.assert_frame_equal(two, one, check_exact=True)
    assert two.attrs["validation"] == one.attrs["validation"]
    new = (load(each.attrs["folder"]).predict_new(new_nodes, new_edges) for each in (one, two))
    pd.testing.assert_frame_equal(*new, check_exact=True)


def test_a_new_process_takes_a_class_that_it_cannot_import_and_needs_no_lightning():
    first = os.getpid()

    class Local(AdjacencyPower):
        __module__ = "__main__"  # As in a notebook.

        def bind(self, rows, columns):
            assert os.getpid() == first or "pytorch_lightning" not in sys.modules
            return super().bind(rows, columns)

    options = {
        "label": "label",
        "members": [ResidualPropagation(Local(2), steps=3), StoppedRP(Local(1)), StoppedRP(Local(2))],
        "save": False,
    }
    one, two = (label(*of_kind("binary", 60), devices=devices, **options) for devices in (1, 2))
    pd.testing.assert_frame_equal(two, one)


def test_torchrun_needs_no_flag_and_one_process_speaks_and_writes(gdyn):
    save(*of_kind("multiclass", 60))
    command = f"label {FILES} --label label --methods LP,Trees"
    out, err = finish(torchrun(2, *command.split(), "--out", "two.csv", "--report", "report.html"))
    assert err.count("Running on the CPU, in 2 processes.") == err.count("Wrote 60 rows") == 1
    assert len(list(Path("runs").iterdir())) == 1
    assert "</html>" in Path("report.html").read_text(encoding="utf-8")
    assert out == gdyn(f"{command} --out one.csv").out
    assert Path("two.csv").read_bytes() == Path("one.csv").read_bytes()


@pytest.mark.parametrize(
    ("acts", "error", "message"),
    [
        ("goes on/dies", GdynError, "was killed"),
        ("ends/dies", GdynError, "was killed|Lost touch"),
        ("ends/refuses", GdynError, "It refuses"),
        ("is interrupted/goes on", KeyboardInterrupt, None),
    ],
)
def test_when_one_process_ends_both_do(acts, error, message, forked_workers, ctrl_c):
    with pytest.raises(error, match=message):
        label(*of_kind("binary", 60), label="label", members=[Watched(acts), Watched(acts)], devices=2)
    assert [pid for pid in processes() if psutil.pid_exists(pid)] == [os.getpid()]
    assert not torch.distributed.is_initialized()
    assert not list(Path().glob("runs/*"))


@pytest.mark.parametrize("moment", range(1, 12))
def test_another_processs_failure_never_shows_as_ctrl_c_whenever_it_comes(moment, ctrl_c):
    other, events = Future(), count(1)
    failing = threading.Thread(target=other.set_exception, args=(GdynError("It refuses."),))

    def fail_at_the_moment(*_):
        if next(events) == moment:
            failing.start()
            failing.join(0.01)

    def work():
        sys.setprofile(fail_at_the_moment)
        raise GdynError("It refuses.")

    with pytest.raises((GdynError, KeyboardInterrupt)) as raised:  # noqa: PT012
        try:
            unless_one_fails([other], work)
        finally:
            sys.setprofile(None)
    assert raised.type is GdynError


def test_refusals(refusal, monkeypatch):
    save(*of_kind("binary", 60))
    assert "count from 1" in refusal(f"label {FILES} --devices 0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert "PyTorch finds 1" in refusal(f"label {FILES} --devices 2")
