"""Reading tables, and `gdyn label` as a whole."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import platformdirs
import pyarrow as pa
import pyarrow.csv

from benchmarks import labelling_peers
from benchmarks.harness import Case, Timing, clock, gdyn, peak_bytes
from lightning_gdyn import label, load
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


def label_large(methods: str | None, device: str) -> Timing:
    """From the files to a file of predictions: by `gdyn label` with these `methods`, or with none by the peer."""
    edges, nodes = large_tables()
    with tempfile.TemporaryDirectory() as scratch:
        out, start = Path(scratch, "predictions.csv"), clock(device)
        if methods:
            gdyn(f"label --edges '{edges}' --nodes '{nodes}' --out '{out}' --methods {methods} --accelerator {device}")
        else:
            labelling_peers.diffusion(edges, nodes, out)
        seconds, peak = clock(device) - start, peak_bytes()
        found, table = pd.read_csv(out, usecols=["id", "prediction"], index_col="id"), pd.read_csv(nodes)
    right = found.loc[table["id"], "prediction"].to_numpy() == (table.index % CLASSES).map("group {}".format)
    return Timing(seconds, peak=peak, accuracy=right[table["label"].isna()].mean())


def label_lastfm(device: str) -> Timing:
    """In a process of its own, so that the imports count."""
    folder = Path(os.environ["GDYN_DATA"], "suite", "lastfm-country").absolute()
    arguments = ["--edges", folder / "edges.parquet", "--nodes", folder / "nodes.parquet", "--accelerator", device]
    with tempfile.TemporaryDirectory() as scratch:
        start = clock("cpu")
        command = [sys.executable, "-m", "lightning_gdyn", "label", *arguments]
        subprocess.run(command, cwd=scratch, check=True, capture_output=True)
        return Timing(clock("cpu") - start)


def block_frames(count: int, classes: int, labels: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A block model with four edges and a noisy number for each node, of which the first have labels."""
    rng, nodes = np.random.default_rng(0), np.arange(count)
    source, target = rng.integers(count, size=(2, 4 * count))
    target += (source % classes - target % classes) * (rng.random(len(source)) < 0.6)
    names = pd.Series(nodes[:labels] % classes).map("group {}".format)
    table = pd.DataFrame({"id": nodes, "size": nodes % classes + rng.normal(0, classes / 3, count)})
    return pd.DataFrame({"source": source, "target": target}), table.assign(label=names)


def label_many_classes(device: str) -> Timing:
    """10,000 nodes with 400 classes. What counts is the memory."""
    edges, nodes = block_frames(10_000, 400, 4000)
    start = clock(device)
    label(edges, nodes.drop(columns="size"), save=False, accelerator=device)
    return Timing(clock(device) - start)


def new_node(count: int, device: str) -> Timing:
    """The median of `predict_new` for one node with eight edges, once the model is loaded."""
    with tempfile.TemporaryDirectory() as scratch:
        table = label(*block_frames(count, 5, 2000), default_root_dir=scratch, accelerator=device)
        model, seconds = load(table.attrs["folder"]), []
        for number in range(50):
            node = pd.DataFrame({"id": ["new"], "size": [1.5]})
            edges = pd.DataFrame({"source": "new", "target": number + np.arange(0, count, count // 8)})
            start = clock("cpu")
            model.predict_new(node, edges)
            seconds.append(clock("cpu") - start)
    return Timing(float(np.median(seconds)))


CASES = [
    Case("label-lastfm-with-imports", "command", label_lastfm, repeats=1),
    Case("label-400-classes", "call", label_many_classes, repeats=1),
    Case("new-node-among-10k", "node", partial(new_node, 10_000), repeats=1),
    Case("new-node-among-1m", "node", partial(new_node, 1_000_000), repeats=1),
    Case("read-tables-10m-edges", "read", read_large, lambda _: labelling_peers.reading(*large_tables()), repeats=1),
    Case("label-10m-edges", "command", partial(label_large, "RP,LP,Trees"), repeats=1),
    Case("label-10m-edges-rp", "command", partial(label_large, "RP"), partial(label_large, None), repeats=1),
]
