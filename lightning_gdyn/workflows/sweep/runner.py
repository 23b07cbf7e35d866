"""Fitting a sweep's runs one after another, so that each finds what the last one built."""

import copy
import gc
import inspect
import json
import logging
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from lightning_gdyn.data import GraphData
from lightning_gdyn.errors import GdynError, WriteError
from lightning_gdyn.models import RP
from lightning_gdyn.runs import fit
from lightning_gdyn.runtime.failures import plain_failures
from lightning_gdyn.runtime.output import write_text
from lightning_gdyn.runtime.quiet import logging_from
from lightning_gdyn.settings import describe
from lightning_gdyn.sources import Dataset
from lightning_gdyn.sources.fingerprint import checksum, directions_checksum, features_checksum, training_checksum
from lightning_gdyn.stored.migration import earlier_descriptions
from lightning_gdyn.workflows.sweep.grid import Point, Run, digest, text

Record = dict[str, Any]
Records = Iterator[tuple[Run, Record]]

# A garbage collection takes a tenth of a second, and runs that are quicker than this leave little.
COLLECT_SECONDS = 2.0

# These shape a DataModule's views and leave its source alone.
VIEW_SETTINGS = {*inspect.signature(Dataset).parameters, "batch_size", "neighbors", "metrics"} - {"task"}


@dataclass
class Runner:
    """Holds one DataModule at a time, so memory does not grow with the grid or the splits.

    Attributes:
        points: Every combination of settings in the grid.
        folder: Each finished run is recorded under it, and is not fitted again while its settings and data stay.
        save: Whether a run that is tested writes a run folder there.
        placement: The Trainer's options that name this runner's device.
    """

    points: list[Point]
    folder: Path | None
    save: bool
    placement: dict[str, Any] = field(default_factory=dict)
    _data: GraphData | None = None
    _collected: float = field(default_factory=time.monotonic)

    def batches(self, runs: list[Run]) -> list[list[Run]]:
        """`runs` in the order that shares most: by graph, kernel and split. The runs of a batch share RP's system."""
        graphs = [text([_source_settings(point.data), _system_settings(point)]) for point in self.points]
        views = [text(_settings(point.data)) for point in self.points]

        def shared(run: Run) -> tuple[Any, ...]:
            alone = () if isinstance(self.points[run.point].model, RP) else run
            return graphs[run.point], views[run.point], run.split, alone

        return [list(batch) for _, batch in groupby(sorted(runs, key=shared), shared)]

    def data(self, run: Run) -> GraphData:
        """The last run's DataModule if it serves; else a new one, on the same source if that does."""
        given, last = self.points[run.point].data, self._data
        data = given.with_settings(split=run.split)
        if last is not None and _settings(data) == _settings(last):
            return last
        for other in (last, given):
            if other is not None and "source" in vars(other) and _source_settings(other) == _source_settings(data):
                data = data.with_source(other.source)
        self._data = data
        return data

    def run(self, batch: list[Run], test: bool) -> Records:
        """Fit one of the `batches`, and then free what it built."""
        for run in batch:
            yield run, self._record(run, test)
        if self._data and "source" in vars(self._data) and isinstance(self.points[run.point].model, RP):
            self._data.train.cache.clear()
        # A Trainer is a reference cycle that holds its model and graph, and the collector counts objects, not bytes.
        if time.monotonic() - self._collected >= COLLECT_SECONDS:
            gc.collect()
            self._collected = time.monotonic()

    def _record(self, run: Run, test: bool) -> Record:
        """The run's metrics; or its `error`, which is not recorded, so the run is tried again on resuming."""
        point, data = self.points[run.point], self.data(run)
        try:
            with plain_failures():
                entries = self._journal_entries(run, data, test)
                for entry in filter(Path.exists, entries):
                    saved = json.loads(entry.read_text(encoding="utf-8"))
                    if saved["data"] == _fingerprint(data, test, features=saved["data"]["features"] is not None):
                        return saved["record"]
            record = self._fit(run, data, test)
        except WriteError:
            raise
        except GdynError as error:
            return {"error": str(error)}
        if entries:
            fingerprint = _fingerprint(data, test, features=data.graph.has_features and "features" in point.model.reads)
            write_text(entries[0], json.dumps({"data": fingerprint, "record": record}))
        return record

    def _journal_entries(self, run: Run, data: GraphData, test: bool) -> list[Path]:
        """Where the run is recorded, and where earlier releases recorded it if its result is the same."""
        point = self.points[run.point]
        if not (self.folder and point.describable):
            return []
        described = point.describe() | {"model": describe(point.model.with_settings().with_seed(run.seed))}
        descriptions = [described, *earlier_descriptions(described, data.task)]
        keys = [digest([each, run.split, run.seed, test, test and self.save]) for each in descriptions]
        return [self.folder / "journal" / f"{key}.json" for key in keys]

    def _fit(self, run: Run, data: GraphData, test: bool) -> Record:
        point = self.points[run.point]
        options = {**copy.deepcopy(point.trainer), "enable_progress_bar": False, "devices": 1, **self.placement}
        if self.folder:
            options["default_root_dir"] = self.folder / "best"
        with logging_from(logging.WARNING if test else logging.ERROR):
            result = fit(
                point.model.with_settings(),
                data,
                seed=run.seed,
                save=bool(test and self.save and self.folder),
                test=test,
                optimizer=point.optimizer,
                lr_scheduler=point.lr_scheduler,
                config=point.config and point.describe() | {"seed_everything": run.seed},
                **options,
            )
        return result.metrics | {"diverged": result.model.diverged, "folder": describe(result.folder)}


def _settings(data: GraphData, without: Collection[str] = ()) -> Any:
    """Plain data, in which an object that has no plain form (a graph in memory) equals only itself."""
    return describe([type(data), {name: value for name, value in data.init_args.items() if name not in without}], id)


def _source_settings(data: GraphData) -> Any:
    return _settings(data, without=VIEW_SETTINGS)


def _system_settings(point: Point) -> Any:
    """As sorted text, these put a kernel's `gamma` before its `hops`, so the n × n matrix changes least often."""
    model = point.model
    return describe([model.kernel, model.loss, model.ridge]) if isinstance(model, RP) else None


def _fingerprint(data: GraphData, test: bool, features: bool) -> dict[str, int | None]:
    return {
        "training": training_checksum(data.problem),
        "directions": directions_checksum(data.graph),
        "features": features_checksum(data.graph) if features else None,
        "test": checksum(data.test.ids, data.test.labels.numpy()) if test else None,
    }
