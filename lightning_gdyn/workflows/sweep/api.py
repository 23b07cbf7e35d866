"""The Python call, which the command uses too."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from pytorch_lightning.cli import LRSchedulerCallable, OptimizerCallable
from tqdm import tqdm

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.models import GraphModel
from lightning_gdyn.runs.api import as_datamodule
from lightning_gdyn.runtime.isolation import isolated
from lightning_gdyn.workflows.sweep.grid import MAX_RUNS, Grid, Point, Run, combinations, numbers
from lightning_gdyn.workflows.sweep.result import SweepResult
from lightning_gdyn.workflows.sweep.runner import Record, Runner
from lightning_gdyn.workflows.sweep.workers import workers


@isolated()
def sweep(
    model: GraphModel,
    data: Any,
    grid: Grid | None = None,
    *,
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
    return search(points, seeds, splits, Path(out) if out else None)


def search(
    points: list[Point], seeds: list[int], splits: list[int], folder: Path | None, save: bool = True
) -> SweepResult:
    """No test label is read until a point has won. It is then fitted again, which spares storing every model."""
    count = len(points) * len(splits) * len(seeds)
    require(count <= MAX_RUNS, f"This sweep has {count:,} runs, and the limit is {MAX_RUNS:,}. Drop some values.")
    runner = Runner(points, folder, save)
    higher_is_better = _check_data(runner, splits, choosing=len(points) > 1)
    if folder:
        _make_folder(folder)
    records: dict[Run, Record] = {}
    with workers(runner) as fit_all:

        def fit_points(indices: Iterable[int], test: bool) -> None:
            runs = [Run(index, split, seed) for index in indices for split in splits for seed in seeds]
            title, hidden = "Testing" if test else "Choosing", points[0].trainer.get("enable_progress_bar") is False
            records.update(tqdm(fit_all(runs, test), title, len(runs), leave=False, unit="run", disable=hidden or None))

        winner = 0
        if len(points) > 1:
            fit_points(range(len(points)), test=False)
            winner = _choose(records, higher_is_better)
        fit_points([winner], test=True)
    for run, record in records.items():
        require(run.point != winner or "error" not in record, record.get("error", ""))
    result = SweepResult(points, dict(sorted(records.items())), winner, higher_is_better, folder)
    if folder:
        result.write(folder)
    return result


def _check_data(runner: Runner, splits: list[int], choosing: bool) -> bool:
    """Refuse missing files and splits before any fit, and say whether a higher score is better."""
    distinct = {id(point.data): index for index, point in enumerate(runner.points)}
    metrics = {}
    for group in runner.groups([Run(index, split, 0) for index in distinct.values() for split in splits]):
        data = runner.data(group[0])
        require(len(data.val) or not choosing, "There are no validation nodes to choose by. Hold some out.")
        metrics[data.task.metric.name] = data.task.metric.higher_is_better
    require(len(metrics) == 1, f"Points scored by {' and '.join(metrics)} cannot be compared. Set --data.metric.")
    return metrics.popitem()[1]


def _make_folder(folder: Path) -> None:
    try:
        (folder / "journal").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise GdynError(f"Cannot write under {folder} ({error.strerror}). Choose another --out.") from error


def _choose(records: dict[Run, Record], higher_is_better: bool) -> int:
    """The point with the best mean validation score, the first among equals, of those with no failed run."""
    failed = {run.point: record["error"] for run, record in sorted(records.items()) if "error" in record}
    totals: dict[int, float] = {}
    for run, record in sorted(records.items()):
        if run.point not in failed:
            totals[run.point] = totals.get(run.point, 0) + record["val"]
    if not totals:
        alike = len(set(failed.values())) == 1
        raise GdynError(failed[0] if alike else f"Every point of the grid failed. The first: {failed[0]}")
    return (max if higher_is_better else min)(totals, key=lambda point: round(totals[point], 12))
