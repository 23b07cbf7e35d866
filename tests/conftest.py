import gc
import json
import os
import shlex
import socket
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from joblib.externals import loky

from lightning_gdyn import cli

REAL_DATA = Path(os.environ["GDYN_DATA"]).resolve() if os.environ.get("GDYN_DATA") else None


def pytest_collection_finish():
    gc.freeze()  # Else each full collection would walk through all that the libraries hold.


def pytest_sessionfinish():
    gc.unfreeze()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not (torch.cuda.is_available() or hasattr(torch, "sim")):
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def on_the_cpu(request, monkeypatch):
    """Only a test that asks for a GPU finds one."""
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def loopback_only(host, *args, lookup=socket.getaddrinfo, **kwargs):
    assert host in ("127.0.0.1", "localhost", "::1", None), f"A test tried to reach {host}"
    return lookup(host, *args, **kwargs)


@pytest.fixture(scope="session")
def cache_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def scratch(tmp_path, cache_folder, monkeypatch):
    """Each test runs in an empty folder, and touches none of the user's."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache_folder))
    monkeypatch.setenv("GDYN_DATA", str(REAL_DATA or tmp_path / "data"))
    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    torch.manual_seed(0)


@pytest.fixture
def real():
    """`real("Cora")` is that folder under $GDYN_DATA. Without it a test is skipped, or in CI fails."""

    def folder(name):
        if not (REAL_DATA and (REAL_DATA / name).is_dir()):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name} under $GDYN_DATA")
        return REAL_DATA / name

    return folder


@pytest.fixture
def forked_workers(monkeypatch):
    """Worker processes start with their imports done."""
    from tests.processes import SERVER

    monkeypatch.setattr(loky, "ProcessPoolExecutor", partial(loky.ProcessPoolExecutor, context=SERVER))


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def metrics(self):
        return json.loads(self.out.splitlines()[-1])


@pytest.fixture
def gdyn(capsys):
    """Runs the real command in this process, and checks its exit status."""

    def run(arguments, status=0):
        capsys.readouterr()
        outcome = Outcome(cli.main(shlex.split(arguments)), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run


@pytest.fixture
def refusal(gdyn):
    """Runs a command that must be refused, and gives its one line of error."""

    def run(arguments):
        err = gdyn(arguments, status=2).err
        assert "Traceback" not in err
        assert err.splitlines()[-1].startswith("gdyn: error: ")
        return err.splitlines()[-1]

    return run
