"""`gdyn label` beside three peers on sixteen real tasks: in scripts/, `python -m benchmarks.suite [TASK ...]`.

The tasks are the folders under $GDYN_DATA/suite. Scores are on the hidden labels, and times are CPU seconds without
imports. A lead is over the best peer, each at the higher of its score here and the one in the suite's README.
"""

import argparse
import json
import logging
import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from benchmarks.suite_peers import PEERS, Graph, score
from lightning_gdyn import label


def published(suite: Path, task: str) -> list[float]:
    """The README's scores of the three peers on the labels as they are given."""
    row = re.search(rf"^\| `{task}` .*", (suite / "README.md").read_text(encoding="utf-8"), re.MULTILINE)
    return [float(cell.strip(" *")) for cell in row[0].split("|")[5:8]] if row else []


def timed(work: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[Any, float]:
    start = time.process_time()
    return work(*args, **kwargs), time.process_time() - start


@dataclass
class Task:
    """A task's tables, with every label that is known in `nodes`, and the rows of those that it `gives`."""

    kind: str
    directed: bool
    edges: pd.DataFrame
    nodes: pd.DataFrame
    gives: np.ndarray

    @classmethod
    def read(cls, folder: Path) -> Self:
        task = json.loads((folder / "task.json").read_text(encoding="utf-8"))
        edges, nodes, hidden = (pd.read_parquet(folder / f"{name}.parquet") for name in ("edges", "nodes", "hidden"))
        truth = nodes["label"].fillna(nodes["id"].map(hidden.set_index("id")["label"]))
        gives = np.flatnonzero(nodes["label"].notna())
        return cls(task["task"], task["directed"], edges, nodes.assign(label=truth), gives)

    @cached_property
    def known(self) -> np.ndarray:
        return np.flatnonzero(self.nodes["label"].notna())

    @cached_property
    def targets(self) -> pd.DataFrame:
        truth = self.nodes["label"]
        targets = truth.to_frame() if self.kind == "regression" else truth.str.get_dummies("|")
        return targets.iloc[:, 1:] if self.kind == "binary" else targets

    @cached_property
    def links(self) -> csr_array:
        ids = pd.Index(self.nodes["id"])
        ends = [ids.get_indexer(self.edges[end]) for end in ("target", "source")]
        links = (csr_array((1.0 * (ends[0] != ends[1]), ends), (len(ids), len(ids))) > 0).astype(float)
        return links if self.directed else links.maximum(links.T)

    def labelled(self, given: np.ndarray, **options: Any) -> pd.DataFrame:
        """What `label` makes of the labels at the rows `given`, in the order of `nodes`."""
        shown = self.nodes.assign(label=self.nodes["label"].where(np.isin(np.arange(len(self.nodes)), given)))
        table = label(self.edges, shown, directed=self.directed, save=False, **options)
        return table.set_index("id").loc[self.nodes["id"]]

    def scores_in(self, table: pd.DataFrame) -> np.ndarray:
        names = ["prediction"] if self.kind == "regression" else [f"probability_{name}" for name in self.targets]
        return table.reindex(columns=names, fill_value=0).to_numpy(float)

    def peer(self, name: str, given: np.ndarray) -> np.ndarray:
        columns = self.nodes.drop(columns=["id", "label"])
        return PEERS[name](Graph(self.kind, self.links, columns, given, self.targets.to_numpy(float)[given]))

    def hidden_score(self, scores: np.ndarray, given: np.ndarray) -> float:
        rest = np.setdiff1d(self.known, given)
        return score(self.kind, self.targets.to_numpy()[rest], scores[rest])


def compare(folder: Path, draw: int, methods: str | None, peers: list[str]) -> dict[str, float]:
    """One row of the table. Any `draw` but 0 gives as many labels, picked afresh."""
    task = Task.read(folder)
    rng = np.random.default_rng([draw, len(task.nodes)])
    given = rng.permutation(task.known if draw else task.gives)[: len(task.gives)]
    table, seconds = timed(task.labelled, given, methods=methods)
    row = {"ours": task.hidden_score(task.scores_in(table), given), "our seconds": seconds, "peers' seconds": 0.0}
    for name in peers:
        scores, seconds = timed(task.peer, name, given)
        row[name] = task.hidden_score(scores, given)
        row["peers' seconds"] += seconds
    row["best peer"] = max([*(row[name] for name in peers), *published(folder.parent, folder.name) * (not draw)])
    return row | {"lead": row["ours"] - row["best peer"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", help="by default all")
    parser.add_argument("--methods", help="for gdyn label, such as RP,LP")
    parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=PEERS, help="by default all three")
    parser.add_argument("--draw", type=int, default=0, help="draw the given labels afresh, with this seed")
    args = parser.parse_args()
    if args.draw and not args.peers:
        parser.error("the README has no scores for a fresh draw, so name at least one peer")
    logging.disable(logging.WARNING)
    suite, rows = Path(os.environ["GDYN_DATA"], "suite"), {}
    for name in args.tasks or sorted(path.parent.name for path in suite.glob("*/task.json")):
        rows[name] = compare(suite / name, args.draw, args.methods, args.peers)
        if len(rows) == 1:
            print(f"| Task | {' | '.join(rows[name])} |\n|---|{'--:|' * len(rows[name])}")
        print(f"| {name} | {' | '.join(f'{value:.1f}' for value in rows[name].values())} |", flush=True)
    table = pd.DataFrame(rows).T
    ours, theirs = table[["our seconds", "peers' seconds"]].sum()
    print(f"\nThe lead is {table['lead'].mean():+.2f} on average and {table['lead'].min():+.2f} at least.")
    print(f"CPU seconds: {ours:.0f}, and {theirs:.0f} for the peers.")


if __name__ == "__main__":
    main()
