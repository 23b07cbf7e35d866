"""A user's tables as a data set."""

import logging
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import cached_property
from itertools import compress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.graph import Graph
from lightning_gdyn.sources.dataset import Dataset
from lightning_gdyn.sources.labels import CLASS_KINDS
from lightning_gdyn.sources.problem import Problem
from lightning_gdyn.sources.source import Source
from lightning_gdyn.sources.tables.options import VERSION, Options, pieces, reading_for
from lightning_gdyn.sources.tables.paths import Named, file_and_part, named_tables
from lightning_gdyn.tasks.task import TaskKind

if TYPE_CHECKING:
    from lightning_gdyn.sources.tables.encoder import Encoder
    from lightning_gdyn.sources.tables.stages import TableSource

log = logging.getLogger(__name__)


class Tables(Dataset):
    """Your own graph: an edge list, and a table of nodes with some labels. Its other columns become features.

    A column is given by its name, in any letter case, or by its number: from 1, or from −1 backwards. Among several
    tables of edges, `source`, `target`, `weight`, `edge_type` and `edge_time` may each list names, separated by commas.

    Args:
        edges: A CSV, Parquet, Feather, JSON, Excel or SQLite file (`FILE:NAME` picks a sheet or table), or GraphML,
            GML, GEXF, Pajek or Matrix Market. In Python also a frame, an array, a SciPy matrix, a NetworkX graph or a
            PyG `Data`. There may be none, or several: each is then a relation, named after its file or its key in a
            dict. Their other columns describe the nodes at their ends.
        nodes: A file, a frame or a matrix of features; or several, for one kind of node or for more. A graph's own
            attributes serve by default.
        label: The column of labels: by default `label`, `target` or `class`, else the last. A blank is unlabelled.
            Several columns of 0 and 1, separated by commas, are a label each. In Python also the labels themselves,
            as an array or a series; `False` says that there are none.
        id: The column of ids: by default `id`, else the first, unless the edges hold another's values.
        source: The column where each edge starts: by default `source`, else the first that holds ids.
        target: The column where each edge ends: by default `target`, else the second that holds ids.
        weight: The column of edge weights: by default `weight`, if there is one. Negative ones are a relation apart.
        directed: Keep the edges' directions, for the kernels and networks that ask for them.
        split_column: The column that says train, val or test: by default `split`, if there is one.
        skip: Columns that are not features, separated by commas.
        categorical: Columns of categories that look like numbers, separated by commas.
        encoding: Of the text files that have no byte-order mark.
        delimiter: Between cells; by default the one that fits the file.
        decimal: The decimal mark, where numbers such as 1,234 leave it open.
        text: Columns to read as text, word by word, separated by commas.
        keep: Columns that are features although they look like a leak, a mask or an id, separated by commas.
        missing: The labels that mean "unlabelled", separated by commas, or `none`. By default `unknown`, `?` and the
            like, and −1 among class numbers.
        edge_type: The column that names each edge's relation.
        bipartite: Whether the two ends are two kinds of node, whose equal ids are not the same node.
        time: The column of dates or numbers that says when each node came. It is not a feature.
        day_first: Whether 01/02/2024 is in February, where the dates leave it open.
        audit: The column that marks, with 1, true or yes, the nodes that were drawn at random to be labelled.
        edge_time: The column of dates or numbers that says when each edge came. With `time`, a labelled node is
            described by the graph as it was before its own time.
        kinds: Where kinds of node share ids, which kind each end holds, as `device_id=devices,logins.to=devices`. A
            table of nodes describes the kind that it is named after.
        weighting: What the edges weigh: `given`, `equal`, `inverse`, the `count` of a pair's rows, or their sum in a
            column, as `sum:amount`. By default `label` lets held-out labels choose, and other commands take `given`.
        text_model: A sentence-transformers model that reads the text too: its name on the Hugging Face Hub, or its
            folder. It needs the extra `text`.
        classes: The classes' names, separated by commas, or a table with the columns `name` and `description`. With
            a text model, `label` then needs no example of a class.
        reading: What an earlier run inferred, as its `label.yaml` or `source.reading` holds it, so that nothing is
            guessed again. It counts only for the same options and for files of the same names.
    """

    source: TableSource
    _encoder: Encoder | None = None

    def __init__(
        self,
        edges: Any = None,
        nodes: Any = None,
        label: list[str | int] | str | int | None = None,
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
        text: list[str | int] | str | int | None = None,
        keep: list[str | int] | str | int | None = None,
        missing: list[str | int] | str | int | None = None,
        edge_type: str | int | None = None,
        bipartite: bool | None = None,
        time: str | int | None = None,
        day_first: bool | None = None,
        audit: str | int | None = None,
        edge_time: str | int | None = None,
        kinds: dict[str, str] | list[str] | str | None = None,
        weighting: str | None = None,
        reading: dict | None = None,
        text_model: str | None = None,
        classes: list[str] | dict[str, str] | str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        delimiter = "\t" if delimiter == r"\t" else delimiter
        require(
            delimiter is None or (len(delimiter) == 1 and delimiter.isascii() and delimiter not in '"\r\n'),
            rf"delimiter must be one character, such as ; or \t, not {delimiter!r}.",
        )
        require(decimal in (None, ".", ","), f"decimal must be . or , and is {decimal!r}.")
        self.edge_tables, self.node_tables = named_tables(edges, "edges") or {"": None}, named_tables(nodes, "nodes")
        self.init_args |= {"edges": _as_given(self.edge_tables, edges), "nodes": _as_given(self.node_tables, nodes)}
        require(
            not bipartite or len(self.edge_tables) == 1,
            "--bipartite is for one table of edges. Drop it; where kinds of node share ids, name them with --kinds.",
        )
        self.directed = directed
        self.reading = reading
        self.given_labels = label if getattr(label, "ndim", 0) else None
        if isinstance(label, list | tuple):
            label = ",".join(map(str, label))
        id, source, target, weight, edge_type, edge_time = (
            ",".join(map(str, each)) if isinstance(each, list | tuple) else each
            for each in (id, source, target, weight, edge_type, edge_time)
        )
        self.options = Options(
            label=label if self.given_labels is None else "label",
            id=id,
            source=source,
            target=target,
            weight=weight,
            edge_type=edge_type,
            time=time,
            edge_time=edge_time,
            kinds=[*map("=".join, kinds.items())] if isinstance(kinds, dict) else [*map(str, _names(kinds))],
            weighting=weighting,
            audit=audit,
            split_column=split_column,
            directed=directed,
            bipartite=bipartite,
            task=self.requested_kind,
            missing=None if missing is None else [str(name) for name in _names(missing)],
            skip=_names(skip),
            keep=_names(keep),
            categorical=_names(categorical),
            text=_names(text),
            encoding=encoding,
            delimiter=delimiter,
            decimal=decimal,
            day_first=day_first,
            version=(reading or {}).get("version", VERSION),
        )
        self.class_files = [Path(classes).expanduser()] if isinstance(classes, str | PathLike) else []
        if text_model is not None or classes is not None:
            from lightning_gdyn.sources.tables.read.classes import text_options  # pandas is slow to import.

            self.init_args |= (found := text_options(text_model, classes, self.options))
            self.options = replace(self.options, **found)

    def with_encoder(self, encoder: Encoder) -> Self:
        """The same tables, read as `encoder` read earlier ones: into the same features, relations and classes.

        New classes are numbered after the others, and there need be no labels. An option that is given here wins.
        """
        other = super().with_settings()
        other._encoder = encoder
        return other

    def with_settings(self, **changes: Any) -> Self:
        other = super().with_settings(**changes)
        other._encoder = self._encoder
        return other

    @property
    def title(self) -> str:
        return self.input_files[-1].name.split(".")[0] if self.input_files else "tables"

    @property
    def input_files(self) -> list[Path]:
        return [file_and_part(table)[0] for table in self._tables if isinstance(table, Path)]

    @property
    def _tables(self) -> list[Any]:
        return [*self.edge_tables.values(), *self.node_tables.values()]

    def read(self) -> Source:
        from lightning_gdyn.sources.tables.stages import read_tables  # pandas and Arrow are slow to import.

        options = self.options
        if self._encoder:
            names = [each.name for each in fields(options)]
            given = {name: value for name in names if (value := getattr(options, name)) != getattr(Options(), name)}
            options = replace(self._encoder.options, **given)
        files = [table.name if isinstance(table, Path) else None for table in self._tables]
        reading = reading_for(options, files, None if self._encoder else self.reading)
        is_repeat = "files" in reading
        try:
            source = read_tables(
                self.edge_tables, self.node_tables, self.given_labels, options, reading, self._encoder, self.inductive
            )
        except (GdynError, LookupError, TypeError, ValueError, AttributeError) as error:
            if not is_repeat:
                raise
            problem = str(error) if isinstance(error, GdynError) else "The recorded reading does not fit the tables."
            raise GdynError(f"{problem} To infer how to read them anew, give --reading null.") from error
        log.info("\n".join(source.summary))
        for note in source.notes:
            log.warning(note)
        return source

    @cached_property
    def problem(self) -> Problem:
        require(
            self.source.is_for_blend or not self.source.is_timed,
            "Only gdyn label, with RP and Trees as its methods, keeps later edges from a labelled node. Use that, or "
            "drop --edge_time and the later rows.",
        )
        if self.source.kind in (*CLASS_KINDS, "multilabel") and len(classes := self.source.columns or []) == 1:
            raise GdynError(
                f"Every label is {classes[0]!r}. Label another class too, name another column with --label, "
                "or give --missing none if a class was taken for unlabelled."
            )
        return replace(super().problem, source=self._scaled)

    @cached_property
    def _scaled(self) -> TableSource:
        """In an inductive run, features take their scales, categories and words from the training nodes alone."""
        if not self.inductive or self.features != "given":
            return self.source
        scaled = self.source.scaled_by(self.nodes.train)
        require(
            scaled.features or not self.source.features, "No feature varies among the training nodes. Label more nodes."
        )
        return scaled

    def _graph(self) -> Graph:
        return self._scaled.graph if self.features == "given" else super()._graph()

    @cached_property
    def _scored(self) -> np.ndarray:
        """A mask of the source's columns, less the classes that only test nodes have, provided that two are left."""
        seen = self.source.labels[np.concatenate([self.nodes.train, self.nodes.val])]
        width = len(self.source.columns or ())
        if self._encoder or not width:
            return np.ones(width, bool)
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


def _as_given(tables: Named, given: Any) -> Any:
    """The tables in the form that names them as they are named now."""
    if len(tables) < 2:
        return next(iter(tables.values()), None)
    return tables if isinstance(given, dict) else list(tables.values())


def _names(choice: Sequence[str | int] | int | None) -> list[str | int]:
    return list(choice if isinstance(choice, list | tuple) else pieces(None if choice is None else str(choice)))
