"""Our numbers beside the published ones, as CSV and Markdown."""

import math
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lightning_gdyn.papers.cells import COSTS, Cell
from lightning_gdyn.runtime.output import write_table, write_text
from lightning_gdyn.workflows.sweep.result import markdown_table

if TYPE_CHECKING:
    import pandas as pd

LEGEND = "Each cell gives our mean ± deviation, then in brackets the published mean and our difference from it."


def write_report(cells: list[Cell], reasons: list[str], out: Path) -> pd.DataFrame:
    """Write `results.csv` and `results.md`. `reasons` say why each cell would have no number."""
    import pandas as pd  # Slow to import, and other commands do without.

    pairs = zip(cells, reasons, strict=True)
    table = pd.DataFrame(_row(cell, measure, reason, out) for cell, reason in pairs for measure in cell.published)
    write_table(table, out / "results.csv")
    titles = {cell.table: cell.title for cell in cells}
    sections = [f"## {title}\n\n{markdown(table[table.table == name])}" for name, title in titles.items()]
    write_text(out / "results.md", "\n".join([f"# The papers' tables\n\n{LEGEND}\n", *sections]))
    return table


def markdown(table: pd.DataFrame) -> str:
    """One table's rows as methods by graphs, with its notes below."""
    notes = list(dict.fromkeys(note for note in table.note if note))
    lines: dict[str, list[str]] = {}
    row: Any
    for row in table.itertuples():
        name = row.method if table.measure.nunique() == 1 else f"{row.method}, {row.measure}"
        mark = f" †{notes.index(row.note) + 1}" if row.note else ""
        lines.setdefault(name, [name]).append(_entry(row) + mark)
    below = "".join(f"\n†{number}: {note.rstrip('.')}.\n" for number, note in enumerate(notes, 1))
    return markdown_table(["Method", *table.graph.unique()], lines.values()) + below


def _row(cell: Cell, measure: str, reason: str, out: Path) -> dict[str, Any]:
    metrics, scale = cell.metrics(out), 1 if cell.method == COSTS else 100
    ours, deviation = (
        math.nan if metrics.get(key) is None else scale * metrics[key] for key in (measure, f"{measure}_deviation")
    )
    published, _, published_deviation = cell.published[measure].partition(" ± ")
    missing = "needs the scores of both RP and GCN" if metrics else reason
    return {
        "table": cell.table,
        "method": cell.method,
        "graph": cell.graph,
        "measure": measure,
        "ours": ours,
        "deviation": deviation,
        "runs": metrics.get("runs"),
        "published": float(published),
        "published_deviation": float(published_deviation or math.nan),
        "difference": round(ours - float(published), 10),
        "note": missing if math.isnan(ours) else metrics.get("note", ""),
        "command": cell.run and f"gdyn sweep {shlex.join(cell.arguments(configs=Path('configs')))}",
    }


def _entry(row: Any) -> str:
    form = ".4g" if row.method == COSTS else ".2f"
    if math.isnan(row.ours):
        return f"not run ({row.published:{form}})"
    spread = "" if math.isnan(row.deviation) else f" ± {row.deviation:{form}}"
    return f"{row.ours:{form}}{spread} ({row.published:{form}}, {row.difference:+z{form}})"
