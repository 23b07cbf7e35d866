"""Small tables, written to the test's folder."""

import unicodedata
from pathlib import Path

from lightning_gdyn.data import Tables

EDGES = "source,target,weight\n007,7,1.5\n7,NA,2\nNA,Zoë,0.25\nZoë,9223372036854775807,1200.5\n"
NODES = (
    "id,age,city,label\n007,31.5,Orléans,spam\n7,45,Lyon,ham\nNA,,Lyon,ham\nZoë,1234.5,Orléans,\n"
    "9223372036854775807,-3,,spam\n"
)
IDS = ["007", "7", "9223372036854775807", "NA", "Zoë"]


def tables(edges=EDGES, nodes=NODES, **options):
    for name, content in (("edges.csv", edges), ("nodes.csv", nodes)):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Tables("edges.csv", "nodes.csv", **options)


def content(data):
    source = data.source
    features = source.graph.host_features().tolist() if source.features else None
    ids = [unicodedata.normalize("NFC", name) for name in source.ids]
    return ids, source.labels.tolist(), source.columns, source.edges.incoming.toarray().tolist(), features


def rows(text, change):
    header, *body = text.splitlines(keepends=True)
    return "".join([header, *change(body)])


def path_of(labels, *columns, **options):
    """A path whose nodes have these labels and further columns."""
    edges = "".join(f"n{node:05},n{node + 1:05}\n" for node in range(len(labels) - 1))
    header = ",".join(["id", *(f"x{index}" for index in range(len(columns))), "label"])
    lines = [
        ",".join(map(str, [f"n{node:05}", *cells])) for node, cells in enumerate(zip(*columns, labels, strict=True))
    ]
    return tables(edges, "\n".join([header, *lines]), **options)


def csv(header, lines, delimiter=","):
    return "".join(delimiter.join(map(str, line)) + "\n" for line in ([header.split(",")] if header else []) + [*lines])


def dense(data):
    features = data.source.graph.host_features()
    return features.toarray() if hasattr(features, "toarray") else features
