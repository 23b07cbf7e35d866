"""The last three rows of table 1: RP's time and memory against GCN's."""

import json
import logging
import threading
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch

from lightning_gdyn.errors import require
from lightning_gdyn.models import RP
from lightning_gdyn.papers.cells import Cell
from lightning_gdyn.propagation import Stepwise
from lightning_gdyn.runs import fit
from lightning_gdyn.runtime.isolation import isolated
from lightning_gdyn.runtime.output import write_text
from lightning_gdyn.runtime.quiet import logging_from
from lightning_gdyn.workflows.sweep.cli import SweepCommand

TIMED_STEPS = {"RP": 20, "GCN": 4}
# ogbn-arxiv's width, for a copy of a graph without its features. Their values change neither time nor memory.
STAND_IN_FEATURES = 128
SAMPLE_SECONDS = 0.005


def measure_costs(cell: Cell, rows: dict[str, Cell], extra: list[str], out: Path) -> None:
    """Time each of RP and GCN in a fresh process, unless that has been done, and write the ratios."""
    from joblib.externals.loky import ProcessPoolExecutor

    timings = cell.metrics(out).get("timings", {})
    for method in [method for method in TIMED_STEPS if method not in timings]:
        with ProcessPoolExecutor(1) as pool:
            timings[method] = pool.submit(step_cost, rows[method].arguments(extra), TIMED_STEPS[method]).result()
    rp, gcn = timings["RP"], timings["GCN"]
    require(gcn["bytes"] > 0, "the graph is too small for its memory to be measured.")
    metrics = {"speed-up per step": gcn["seconds"] / rp["seconds"], "memory": rp["bytes"] / gcn["bytes"]}
    rp_steps, gcn_steps = (rows[method].metrics(out).get("best_step") for method in TIMED_STEPS)
    if rp_steps and gcn_steps:
        metrics["time to accuracy"] = rp_steps * rp["seconds"] / (gcn_steps * gcn["seconds"])
    note = "GCN was timed on generated features" if gcn["generated"] else ""
    write_text(cell.folder(out) / "metrics.json", json.dumps(metrics | {"note": note, "timings": timings}))


@isolated()
@logging_from(logging.ERROR)
def step_cost(arguments: list[str], steps: int) -> dict[str, Any]:
    """The seconds of one step with its validation, and the peak bytes that loading and fitting add."""
    point = SweepCommand(arguments).points[0]
    model = point.model
    options: dict[str, Any] = point.trainer | {"devices": 1, "enable_progress_bar": False, "max_epochs": steps}
    if isinstance(model, RP):  # The other solvers take no steps to time.
        model = model.with_settings(solver=Stepwise(), steps=steps)
    with _PeakMemory() as memory:
        data = point.data.problem
        generated = not data.graph.has_features
        if generated:
            shape, rng = (data.source.edges.num_nodes, STAND_IN_FEATURES), np.random.default_rng(0)
            data = data.with_graph(data.graph.with_features(rng.standard_normal(shape, np.float32)))
        # The first fit builds the adjacency and whatever else is kept.
        for _ in range(2):
            fitted = fit(model.with_settings(), data, save=False, test=False, **options).model
    used = torch.cuda.max_memory_allocated() or memory.added
    return {"seconds": fitted.seconds / fitted.progress.step, "bytes": used, "generated": generated}


class _PeakMemory(threading.Thread):
    """Samples how much resident memory a block adds. The system's own peak would include the parent process's."""

    def __enter__(self) -> _PeakMemory:
        self.process, self.done = psutil.Process(), threading.Event()
        self.before, self.added = self.process.memory_info().rss, 0
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.done.set()
        self.join()

    def run(self) -> None:
        while not self.done.wait(SAMPLE_SECONDS):
            self.added = max(self.added, self.process.memory_info().rss - self.before)
