"""Small tables for the tests of labelling."""

import numpy as np
import pandas as pd

NAMES = np.array(["=1+1", "<b>é</b>", "-1"], object)
FILES = "--edges edges.csv --nodes nodes.csv"


def blocks(count=300, classes=3, given=0.4, homophily=0.8, names=NAMES):
    """The edges, the nodes with some labels, and every node's class."""
    rng = np.random.default_rng(0)
    source, target = rng.integers(count, size=(2, 4 * count))
    target += (source % classes - target % classes) * (rng.random(len(source)) < homophily)
    ids, truth = np.array([f"{node:04}" for node in range(count)], object), np.arange(count) % classes
    nodes = pd.DataFrame({"id": ids, "label": np.where(rng.random(count) < given, names[truth], None)})
    return pd.DataFrame({"source": ids[source], "target": ids[target]}), nodes, truth


def of_kind(kind, count=180):
    """Weighted edges, and nodes with a number, a category and labels of one kind of task."""
    names = {"multiclass": "a b c", "binary": "ok ok fraud", "multilabel": "a|b b c", "regression": "a b c"}[kind]
    edges, nodes, truth = blocks(count, given=0.5, homophily=0.6, names=np.array(names.split(), object))
    rng = np.random.default_rng(1)
    if kind == "regression":
        nodes["label"] = np.where(nodes["label"].notna(), (truth + rng.normal(0, 0.3, count)).round(3), np.nan)
    nodes = nodes.assign(size=(truth + rng.normal(size=count)).round(3), colour=rng.choice(["red", "blue"], count))
    return edges.assign(weight=rng.integers(1, 9, len(edges))), nodes


def rare_class(count=1200):
    """One node in twenty is a fraud, and frauds tend to link to each other."""
    edges, nodes, truth = blocks(count, 20, 0.5, 0.3, np.array(["fraud", *["ok"] * 19], object))
    return edges, nodes, truth == 0


def without(edges, nodes, ids):
    """The tables less some nodes, and those nodes' own edges and rows."""
    touching, is_new = edges["source"].isin(ids) | edges["target"].isin(ids), nodes["id"].isin(ids)
    return (edges[~touching], nodes[~is_new]), (edges[touching], nodes[is_new])


def save(edges, nodes, suffix=""):
    edges.to_csv(f"edges{suffix}.csv", index=False)
    nodes.to_csv(f"nodes{suffix}.csv", index=False)
