"""A user's tables as a data set."""

import logging
from functools import cached_property
from itertools import compress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Graph
from lightning_gdyn.sources.dataset import Dataset
from lightning_gdyn.sources.labels import CLASS_KINDS
from lightning_gdyn.sources.source import Source
from lightning_gdyn.tasks.task import TaskKind

if TYPE_CHECKING:
    from lightning_gdyn.sources.tables.reading import TableSource

log = logging.getLogger(__name__)


class Tables(Dataset):
    """Your own graph: an edge list, and a table of nodes with some labels. Its other columns become features.

    A column is given by its name, in any letter case, or by its number: from 1, or from −1 backwards.

    Args:
        edges: A CSV, TSV or Parquet file, perhaps gzipped. In Python also a frame, a SciPy matrix or a NetworkX graph.
        nodes: A file or a frame. A NetworkX graph's own attributes serve by default.
        label: The column of labels: by default `label`, `target` or `class`, else the last. A blank is unlabelled.
        id: The column of ids: by default `id`, else the first.
        source: The column where each edge starts: by default `source`, else the first.
        target: The column where each edge ends: by default `target`, else the second.
        weight: The column of edge weights: by default `weight`, if there is one.
        directed: Keep the edges' directions, for the kernels and networks that ask for them.
        split_column: The column that says train, val or test: by default `split`, if there is one.
        skip: Columns that are not features, separated by commas.
        categorical: Columns of categories that look like numbers, separated by commas.
        encoding: Of the text files that have no byte-order mark.
        delimiter: Between cells; by default the one that fits the file.
        decimal: The decimal mark, where numbers such as 1,234 leave it open.
    """

    source: "TableSource"

    def __init__(
        self,
        edges: Any = None,
        nodes: Any = None,
        label: str | int | None = None,
        id: str | int | None = None,
        source: str | int | None = None,
        target: str | int | None = None,
        weight: str | int | None = None,
        directed: bool = False,
        split_column: str | int | None = None,
        skip: list[str | int] | str | int | None = None,
        categorical: list[str | int] | str | int | None = None,
        encoding: str = "utf-8",
        delimiter: str | None = None,
        decimal: Literal[".", ","] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        delimiter = "\t" if delimiter == r"\t" else delimiter
        require(
            delimiter is None or (len(delimiter) == 1 and delimiter.isascii() and delimiter not in '"\r\n'),
            rf"delimiter must be one character, such as ; or \t, not {delimiter!r}.",
        )
        require(decimal in (None, ".", ","), f"decimal must be . or , and is {decimal!r}.")
        # Absolute, so that a checkpoint finds its tables from any folder.
        self.edges, self.node_table = _absolute(edges), _absolute(nodes)
        self.init_args |= {"edges": self.edges, "nodes": self.node_table}
        self.label, self.id, self.source_column, self.target_column = label, id, source, target
        self.weight, self.directed, self.split_column = weight, directed, split_column
        self.skip, self.categorical = _columns(skip), _columns(categorical)
        self.encoding, self.delimiter, self.decimal = encoding, delimiter, decimal

    @property
    def title(self) -> str:
        return self.input_files[-1].name.split(".")[0] if self.input_files else "tables"

    @property
    def input_files(self) -> list[Path]:
        return [table for table in (self.edges, self.node_table) if isinstance(table, Path)]

    def read(self) -> Source:
        from lightning_gdyn.sources.tables.reading import read_tables  # pandas and Arrow are slow to import.

        source = read_tables(self)
        log.info("\n".join(source.summary))
        for note in source.notes:
            log.warning(note)
        return source

    def _graph(self) -> Graph:
        """In an inductive run, features take their scales and categories from the training nodes alone."""
        if self.inductive and self.features == "given":
            return self.source.scaled_by(self.nodes.train).graph
        return super()._graph()

    @cached_property
    def _scored(self) -> np.ndarray:
        """A mask of the source's columns, less the classes that only test nodes have, provided that two are left."""
        seen = self.source.labels[np.concatenate([self.nodes.train, self.nodes.val])]
        width = len(self.source.columns or ())
        found = np.bincount(seen, minlength=width) > 0 if self.source.kind in CLASS_KINDS else (seen == 1).any(0)
        return found if found.sum() >= 2 else np.ones(width, bool)

    @cached_property
    def columns(self) -> list[str]:
        return list(compress(self.source.columns or (), self._scored))

    @cached_property
    def kind(self) -> TaskKind:
        if self.requested_kind or self.source.kind not in CLASS_KINDS:
            return super().kind
        return "binary" if len(self.columns) == 2 else "multiclass"

    @cached_property
    def labels(self) -> np.ndarray:
        """A class that is not scored is numbered after those that are, so every model gets its nodes wrong."""
        labels = super().labels
        if self._scored.all():
            return labels
        if labels.ndim == 2:
            return labels[:, self._scored]
        numbers = np.argsort(np.argsort(~self._scored, kind="stable"))
        return np.where(labels < 0, -1, numbers[labels])


def _absolute(table: Any) -> Any:
    return Path(table).expanduser().absolute() if isinstance(table, str | PathLike) else table


def _columns(choice: list[str | int] | str | int | None) -> list[str | int]:
    if choice is None or isinstance(choice, list | tuple):
        return list(choice or [])
    return [name.strip() for name in str(choice).split(",")]
