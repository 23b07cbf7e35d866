"""Count how often the host waits for a simulated GPU, and fail if a count is over its limit.

The labelling reads suite/cora-topic under $GDYN_DATA. `--lines` also names the lines of source that wait most.
"""

import argparse
import logging
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from lightning_gdyn import GCN, LP, RP, SBM, Stepwise, fit, label
from tests import simulated_gpu


def waits(job: Callable[[], object]) -> Counter:
    simulated_gpu.waits.clear()
    job()
    assert simulated_gpu.waits, "The simulated GPU was not used."
    return simulated_gpu.waits.copy()


def per_step(run: Callable[[int], object], few: int, many: int) -> dict[str, float]:
    """What a longer fit adds, so that setting up does not count."""
    more = waits(lambda: run(many)) - waits(lambda: run(few))
    return {line: count / (many - few) for line, count in more.items()}


def fitted(model: object, data: SBM, **options: int) -> None:
    fit(model, data, save=False, test=False, enable_progress_bar=False, **options)


def labelling() -> Counter:
    folder = Path(os.environ["GDYN_DATA"], "suite/cora-topic")
    with tempfile.TemporaryDirectory() as scratch:
        return waits(lambda: label(folder / "edges.parquet", folder / "nodes.parquet", default_root_dir=scratch))


def network(epochs: int) -> None:
    fitted(GCN(), SBM(nodes=300), max_epochs=epochs)


def propagation(model: Callable[..., object], steps: int) -> None:
    """On a graph so large that tiles sized for a CPU would hold only a few steps."""
    fitted(model(steps=steps, keep="last"), SBM(nodes=8000, classes=128, degree=2, train_fraction=0.2))


# Each with its limit.
COUNTS = {
    "a labelling of Cora": (labelling, 500),
    "an epoch of GCN": (partial(per_step, network, 2, 12), 2),
    "a step of LP": (partial(per_step, partial(propagation, LP), 2, 130), 0.2),
    "a step of RP": (partial(per_step, partial(propagation, partial(RP, solver=Stepwise())), 2, 130), 0.2),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=0, help="how many lines of source to name for each count")
    lines, over = parser.parse_args().lines, []
    logging.getLogger("lightning_gdyn").setLevel(logging.ERROR)
    simulated_gpu.install()
    print("| The host waits in | Times | Limit |\n|---|--:|--:|")
    for name, (count, limit) in COUNTS.items():
        found = Counter(count())
        total = round(found.total(), 3)
        print(f"| {name} | {total:g} | {limit} |", flush=True)
        for line, times in found.most_common(lines):
            print(f"| {line} | {times:g} | |")
        over += [name] * (total > limit)
    sys.exit(f"Outside the limit: {', '.join(over)}." if over else 0)


if __name__ == "__main__":
    main()
