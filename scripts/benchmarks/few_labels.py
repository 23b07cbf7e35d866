"""Suggestions, text models and classes' names: in scripts/, `python -m benchmarks.few_labels PART`.

choice: labels that are chosen in four rounds, five a class in all, against random ones and three peers. Each set is
    given to `gdyn label` and scored on the other nodes. A task counts at least four classes.
scale: twenty suggestions against one labelling, on generated graphs.
names: `--text_model` and `--classes` on the tasks under $GDYN_DATA/text.
reading: the text model against its own `encode`, and against its ONNX and 8-bit forms.

Times are CPU seconds. The peers need `graphlearning` and `onnxruntime`.
"""

import argparse
import json
import logging
import os
import tempfile
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, eye_array
from scipy.sparse.linalg import eigsh
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import roc_auc_score

from benchmarks.suite import timed
from lightning_gdyn import label, suggest
from lightning_gdyn.features import Diffused, NormalScores, Position, TextModel
from lightning_gdyn.features.components import Components
from lightning_gdyn.features.kinds import WIDE_KINDS, columns_by_kind
from lightning_gdyn.graph import KnownNodes
from lightning_gdyn.sources import Tables

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


class Task:
    """A graph whose labels are shown only at the rows that are asked for."""

    def __init__(self, folder: Path) -> None:
        self.directed = json.loads((folder / "task.json").read_text(encoding="utf-8")).get("directed", False)
        self.edges, nodes, hidden = (
            pd.read_parquet(folder / f"{name}.parquet") for name in ("edges", "nodes", "hidden")
        )
        self.given, self.nodes = np.flatnonzero(nodes["label"].notna()), nodes.drop(columns="label")
        self.truth = nodes["label"].fillna(nodes["id"].map(hidden.set_index("id")["label"]))
        self.ids, self.known = pd.Index(nodes["id"].astype(str)), np.flatnonzero(self.truth.notna())
        self.classes = sorted(self.truth.dropna().unique())
        self.rounds = max(4, len(self.classes)) * np.array([2, 1, 1, 1])

    def run(self, call: Callable[..., pd.DataFrame], rows: Any, **options: Any) -> pd.DataFrame:
        shown = self.nodes.assign(label=self.truth.where(np.isin(np.arange(len(self.ids)), rows)))
        table = call(
            self.edges, shown, directed=self.directed, task="multiclass" if len(self.classes) > 2 else None, **options
        )
        return table.set_index(table["id"].astype(str))

    def labelled(self, rows: Any, **options: Any) -> pd.DataFrame:
        return self.run(label, rows, save=False, **options).loc[self.ids]

    def score(self, rows: Any, **options: Any) -> float:
        """Accuracy, or ROC-AUC for two classes, in %. Labels of one class alone score as a guess."""
        rest = np.setdiff1d(self.known, rows)
        table, truth = self.labelled(rows, **options).iloc[rest], self.truth.to_numpy()[rest]
        if len(self.classes) > 2:
            return 100 * np.mean(table["prediction"].to_numpy() == truth)
        column = f"probability_{self.classes[1]}"
        return 100 * roc_auc_score(truth == self.classes[1], table[column]) if column in table else 50.0

    def drawn(self, draw: int, count: int) -> np.ndarray:
        return np.random.default_rng([draw, len(self.ids)]).permutation(self.known)[:count]

    def extended(self, rows: Any, ranked: np.ndarray, count: int) -> np.ndarray:
        """With the first of the `ranked` nodes that are new, and whose label somebody knows."""
        return np.r_[rows, ranked[np.isin(ranked, np.setdiff1d(self.known, rows))][:count]].astype(int)

    @cached_property
    def graph(self) -> tuple[csr_array, np.ndarray]:
        """The undirected edges, and each node's position beside its diffused columns."""
        source = Tables(self.edges, self.nodes, label=False).source
        nodes, rows = KnownNodes(source.graph), pd.Index(source.ids).get_indexer(self.ids)
        kinds = columns_by_kind(nodes)
        own = [Components(kind, 64) for kind in WIDE_KINDS if kind in kinds] + [NormalScores()] * ("number" in kinds)
        parts = [each.values(nodes).numpy() for each in (Position(), *map(Diffused, own))]
        points = np.hstack([part / np.sqrt(part.var(0).sum()) for part in parts])
        return source.edges.undirected[rows][:, rows].astype(float), points[rows]

    @cached_property
    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """The 50 least eigenvalues of the normalised Laplacian, and their vectors."""
        links = self.graph[0] + eye_array(len(self.ids))
        scale = links.sum(1) ** -0.5
        values, vectors = eigsh(links * scale * scale[:, None], 50, which="LA", tol=1e-4, v0=np.cos(range(len(scale))))
        return (1 - values).clip(min=0), vectors


def suggested(task: Task, draw: int) -> np.ndarray:
    rows = np.empty(0, int)
    for count in task.rounds:
        asked = int(count) * (1 if len(task.known) == len(task.ids) else 4)
        rows = task.extended(rows, task.ids.get_indexer(task.run(suggest, rows, count=asked, seed=draw).index), count)
    return rows


def smallest_margin(task: Task, draw: int) -> np.ndarray:
    """A random first round, and then the nodes whose two likeliest classes are closest under `gdyn label`."""
    rows = task.drawn(draw, task.rounds[0])
    for count in task.rounds[1:]:
        shuffled = task.drawn(draw, len(task.ids))
        chances = np.sort(np.pad(task.labelled(rows).filter(like="probability_").to_numpy(), [(0, 0), (2, 0)]))[
            shuffled
        ]
        rows = task.extended(rows, shuffled[np.argsort(chances[:, -1] - chances[:, -2], kind="stable")], count)
    return rows


def k_medoids(task: Task, draw: int) -> np.ndarray:
    """FeatProp: the medoids of clusters of diffused columns, here beside positions, from a start by k-means."""
    rows = task.drawn(draw, 8192)
    points = task.graph[1][rows]
    clusters = KMeans(task.rounds.sum(), random_state=draw).fit_predict(points)
    for _ in range(3):
        groups = [np.flatnonzero(clusters == cluster) for cluster in np.unique(clusters)]
        medoids = [group[cdist(points[group], points[group]).sum(1).argmin()] for group in groups]
        clusters = cdist(points, points[medoids]).argmin(1)
    return rows[medoids]


def graph_learning(name: str, task: Task, draw: int) -> np.ndarray:
    """As its own examples run it, from one random node a class. It learns the labels twice as often as others."""
    import graphlearning

    (values, vectors), classes = task.spectrum, pd.Categorical(task.truth).codes.astype(int)
    shuffled = task.drawn(draw, len(task.ids))
    rows = shuffled[np.unique(classes[shuffled], return_index=True)[1]]
    model = graphlearning.ssl.laplace(task.graph[0] + eye_array(len(classes)), tau=1e-3, tol=1e-3)
    spectrum = {} if name == "unc_sampling" else {"C": np.diag(1 / (values + 1e-11)), "V": vectors}
    acquisition = getattr(graphlearning.active_learning, name)(**spectrum)
    acquisition.update(rows, classes[rows])
    scores = None
    for step in range(task.rounds.sum() - len(rows)):
        if name not in ("var_opt", "sigma_opt") and step % (task.rounds[1] // 2) == 0:
            scores = model.fit(rows, classes[rows])
        free = shuffled[~np.isin(shuffled, rows)][:4096]
        rows = np.r_[rows, free[np.nan_to_num(acquisition.compute(scores, free)).argmax()]]
        acquisition.update(rows[-1:], classes[rows[-1:]])
    return rows


GRAPH_LEARNING = ("unc_sampling", "var_opt", "sigma_opt", "model_change", "model_change_var_opt")
METHODS: dict[str, Callable[[Task, int], np.ndarray]] = {
    "suggest": suggested,
    "random": lambda task, draw: task.drawn(draw, task.rounds.sum()),
    "random_twice": lambda task, draw: task.drawn(draw, 2 * task.rounds.sum()),
    "margin": smallest_margin,
    "k_medoids": k_medoids,
} | {name: partial(graph_learning, name) for name in GRAPH_LEARNING}


def show(name: str, row: dict[str, float], is_first: bool) -> None:
    if is_first:
        print(f"| | {' | '.join(row)} |\n|---|{'--:|' * len(row)}")
    print(f"| {name} | {' | '.join(f'{value:.1f}' for value in row.values())} |", flush=True)


def choice(args: argparse.Namespace) -> None:
    files, rows = sorted(Path(os.environ["GDYN_DATA"], "suite").glob("*/task.json")), []
    for file in files:
        kind = json.loads(file.read_text(encoding="utf-8"))["task"]
        if kind in ("binary", "multiclass") and file.parent.name in (args.tasks or [file.parent.name]):
            task, draws = Task(file.parent), range(args.draws)
            rows.append(
                {name: np.mean([task.score(METHODS[name](task, draw)) for draw in draws]) for name in args.methods}
            )
            show(file.parent.name, rows[-1], len(rows) == 1)
    show("mean", pd.DataFrame(rows).mean().to_dict(), False)


def scale(args: argparse.Namespace) -> None:
    """Five communities, ten edges and 16 columns a node, and 100 labels."""
    for size in args.sizes:
        rng = np.random.default_rng(0)
        source, target = rng.integers(size - 5, size=(2, 10 * size))
        target += (source - target) % 5 * (rng.random(len(source)) < 0.7)
        truth, edges = np.arange(size) % 5, pd.DataFrame({"source": source, "target": target})
        nodes = pd.DataFrame(rng.normal(size=(size, 16)) + np.eye(5, 16)[truth]).add_prefix("x").reset_index(names="id")
        nodes["label"] = pd.Series(np.array([*"abcde"])[truth[:100]])
        calls = {"suggest": suggest, "--positive": partial(suggest, positive="a"), "label": partial(label, save=False)}
        show(f"{size:,}", {name: timed(call, edges, nodes)[1] for name, call in calls.items()}, size == args.sizes[0])


def names(args: argparse.Namespace) -> None:
    """The tasks' own labels are one draw, and as many random ones are the others."""
    for number, name in enumerate(args.tasks or ["paper-titles", "paper-abstracts"]):
        task, coded = (Task(Path(os.environ["GDYN_DATA"], "text", name)) for _ in range(2))
        coded.classes = [f"class {letter}" for letter in "QXZJKWVYGF"[: len(task.classes)]]
        coded.truth = task.truth.map(dict(zip(task.classes, coded.classes, strict=True)))
        rows = []
        for draw in range(args.draws):
            few, many = task.drawn(draw, len(task.given)), task.drawn(draw, 300)
            model = {"seed": draw, "text_model": MODEL}
            rows.append(
                {
                    "own labels": task.score(task.given, classes=task.classes, **model),
                    "as many at random": task.score(few, classes=task.classes, **model),
                    "those without --classes": task.score(few, **model),
                    "no label": task.score([], classes=task.classes, **model),
                    "300 labels": coded.score(many, **model),
                    "with meaningless names": coded.score(many, classes=coded.classes, **model),
                }
            )
        show(name, pd.DataFrame(rows).mean().to_dict(), not number)


def reading(args: argparse.Namespace) -> None:
    """Texts a second, with an empty cache. A peer's least cosine with our vectors is checked first."""
    network = TextModel(MODEL).network
    forms = {"ONNX": onnx_encoder(network, "model.onnx"), "8-bit ONNX": onnx_encoder(network, "model_quantized.onnx")}
    for number, (name, count) in enumerate({"paper-titles": 1024, "paper-abstracts": 128}.items()):
        texts = Task(Path(os.environ["GDYN_DATA"], "text", name)).nodes.iloc[:, 1].dropna().unique()[:count].tolist()
        with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, XDG_CACHE_HOME=empty):
            ours, seconds = timed(TextModel(MODEL).encode, texts)
            row = {"ours": count / seconds, "again": count / timed(TextModel(MODEL).encode, texts)[1]}
        peers = {f"encode, {size}": partial(network.encode, batch_size=size) for size in (1, 4, 16, 32, 64)}
        for title, encode in (peers | forms).items():
            vectors, seconds = timed(encode, texts)
            assert (vectors * ours).sum(1).min() > 0.9, title
            row[title] = count / seconds
        show(name, row, not number)


def onnx_encoder(network: Any, file: str) -> Callable[[list[str]], np.ndarray]:
    """It takes one text at a time, so it pads nothing."""
    import onnxruntime
    from huggingface_hub import hf_hub_download

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}"), options)

    def encode(texts: list[str]) -> np.ndarray:
        tokens = (network.tokenizer([text], truncation=True, return_tensors="np") for text in texts)
        means = np.vstack([session.run(None, dict(each))[0].mean(1) for each in tokens])
        return means / np.linalg.norm(means, axis=1, keepdims=True)

    return encode


def main() -> None:
    parts = {part.__name__: part for part in (choice, scale, names, reading)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--tasks", nargs="*", help="by default all")
    parser.add_argument("--methods", nargs="*", default=list(METHODS), choices=METHODS, help="by default all")
    parser.add_argument("--sizes", nargs="*", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--draws", type=int, default=5)
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    parts[args.part](args)


if __name__ == "__main__":
    main()
