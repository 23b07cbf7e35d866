"""Whether reasons are true, quick and of use: in scripts/, `python -m benchmarks.explanations CHECK`.

A reason is removed here by editing the user's tables and fitting the model's members to them again, as `--update`
does. That shares no code with how the reasons are measured. Effects are in log-odds, or in deviations of a quantity.
"""

import argparse
import json
import logging
import os
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import diags_array
from scipy.special import logit
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.labelling import block_frames
from benchmarks.suite import Task, timed
from lightning_gdyn import label, load
from lightning_gdyn.labelling.model import Labelling
from lightning_gdyn.labelling.options import LabelSettings
from lightning_gdyn.labelling.problem import given_labels
from lightning_gdyn.labelling.reasons import Explainer
from lightning_gdyn.labelling.reasons.reason import Reason
from lightning_gdyn.sources import Problem, Split, Tables
from lightning_gdyn.sources.labels import in_columns

# Known frauds matter to a score if it falls by this much without them, which halves the odds.
MATTERS = np.log(2)
DAMPINGS = (0.3, 0.5, 0.7, 0.85, 0.95)


@dataclass
class Run:
    """A user's tables, and the model that was fitted to them."""

    edges: Any
    nodes: pd.DataFrame
    options: dict[str, Any]
    model: Labelling

    @classmethod
    def fit(cls, edges: Any, nodes: pd.DataFrame, **options: Any) -> Self:
        with tempfile.TemporaryDirectory() as scratch:
            folder = label(edges, nodes, default_root_dir=scratch, **options).attrs["folder"]
            return cls(edges, nodes, options, Labelling.open(folder))

    @property
    def explainer(self) -> Explainer:
        return Explainer.of(self.model, self.model.predictor(lambda: Tables(self.edges, self.nodes)))

    def refitted(self) -> pd.DataFrame:
        """Each node's log-odds or standardised quantity, after a fit to the tables as they are now."""
        source, task = (
            Tables(self.edges, self.nodes, **self.options).with_encoder(self.model.encoder).source,
            self.model.task,
        )
        train = given_labels(source).nodes
        split, labels = Split(train, train[:0], train[:0]), in_columns(source, task)[train]
        problem = Problem.of_labels(source.graph, task, split, labels)
        scores = self.model.refit(LabelSettings().blend(), problem).known_scores.double().numpy()
        scores = scores if self.model.task.kind == "regression" else logit(scores.clip(1e-7, 1 - 1e-7))
        return pd.DataFrame(scores, source.ids, self.model.task.columns)

    def without_labels(self, ids: Any) -> Self:
        is_hidden = self.nodes["id"].astype(str).isin(ids)
        return replace(self, nodes=self.nodes.assign(label=self.nodes["label"].mask(is_hidden)))

    def without(self, node: str, reason: Reason) -> Self:
        """The tables with what a reason names taken out."""
        if reason.kind == "labels":
            return self.without_labels(reason.names)
        if reason.kind == "links":
            ends = self.edges[["source", "target"]].astype(str)
            return replace(self, edges=self.edges[~((ends == node).any(axis=1) & ends.isin(reason.names).any(axis=1))])
        cells, is_own = self.nodes[reason.about], self.nodes["id"].astype(str) == node
        if reason.kind == "word":
            value = " ".join(word for word in cells[is_own].item().split() if word.lower() not in reason.names)
        elif pd.api.types.is_numeric_dtype(cells):
            value = cells.quantile(0.5, "lower")
        else:
            value = cells.mode()[0] if (cells == cells.mode()[0]).mean() > 0.25 else None
        return replace(self, nodes=self.nodes.assign(**{reason.about: cells.mask(is_own, value)}))


def fraud_desk(data: Path, _: argparse.Namespace) -> None:
    """The reasons of the fifty likeliest frauds, once a column of noise has been added."""
    folder = data / "several-tables" / "fraud-desk"
    edges = {name: pd.read_parquet(folder / f"{name}.parquet") for name in ("payments", "logins")}
    nodes = pd.read_parquet(folder / "accounts.parquet")
    nodes["noise"] = np.random.default_rng(0).normal(size=len(nodes))
    run = Run.fit(edges, nodes, skip=json.loads((folder / "task.json").read_text())["options"]["skip"])
    reasons, before = run.explainer.table(run.explainer.of_queue(50)), run.refitted()["fraud"]
    ends = np.vstack([table.iloc[:, :2] for table in edges.values()])
    links, frauds, rows = pd.Series(ends.ravel(), ends[:, ::-1].ravel()), nodes["id"][nodes["label"] == "fraud"], []
    for node, own in reasons.groupby("id", sort=False):
        near = {*frauds} & {*links[[node]], *links[links[[node]].unique()]}
        text = " ".join(own["reason"][own["kind"] == "labels"])
        drop = before[node] - run.without_labels(near).refitted()["fraud"][node] if near else 0.0
        rows.append({"matter": drop > MATTERS, "named": any(each in text for each in near)})
    matter, named = pd.DataFrame(rows).T.to_numpy()
    print(
        f"Known frauds within two hops matter to {matter.sum()} of the 50, and one is named for {named[matter].sum()}."
    )
    print(f"One is also named for {named[~matter].sum()} of the other {np.sum(~matter)}.")
    throwaway = nodes["id"].isin(reasons["id"]) & (nodes["domain"] == "throwaway")
    print(f"{throwaway.sum()} have a throwaway domain. The accounts for which each column is named:")
    print(
        reasons["about"]
        .value_counts()
        .reindex(nodes.columns.drop(["id", "label", *run.options["skip"]]), fill_value=0)
        .to_string(header=False)
    )


def removal(data: Path, args: argparse.Namespace) -> None:
    """The three reasons that raise a node's score most, against three others of its own, drawn at random."""
    rows, rng = [], np.random.default_rng(args.seed)
    header = ["Claimed", "Leading: fall", "Others: fall", "Others: fall, a rise as 0", "Others: change either way"]
    print(f"| Task | {' | '.join(header)} |\n|---|{'--:|' * len(header)}")
    for name in args.tasks or sorted(path.parent.name for path in data.glob("suite/*/task.json")):
        edges, nodes = (pd.read_parquet(data / "suite" / name / f"{each}.parquet") for each in ("edges", "nodes"))
        run, found = Run.fit(edges, nodes, directed=Task.read(data / "suite" / name).directed), []
        before, unit = run.refitted(), getattr(run.model.task, "scale", [1])[0]
        for each in run.explainer.of_known(run.model.ids[rng.permutation(run.model.unlabelled)[:500]]):
            node, ranked = each.ids[0], sorted(each.findings, key=lambda finding: -finding.effect)
            if len(ranked) < 6:
                continue
            falls = []
            for chosen in (range(3), rng.choice(range(3, len(ranked)), 3, replace=False)):
                edited = run
                for place in chosen:
                    edited = edited.without(node, ranked[place].reason)
                falls.append(before.at[node, each.label] - edited.refitted().at[node, each.label])
            found.append(
                [sum(finding.effect for finding in ranked[:3]) / unit, *falls, max(falls[1], 0), abs(falls[1])]
            )
            if len(found) == args.nodes:
                break
        rows.append(np.mean(found, 0))
        print(f"| {name} | {' | '.join(f'{value:.2f}' for value in rows[-1])} |", flush=True)
    means = np.mean(rows, 0)
    print(f"| Mean | {' | '.join(f'{value:.2f}' for value in means)} |")
    print(f"\nThe leading reasons' fall is {means[1] / means[3]:.1f} and {means[1] / means[4]:.1f} times the last two.")


def million(_: Path, args: argparse.Namespace) -> None:
    """CPU seconds for one node of a million, once the model is loaded."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.run or label(*block_frames(1_000_000, 5, args.labels), default_root_dir=scratch).attrs["folder"]
        model = load(folder)
    for start, call in enumerate([model.reasons, model.explain]):
        first, *later = (timed(call, node)[1] for node in range(900_000 + start, 1_000_000, 10_000))
        print(f"{call.__name__}: {first:.2f} s at first, then {np.median(later):.2f} s ({max(later):.2f} at most).")


def missing(data: Path, args: argparse.Namespace) -> None:
    """A fifth of the given labels are hidden from their nodes, and ranked among all that those nodes lack."""
    task = Task.read(data / "suite" / "blog-groups")
    truth, names = task.targets.to_numpy()[task.gives] == 1, task.targets.columns.to_numpy(str)
    shown = truth & (np.random.default_rng(args.seed).random(truth.shape) >= 0.2)
    ids = task.nodes["id"].iloc[task.gives]
    cells = pd.Series(["|".join(names[row]) or None for row in shown], ids.index)
    table = label(task.edges, task.nodes.assign(label=cells), top=len(names), save=False)
    methods = {"gdyn label --top": table.pivot(index="id", columns="label", values="probability").loc[ids, names]}
    seeds, degrees = np.zeros(task.targets.shape), task.links.sum(1).clip(min=1)
    seeds[task.gives] = shown
    for damping in DAMPINGS:
        walked = seeds
        for _ in range(60):
            walked = damping * task.links @ (diags_array(1 / degrees) @ walked) + (1 - damping) * seeds
        methods[f"walk, {damping}"] = walked[task.gives]
        methods[f"walk over degree, {damping}"] = (walked / degrees[:, None])[task.gives]
    print("| Method | ROC-AUC by label | Average precision by label | Recall in a node's top 3 |\n|---|--:|--:|--:|")
    for name, frame in methods.items():
        scores, hidden = np.where(shown, -1, frame), truth & ~shown
        each = [(hidden[~given, at], scores[~given, at]) for at, given in enumerate(shown.T) if hidden[:, at].any()]
        row = [np.mean([metric(*pair) for pair in each]) for metric in (roc_auc_score, average_precision_score)]
        row.append(np.take_along_axis(hidden, np.argsort(-scores, 1)[:, :3], 1).sum() / hidden.sum())
        print(f"| {name} | {' | '.join(f'{100 * value:.1f}' for value in row)} |")


CHECKS = {"fraud-desk": fraud_desk, "removal": removal, "million": million, "missing": missing}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=CHECKS)
    parser.add_argument("tasks", nargs="*", help="for removal; by default all of the suite")
    parser.add_argument("--nodes", type=int, default=5, help="for removal, how many of each task")
    parser.add_argument("--labels", type=int, default=200_000, help="for million")
    parser.add_argument("--run", help="for million, the folder of an earlier fit to that graph")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    CHECKS[args.check](Path(os.environ["GDYN_DATA"]), args)


if __name__ == "__main__":
    main()
