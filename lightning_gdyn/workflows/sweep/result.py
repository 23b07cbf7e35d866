"""What a sweep gives back, and the files that it writes."""

import json
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from torch.utils.tensorboard import SummaryWriter

from lightning_gdyn.runtime.output import write_table, write_text
from lightning_gdyn.stored.migration import stamped
from lightning_gdyn.workflows.sweep.grid import Point, Run
from lightning_gdyn.workflows.sweep.groups import cell, distinctive_settings
from lightning_gdyn.workflows.sweep.runner import Record

if TYPE_CHECKING:
    import pandas as pd

# Scores that are shown in per cent.
SHARES = ("accuracy", "roc_auc")
SCORE_HEADINGS = ("Test", "Best step", "Seconds a fit")


@dataclass(repr=False)
class SweepResult:
    """Every run's validation score, and the test scores of the winner, or of each group's.

    Attributes:
        points: Every combination of settings in the grid.
        records: Each run's metrics, in the grid's order.
        winner: The number of the point that was chosen.
        higher_is_better: Whether a higher value of the metric is better.
        folder: Where the files went, if anywhere.
        groups: By name, the number of each group's winner and the numbers of all its points.
    """

    points: list[Point]
    records: dict[Run, Record]
    winner: int
    higher_is_better: bool
    folder: Path | None
    groups: dict[str, tuple[int, list[int]]]

    def __repr__(self) -> str:
        return f"SweepResult({self.metrics}, folder={self.folder})"

    @property
    def best(self) -> Point:
        """The winner, whose `model` and `data` can be handed to `fit`."""
        return self.points[self.winner]

    @property
    def metrics(self) -> dict[str, Any]:
        """As in `metrics.json`: the winner's settings, and its means and deviations; and those of any `groups`."""
        metric = next(record["metric"] for run, record in self.records.items() if run.point == self.winner)
        groups = {name: self._outcome(winner) for name, (winner, _) in self.groups.items()}
        return {"metric": metric, **self._outcome(self.winner)} | ({"groups": groups} if groups else {})

    def comparison(self) -> pd.DataFrame:
        """One row per group, in the grid's order: the settings that were `chosen` within it, and their scores."""
        return _frame(self._group_rows())

    def table(self) -> pd.DataFrame:
        """One row per point, best first."""
        return _frame(self._columns(point) | summary for point, summary in self._summaries.items())

    def runs(self) -> pd.DataFrame:
        """One row per run."""
        return _frame(self._columns(run.point) | run._asdict() | record for run, record in self.records.items())

    def markdown(self, limit: int | None = None) -> str:
        """A table with mean ± deviation: of each group's winner, or without groups of the best `limit` points."""
        if not self.groups:
            return self._points_markdown(limit)
        metric, groups = self.metrics["metric"], list(self._group_rows())
        names = [name for name in ("group", "chosen") if any(row[name] for row in groups)]
        rows = [[*(row[name] for name in names), *_scores(row, metric)] for row in groups]
        return markdown_table([*map(str.title, names), f"Validation {metric}", *SCORE_HEADINGS], rows)

    def write(self, folder: Path) -> None:
        write_table(self.table(), folder / "points.csv")
        write_table(self.runs(), folder / "runs.csv")
        first = next(iter(self.records))
        config = {key: value for key, value in self.best.describe().items() if value is not None}
        config["data"]["init_args"]["split"] = first.split
        write_text(
            folder / "best.yaml", yaml.safe_dump(stamped(config) | {"seed_everything": first.seed}, sort_keys=False)
        )
        write_text(folder / "points.md", self._points_markdown())
        for name in ("groups.csv", "groups.md"):
            (folder / name).unlink(missing_ok=True)
        if self.groups:
            write_table(self.comparison(), folder / "groups.csv")
            write_text(folder / "groups.md", self.markdown())
        for stale in folder.glob("hparams/point-*/events.out.tfevents.*"):
            stale.unlink()
        for point, summary in self._summaries.items():
            if self.best.settings and "error" not in summary:
                scores = {name: summary[name] for name in ("val", "test", "best_step") if summary[name] is not None}
                with SummaryWriter(str(folder / "hparams" / f"point-{point}")) as writer:
                    writer.add_hparams(self._columns(point), scores, run_name=".")
        write_text(folder / "metrics.json", json.dumps(self.metrics) + "\n")

    @cached_property
    def _summaries(self) -> dict[int, dict[str, Any]]:
        by_point = groupby(self.records.items(), lambda item: item[0].point)
        summaries = {point: _summary([record for _, record in items]) for point, items in by_point}
        sign = -1 if self.higher_is_better else 1

        def rank(point: int) -> tuple[bool, bool, float]:
            return point != self.winner, "error" in summaries[point], sign * (summaries[point].get("val") or 0)

        return {point: summaries[point] for point in sorted(summaries, key=rank)}

    def _columns(self, point: int) -> dict[str, Any]:
        settings = self.points[point].settings
        return {key: cell(settings[key]) if key in settings else "" for key in self._keys}

    @cached_property
    def _keys(self) -> list[str]:
        return list(dict.fromkeys(key for point in self.points for key in point.settings))

    def _outcome(self, point: int) -> dict[str, Any]:
        return self._summaries[point] | {"settings": self.points[point].settings}

    def _group_rows(self) -> Iterator[dict[str, Any]]:
        for name, (winner, members) in self.groups.items():
            chosen = distinctive_settings(self.points[winner], [self.points[member] for member in members])
            yield {"group": name, "chosen": chosen, **self._summaries[winner]}

    def _points_markdown(self, limit: int | None = None) -> str:
        metric, summaries = self.metrics["metric"], list(self._summaries.items())[:limit]
        rows = [[*self._columns(point).values(), *_scores(summary, metric)] for point, summary in summaries]
        return markdown_table([*self._keys, f"Validation {metric}", *SCORE_HEADINGS], rows)


def markdown_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """Cells stay text, whatever they hold."""
    escapes = str.maketrans({"|": r"\|", "<": r"\<", "[": r"\[", "\\": r"\\", "\n": " "})
    lines = [[str(text).translate(escapes) for text in row] for row in (header, ["---"] * len(header), *rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _summary(records: list[Record]) -> dict[str, Any]:
    if errors := [record["error"] for record in records if "error" in record]:
        return {"error": errors[0]}
    summary: dict[str, Any] = {}
    for stage in ("val", "test"):
        scores = [record[stage] for record in records if record[stage] is not None]
        summary[stage] = statistics.fmean(scores) if scores else None
        summary[f"{stage}_deviation"] = statistics.stdev(scores) if len(scores) > 1 else None
    means = {name: statistics.fmean(record[name] for record in records) for name in ("best_step", "seconds")}
    return summary | {name: round(mean, 3) for name, mean in means.items()} | {"runs": len(records)}


def _scores(summary: dict[str, Any], metric: str) -> list[str]:
    if "error" in summary:
        return [f"failed: {summary['error']}", "", "", ""]
    scores = [_score(summary, stage, metric) for stage in ("val", "test")]
    return [*scores, f"{summary['best_step']:,.0f}", f"{summary['seconds']:,.2f}"]


def _score(summary: dict[str, Any], stage: str, metric: str) -> str:
    values = [value for value in (summary.get(stage), summary.get(f"{stage}_deviation")) if value is not None]
    return " ± ".join(f"{100 * value:.2f}" if metric in SHARES else f"{value:.4g}" for value in values)


def _frame(rows: Iterable[dict[str, Any]]) -> pd.DataFrame:
    import pandas as pd  # Slow to import, and other commands do without.

    return pd.DataFrame(rows)
