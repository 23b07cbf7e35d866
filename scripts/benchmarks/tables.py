"""Reading tables with text, and one new row."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from benchmarks import labelling_peers
from benchmarks.harness import Case, Timing, clock
from benchmarks.labelling import large_tables
from lightning_gdyn.files import replacing
from lightning_gdyn.sources import Tables

WORDS_PER_TITLE, ZIPF_EXPONENT = 10, 1.2


def titles(count: int) -> pa.Array:
    """Words by Zipf's law, so that a million titles hold about a million distinct ones."""
    words = pa.array(np.random.default_rng(0).zipf(ZIPF_EXPONENT, count * WORDS_PER_TITLE)).cast(pa.string())
    starts = np.arange(0, len(words) + 1, WORDS_PER_TITLE)
    return pc.binary_join(pa.ListArray.from_arrays(starts, pc.binary_join_element_wise("Word", words, "")), " ")


def titled_tables() -> tuple[Path, Path]:
    edges, plain = large_tables()
    nodes = plain.with_name("titled_nodes.csv")
    if not nodes.exists():
        table = pyarrow.csv.read_csv(plain)
        with replacing(nodes) as draft:
            pyarrow.csv.write_csv(table.append_column("title", titles(len(table))), draft)
    return edges, nodes


def read_titled(device: str) -> Timing:
    data = Tables(*titled_tables())
    start = clock("cpu")
    data.source.graph.host_features()
    return Timing(clock("cpu") - start)


def encode_one_node(device: str, count: int = 1000, calls: int = 200) -> Timing:
    """A frame of one node with a title, a number, a category and a date, and a frame of its three edges."""
    rng = np.random.default_rng(0)
    nodes = pd.DataFrame(
        {
            "id": range(count),
            "title": titles(count).to_pylist(),
            "size": rng.normal(size=count),
            "city": rng.choice(["Lyon", "Nice", "Metz"], count),
            "joined": (np.datetime64("2024-01-01") + rng.integers(365, size=count)).astype(str),
            "label": rng.choice(["a", "b"], count),
        }
    )
    edges = pd.DataFrame(rng.integers(count, size=(5 * count, 2)), columns=["source", "target"])
    encoder, node, its_edges = Tables(edges, nodes).source.encoder, nodes[:1], edges[:3]
    start = clock("cpu")
    for _ in range(calls):
        encoder.read(node, its_edges)
    return Timing((clock("cpu") - start) / calls)


CASES = [
    Case("read-tables-1m-titles", "read", read_titled, lambda _: labelling_peers.reading(*titled_tables()), repeats=1),
    Case("encode-one-node", "call", encode_one_node),
]
