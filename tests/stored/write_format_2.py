"""How `format_2/` was written. It runs only under release 0.2.0, and its files must never be written again.

    cd tests/stored && PYTHONPATH=RELEASE python write_format_2.py

Limits are lowered so that small graphs get the members of large ones, and in most blends every member and kernel is
given some weight, so that a mistake in reading any of them shows.
"""

import json
import shutil
from contextlib import ExitStack, chdir
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import outputs
import pandas as pd
from outputs import KNOWN, RUN

from lightning_gdyn import GCN, LP, RP, Blend, Gaussian, Tables, Trees, cli, fit, label
from lightning_gdyn.estimators.blend import kernel_sum, plan, stacking, study
from lightning_gdyn.sources.tables import dataset

NODES = KNOWN + 8
WORDS = np.array(
    ["oak", "elm", "ash", "fir", "cod", "eel", "ray", "gar", "owl", "jay", "hen", "tit", "the", "and", "with", "from"]
)
SWEEP = (
    "sweep --model LP --data SBM --data.nodes 80 --data.classes 3 --data.dimensions 4 --data.train_fraction 0.6 "
    "--data.val_fraction 0.2 --sweep.grid.model [LP,RP,Blend] --out sweep"
)


def write_tables(kind, columns="size", edge_columns="", given=0.75, parquet=False):
    """Of the eight new nodes, the first three are linked to each other and the last has no edge."""
    rng, group = np.random.default_rng(0), np.arange(NODES) % 3
    ids = 100 + np.arange(NODES) if parquet else np.array([f"n{node:02}" for node in range(NODES)])
    source = np.repeat(np.arange(NODES - 1), 4)
    target = 3 * rng.integers(KNOWN // 3, size=len(source))
    target += np.where(rng.random(len(source)) < 0.7, group[source], rng.integers(3, size=len(source)))
    source, target = np.r_[source, KNOWN, KNOWN + 1, 4], np.r_[target, KNOWN + 1, KNOWN + 2, KNOWN + 3]
    edges = pd.DataFrame({"source": ids[source], "target": ids[target], "weight": rng.integers(1, 9, len(source))})
    edges["relation"] = rng.choice(["pays", "calls"], len(source))
    edges = edges[source != target].drop_duplicates(["source", "target"])[["source", "target", *edge_columns.split()]]

    def noisy(*shape):
        return (group.reshape(-1, *[1] * len(shape)) + rng.normal(size=(NODES, *shape))).round(3)

    quantity = group + rng.normal(0, 0.4, NODES)
    labels = {
        "binary": np.array(["ok", "ok", "fraud"])[group],
        "multiclass": np.array([10, 2, 7] if parquet else ["tree", "fish", "bird"])[group],
        "multilabel": np.array(["a|b", "b", "c"])[group],
        "quantity": (10 * quantity - 5).round(2),
        "skewed": np.exp(1.5 * quantity).round(2),
        "ranking": np.array([None, None, "fraud"])[group],
    }[kind]
    made = {
        "size": {"size": noisy(), "age": noisy()},
        "colour": {"colour": np.array(["red", "green", "blue"])[(group + (rng.random(NODES) < 0.3)) % 3]},
        "title": {"title": [" ".join([*rng.choice(WORDS[4 * at :][:4], 2), *rng.choice(WORDS, 4)]) for at in group]},
        "vector": {"vector": list(noisy(6))},
        "many": {f"x{number}": values for number, values in enumerate(noisy(18).T)},
    }
    nodes = pd.DataFrame({"id": ids} | {name: cells for each in columns.split() for name, cells in made[each].items()})
    is_given = (rng.random(NODES) < given) & (np.arange(NODES) != outputs.EXPLAINED)
    nodes["label"] = pd.Series(labels).convert_dtypes().where(is_given)
    Path("grown").mkdir()
    earlier = edges[edges[["source", "target"]].isin(ids[:KNOWN]).all(axis=1)]
    for name, table in {"edges": earlier, "nodes": nodes[:KNOWN], "grown/edges": edges, "grown/nodes": nodes}.items():
        table.to_parquet(f"{name}.parquet", index=False) if parquet else table.to_csv(f"{name}.csv", index=False)


def write_graph():
    """Counts of words whose meaning is not known, which no table gives."""
    rng, group = np.random.default_rng(0), np.arange(NODES) % 3
    counts = rng.poisson(0.05 + 0.2 * (np.arange(70) % 3 == group[:, None])).astype(np.int8)
    source = np.repeat(np.arange(NODES - 1), 3)
    target = 3 * rng.integers(KNOWN // 3, size=len(source)) + (group[source] + (rng.random(len(source)) < 0.3)) % 3
    place = np.arange(NODES)
    masks = {"train_mask": place < 48, "val_mask": (place >= 48) & (place < 60), "test_mask": place >= 60}
    np.savez_compressed("graph.npz", x=counts, y=group, edge_index=np.stack([source, target]), **masks)


def every_member(*arguments, fitted=stacking._fitted):
    weights, bias = fitted(*arguments)
    return 0.7 * weights + 0.3 * weights.sum() / max(len(weights), 1), bias


def every_kernel(*arguments, weighted=kernel_sum.weighted_terms):
    terms, noise = weighted(*arguments)
    return [
        replace(term, weight=term.weight * (1 + 0.03 / term.share), share=term.share + 0.03) for term in terms
    ], noise


FEW_TREES = (plan, "TREE_SIZES", ((1 << 16, 2, 40),))
NARROW = [(study, "DIRECTION_VALUES", 1)]
EVERY = [(stacking, "_fitted", every_member), (kernel_sum, "weighted_terms", every_kernel)]
LARGE = [(plan, "EXACT_LABELS", 8), (plan, "LANDMARKS", (32, 16)), (plan, "OWN_LANDMARKS", 16)]
LARGE += [(plan, "LABEL_LANDMARKS", 16), *NARROW, *EVERY]
RICH, TYPED = {"text": "title"}, {"directed": True, "edge_type": "relation"}

# The arguments of `write_tables`, those of `label`, and the limits.
LABELLINGS = {
    "binary": (("binary", "size colour title", "weight relation"), RICH | TYPED | {"recall": 0.8}, EVERY),
    "multiclass": (("multiclass", "size colour title", "weight relation"), RICH | TYPED, LARGE),
    "multilabel": (("multilabel", "size colour"), {}, NARROW),
    "quantity": (("quantity", "size", "weight"), {"directed": True}, LARGE),
    "skewed": (("skewed", "size colour"), {}, []),
    "ranking": (("ranking", "size", "weight", 0.95), {}, NARROW),
    "network": (("multiclass",), {"methods": "LP,GCN"}, NARROW + EVERY),
    "few_labels": (("multiclass", "size colour", "", 0.15), {}, NARROW),
    "wide": (("multiclass", "vector many", "", 0.75, True), {}, NARROW + EVERY),
}
# The arguments of `write_tables`, those of `Tables`, the model, and the limits.
FITS = {
    "blend": (("multiclass", "size colour", "weight"), {"directed": True}, Blend, NARROW),
    "blend_members": (("binary",), {}, lambda: Blend(members=[RP(Gaussian(hops=1), steps=8), LP(), Trees()]), EVERY),
    "blend_words": (None, {}, Blend, NARROW + EVERY),
    "trees": (("binary", "size colour", "weight"), {}, Trees, NARROW),
    "rp": (("multiclass", "size", "weight"), {}, lambda: RP(steps=6), []),
    "rp_start": (("quantity",), {}, lambda: RP(Gaussian(hops=1), steps=6, start=LP(steps=3)), []),
    "rp_start_trees": (("binary",), {}, lambda: RP(steps=6, start=Trees()), NARROW),
    "lp": (("multilabel", "size", "weight"), {}, lambda: LP(steps=6), []),
    "gcn": (("multiclass", "size colour", "weight"), {}, lambda: GCN(hidden=8), []),
    "gcn_quantity": (("quantity",), {}, lambda: GCN(hidden=8), []),
}


def write_labelling(tables, options):
    write_tables(*tables)
    shutil.move(label(**outputs.files(), **options).attrs["folder"], RUN)
    updated = label(**outputs.files("grown"), update=RUN, save=False)
    return outputs.of_labelling() | {"updated": outputs.plain(updated, ("expected", "update"))}


def write_fit(tables, options, make_model):
    write_tables(*tables) if tables else write_graph()
    split = {"train_fraction": 0.6, "val_fraction": 0.2}
    data, model = Tables(**outputs.files(), **options, **split) if tables else outputs.pyg_graph(KNOWN), make_model()
    is_network = isinstance(model, GCN)
    shutil.move(fit(model, data, **{"max_epochs": 6} if is_network else {}).folder, RUN)
    found = outputs.of_fit(explains=not is_network)
    if isinstance(model, Blend | Trees):
        Path(RUN, "checkpoints/last.ckpt").unlink(missing_ok=True)
        return found
    shutil.copyfile(f"{RUN}/checkpoints/last.ckpt", "last.ckpt")
    assert not cli.main(
        f"fit --ckpt_path last.ckpt --{'trainer.max_epochs' if is_network else 'model.steps'} 12".split()
    )
    Path("last.ckpt").unlink()
    return found | {"resumed": json.loads(next(Path("runs").glob("*/metrics.json")).read_text())}


def write_sweep():
    assert not cli.main(SWEEP.split())
    return {"command": SWEEP}


def write(name, writer, arguments, limits):
    (folder := Path("format_2", name)).mkdir(parents=True)
    relative = (dataset, "_absolute", lambda table: Path(table) if isinstance(table, str) else table)
    with chdir(folder), ExitStack() as stack:
        for limit in [*limits, relative, FEW_TREES]:
            stack.enter_context(patch.object(*limit))
        Path("expected.json").write_text(json.dumps(writer(*arguments)) + "\n")
        shutil.rmtree("runs", ignore_errors=True)
        for path in [*Path().rglob("events.out.*"), *Path().rglob("hparams.yaml")]:
            path.unlink()


if __name__ == "__main__":
    for name, (*arguments, limits) in LABELLINGS.items():
        write(f"label_{name}", write_labelling, arguments, limits)
    for name, (*arguments, limits) in FITS.items():
        write(f"fit_{name}", write_fit, arguments, limits)
    write("sweep", write_sweep, (), NARROW)
