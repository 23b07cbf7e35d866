"""The page of `gdyn label --report`."""

from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lightning_gdyn.workflows.diagnose import diagnose
from lightning_gdyn.workflows.label.assessment import Assessment, calibration_error, reliability
from lightning_gdyn.workflows.label.choice import choice_in_words
from lightning_gdyn.workflows.label.labelling import MIN_LABELS, Labelling
from lightning_gdyn.workflows.page import Plot, Section, Table, write_page

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SHOWN_CLASSES, SHOWN_CONTRADICTIONS = 100, 20


def write_report(
    path: str | PathLike, title: str, found: Labelling, read: list[str], doubts: pd.DataFrame | None, **options: Any
) -> None:
    """`read` says what the tables held, and `options` go to the diagnosis's fits."""
    chosen = f"The predictions are those of {found.chosen.method.name}, fitted on all {len(found.known):,} labels."
    expected = [estimate.sentence() for estimate in found.estimates]
    expected = expected or [f"With under {MIN_LABELS} labels, none can be held out to estimate a score."]
    sections = [Section("What to expect", [*expected, chosen], highlighted=True), Section("What was read", read)]
    if found.assessment:
        sections.append(_methods(found))
        if found.data.task.kind != "regression":
            sections.append(_classes(found.assessment, found.data.task.columns))
        sections.append(_calibration(found.assessment, found.data.task.kind == "regression"))
        if doubts is not None and len(doubts):
            sections.append(_doubts(doubts))
        sections += diagnose(found.data.with_split(found.plan.splits[0]), **options).sections()
    write_page(path, f"Labels for {title}", sections)


def _methods(found: Labelling) -> Section:
    metric = found.data.task.metric
    ranked = sorted(found.trials, key=lambda trial: trial.score, reverse=metric.higher_is_better)
    rows = [(trial.method.name, f"{trial.score:.4f}", f"{trial.step:,}") for trial in ranked]
    rows += [(method.name, "past the budget", "") for method in found.plan.left_out]
    choice = choice_in_words(found.chosen, found.trials, metric)
    text = f"Each method at its best step, on {found.plan.validation_labels:,} validation labels. {choice}"
    return Section("Methods", [text, Table(["Method", metric.name, "Step"], rows)])


def _classes(held_out: Assessment, names: list[str]) -> Section:
    given, predicted = (
        values == 1 if values.ndim == 2 else values[:, None] == np.arange(len(names))
        for values in (held_out.labels, held_out.verdict.predictions)
    )
    examples, claimed, right = given.sum(0), predicted.sum(0), (given & predicted).sum(0)

    def share(part: int, whole: int) -> str:
        return f"{part / whole:.3f}" if whole else "–"

    rows = [
        (
            names[at],
            f"{examples[at]:,}",
            share(right[at], claimed[at]),
            share(right[at], examples[at]),
            share(2 * right[at], examples[at] + claimed[at]),
        )
        for at in np.argsort(-examples, kind="stable")[:SHOWN_CLASSES]
    ]
    which = f"The {SHOWN_CLASSES} commonest classes" if len(names) > SHOWN_CLASSES else "Each class"
    text = f"{which}, on the {len(given):,} held-out nodes, which took no part in the choice."
    return Section("Classes", [text, Table(["Class", "Examples", "Precision", "Recall", "F1"], rows)])


def _calibration(held_out: Assessment, regression: bool) -> Section:
    confidence, correctness = held_out.verdict.confidence, held_out.correctness
    if regression:
        text = f"The {confidence[0]:.0%} intervals hold {correctness.mean():.1%} of the held-out values."
        return Section("Calibration", [text])
    counts, claimed, right = reliability(confidence, correctness)

    def draw(axes: "Axes") -> None:
        axes.plot([0, 1], [0, 1], color="C3", linestyle="--", linewidth=1)
        axes.scatter(claimed, right, 12 + 300 * counts / counts.sum(), clip_on=False, zorder=3)
        axes.set(xlabel="confidence", ylabel="share right", xlim=(0, 1), ylim=(0, 1))

    text = (
        f"On the held-out nodes the confidence is {calibration_error(confidence, correctness):.3f} from the share of "
        f"right predictions, on average over ten bins. With {len(confidence):,} nodes, chance alone would give about "
        f"{np.sqrt(2 / np.pi * counts * claimed * (1 - claimed)).sum() / counts.sum():.3f}."
    )
    caption = "Held-out nodes by confidence; a dot's area shows how many. Calibrated ones lie on the line."
    return Section("Calibration", [text, Plot(draw, caption)])


def _doubts(doubts: pd.DataFrame) -> Section:
    rows = doubts[:SHOWN_CONTRADICTIONS].map(lambda cell: f"{cell:.4g}" if isinstance(cell, float) else cell)
    text = f"Fits without them contradict {len(doubts):,} of the given labels. These are the strongest cases."
    return Section("Labels to check", [text, Table(["Node", "Given", "Predicted", "Confidence"], rows.values.tolist())])
