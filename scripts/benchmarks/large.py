"""`gdyn label` on large generated graphs, from files to a file: in scripts/, `python -m benchmarks.large [KIND ...]`.

blocks   Ten classes and ten edges a node, of which 40% stay within a class. 16 columns each tell a little.
hubs     The same, with degrees that follow a power law.
columns  The edges are random, and the class is a function of three of the columns.
text     Blocks with a title of eight words in the place of the columns.

A fifth of the nodes are labelled. Each run is a process of its own, so its imports count. The files are written once,
to the user's cache folder.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import platformdirs

from lightning_gdyn.files import replacing

KINDS = ("blocks", "hubs", "columns", "text")
CLASSES, EDGES_PER_NODE, HOMOPHILY, LABELLED_SHARE, COLUMNS, WORDS = 10, 10, 0.4, 0.2, 16, 20_000


def generated(kind: str, size: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The edges, and the nodes with their `truth`."""
    rng, truth = np.random.default_rng(0), np.arange(size) % CLASSES
    source, target = rng.integers(size, size=(2, EDGES_PER_NODE * size))
    if kind == "hubs":
        target = (size * rng.random(len(source)) ** 3).astype(int)
    source += (target % CLASSES - source % CLASSES) * (rng.random(len(source)) < HOMOPHILY * (kind != "columns"))
    x = rng.standard_normal((size, COLUMNS), np.float32)
    if kind == "columns":
        hidden = x[:, 0] * x[:, 1] + x[:, 2] + rng.normal(0, 0.1, size)
        truth = hidden.argsort().argsort() * CLASSES // size
    else:
        x += np.eye(CLASSES, COLUMNS, dtype=np.float32)[truth]
    nodes = pd.DataFrame(x).add_prefix("x")
    if kind == "text":
        words = (WORDS * rng.random((size, 8)) ** 3).astype(int)
        words += (truth[:, None] - words % CLASSES) * (rng.random(words.shape) < 0.2)
        names = np.array([f"w{number}" for number in range(WORDS)], object)
        nodes = pd.DataFrame({"title": [*map(" ".join, names[words])]})
    ids, truth = rng.permutation(size), np.array([f"group {each}" for each in range(CLASSES)], object)[truth]
    nodes = nodes.assign(id=ids, label=np.where(rng.random(size) < LABELLED_SHARE, truth, None), truth=truth)
    return pd.DataFrame({"source": ids[source], "target": ids[target]}), nodes


def written(kind: str, size: int) -> Path:
    folder = platformdirs.user_cache_path("lightning-gdyn") / "benchmark" / f"{kind}-{size}"
    if not (folder / "hidden.parquet").exists():
        edges, nodes = generated(kind, size)
        hidden = nodes.loc[nodes["label"].isna(), ["id", "truth"]]
        for name, table in {"edges": edges, "nodes": nodes.drop(columns="truth"), "hidden": hidden}.items():
            with replacing(folder / f"{name}.parquet") as draft:
                table.to_parquet(draft)
    return folder


def measured(folder: Path, options: str, code: Path | None) -> str:
    files = ["--edges", folder / "edges.parquet", "--nodes", folder / "nodes.parquet", "--out", "out.parquet"]
    command = [sys.executable, "-m", "lightning_gdyn", "label", *files, *shlex.split(options)]
    environment, start = os.environ | ({"PYTHONPATH": str(code.absolute())} if code else {}), time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        process = subprocess.Popen(
            command, cwd=scratch, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        usage, seconds = os.wait4(process.pid, 0)[2], time.perf_counter() - start
        found = pd.read_parquet(Path(scratch, "out.parquet"), columns=["id", "prediction"])
    found = found.astype({"id": int}).merge(pd.read_parquet(folder / "hidden.parquet"))
    accuracy, work = 100 * np.mean(found["prediction"] == found["truth"]), usage.ru_utime + usage.ru_stime
    return f"{accuracy:.1f} | {seconds:.1f} | {work:.1f} | {usage.ru_maxrss / 1e6:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kinds", nargs="*", choices=KINDS, help="by default all")
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--options", default="", help="for gdyn label, as in --options='--budget 8'")
    parser.add_argument("--code", type=Path, help="run the checkout in this folder, such as an earlier release")
    args = parser.parse_args()
    print("| Graph | Accuracy | Seconds | CPU seconds | Peak GB |\n|---|--:|--:|--:|--:|")
    for kind in args.kinds or KINDS:
        print(f"| {kind} | {measured(written(kind, args.nodes), args.options, args.code)} |", flush=True)


if __name__ == "__main__":
    main()
