"""What `diagnose` found, in numbers, in words and as the sections of a page."""

import html
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from lightning_gdyn.analysis import Estimate
from lightning_gdyn.runtime.page import Plot, Section, Table, render_page
from lightning_gdyn.tasks import Task

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A smaller gain or loss, in points, counts as none.
MARGIN = 1.0
# Labels whose correlation across edges is weaker than this count as unrelated.
WEAK_CORRELATION = 0.1
METRICS = {"accuracy": "accuracy", "roc_auc": "ROC-AUC", "rmse": "RMSE"}
MODELS = {
    "neither": "Neither (a constant guess)",
    "features": "Features alone (MLP)",
    "graph": "Graph alone (RP)",
    "both": "Both (GCN)",
}
# From the simplest to the costliest.
METHODS = {"graph": "RP", "features": "MLP", "both": "GCN"}
KERNELS = {"features": "Features: X·Xᵀ", "graph": "Graph: A⁴", "both": "Both: A²·X·Xᵀ·A²"}


def contest(scores: dict[str, float], sign: float) -> tuple[str, str]:
    """The two entries of `scores` that decide the verdict: the fullest model, and the best of the others."""
    fullest = "both" if "both" in scores else "graph"
    return fullest, max((name for name in scores if name != fullest), key=lambda name: sign * scores[name])


@dataclass(frozen=True)
class Diagnosis:
    """The entries `features` and `both` are absent if the graph has no features. What is undefined is NaN.

    Attributes:
        title: The data's name.
        task: What the labels mean.
        nodes: The number of nodes.
        edges: The number of edges, without directions.
        labelled: The numbers of training and validation nodes.
        sampled: How many nodes the networks were trained and scored on.
        scores: The validation metric with `neither`, the `features` alone, the `graph` alone, and `both`.
        noise: The standard error of the gap that decides the verdict, from the choice of validation nodes.
        homophily: The correlation of labels 1, 2, … hops apart.
        alignments: For `features`, `graph` and `both`, their kernel's alignment with the real and shuffled labels.
        reach: By number of hops, the share of nodes that lie so near a training label.
    """

    title: str
    task: Task
    nodes: int
    edges: int
    labelled: tuple[int, int]
    sampled: tuple[int, int]
    scores: dict[str, float]
    noise: float
    homophily: list[float]
    alignments: dict[str, tuple[Estimate, Estimate]]
    reach: dict[float, float]

    @property
    def gain(self) -> float:
        """What the edges add, in points: GCN over MLP; or, without features, RP over a constant guess."""
        return self._lead("both", "features") if "both" in self.scores else self._lead("graph", "neither")

    @property
    def helps(self) -> bool:
        """Whether the edges add something, to a model that beats a constant guess and that nothing else beats."""
        fullest = self._contest[0]
        return min(self.gain, self._lead(fullest, "neither")) > MARGIN >= self._behind_best(fullest)

    @property
    def start_with(self) -> str | None:
        """The simplest of `RP`, `MLP` and `GCN` that is within a point of the best, if any beats a constant guess."""
        good = [name for name in MODELS if name in self.scores and self._behind_best(name) <= MARGIN]
        return None if "neither" in good else next(METHODS[name] for name in METHODS if name in good)

    @property
    def verdict(self) -> str:
        """The answer, its evidence, and what to try."""
        return f"{self.finding} {self._advice()}"

    @property
    def finding(self) -> str:
        """The answer and its evidence."""
        return " ".join(filter(None, [self._answer(), self._doubt(), self._neighbours()]))

    @property
    def question(self) -> str:
        return f"Will a GNN help on {self.title}?"

    def _repr_html_(self) -> str:
        """In a notebook, the page; a frame keeps its styles to itself."""
        page = html.escape(render_page(self.question, self.sections()))
        return f'<iframe sandbox srcdoc="{page}" style="width: 100%; height: 48rem; border: 0"></iframe>'

    def sections(self) -> list[Section]:
        (train, val), (used, scored) = self.labelled, self.sampled
        facts = (
            f"{self.nodes:,} nodes and {self.edges:,} edges; a {self.task.kind} task with {train:,} training and "
            f"{val:,} validation nodes. No test label was read."
        )
        fits = "Short, untuned fits, each at its best step on the validation nodes."
        if scored != val:
            source = "a sample of them" if scored < val else "them and some held back from training"
            fits += f" They were scored on {scored:,} nodes: {source}."
        if used < train and "both" in self.scores:
            fits += f" The networks trained on a random {used:,} of the training nodes."
        walks = (
            "The correlation of the labels at the two ends of a random walk: 1 if they always agree, 0 at chance, "
            "and negative if they tend to differ."
        )
        kernels = (
            "A kernel is a similarity between nodes. The better it aligns with the labels, the more easily a model "
            "learns them. Kernels differ in scale, so compare each with its own value for shuffled labels."
        )
        rows = [[KERNELS[name], *self.alignments[name]] for name in KERNELS if name in self.alignments]
        reach = "The graph alone can label a node only if a short path joins it to a training label."
        return [
            Section("Verdict", [self.verdict, facts], highlighted=True),
            Section("Validation scores", [Plot(self._draw_scores, fits, 0.7 + 0.4 * len(self.scores))]),
            Section("Homophily by hop", [Plot(self._draw_homophily, walks, 2.4)]),
            Section("Alignment with the labels", [kernels, Table(["Kernel", "Labels", "Shuffled labels"], rows)]),
            Section("Reach of the labels", [Plot(self._draw_reach, reach, 2.4)]),
        ]

    # Words

    @property
    def _contest(self) -> tuple[str, str]:
        return contest(self.scores, self.task.metric.sign)

    def _behind_best(self, name: str) -> float:
        return max(self._lead(other, name) for other in self.scores)

    def _lead(self, first: str, second: str) -> float:
        return self._points(self.task.metric.sign * (self.scores[first] - self.scores[second]))

    def _points(self, difference: float) -> float:
        """Hundredths of the metric; or, of an error, of a constant guess's error."""
        return 100 * difference / (1 if self.task.metric.higher_is_better else self.scores["neither"] or 1)

    def _score(self, name: str) -> str:
        return format(self.scores[name], ".1%" if self.task.metric.higher_is_better else ".4g")

    @property
    def _metric(self) -> str:
        return f"validation {METRICS.get(self.task.metric.name, self.task.metric.name)}"

    def _answer(self) -> str:
        if "both" not in self.scores:
            answer = "Yes, the graph predicts the labels" if self.helps else "No, the graph says little of the labels"
            evidence = f"{self._score('graph')} with RP, against {self._score('neither')} with a constant guess"
            return f"{answer}: {self._metric} is {evidence}. The nodes have no features."
        rival = self._contest[1]
        worse = self._lead("both", rival) < -MARGIN
        if self.helps:
            answer = "Yes, a GNN helps here"
        elif worse and rival == "graph" and self.start_with:
            answer = "No, the graph alone does better than a GNN"
        else:
            answer = "No, a plain GNN does worse here" if worse else "No, a GNN makes little difference here"
        others = [f"{self._score('features')} with the features alone", f"{self._score('graph')} with the graph alone"]
        others += [f"{self._score('neither')} with a constant guess"] * (rival == "neither")
        return f"{answer}: {self._metric} is {self._score('both')} with a GCN, against {' and '.join(others)}."

    def _doubt(self) -> str:
        gap, noise = abs(self._lead(*self._contest)), self._points(self.noise)
        few = f"With {self.sampled[1]:,} validation nodes,"
        if gap <= MARGIN:
            return "" if noise <= MARGIN else f"{few} a gap of a few points could be missed."
        return "" if gap > 2 * noise else f"{few} that gap could be chance."

    def _neighbours(self) -> str:
        correlation = self.homophily[0]
        if math.isnan(correlation):
            return "Homophily is undefined: no edge joins two labelled nodes, or their labels are all the same."
        related = "tend to have like labels" if correlation > 0 else "tend to have unlike labels"
        words = related if abs(correlation) >= WEAK_CORRELATION else "have nearly unrelated labels"
        return f"Neighbours {words} (correlation {correlation:.2f})."

    def _advice(self) -> str:
        if not self.start_with:
            return "Nothing here beats a constant guess: check the labels, or find other features."
        if self.start_with == "RP" and "both" in self.scores:
            return "Nothing here clearly beats the graph alone. Start with --model RP, which needs no training."
        return f"Start with --model {self.start_with}."

    # Plots

    def _draw_scores(self, axes: Axes) -> None:
        names = [name for name in MODELS if name in self.scores]
        colors = ["C3" if name == "neither" else "C0" for name in names]
        bars = axes.barh([MODELS[name] for name in names], [self.scores[name] for name in names], color=colors)
        axes.bar_label(bars, [self._score(name) for name in names], padding=4)
        axes.margins(x=0.12)
        axes.set(xticks=[], xlabel=self._metric + ("" if self.task.metric.higher_is_better else " (lower is better)"))
        axes.invert_yaxis()

    def _draw_homophily(self, axes: Axes) -> None:
        hops = range(1, len(self.homophily) + 1)
        bars = axes.bar(hops, np.nan_to_num(self.homophily), width=0.6)
        axes.bar_label(
            bars, ["undefined" if math.isnan(value) else f"{value:.2f}" for value in self.homophily], padding=3
        )
        axes.axhline(0, color="black", linewidth=0.8)
        lowest = np.nanmin([0, *self.homophily])
        axes.set(xticks=hops, xlabel="hops", ylabel="correlation", ylim=(lowest and lowest - 0.2, 1.15))

    def _draw_reach(self, axes: Axes) -> None:
        shares = [100 * share for share in self.reach.values()]
        bars = axes.bar([f"{hops:g}" if math.isfinite(hops) else "any" for hops in self.reach], shares, width=0.6)
        axes.bar_label(bars, fmt="{:.1f}%", padding=3)
        axes.set(xlabel="hops from the nearest training label, at most", ylabel="% of nodes", ylim=(0, 115))
