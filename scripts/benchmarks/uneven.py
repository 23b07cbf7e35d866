"""`gdyn label` on labels that are no random sample: in scripts/, `python -m benchmarks.uneven [TASK ...]`.

Each of the suite's tasks gives as many labels as it does there, but at most a fifth of its nodes, drawn in each way.
The table shows whether the stated interval holds the hidden score, by how many points the mean confidence exceeds the
share of right answers, and the lead over the best peer on the same labels. A miss in RMSE counts as a share of the
hidden labels' deviation.
"""

import argparse
import logging
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory

from benchmarks.suite import Task
from benchmarks.suite_peers import PEERS

SNOWBALL_SEEDS, COPIES = 8, 2


def as_given(task: Task, count: int, rng: np.random.Generator) -> tuple[Task, np.ndarray]:
    return task, task.gives


def by_degree(task: Task, count: int, rng: np.random.Generator) -> tuple[Task, np.ndarray]:
    return task, _drawn(task, (task.links + task.links.T).sum(1) + 1, count, rng)


def by_class(task: Task, count: int, rng: np.random.Generator) -> tuple[Task, np.ndarray]:
    """One class, or the top of a quantity's range, is eight times as likely to be labelled as another."""
    if task.kind == "regression":
        places = task.nodes["label"].rank(pct=True).fillna(0).to_numpy()
    else:
        classes = pd.factorize(task.nodes["label"].str.split("|").str[0])[0]
        places = rng.permutation(classes.max() + 1)[classes] / classes.max()
    return task, _drawn(task, 8.0**places, count, rng)


def by_snowball(task: Task, count: int, rng: np.random.Generator) -> tuple[Task, np.ndarray]:
    """From a few seeds, a labelled node is picked again and again, and one of its neighbours is labelled."""
    links, given = _among_known(task), dict.fromkeys(rng.choice(task.known, SNOWBALL_SEEDS))
    listed = list(given)
    while len(given) < count:
        near = links[[listed[rng.integers(len(listed))]]].indices
        if (node := rng.choice(near if len(near) and rng.random() > 0.002 else task.known)) not in given:
            given[node] = None
            listed.append(node)
    return task, np.array(listed)


def by_neighborhood(task: Task, count: int, rng: np.random.Generator) -> tuple[Task, np.ndarray]:
    """Random nodes, each with all its neighbours, up to an eighth of the labels."""
    links, given = _among_known(task), {}
    for centre in rng.permutation(task.known):
        given |= dict.fromkeys([centre, *rng.permutation(links[[centre]].indices)[: count // 8]])
        if len(given) >= count:
            break
    return task, np.array(list(given))[:count]


def with_copies(task: Task, count: int, rng: np.random.Generator) -> tuple[Task, np.ndarray]:
    """Each labelled node has two copies, with a little noise on its numbers and nine in ten of its edges."""
    originals = rng.permutation(task.known)[: count // (1 + COPIES)]
    nodes, edges = [task.nodes.astype({"id": str})], [task.edges.astype(str)]
    rows = nodes[0].iloc[originals]
    for number in range(COPIES):
        ids = dict(zip(rows["id"], rows["id"] + f" copy {number}", strict=True))
        numbers = rows.drop(columns="label").select_dtypes(float)
        noisy = numbers * (1 + 0.01 * rng.normal(size=numbers.shape))
        nodes.append(rows.assign(**noisy, id=rows["id"].map(ids)))
        for end in ("source", "target"):
            own = edges[0][edges[0][end].isin(ids)].sample(frac=0.9, random_state=rng)
            edges.append(own.assign(**{end: own[end].map(ids)}))
    larger = replace(task, nodes=pd.concat(nodes, ignore_index=True), edges=pd.concat(edges, ignore_index=True))
    return larger, np.r_[originals, len(task.nodes) : len(larger.nodes)]


WAYS = {
    "given": as_given,
    "degree": by_degree,
    "class": by_class,
    "snowball": by_snowball,
    "neighbourhood": by_neighborhood,
    "copies": with_copies,
}


def _drawn(task: Task, chances: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(task.known, count, replace=False, p=chances[task.known] / chances[task.known].sum())


def _among_known(task: Task):
    links = (task.links + task.links.T).multiply(task.nodes["label"].notna().to_numpy()).tocsr()
    links.eliminate_zeros()
    return links


def drawn(name: str, way: str, draw: int) -> tuple[Task, np.ndarray]:
    task = Task.read(Path(os.environ["GDYN_DATA"], "suite", name))
    rng = np.random.default_rng([draw, len(task.nodes)])
    task, given = WAYS[way](task, min(len(task.gives), len(task.known) // 5), rng)
    return task, rng.permutation(given)


def peer_score(peer: str, name: str, way: str, draw: int) -> float:
    task, given = drawn(name, way, draw)
    return task.hidden_score(task.peer(peer, given), given)


def promises(task: Task, given: np.ndarray, table: pd.DataFrame) -> dict[str, float]:
    """The hidden score beside the stated interval, and the confidence beside the share of right answers, in points."""
    rest = np.setdiff1d(task.known, given)
    found, truth, expected = table.iloc[rest], task.nodes["label"].to_numpy()[rest], table.attrs["expected"] or {}
    row = {"ours": task.hidden_score(task.scores_in(table), given)}
    hidden, unit = row["ours"], 100.0
    if task.kind == "regression":
        unit /= truth.std()
        hidden = unit * np.mean((found["prediction"].to_numpy() - truth) ** 2) ** 0.5
        right = (found["low"] <= truth) & (truth <= found["high"])
    else:
        pairs = zip(found["prediction"].str.split("|"), truth, strict=True)
        right = [np.isin(predicted, labels.split("|")).mean() for predicted, labels in pairs]
    low, high = (np.nan if expected.get(end) is None else unit * expected[end] for end in ("low", "high"))
    row |= {"hidden": hidden, "low": low, "high": high, "miss": np.maximum(low - hidden, hidden - high).clip(min=0)}
    return row | {"overconfidence": 100 * (found["confidence"].mean() - np.mean(right))}


def summary(rows: pd.DataFrame) -> pd.Series:
    stated = rows["miss"].dropna()
    figures = {"withheld %": 100 - 100 * len(stated) / len(rows), "held %": 100 * (stated == 0).mean()}
    figures |= {"worst miss": stated.max(), "width": (rows["high"] - rows["low"]).mean()}
    return pd.Series(figures | {"confidence gap": rows["overconfidence"].abs().mean(), "lead": rows["lead"].mean()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", help="by default all")
    parser.add_argument("--ways", nargs="+", default=list(WAYS)[1:], choices=WAYS, help="by default the uneven ones")
    parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=PEERS, help="by default all three")
    parser.add_argument("--draw", type=int, default=0, help="the seed of the draws")
    parser.add_argument("--cache", help="a folder in which to keep the peers' scores, which take most of the time")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    suite, rows, peer = Path(os.environ["GDYN_DATA"], "suite"), {}, Memory(args.cache, verbose=0).cache(peer_score)
    for name in args.tasks or sorted(path.parent.name for path in suite.glob("*/task.json")):
        for way in args.ways:
            task, given = drawn(name, way, args.draw)
            row = rows[name, way] = promises(task, given, task.labelled(given))
            row["lead"] = row["ours"] - max((peer(each, name, way, args.draw) for each in args.peers), default=np.nan)
            if len(rows) == 1:
                print(f"| Task | Way | {' | '.join(row)} |\n|---|---|{'--:|' * len(row)}")
            print(f"| {name} | {way} | {' | '.join(f'{value:.1f}' for value in row.values())} |", flush=True)
    table = pd.DataFrame(rows).T
    ways = {way: summary(table.xs(way, level=1)) for way in args.ways}
    print(f"\n{pd.DataFrame(ways | {'all': summary(table)}).T.round(1)}")


if __name__ == "__main__":
    main()
