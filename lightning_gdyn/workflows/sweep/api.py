"""The Python call, which the command uses too."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any

from pytorch_lightning.cli import LRSchedulerCallable, OptimizerCallable
from tqdm import tqdm

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.models import GraphModel
from lightning_gdyn.runs.api import as_datamodule
from lightning_gdyn.runtime.failures import plain_failures
from lightning_gdyn.runtime.folders import check_folder
from lightning_gdyn.runtime.isolation import isolated
from lightning_gdyn.runtime.memory import TooLargeError
from lightning_gdyn.runtime.slurm import requeue_on_signal
from lightning_gdyn.workflows.sweep.grid import MAX_RUNS, Grid, Point, Run, combinations, numbers
from lightning_gdyn.workflows.sweep.groups import group_points
from lightning_gdyn.workflows.sweep.result import SweepResult
from lightning_gdyn.workflows.sweep.runner import Record, Runner
from lightning_gdyn.workflows.sweep.workers import workers


@isolated()
def sweep(
    model: GraphModel,
    data: Any,
    grid: Grid | Sequence[Grid] | None = None,
    *,
    group: str | Sequence[str] | None = None,
    seeds: int | Iterable[int] = 1,
    splits: int | Iterable[int] | None = None,
    out: str | PathLike | None = None,
    optimizer: OptimizerCallable | None = None,
    lr_scheduler: LRSchedulerCallable | None = None,
    **trainer_options: Any,
) -> SweepResult:
    """Fit every point of a grid on each split from each seed, and test the point with the best mean validation score.

    Args:
        model: Gives the settings that the grid does not. It is not fitted: each run takes a copy.
        data: A DataModule or a PyG `Data`.
        grid: Lists of values by dotted key, such as `model.kernel.hops`, `data.inductive` or `trainer.max_epochs`.
            A class may be named, as on the command line. Several grids give the points of each.
        group: One or more of the grid's keys, such as `model`. Each of their values gets a winner, which is tested.
        seeds: How many, counting from 0; or which.
        splits: How many, counting from the DataModule's own; or which.
        out: A folder for the tables and the winner's runs. Runs that it already holds are not fitted again.
        optimizer: As for `fit`. The grid reaches its arguments as `optimizer.lr` and so on.
        lr_scheduler: As for `fit`.
        trainer_options: For Lightning's Trainer. Several `devices` take one run each at a time.
    """
    base = Point(model, as_datamodule(data), trainer_options, optimizer, lr_scheduler)
    points = [base.changed(settings) for settings in combinations(grid or {})]
    if all(point.data is base.data for point in points):
        _ = base.data.source  # Kept on the caller's DataModule, for their next sweep or fit.
    seeds, splits = numbers(seeds, 0, "seeds"), numbers(splits, base.data.split, "splits")
    return search(points, seeds, splits, Path(out).expanduser() if out else None, group=group)


def search(
    points: list[Point],
    seeds: list[int],
    splits: list[int],
    folder: Path | None,
    save: bool = True,
    group: str | Sequence[str] | None = None,
) -> SweepResult:
    """No test label is read until a point has won its group. It is then fitted again, so no model need be stored."""
    count = len(points) * len(splits) * len(seeds)
    require(count <= MAX_RUNS, f"This sweep has {count:,} runs, and the limit is {MAX_RUNS:,}. Drop some values.")
    groups, runner = group_points(points, group), Runner(points, folder, save)
    if folder:
        check_folder(folder)
    records: dict[Run, Record] = {}
    with resumable(folder), requeue_on_signal(), workers(runner) as fit_all:
        higher_is_better = _check_data(runner, splits, choosing=len(points) > 1)

        def fit_points(indices: Iterable[int], test: bool) -> None:
            runs = [Run(index, split, seed) for index in indices for split in splits for seed in seeds]
            title, hidden = "Testing" if test else "Choosing", points[0].trainer.get("enable_progress_bar") is False
            records.update(tqdm(fit_all(runs, test), title, len(runs), leave=False, unit="run", disable=hidden or None))

        fit_points([point for members in groups.values() if len(members) > 1 for point in members], test=False)
        losses, errors = _standings(records, higher_is_better)
        winners = {
            name: min(members, key=lambda point: losses.get(point, math.inf)) for name, members in groups.items()
        }
        fit_points([point for point in winners.values() if point not in errors], test=True)
    losses, errors = _standings(records, higher_is_better)
    best = min(sorted(winners.values()), key=lambda point: losses.get(point, math.inf))
    if best in errors:
        alike = losses or len(set(errors.values())) == 1
        raise GdynError(errors[best] if alike else f"Every point of the grid failed. The first: {errors[best]}")
    chosen = {name: (winners[name], members) for name, members in groups.items() if group}
    result = SweepResult(points, dict(sorted(records.items())), best, higher_is_better, folder, chosen)
    if folder:
        result.write(folder)
    return result


@contextmanager
def resumable(folder: Path | None) -> Iterator[None]:
    """Say, on an interruption, how to go on."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit) as stop:
        if folder:
            stop.add_note(f"The finished runs are in {folder}. Run the same command again to resume.")
        raise


def _check_data(runner: Runner, splits: list[int], choosing: bool) -> bool:
    """Refuse missing files and splits before any fit, and say whether a higher score is better."""
    distinct = {id(point.data): index for index, point in enumerate(runner.points)}
    metrics = {}
    for batch in runner.batches([Run(index, split, 0) for index in distinct.values() for split in splits]):
        with suppress(TooLargeError), plain_failures():  # Its runs will fail and say so, and the others go on.
            data = runner.data(batch[0])
            require(len(data.val) or not choosing, "There are no validation nodes to choose by. Hold some out.")
            metrics[data.task.metric.name] = data.task.metric.higher_is_better
    require(len(metrics) <= 1, f"Points scored by {' and '.join(metrics)} cannot be compared. Set --data.metric.")
    return all(metrics.values())


def _standings(records: dict[Run, Record], higher_is_better: bool) -> tuple[dict[int, float], dict[int, str]]:
    """By point: its total validation score, signed so that the lowest is best; or else its first error.

    A run that has no score counts as the worst.
    """
    errors = {run.point: record["error"] for run, record in sorted(records.items())[::-1] if "error" in record}
    totals: dict[int, float] = {}
    for run, record in sorted(records.items()):
        if run.point not in errors:
            score = math.nan if record["val"] is None else record["val"]
            loss = math.inf if math.isnan(score) else -score if higher_is_better else score
            totals[run.point] = totals.get(run.point, 0) + loss
    return {point: round(total, 12) for point, total in totals.items()}, errors
