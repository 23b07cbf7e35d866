"""The paper's 70-point grid on ogbn-arxiv, against algorithm 1 as a plain loop."""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.harness import Case, Timing, clock, gdyn
from benchmarks.propagation import ARXIV, plain_rp

CONFIG = Path(__file__).parents[2] / "configs/paper/rp_arxiv_grid.yaml"
HOPS, STEP_SIZES, STEPS = range(1, 11), 7, 100
# Both sides must give the same score at this point, which the peer runs in full.
CHECKED_HOPS, CHECKED_STEP_SIZE = 2, 0.5
SAMPLED_STEPS = 3


def ours(device: str) -> Timing:
    """The whole command but its imports: parsing, loading, the grid, the winner's test and the files."""
    with tempfile.TemporaryDirectory() as out:
        start = clock(device)
        gdyn(f"sweep --config {CONFIG} --out {out} --trainer.accelerator {device}")
        seconds, points = clock(device) - start, pd.read_csv(Path(out, "points.csv"))
    scores = points.set_index(["model.kernel.hops", "model.step_size"]).val
    return Timing(seconds, scores[CHECKED_HOPS, CHECKED_STEP_SIZE])


def peer(device: str) -> Timing:
    """A step costs the same at every step size, so a few are timed for each number of hops."""
    steps = {
        hops: plain_rp(ARXIV, hops, CHECKED_STEP_SIZE, STEPS, device, None if hops == CHECKED_HOPS else SAMPLED_STEPS)
        for hops in HOPS
    }
    return Timing(STEP_SIZES * STEPS * sum(step.seconds for step in steps.values()), steps[CHECKED_HOPS].result)


CASES = [Case("sweep-arxiv-70-points", "sweep", ours, peer, repeats=1)]
