"""The page of `gdyn label --report`."""

from itertools import islice
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lightning_gdyn.labelling.assessment import Assessment, in_class
from lightning_gdyn.labelling.expectation import calibration_error, reliability
from lightning_gdyn.labelling.fitting import Outcome
from lightning_gdyn.labelling.model import Labelling
from lightning_gdyn.labelling.narration import findings, shown, threshold_sentence
from lightning_gdyn.labelling.reasons import Explainer, Explanation
from lightning_gdyn.labelling.reasons.drawing import importance, neighborhood
from lightning_gdyn.labelling.reasons.reason import figure, signed
from lightning_gdyn.runtime.page import Plot, Section, Table, write_page
from lightning_gdyn.runtime.progress import step
from lightning_gdyn.tasks.calibration import Ranking

if TYPE_CHECKING:
    from matplotlib.axes import Axes

QUEUE, QUEUE_REASONS, RANDOM_NODES, DRAWN_NODES = 10, 4, 30, 2
COUNTED_CLASSES = 5
SHOWN_CLASSES, CONFUSED_CLASSES, SHOWN_CONTRADICTIONS = 100, 12, 20
CURVE_POINTS = 500


@step("Writing the report")
def write_report(path: str | PathLike, title: str, outcome: Outcome, seed: int = 0) -> None:
    """What a reader wants comes first, and the evidence for it after. `seed` draws the nodes that stand for all."""
    model, held_out, (sources, *trust) = outcome.labelling, outcome.assessment, findings(outcome)
    sections = [Section("Result", [_result(model)], highlighted=True), _trust(held_out, trust)]
    explainer = Explainer.of(model, outcome.fitted.predictor)
    queue = list(explainer.of_queue(QUEUE))
    drawn = model.ids[np.random.default_rng(seed).permutation(model.unlabelled)[:RANDOM_NODES]]
    groups = {"the top of the queue": queue, "nodes drawn at random": list(explainer.of_known(drawn))}
    unit = "the prediction" if model.task.kind == "regression" else "the log-odds"
    more: list[str | Plot | None] = [explainer.caveat, importance(groups, unit)]
    sections.append(Section("What mattered", [sources, *filter(None, more)]))
    sections += [_queue(model, queue, unit)] if queue else []
    if held_out.expected and held_out.has_predictions:
        sections += [_thresholds(outcome)] if held_out.curve else []
        sections += [_doubts(doubts)] if len(doubts := model.contradicted()) else []
        sections += [_classes(held_out)] if model.task.kind != "regression" else []
        sections.append(_calibration(held_out))
    sections += [Section("What was read", outcome.summary["read"]), _members(outcome)]
    write_page(path, f"Labels for {title}", sections)


def _result(model: Labelling) -> str:
    task, rest, given = model.task, model.unlabelled, f"{len(model.given.nodes):,} given labels"
    if not len(rest):
        return "Every node has a label, so none was left to predict."
    if isinstance(model.calibration, Ranking):
        return f"From {given}, {len(rest):,} nodes were ranked by how much they resemble {task.columns[1]!r}."
    labels = model.calibration(model.scores.at(rest)).labels
    if task.kind == "regression":
        low, middle, high = map(figure, np.quantile(labels[:, 0], [0.05, 0.5, 0.95]))
        found = f"Their median is {middle}, and nine in ten lie between {low} and {high}"
    else:
        counts = np.bincount(labels, minlength=task.width) if labels.ndim == 1 else labels.sum(0)
        order = [at for at in np.argsort(-counts, kind="stable")[:COUNTED_CLASSES] if counts[at]]
        order = order if model.positive is None else [model.positive]
        found = ", ".join(f"{counts[at]:,} as {task.columns[at]!r}" for at in order) or "none with any label"
        found = f"{'The commonest are' if len(order) == COUNTED_CLASSES < task.width else 'That gave'} {found}"
    return f"From {given}, {len(rest):,} nodes were predicted. {found}."


def _trust(held_out: Assessment, sentences: list[str]) -> Section:
    if not held_out.expected:
        verdict = "That is unknown: the labels are too few to estimate a score."
    elif not any(each.beats_guessing for each in held_out.expected):
        verdict = "No: on labels that were hidden from it, the model was not shown to beat a constant guess."
    elif held_out.caveat:
        verdict = "With care: the model beats a constant guess, but the labelled nodes are unlike the rest."
    else:
        verdict = "As far as this score goes. On labels that were hidden from it, the model beats a constant guess."
    return Section("Can it be trusted?", [verdict, *sentences], highlighted=True)


def _queue(model: Labelling, queue: list[Explanation], unit: str) -> Section:
    def row(each: Explanation) -> list[object]:
        reasons = [f"{signed(effect)}: {reason.sentence}" for reason, effect, _ in each.leading(QUEUE_REASONS)]
        score = figure(each.score) if model.task.kind == "regression" else f"{each.score:.3f}"
        return [each.ids[0], *[each.label] * is_mixed, score, reasons]

    is_mixed = model.positive is None and model.task.kind != "regression"
    which = "with the surest predictions" if is_mixed else f"that score highest for {queue[0].label!r}"
    text = f"The unlabelled nodes {which}. Before each reason stands its effect on {unit}. gdyn explain gives more."
    table = Table(["Node", *["Label"] * is_mixed, "Score", "Reasons"], [*map(row, queue)])
    return Section("The top of the queue", [text, table, *islice(filter(None, map(neighborhood, queue)), DRAWN_NODES)])


def _members(outcome: Outcome) -> Section:
    fitted = outcome.fitted
    rows = [(each.name, each.source, shown(each.score), f"{each.weight:.0%}") for each in fitted.members if each.weight]
    text = (
        f"{len(rows)} of the {len(fitted.members)} models that were tried got a weight in the blend. The score is each "
        f"one's own {fitted.task.metric.name} on held-out labels."
    )
    more = [f"A larger --budget would also try: {'; '.join(fitted.left_out)}."] * bool(fitted.left_out)
    return Section("Members", [text, Table(["Member", "Reads", "Score", "Weight"], rows), *more])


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
