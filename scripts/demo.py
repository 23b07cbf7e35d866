"""Label a generated pair of CSV files, and compare LP, RP and a blend on a generated graph. Nothing is downloaded."""

import logging
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

from lightning_gdyn import LP, RP, SBM, Blend, fit, label

FOLDER = Path("runs/demo")
CLUBS = {
    "chess": ["opening", "endgame", "puzzles"],
    "choir": ["tenor", "concerts", "hymns"],
    "rowing": ["river", "oars", "regatta"],
}


def write_tables(size: int = 300) -> tuple[Path, Path]:
    """People in three clubs, with their friendships and a line about each. One in five has a known club."""
    rng, graph = np.random.default_rng(0), nx.planted_partition_graph(len(CLUBS), size, 0.015, 0.004, seed=0)
    clubs, words = np.repeat(list(CLUBS), size), np.concatenate(list(CLUBS.values()))
    about = [" ".join([rng.choice(CLUBS[club]), *rng.choice(words, 3)]) for club in clubs]
    people = pd.DataFrame(
        {"id": list(graph), "about": about, "club": np.where(rng.random(len(clubs)) < 0.2, clubs, "")}
    )
    FOLDER.mkdir(parents=True, exist_ok=True)
    nx.to_pandas_edgelist(graph).to_csv(FOLDER / "friends.csv", index=False)
    people.to_csv(FOLDER / "people.csv", index=False)
    return FOLDER / "friends.csv", FOLDER / "people.csv"


logging.getLogger("lightning_gdyn").setLevel(logging.ERROR)

outputs = {"out": FOLDER / "predictions.csv", "report": FOLDER / "report.html"}
table = label(*write_tables(), label="club", default_root_dir=FOLDER, **outputs)
expected = table.attrs["expected"]
print(f"Labelled {FOLDER}/people.csv from {FOLDER}/friends.csv:\n")
print(table[table["status"] != "given"].iloc[::150, :3].to_string(index=False))
print(f"\nExpected accuracy: {expected['score']:.0%} ({expected['low']:.0%} to {expected['high']:.0%}).")
print(f"Every prediction is in {outputs['out']}, and the report in {outputs['report']}.\n")

print(f"{'homophily':>9}  {'model':<5}  {'validation':>10}  {'test':>6}")
for homophily in (0.8, 0.5):
    for model in (LP(), RP(), Blend()):
        metrics = fit(model, SBM(homophily, degree=8), default_root_dir=FOLDER, enable_progress_bar=False).metrics
        print(f"{homophily:>9}  {type(model).__name__:<5}  {metrics['val']:>10.1%}  {metrics['test']:>6.1%}")
print(f"\nSee the validation curves with: .venv/bin/tensorboard --logdir {FOLDER}")
