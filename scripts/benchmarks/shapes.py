"""Generated graphs of the shape of ogbn-products and ogbn-proteins, in OGB's raw layout."""

import gzip
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import platformdirs
import pyarrow as pa
from pyarrow import csv

from lightning_gdyn import Edges, GraphData, Source

ROOT = platformdirs.user_cache_path("lightning-gdyn-benchmark")
CHUNK = 1 << 22
# Nodes, edges, communities, the split's name, and where training and validation end.
SHAPES = {
    "products": (2_449_029, 61_859_140, 47, "sales_ranking", (0.0803, 0.0963)),
    "proteins": (132_534, 39_561_252, 16, "species", (0.6536, 0.8138)),
}


def generated(name: str, scale: float = 1.0) -> str:
    """The `--data` arguments of a graph with `scale` times the nodes and edges. Its files are written once."""
    nodes, edges, communities, split, ends = SHAPES[name]
    nodes, edges, root = round(scale * nodes), round(scale * edges), ROOT / f"{name}-{scale}"
    folder, rng = root / f"ogbn_{name}", np.random.default_rng(0)
    if not (folder / "raw/num-edge-list.csv.gz").exists():
        community = rng.integers(communities, size=nodes)
        chances = rng.beta(0.5, 2, (communities, 112))
        labels = community if name == "products" else (rng.random((nodes, 112)) < chances[community]).astype(np.int8)
        parts = np.split(np.arange(nodes), [round(end * nodes) for end in ends])
        for part, members in zip(("train", "valid", "test"), parts, strict=True):
            _write(folder / f"split/{split}/{part}", [members])
        _write(folder / "raw/node-label", [labels])
        _write(folder / "raw/edge", _edges(community, edges, rng))
        _write(folder / "raw/num-node-list", [np.array([nodes])])
        _write(folder / "raw/num-edge-list", [np.array([edges])])
    return f"--data OGB --data.name ogbn-{name} --data.root {root}"


class Shaped(GraphData):
    """A graph with the size and skewed degrees of a benchmark, made in memory, with 128 features of noise."""

    def __init__(self, nodes: int, edges: int, classes: int, **kwargs) -> None:
        super().__init__(**kwargs)
        self.sizes = nodes, edges, classes

    def read(self) -> Source:
        (nodes, edges, classes), rng = self.sizes, np.random.default_rng(0)
        community = rng.integers(classes, size=nodes)
        pairs = np.concatenate(list(_edges(community, edges, rng))).T
        return Source(Edges.from_pairs(pairs, nodes), community, lambda: rng.standard_normal((nodes, 128), np.float32))


def _edges(community: np.ndarray, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Log-normal degrees, and six edges in ten inside a community. Numbers say nothing of who is near whom."""
    members = np.argsort(community, kind="stable").astype(np.int32)
    tickets = np.repeat(members, np.ceil(rng.lognormal(1, 1.1, len(members))).astype(int))
    bounds = np.searchsorted(community[tickets], np.arange(community.max() + 2))
    for start in range(0, count, CHUNK):
        source = tickets[rng.integers(len(tickets), size=min(CHUNK, count - start))]
        own, inside = community[source], rng.random(len(source)) < 0.6
        low, high = np.where(inside, bounds[own], 0), np.where(inside, bounds[own + 1], len(tickets))
        yield np.stack([source, tickets[rng.integers(low, high)]], 1)


def _write(stem: Path, chunks: Iterable[np.ndarray]) -> None:
    stem.parent.mkdir(parents=True, exist_ok=True)
    with gzip.open(f"{stem}.csv.gz", "wb", compresslevel=1) as file:
        for chunk in chunks:
            columns = chunk.reshape(len(chunk), -1).T
            table = pa.table({str(index): column for index, column in enumerate(columns)})
            csv.write_csv(table, file, csv.WriteOptions(include_header=False, batch_size=1 << 16))
