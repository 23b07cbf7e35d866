"""The page of `gdyn label --report`."""

import logging
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import lightning_gdyn
from lightning_gdyn.graph import Placement
from lightning_gdyn.labelling.assessment import Assessment, in_class
from lightning_gdyn.labelling.expectation import calibration_error, reliability
from lightning_gdyn.labelling.fitting import Outcome
from lightning_gdyn.labelling.narration import findings, shown, threshold_sentence
from lightning_gdyn.labelling.representation import MIN_LABELS
from lightning_gdyn.runtime.page import Plot, Section, Table, write_page
from lightning_gdyn.runtime.quiet import logging_from
from lightning_gdyn.sources.splits import split_by_fraction

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SHOWN_CLASSES, CONFUSED_CLASSES, SHOWN_CONTRADICTIONS = 100, 12, 20
CURVE_POINTS = 500


def write_report(path: str | PathLike, title: str, outcome: Outcome, **options: Any) -> None:
    """`options` go to the diagnosis's fits."""
    model, held_out, expect = outcome.labelling, outcome.assessment, findings(outcome)
    if not held_out.expected:
        expect.append("The labels are too few to estimate a score.")
    sections = [Section("What to expect", expect, highlighted=True), Section("What was read", outcome.summary["read"])]
    sections.append(_members(outcome))
    if held_out.expected and held_out.has_predictions:
        sections += [_classes(held_out)] if model.task.kind != "regression" else []
        sections += [_thresholds(outcome)] if held_out.curve else []
        sections.append(_calibration(held_out))
        sections += [_doubts(doubts)] if len(doubts := model.contradicted()) else []
        problem = held_out.problem
        if len(problem.split.train) >= MIN_LABELS:
            split = split_by_fraction(problem.split.train, 0.75, 0.25, np.random.default_rng(options["seed"]))
            with logging_from(logging.WARNING):  # It is another job, called as a user would call it.
                diagnosis = lightning_gdyn.diagnose(problem.to(Placement()).with_split(split), **options)
            aside = "This compares simple models with each other. It changes none of the predictions above."
            sections += [Section("Would a GNN help?", [diagnosis.finding, aside]), *diagnosis.sections()[1:]]
    write_page(path, f"Labels for {title}", sections)


def _members(outcome: Outcome) -> Section:
    fitted = outcome.fitted
    rows = [(each.name, each.source, shown(each.score), f"{each.weight:.0%}") for each in fitted.members]
    rows += [(name, "", "past the budget", "") for name in fitted.left_out]
    text = f"The models that were tried, each with its {fitted.task.metric.name} on held-out labels and its weight."
    return Section("Methods", [text, Table(["Member", "Reads", "Score", "Weight"], rows)])


def _classes(held_out: Assessment) -> Section:
    names = held_out.labelling.task.columns
    given, predicted = (
        np.column_stack([in_class(labels, number) for number in range(len(names))])
        for labels in (held_out.labels, held_out.predictions.labels)
    )
    examples, claimed, right = given.sum(0), predicted.sum(0), (given & predicted).sum(0)
    order = np.argsort(-examples, kind="stable")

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
        for at in order[:SHOWN_CLASSES]
    ]
    which = f"The {SHOWN_CLASSES} commonest classes" if len(names) > SHOWN_CLASSES else "Each class"
    parts: list[Any] = [f"{which}, on {len(given):,} held-out nodes."]
    parts.append(Table(["Class", "Examples", "Precision", "Recall", "F1"], rows))
    if held_out.labels.ndim == 1:
        top = order[:CONFUSED_CLASSES]
        counts = given[:, top].T.astype(int) @ predicted[:, top]
        which = f" of the {len(top)} commonest classes" if len(top) < len(names) else ""
        parts.append(f"The confusion matrix{which} has a row for each given class and a column for each predicted one.")
        cells = [[names[at], *(f"{count:,}" for count in row)] for at, row in zip(top, counts, strict=True)]
        parts.append(Table(["Given", *(names[at] for at in top)], cells))
    return Section("Classes", parts)


def _thresholds(outcome: Outcome) -> Section:
    curve, cut_offs = outcome.assessment.curve, pd.DataFrame(outcome.summary["cut_offs"])
    assert curve

    def draw(axes: Axes) -> None:
        every = slice(None, None, 1 + len(curve.taken) // CURVE_POINTS)
        axes.step(curve.recall[every], curve.precision[every])
        axes.axhline(curve.precision[-1], color="C3", linestyle="--", linewidth=1)
        axes.scatter(cut_offs["recall"], cut_offs["precision"], color="C1", clip_on=False, zorder=3)
        axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))

    plot = Plot(draw, "The precision–recall curve. Dots are the table's thresholds, and the dashed line is chance.")
    table = Table(["Threshold", "Precision", "Recall", "Flagged"], _cells(cut_offs))
    return Section("Precision and recall", [threshold_sentence(outcome), plot, table])


def _calibration(held_out: Assessment) -> Section:
    confidence = held_out.predictions.confidence
    correctness = held_out.labelling.calibration.correctness(held_out.predictions, held_out.labels)
    if held_out.labelling.task.kind == "regression":
        text = f"The {confidence[0]:.0%} intervals hold {correctness.mean():.1%} of the held-out values."
        return Section("Calibration", [text])
    counts, claimed, right = reliability(confidence, correctness)

    def draw(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], color="C3", linestyle="--", linewidth=1)
        axes.scatter(claimed, right, 12 + 300 * counts / counts.sum(), clip_on=False, zorder=3)
        axes.set(xlabel="confidence", ylabel="share right", xlim=(0, 1), ylim=(0, 1))

    text = (
        "On the held-out nodes, the confidence and the share of right predictions differ by "
        f"{calibration_error(confidence, correctness):.3f}, on average over ten bins. With {len(confidence):,} nodes, "
        "chance alone would give about "
        f"{np.sqrt(2 / np.pi * counts * claimed * (1 - claimed)).sum() / counts.sum():.3f}."
    )
    caption = "Held-out nodes by confidence; a dot's area shows how many. Calibrated ones lie on the line."
    return Section("Calibration", [text, Plot(draw, caption)])


def _doubts(doubts: pd.DataFrame) -> Section:
    text = (
        f"Fits without them contradict {len(doubts):,} of the given labels. Some of that is expected even if every "
        "label is right. The strongest cases come first, once a class's rarity is allowed for."
    )
    table = Table(["Node", "Given", "Predicted", "Confidence"], _cells(doubts[:SHOWN_CONTRADICTIONS]))
    return Section("Labels to check", [text, table])


def _cells(table: pd.DataFrame) -> list[list[object]]:
    return table.map(lambda cell: f"{cell:.4g}" if isinstance(cell, float) else cell).values.tolist()
