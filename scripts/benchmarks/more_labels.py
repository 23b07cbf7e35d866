"""Whether more labels ever do worse: in scripts/, `python -m benchmarks.more_labels PART`.

labels   From 1 label a class to 1,000, on some of the suite's tasks. Each draw adds labels to the last.
classes  A generated task with 2 or 32 classes gains ever more rare ones, each with one label, up to 500.
"""

import argparse
import logging
import os
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.suite import Task

TASKS = ("airports-usa", "chameleon-directed", "cora-topic", "lastfm-country", "twitch-de-mature")
PER_CLASS = (1, 2, 3, 5, 10, 20, 50, 200, 1000)
CLASSES = (2, 3, 16, 32, 33, 64, 128, 500)


def by_labels(name: str, rng: np.random.Generator) -> dict[int, float]:
    """Every size is scored on the same two fifths of the nodes."""
    task = Task.read(Path(os.environ["GDYN_DATA"], "suite", name))
    pool = rng.permutation(task.known)[: 3 * len(task.known) // 5]
    places = task.nodes.iloc[pool].groupby("label").cumcount().to_numpy()
    counts = [count for count, last in zip(PER_CLASS, (0, *PER_CLASS), strict=False) if last <= places.max()]
    return {count: task.hidden_score(task.scores_in(task.labelled(pool[places < count])), pool) for count in counts}


def by_classes(common: int, rng: np.random.Generator) -> dict[int, float]:
    """The common classes are cells of a grid in two of six columns, which suits trees. They have 1,000 labels."""
    x, rare = rng.random((3500, 6)), np.arange(1000, 1500)
    across = min(8, common)
    truth = np.char.add(
        "c", ((x[:, 0] * across).astype(int) + across * (x[:, 1] * common / across).astype(int)).astype(str)
    )
    edges = pd.DataFrame(rng.integers(len(x), size=(2 * len(x), 2)), columns=["source", "target"])
    nodes = pd.DataFrame(x).add_prefix("x").assign(id=range(len(x)), label=truth)
    nodes.loc[rare, "label"] = [f"rare {node}" for node in rare]
    task = Task("multiclass", False, edges, nodes, rare)
    tables = {count: task.labelled(np.arange(1000 + count - common)) for count in CLASSES if count >= common}
    return {count: 100 * np.mean((table["prediction"] == truth)[1500:]) for count, table in tables.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["labels", "classes"])
    parser.add_argument("--draws", type=int, default=3)
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    curve, cases = (by_labels, TASKS) if args.part == "labels" else (by_classes, (2, 32))
    for case in cases:
        scores = pd.DataFrame([curve(case, np.random.default_rng(draw)) for draw in range(args.draws)]).mean()
        print(f"{case}: {scores.round(1).to_dict()}; the worst step is {scores.diff().min():+.1f}", flush=True)


if __name__ == "__main__":
    main()
