"""Two processes against one, on arxiv. On a CPU each has one thread. Run as a module, it is one such command."""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import Case, Timing
from benchmarks.networks import GRAPHS
from benchmarks.propagation import ARXIV
from lightning_gdyn import cli

RP = f"--model RP --model.kernel.hops 7 --model.step_size 0.5 --model.steps 60 --model.solver Stepwise {ARXIV}"
GCN = f"--model GCN --model.hidden 256 --model.layers 3 --trainer.max_epochs 8 {GRAPHS['arxiv'][0]}"


def on_processes(arguments: str, units: int, processes: int, device: str) -> Timing:
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, "-m", __name__, "fit", *arguments.split(), f"--trainer.devices={processes}"]
    with tempfile.TemporaryDirectory() as scratch:
        command.append(f"--trainer.accelerator={device}")
        done = subprocess.run(command, env=environment, cwd=scratch, capture_output=True, text=True, check=True)
        peak = max(float(path.read_text()) for path in Path(scratch).glob("peak-*"))
    metrics = json.loads(done.stdout.splitlines()[-1])
    return Timing(metrics["seconds"] / units, metrics["val"], peak)


def case(name: str, unit: str, arguments: str, units: int, split: str, tolerance: float) -> Case:
    strategy = f"--trainer.strategy GraphStrategy --trainer.strategy.split {split}"
    return Case(
        f"two-processes-{name}-by-{split}",
        unit,
        lambda device: on_processes(f"{arguments} {strategy}", units, 2, device),
        lambda device: on_processes(arguments, units, 1, device),
        tolerance,
        repeats=1,
    )


CASES = [
    case("rp", "step", RP, 60, "columns", 1e-4),
    case("rp", "step", RP, 60, "rows", 1e-4),
    case("gcn", "epoch", GCN, 8, "rows", 0.05),  # Dropout draws differ.
]

if __name__ == "__main__":
    imported = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    status = cli.main()
    Path(f"peak-{os.getpid()}").write_text(str(1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - imported)))
    sys.exit(status)
