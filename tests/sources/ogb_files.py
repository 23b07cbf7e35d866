"""Small made-up data sets in OGB's layout."""

from pathlib import Path

import numpy as np

NODES = 30
SPLITS = {"arxiv": "time", "proteins": "species", "products": "sales_ranking"}


def write_ogb(folder, name):
    """Write the files of ogbn-`name`, and give their tables by path."""
    rng = np.random.default_rng(0)
    edges = np.unique(np.sort(rng.integers(NODES - 1, size=(80, 2))), axis=0)  # The last node has none.
    edges = edges[edges[:, 0] != edges[:, 1]]
    tables = {"raw/edge": edges, "raw/num-node-list": [NODES], "raw/num-edge-list": [len(edges)]}
    if name == "proteins":
        tables["raw/edge-feat"] = rng.random((len(edges), 8))
        tables["raw/node-label"] = rng.integers(2, size=(NODES, 112))
    else:
        tables["raw/node-feat"] = rng.random((NODES, 5))
        tables["raw/node-label"] = np.where(np.arange(NODES) == 4, np.nan, np.arange(NODES) % 3)
    for part, nodes in zip(("train", "valid", "test"), rng.permutation(NODES).reshape(3, -1), strict=True):
        tables[f"split/{SPLITS[name]}/{part}"] = nodes
    for stem, table in tables.items():
        path = Path(folder, f"{stem}.csv.gz")
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, table, "%.9g", ",")
    return tables
