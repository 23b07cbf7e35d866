"""Check what `gdyn label` promises against hidden labels: `python scripts/check_labelling.py CHECK [TASK ...]`.

The tasks are the folders under $GDYN_DATA/suite. Times are CPU seconds.

  growth     2% of the nodes scored as new ones, and --update with 5% more nodes, beside a fresh labelling.
  positives  Only one class labelled, beside scikit-network's personalised PageRank.
"""

import argparse
import json
import logging
import os
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from sklearn import metrics

from lightning_gdyn import label, load
from lightning_gdyn.sources import Tables

SUITE = Path(os.environ.get("GDYN_DATA", "data"), "suite")
NEW_SHARE, UPDATE_SHARE = 0.02, 0.05
Row = dict[str, Any]


@dataclass
class Case:
    """One task: its tables, with ids as text, and every node's true label by id."""

    kind: str
    directed: bool
    edges: pd.DataFrame
    nodes: pd.DataFrame
    truth: pd.Series

    @classmethod
    def read(cls, name: str) -> Case:
        task = json.loads((SUITE / name / "task.json").read_text())
        edges, nodes, hidden = (
            pd.read_parquet(SUITE / name / f"{part}.parquet") for part in ("edges", "nodes", "hidden")
        )
        edges, nodes = edges.astype({"source": str, "target": str}), nodes.astype({"id": str})
        truth = pd.concat([nodes[["id", "label"]].dropna(), hidden.astype({"id": str})]).set_index("id")["label"]
        return cls(task["task"], task["directed"], edges, nodes, truth)

    def label(self, **options: Any) -> pd.DataFrame:
        return label(
            self.edges, self.nodes, directed=self.directed, **{"save": "default_root_dir" in options} | options
        )

    def without(self, ids: pd.Series) -> Case:
        return replace(self, edges=self.edges[~self.touching(ids)], nodes=self.nodes[~self.nodes["id"].isin(ids)])

    def touching(self, ids: pd.Series) -> pd.Series:
        return self.edges["source"].isin(ids) | self.edges["target"].isin(ids)

    def giving(self, ids: Any) -> Case:
        """The same with the labels of `ids` and no others."""
        return replace(self, nodes=self.nodes.assign(label=self.nodes["id"].map(self.truth[ids])))

    def hidden(self, table: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
        """The rows that were predicted and have a true label, and those labels."""
        rows = table[(table["status"] != "given") & table["id"].isin(self.truth.index)].set_index("id")
        return rows, self.truth[rows.index]

    def score(self, table: pd.DataFrame) -> float:
        """Accuracy, ROC-AUC or R², in per cent."""
        rows, truth = self.hidden(table)
        if self.kind == "regression":
            value = metrics.r2_score(truth, rows["prediction"])
        elif self.kind == "multiclass":
            value = np.mean(rows["prediction"] == truth)
        else:
            flags = truth.str.get_dummies("|").add_prefix("probability_")
            value = metrics.roc_auc_score(flags, rows[flags.columns])
        return 100 * float(value)


def growth(case: Case, rng: np.random.Generator) -> Iterator[Row]:
    ids, start = case.nodes["id"], time.process_time()
    fresh, seconds = case.label(), time.process_time() - start
    new = ids[case.nodes["label"].isna()].sample(round(NEW_SHARE * len(ids)), random_state=rng)
    with tempfile.TemporaryDirectory() as root:
        model = load(case.without(new).label(default_root_dir=root).attrs["folder"])
        as_new = model.predict_new(case.nodes[ids.isin(new)], case.edges[case.touching(new)])
        earlier = case.without(ids.sample(frac=UPDATE_SHARE, random_state=rng)).label(default_root_dir=root)
        start = time.process_time()
        updated, update_seconds = case.label(update=earlier.attrs["folder"]), time.process_time() - start
    yield {
        "new less fresh": case.score(as_new) - case.score(fresh[fresh["id"].isin(new)]),
        "update less fresh": case.score(updated) - case.score(fresh),
        "fresh seconds": seconds,
        "update seconds": update_seconds,
    }


def positives(case: Case, rng: np.random.Generator) -> Iterator[Row]:
    from sknetwork.ranking import PageRank

    name = case.truth.value_counts().idxmin()
    case = case.giving(case.nodes["id"][case.nodes["label"] == name])
    table, source = case.label(), Tables(case.edges, case.nodes).source
    rows, truth = case.hidden(table)
    matrix, seeds = csr_matrix(source.edges.undirected, dtype=float), (source.labels == 0).astype(float)
    # The peer gets its best damping on the hidden labels themselves.
    peers = [pd.Series(PageRank(each).fit_predict(matrix, seeds), source.ids) for each in (0.5, 0.85, 0.95)]
    yield {
        "average precision": metrics.average_precision_score(truth == name, rows["score"]),
        "PageRank's": max(metrics.average_precision_score(truth == name, peer[rows.index]) for peer in peers),
        "recall in top 10%": np.mean(rows["rank"][truth == name] <= len(rows) / 10),
    } | {key: table.attrs["expected"][key] for key in ("score", "low", "high")}


def main() -> None:
    everything = sorted(path.name for path in SUITE.iterdir() if path.is_dir())
    checks = {
        "growth": (growth, everything),
        "positives": (positives, ["github-field", "tolokers"]),
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("check", choices=checks)
    parser.add_argument("tasks", nargs="*")
    parser.add_argument("--draw", type=int, default=0, help="above 0, give as many labels, drawn afresh")
    parser.add_argument("--verbose", action="store_true", help="show what gdyn label says")
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("lightning_gdyn").setLevel(logging.INFO if args.verbose else logging.ERROR)
    check, tasks = checks[args.check]
    rows = []
    for name in args.tasks or tasks:
        case, rng = Case.read(name), np.random.default_rng(args.draw)
        if args.draw:
            case = case.giving(rng.choice(case.truth.index, case.nodes["label"].count(), replace=False))
        rows += [{"task": name} | row for row in check(case, rng)]
    table = pd.DataFrame(rows).set_index("task")
    print(table.round(3).to_string(), "Means:", table.mean(numeric_only=True).round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main()
