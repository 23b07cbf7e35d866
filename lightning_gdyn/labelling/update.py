"""What an earlier labelling says of the tables as they are now.

New labels join the held-out ones, for the calibration and the expected score. The members are chosen afresh:

- for a ranking, timed edges, or a run that had too few labels;
- for a new class, another metric, or a first negative label;
- when new labels lie close to earlier ones;
- when the labels have doubled since the members were chosen;
- when over a tenth of the earlier labels have changed, or over half are gone.
"""

from typing import Any

import numpy as np

from lightning_gdyn.errors import require
from lightning_gdyn.estimators import FittedBlend, HeldOut
from lightning_gdyn.labelling.expectation import score_of
from lightning_gdyn.labelling.model import Labelling
from lightning_gdyn.labelling.options import LabelSettings
from lightning_gdyn.settings import describe
from lightning_gdyn.sources import Problem, Tables
from lightning_gdyn.sources.labels import in_columns
from lightning_gdyn.tasks.calibration import Ranking

# The earlier choices and held-out scores stand while this share of the labels behind them is there, and unchanged.
LEAST_PRESENT, LEAST_UNCHANGED = 0.5, 0.9
# Once the labels are so many times those, new choices are better, and earlier scores no longer calibrate.
MOST_GROWTH = 2


def inherited(asked: LabelSettings, earlier: Labelling) -> LabelSettings:
    """The earlier run's settings and metric. A ranking's metric was not a choice."""
    settings = asked.after(earlier.notes["settings"])
    if settings.positive is None and earlier.task.kind == "binary":  # New labels may have made the other the rarer.
        settings.positive = earlier.notes["summary"]["positive"]
    if settings.metric is None and not isinstance(earlier.calibration, Ranking):
        settings.metric = earlier.task.metric
    return settings


def require_same_columns(earlier: Labelling, tables: Tables) -> None:
    """Refuse an option that asks for other features or edges than the earlier members were chosen on."""
    now, then = tables.options, earlier.encoder.options
    lists = ("skip", "keep", "categorical", "text", "kinds")
    others = [name for name in lists if not {*getattr(now, name)} <= {*getattr(then, name)}]
    others += [
        name
        for name in ("directed", "edge_type", "edge_time", "weighting", "text_model")
        if getattr(now, name) and not getattr(then, name)
    ]
    others += ["classes"] * (now.classes not in (None, then.classes))
    flags = " and ".join(f"--{name}" for name in others)
    require(not others, f"--update reads the columns as the earlier run did. Drop {flags}, or label afresh without it.")


def chosen_on(earlier: Labelling) -> int:
    """By how many labels its members and weights were chosen, however often it has been updated since."""
    return earlier.notes.get("chosen_on", len(earlier.train))


def why_afresh(earlier: Labelling, problem: Problem) -> str | None:
    """Why the earlier members and weights do not suit the problem, if they do not."""
    if isinstance(earlier.calibration, Ranking):
        return "A ranking needs a new sample of the unlabelled nodes"
    if earlier.encoder.now is not None:
        return "Each new label must be judged as of its own time"
    if earlier.task.columns != problem.task.columns or earlier.task.kind != problem.task.kind:
        return "The classes have changed"
    if describe(earlier.task.metric) != describe(problem.task.metric):
        return "The metric has changed"
    then, numbers = earlier.held_out, earlier.numbers(problem.ids[problem.split.train])
    if not len(then.nodes):
        return "It had too few labels to choose by"
    if len(numbers) >= MOST_GROWTH * chosen_on(earlier):
        return f"The labels have grown from {chosen_on(earlier):,} to {len(numbers):,}"
    labels, is_present = problem.labels[problem.split.train], np.isin(numbers, then.nodes)
    if is_present.sum() < LEAST_PRESENT * len(then.nodes):
        return "Most of the earlier labels are gone"
    before = then.labels[then.nodes.searchsorted(numbers[is_present])]
    is_same = np.isclose(labels[is_present], before, atol=0, equal_nan=True).reshape(len(before), -1).all(1)
    if is_same.mean() < LEAST_UNCHANGED:
        return "Many of the earlier labels have changed"
    return "A label is now negative" if labels.min() < 0 <= earlier.given.labels.min() else None


def joins_earlier_labels(earlier: Labelling, fitted: FittedBlend) -> bool:
    """Whether a new label is in a group with one that the earlier model learnt from, whose score is then no test."""
    if (groups := fitted.groups) is None:
        return False
    was_fitted = np.isin(earlier.numbers(fitted.problem.ids), earlier.train)
    return bool((np.intersect1d(groups[was_fitted], groups[~was_fitted]) >= 0).any())


def still_held_out(earlier: Labelling, problem: Problem, chosen: np.ndarray | None) -> HeldOut:
    """Honest scores with no further fit: those held out then, and the earlier model's for the labels that are new.

    `chosen` limits them to some of the training nodes, such as the latest.
    """
    numbers, then = earlier.numbers(problem.ids), earlier.held_out
    was_held_out, was_fitted = np.isin(numbers, then.nodes), np.isin(numbers, earlier.train)
    nodes = np.intersect1d(
        np.flatnonzero(was_held_out | ~was_fitted), problem.split.train if chosen is None else chosen
    )
    scores, unreached = (part[nodes] for part in earlier.outputs_on(problem.source))
    rows = np.flatnonzero(was_held_out[nodes])
    scores[rows] = then.scores[then.nodes.searchsorted(numbers[nodes[rows]])].to(scores)
    return HeldOut(nodes, problem.labels[nodes], scores, unreached.numpy())


def changes(earlier: Labelling, now: Labelling, problem: Problem) -> dict[str, Any]:
    """How many nodes and labels are new, how many predictions changed, and the earlier model's score on new labels.

    A quantity's prediction has changed if it has left its earlier interval, and a ranking's if it has crossed the
    line of the top tenth.
    """
    numbers = earlier.numbers(problem.ids)
    fresh = now.given.nodes[~np.isin(numbers[now.given.nodes], earlier.given.nodes)]
    inferred = now.unlabelled[np.isin(numbers[now.unlabelled], earlier.unlabelled)]
    before, after = (
        each.rows(each.ids[nodes].to_numpy(), each.scores.at(nodes))
        for each, nodes in ((earlier, numbers[inferred]), (now, inferred))
    )
    if "low" in before:
        changed = ~after["prediction"].between(before["low"], before["high"])
    elif "rank" in before and "rank" in after:
        changed = (before["rank"] <= len(before) / 10) != (after["rank"] <= len(after) / 10)
    else:
        changed = before["prediction"] != after["prediction"]
    metric, score = earlier.task.metric, np.nan
    if len(fresh):
        predictions = earlier.calibration(earlier.scores_on(problem.source).at(fresh))
        score = score_of(metric, predictions.scored_by(metric), in_columns(problem.source, earlier.task)[fresh])
    return {
        "new_nodes": int(np.sum(numbers < 0)),
        "new_labels": len(fresh),
        "compared": len(inferred),
        "changed": int(changed.sum()),
        "metric": metric.name,
        "earlier_score": None if np.isnan(score) else score,
    }
