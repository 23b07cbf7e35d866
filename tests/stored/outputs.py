"""What the public calls give for the stored run in the current folder, as plain data.

The folder holds the `run`, the tables that it was fitted on, and the same with more nodes under `grown/`.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
import yaml
from torch_geometric.data import Data

from lightning_gdyn import Tables, evaluate, explain, load
from lightning_gdyn.workflows.explain import contradicted

RUN, CHECKPOINT = "run", "run/checkpoints/best.ckpt"
KNOWN, EXPLAINED = 72, 5


def files(folder="."):
    return {name: str(next(Path(folder).glob(f"{name}.*"))) for name in ("edges", "nodes")}


def read(path):
    return pd.read_parquet(path) if path.endswith(".parquet") else pd.read_csv(path)


def pyg_graph(count):
    """The first `count` nodes of the graph in `graph.npz`."""
    arrays = {name: torch.from_numpy(array) for name, array in np.load("graph.npz").items()}
    return Data(**arrays | {"x": arrays["x"].float()}).subgraph(torch.arange(count))


def grown_tables():
    settings = yaml.safe_load(Path(RUN, "config.yaml").read_text())["data"]["init_args"]
    options = ("directed", "edge_type", "text", "train_fraction", "val_fraction")
    return Tables(**files("grown"), **{name: settings[name] for name in options})


def plain(table, attrs=()):
    columns = {
        name: [None if pd.isna(cell) else cell for cell in cells] for name, cells in table.to_dict("list").items()
    }
    return columns | {name: table.attrs[name] for name in attrs if name in table.attrs}


def explanation(run, node):
    """In the order of the ids, since rounding decides that of equal terms."""
    table = explain(run, node)
    terms = dict(zip(map(str, table["id"]), table["contribution"], strict=True))
    return {"terms": terms} | table.attrs


def of_labelling():
    model, (edges, nodes) = load(RUN), map(read, files("grown").values())
    new = nodes["id"][KNOWN:]
    links = edges[edges["source"].isin(new) | edges["target"].isin(new)]
    return {
        "table": plain(model.table(), ("expected", "weights", "positive", "threshold")),
        "evaluated": plain(evaluate(RUN).table()),
        "val": evaluate(RUN).metrics["val"],
        "new": plain(model.predict_new(nodes[KNOWN:], links)),
        "grown": plain(evaluate(RUN, grown_tables(), stage="predict").table()),
        "explained": explanation(RUN, nodes["id"][EXPLAINED]),
        "contradicted": plain(contradicted(RUN)),
    }


def of_fit(explains):
    has_tables = not Path("graph.npz").exists()
    result = evaluate(RUN, None if has_tables else pyg_graph(KNOWN))
    grown = evaluate(RUN, grown_tables() if has_tables else pyg_graph(KNOWN + 8), stage="predict")
    outputs = {name: result.metrics[name] for name in ("metric", "val", "test", "best_step")}
    outputs |= {"table": plain(result.table()), "scores": result.scores.tolist(), "grown": grown.scores.tolist()}
    if explains:
        outputs["explained"] = explanation(RUN if has_tables else result, result.table()["id"][EXPLAINED])
    return outputs
