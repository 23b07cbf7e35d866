"""Reading tables, and `gdyn label` as a whole."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import platformdirs
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import Case, Timing, clock, gdyn
from lightning_gdyn.data import Tables
from lightning_gdyn.files import replacing

NODES, EDGES, CLASSES = 1_000_000, 10_000_000, 10
HOMOPHILY, LABELLED_SHARE = 0.4, 0.2
CHUNK = 1_000_000


def large_tables() -> tuple[Path, Path]:
    """A block model with text ids, in random order. Its 300 MB are written once, to the user's cache folder."""
    folder = platformdirs.user_cache_path("lightning-gdyn") / "benchmark"
    edges, nodes = folder / "edges.csv", folder / "nodes.csv"
    if nodes.exists():
        return edges, nodes
    rng, plain = np.random.default_rng(0), pyarrow.csv.WriteOptions(quoting_style="none")
    ids = pa.array([f"user_{number:08x}" for number in rng.choice(1 << 32, NODES, replace=False)])
    schema = pa.schema({"source": pa.string(), "target": pa.string()})
    with replacing(edges) as draft, pyarrow.csv.CSVWriter(draft, schema, write_options=plain) as writer:
        for _ in range(EDGES // CHUNK):
            source, target = rng.integers(NODES, size=(2, CHUNK))
            target += (source % CLASSES - target % CLASSES) * (rng.random(CHUNK) < HOMOPHILY)
            writer.write(pa.table([ids.take(source), ids.take(target)], schema=schema))
    labels = pa.array([f"group {node % CLASSES}" for node in range(NODES)], mask=rng.random(NODES) > LABELLED_SHARE)
    with replacing(nodes) as draft:
        pyarrow.csv.write_csv(pa.table({"id": ids, "label": labels}), draft, plain)
    return edges, nodes


def read_large(device: str) -> Timing:
    data = Tables(*large_tables())
    start = clock("cpu")
    _ = data.source
    return Timing(clock("cpu") - start)


def label_large(device: str) -> Timing:
    edges, nodes = large_tables()
    start = clock(device)
    gdyn(f"label --edges '{edges}' --nodes '{nodes}' --accelerator {device}")
    return Timing(clock(device) - start)


def label_lastfm(device: str) -> Timing:
    """In a process of its own, so that the imports count, with four labels in five hidden."""
    folder = Path(os.environ["GDYN_DATA"], "tables", "lastfm-asia").absolute()
    header, *rows = (folder / "lastfm_asia_target.csv").read_text().splitlines()
    rows = [row.split(",")[0] + "," if number % 5 else row for number, row in enumerate(rows)]
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "nodes.csv").write_text("\n".join([header, *rows]))
        arguments = ["--edges", folder / "lastfm_asia_edges.csv", "--nodes", "nodes.csv", "--accelerator", device]
        start = clock("cpu")
        command = [sys.executable, "-m", "lightning_gdyn", "label", *arguments]
        subprocess.run(command, cwd=scratch, check=True, capture_output=True)
        return Timing(clock("cpu") - start)


CASES = [
    Case("label-lastfm-with-imports", "command", label_lastfm, repeats=1),
    Case("read-tables-10m-edges", "read", read_large, repeats=1),
    Case("label-10m-edges", "command", label_large, repeats=1),
]
