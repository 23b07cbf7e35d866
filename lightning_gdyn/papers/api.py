"""`gdyn reproduce`, and its Python call."""

import logging
import shutil
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from lightning_gdyn.errors import GdynError, WriteError, require
from lightning_gdyn.files import writing
from lightning_gdyn.papers.cells import CONFIGS, COSTS, Cell, all_cells
from lightning_gdyn.papers.costs import measure_costs
from lightning_gdyn.papers.report import markdown, write_report
from lightning_gdyn.runtime.isolation import isolated
from lightning_gdyn.runtime.output import write_text
from lightning_gdyn.runtime.parser import OneLineParser
from lightning_gdyn.workflows.sweep.api import resumable, search
from lightning_gdyn.workflows.sweep.cli import SweepCommand

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


@isolated()
def reproduce(
    out: str | PathLike = "runs/reproduce",
    *,
    table: Iterable[object] = (),
    graph: Iterable[str] = (),
    method: Iterable[str] = (),
    root: str | None = None,
    download: bool = False,
    devices: int = 1,
) -> pd.DataFrame:
    """Run the papers' tables on the graphs at hand, and return the rows of the cells that were asked for.

    The report in `out` covers every cell, those of earlier calls too, and is rewritten as each one ends.

    Args:
        out: The folder for the report. Runs that it already holds are not fitted again.
        table: Only these of 1, 4, 5 and poster.
        graph: Only these graphs.
        method: Only these methods; `costs` stands for table 1's time and memory.
        root: The folder of data sets: by default $GDYN_DATA, else the user's data folder.
        download: Fetch the graphs that are missing.
        devices: How many devices share a cell's runs.
    """
    require(devices >= 1, f"devices must be at least 1, not {devices}.")
    out, cells = Path(out), list(all_cells())
    chosen = _chosen(cells, table=table, graph=graph, method=method)
    extra = [f"--trainer.devices={devices}", *([f"--data.root={root}"] if root else [])]
    graphs = {cell.graph: cell.benchmark(root) for cell in cells}
    at_hand = {name for name, graph in graphs.items() if graph.is_in(graph.folder)}

    def report() -> pd.DataFrame:
        return write_report(cells, [_reason(cell, cell.graph in at_hand, out) for cell in cells], out)

    rows = report()
    due = [cell for cell in chosen if (cell.run or cell.method == COSTS) and (download or cell.graph in at_hand)]
    for number, cell in enumerate(sorted(due, key=lambda cell: cell.rank), 1):
        log.info(f"{number}/{len(due)} {cell.title}: {cell.method} on {cell.graph}")
        with resumable(out):
            _measure(cell, cells, extra, out)
        rows = report()
    return rows[[cell in chosen for cell in cells for _ in cell.published]]


def command(name: str, args: list[str]) -> None:
    parser = OneLineParser(prog=f"gdyn {name}", description="Run the papers' tables, and set ours beside them.")
    parser.add_argument("--out", default="runs/reproduce", help="The report's folder; the same one resumes.")
    parser.add_argument("--table", nargs="+", default=[], help="Only these of 1, 4, 5 and poster.")
    parser.add_argument("--graph", nargs="+", default=[], help="Only these graphs, such as Cora or arxiv.")
    parser.add_argument("--method", nargs="+", default=[], help="Only these rows; costs is table 1's time and memory.")
    parser.add_argument("--root", help="The folder of data sets; by default $GDYN_DATA, else the user's data folder.")
    parser.add_argument("--download", action="store_true", help="Fetch the graphs that are missing.")
    parser.add_argument("--devices", type=int, default=1, help="How many devices share a cell's runs.")
    parser.add_argument("--copy_configs", metavar="FOLDER", help="Copy the package's configs there, and run nothing.")
    options = parser.parse_args(args).as_dict()
    if target := options.pop("copy_configs"):
        require(not Path(target).exists(), f"{target} exists already; name a new folder.")
        with writing(target):
            shutil.copytree(CONFIGS, target, copy_function=shutil.copyfile)
        log.info(f"Try: gdyn fit --config {Path(target, 'paper', 'rp_cora.yaml')}")
        return
    rows = reproduce(**options)
    print("\n".join(f"Table {table}\n\n{markdown(part)}" for table, part in rows.groupby("table", sort=False)))
    log.info(f"Every cell is in {Path(options['out'], 'results.md')} and results.csv.")


def _chosen(cells: list[Cell], **wanted: Iterable[object]) -> list[Cell]:
    def spelling(cell: Cell, kind: str) -> str:
        return "costs" if getattr(cell, kind) == COSTS else getattr(cell, kind)

    chosen = cells
    for kind, given in wanted.items():
        known = {spelling(cell, kind).lower(): spelling(cell, kind) for cell in cells}
        listed = [given] if isinstance(given, str | int) else given
        names = [str(name).lower().removeprefix("ogbn-") for name in listed]
        for name in names:
            require(name in known, f"There is no {kind} {name}. Choose among: {', '.join(known.values())}.")
        chosen = [cell for cell in chosen if not names or spelling(cell, kind).lower() in names]
    require(chosen, "No cell has this table, graph and method together. Drop one of the limits.")
    return chosen


def _measure(cell: Cell, cells: list[Cell], extra: list[str], out: Path) -> None:
    """Leave in the cell's folder its metrics, or why it has none."""
    folder = cell.folder(out)
    try:
        if cell.method == COSTS:
            column = {other.method: other for other in cells if (other.table, other.graph) == (cell.table, cell.graph)}
            measure_costs(cell, column, extra, out)
        else:
            parsed = SweepCommand(cell.arguments(extra))
            search(parsed.points, parsed.seeds, parsed.splits, folder, save=False)
        (folder / "refused.txt").unlink(missing_ok=True)
    except WriteError:
        raise
    except GdynError as error:
        log.warning(f"Not run: {error}")
        (folder / "metrics.json").unlink(missing_ok=True)
        write_text(folder / "refused.txt", str(error))


def _reason(cell: Cell, at_hand: bool, out: Path) -> str:
    if not (cell.run or cell.method == COSTS):
        return "this method is not part of lightning-gdyn"
    if (refusal := cell.folder(out) / "refused.txt").exists():
        return refusal.read_text(encoding="utf-8")
    return "not run yet" if at_hand else "the graph is not in the data folder; --download fetches it"
