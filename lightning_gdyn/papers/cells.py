"""The cells of the published tables, as `configs/paper/tables.yaml` lists them."""

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

import lightning_gdyn
from lightning_gdyn import data
from lightning_gdyn.sources.benchmark import Benchmark

PACKAGE = Path(lightning_gdyn.__file__).parent
# A wheel holds the configs inside the package, and a checkout beside it.
CONFIGS = PACKAGE / "configs" if (PACKAGE / "configs").is_dir() else PACKAGE.with_name("configs")
COSTS = "RP against GCN"


@dataclass(frozen=True)
class Cell:
    """A method on a graph.

    Attributes:
        table: The table's short name.
        title: The table's.
        method: The row; `COSTS` for table 1's ratios.
        graph: The column.
        source: The graph's DataModule and name.
        rank: Cheap graphs have a low one.
        run: The arguments of `gdyn sweep`, but for the data's; empty for a method that we do not have.
        published: Mean, or mean ± deviation, by measure.
    """

    table: str
    title: str
    method: str
    graph: str
    source: tuple[str, str]
    rank: int
    run: str
    published: dict[str, str]

    def arguments(self, extra: Sequence[str] = (), configs: Path = CONFIGS) -> list[str]:
        """For `gdyn sweep`. The data is named after the config, whose own it replaces, and before its options."""
        words = [str(configs / "paper" / word) if word.endswith(".yaml") else word for word in shlex.split(self.run)]
        return [*words[:2], "--data", self.source[0], "--data.name", self.source[1], *words[2:], *extra]

    def benchmark(self, root: str | None) -> Benchmark:
        return getattr(data, self.source[0])(self.source[1], root)

    def folder(self, out: Path) -> Path:
        return out / "cells" / f"{self.table}-{self.graph}-{self.method}".lower().replace(" ", "-")

    def metrics(self, out: Path) -> dict[str, Any]:
        """What has been measured, if anything."""
        path = self.folder(out) / "metrics.json"
        return json.loads(path.read_text()) if path.exists() else {}


def all_cells() -> Iterator[Cell]:
    """Table by table, and row by row."""
    listed = yaml.safe_load((CONFIGS / "paper" / "tables.yaml").read_text(encoding="utf-8"))
    graphs = listed["graphs"]
    for name, table in listed["tables"].items():
        for method, row in (table["methods"] | ({COSTS: table["costs"]} if "costs" in table else {})).items():
            for column, (graph, options) in enumerate(table["graphs"].items()):
                options = options.format(network="model.backbone" if method.startswith("PMLP") else "model")
                options = f"{options} {row.get('tuned', {}).get(graph, '')}".strip()
                run = row.get("run", "").format(graph=graph.lower().replace("-", "_"), options=options)
                published = {measure: row[measure][column] for measure in row if measure not in ("run", "tuned")}
                rank = list(graphs).index(graph)
                yield Cell(name, table["title"], method, graph, tuple(graphs[graph]), rank, run, published)
