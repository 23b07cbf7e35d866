"""Python processes for tests. They are forked from a server that has done the imports, which take eight seconds."""

import contextlib
import multiprocessing
import os
import runpy
import socket
import sys
import tempfile
from pathlib import Path

import psutil
import torch

from tests.cases import ROOT

SERVER = multiprocessing.get_context("forkserver")
SERVER.set_forkserver_preload(
    ["pytest", "lightgbm", "tests.cases", "lightning_gdyn.workflows.sweep", "lightning_gdyn.labelling.api"]
)
# Processes talk over the loopback interface only.
LOCAL = {
    "GLOO_SOCKET_IFNAME": next(name for _, name in socket.if_nameindex() if name.startswith("lo")),
    "MASTER_ADDR": "127.0.0.1",
    "OMP_NUM_THREADS": "1",
    "PYTHONPATH": str(ROOT),
}


class Python:
    """`python -m module arguments...`, started in the current folder with more `environment` variables."""

    def __init__(self, module, *arguments, **environment):
        self._streams = [tempfile.NamedTemporaryFile("r") for _ in ("out", "err")]  # noqa: SIM115
        paths = [each.name for each in self._streams]
        self.process = SERVER.Process(target=_run, args=(module, arguments, os.environ | LOCAL | environment, paths))
        self.process.start()

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def wait(self, seconds=400):
        """Its exit status, output and errors. If it has not ended in time, it is killed with its children."""
        try:
            self.process.join(seconds)
            status = self.process.exitcode
        finally:
            self.kill()
        return status, *(Path(each.name).read_text() for each in self._streams)

    def kill(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            for each in [*self.children(), self.process] if self.process.is_alive() else ():
                each.kill()


def finish(*processes):
    """The output and errors of the first, once all have ended well."""
    try:
        outcomes = [process.wait() for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert all(status == 0 for status, *_ in outcomes), "".join(out[-5000:] + err[-3000:] for _, out, err in outcomes)
    return outcomes[0][1:]


def torchrun(processes, *arguments):
    """The `gdyn` command under `torchrun`."""
    meeting = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    forking = ["--start-method", "fork", "--run-path", str(ROOT / "lightning_gdyn/__main__.py")]
    return Python("torch.distributed.run", "--nproc-per-node", str(processes), *meeting, *forking, *arguments)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def _run(module, arguments, environment, paths):
    os.environ.clear()
    os.environ.update(environment)
    torch.set_num_threads(1)
    for number, path in enumerate(paths, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), number)
    sys.argv[1:], sys.orig_argv = arguments, [sys.executable, "-m", module, *arguments]
    sys.path.insert(0, str(Path.cwd()))
    runpy.run_module(module, run_name="__main__", alter_sys=True)
