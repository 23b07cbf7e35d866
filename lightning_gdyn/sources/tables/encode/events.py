"""The rows of a table of edges, each with its ends, weight, relation and other columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from lightning_gdyn.errors import require
from lightning_gdyn.sources.tables.cells.names import named_ends
from lightning_gdyn.sources.tables.cells.numbers import read_numbers, require_numbers
from lightning_gdyn.sources.tables.cells.sheet import Sheet, encoded, listed
from lightning_gdyn.sources.tables.encode.features import Category
from lightning_gdyn.sources.tables.encode.nodes import Rows
from lightning_gdyn.sources.tables.encode.selection import features_of
from lightning_gdyn.sources.tables.encode.values import Values
from lightning_gdyn.sources.tables.options import Options, Reading

MAX_RELATIONS = 500
# How far a weight may lie from the median, so that float32 holds a node's total and its reciprocal.
WEIGHT_RANGE = 1e30


@dataclass(frozen=True)
class EdgeTable:
    """How one table of edges is read. `source`, `target`, `weight`, `edge_type` and `edge_time` name its columns.

    Attributes:
        name: The name of its relation. It is blank for an only table.
        prefixes: What goes before the ids at each end, to keep two kinds of node apart.
        kinds: The kind of node at each end.
        columns: The "column", "kind" and settings of each of the other columns that are read.
        units: The median of the weights, and of each column of amounts, by the column's name.
    """

    name: str
    source: str
    target: str
    weight: str | None = None
    edge_type: str | None = None
    edge_time: str | None = None
    prefixes: list[str] = field(default_factory=lambda: ["", ""])
    kinds: list[int] = field(default_factory=lambda: [0, 0])
    columns: list[Reading] = field(default_factory=list)
    units: dict[str, float] = field(default_factory=dict)

    def ends_in(self, sheet: Sheet) -> tuple[int, int]:
        """The columns of the ends in later rows: those of the original names, of the usual ones, or the only two."""
        names = self.source, self.target
        if None in map(sheet.lookup, names) and (usual := named_ends(sheet) or [(0, 1)] * (len(sheet.columns) == 2)):
            return usual[0]
        return sheet.required(self.source), sheet.required(self.target)

    def without_rows(self) -> Sheet:
        names = [self.source, self.target, self.weight, self.edge_type, *(each["column"] for each in self.columns)]
        present = list(filter(None, names))
        return Sheet(self.name, [pa.chunked_array([], pa.string())] * len(present), present, np.empty(0, int))


@dataclass(frozen=True)
class Events:
    """The e rows of a `table`. A pair of nodes may have many.

    Attributes:
        pairs: The nodes at their ends, [2, e].
        weights: The sizes of their weights [e], if they have any.
        relations: Each one's place among the `names`, [e].
        names: The relations.
        numbers: The columns of numbers and times, each [e] with NaN where blank.
        categories: The columns of categories.
    """

    table: EdgeTable
    pairs: np.ndarray
    weights: np.ndarray | None
    relations: np.ndarray
    names: list[str]
    numbers: dict[str, np.ndarray]
    categories: dict[str, Values]

    @property
    def times(self) -> np.ndarray:
        """[e]. The rows of a table without times were always there."""
        return self.numbers[time] if (time := self.table.edge_time) else np.full(len(self.relations), -np.inf)

    def at(self, rows: np.ndarray) -> Events:
        return replace(
            self,
            pairs=self.pairs[:, rows],
            weights=None if self.weights is None else self.weights[rows],
            relations=self.relations[rows],
            numbers={name: values[rows] for name, values in self.numbers.items()},
            categories={name: replace(each, by_node=each.by_node[rows]) for name, each in self.categories.items()},
        )

    def with_units(self) -> Events:
        """The same, with the `units` of its own rows. An amount is a number that is never negative, and no time."""
        table = self.table
        names = [each["column"] for each in table.columns if each["kind"] in ("number", "code")]
        amounts = {name: self.numbers[name] for name in names if name != table.edge_time}
        amounts |= {} if self.weights is None else {str(table.weight): self.weights}
        units = {
            name: float(np.median(values[values > 0], overwrite_input=True))
            for name, values in amounts.items()
            if (values > 0).any() and not (values < 0).any()
        }
        return replace(self, table=replace(table, units=units))


def after(tables: Sequence[Events], time: float = -np.inf) -> float:
    """The first moment after all these rows, or else `time` if that is later."""
    return max(time, *(float(np.nextafter(each.times.max(initial=-np.inf), np.inf)) for each in tables))


class EachRow(Rows):
    """A table of edges as if each row were a node, so that its columns are read as those of nodes are."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet

    def __len__(self) -> int:
        return len(self.sheet)

    @cached_property
    def listed(self) -> np.ndarray:
        return np.ones(len(self), bool)

    def gather(self, column: int, values: np.ndarray, cure: str = "") -> np.ndarray:
        return values


def read_events(table: EdgeTable, sheet: Sheet, pairs: np.ndarray, options: Options) -> Events:
    """The rows of `sheet`, whose ends are the nodes `pairs`. A column that only describes them may be missing."""
    weight, edge_type, time = (
        None if name is None else sheet.required(name) for name in (table.weight, table.edge_type, table.edge_time)
    )
    weights = None if weight is None else _read_weights(sheet, weight, options)
    codes, names = _read_relations(sheet, table.name, edge_type, weights)
    events = Events(table, pairs, None if weights is None else abs(weights), codes, names, {}, {})
    rows, missing = EachRow(sheet), []
    for kind in table.columns:
        if (column := sheet.lookup(name := kind["column"])) is None:
            missing.append(name)
            continue
        for feature, values in features_of(rows, column, kind):
            if isinstance(feature, Category):
                events.categories[name] = values
            else:
                events.numbers[name] = values.by_node[:, 0]
    if missing and len(sheet):
        sheet.notes.append(f"{sheet.title} lacks {listed(missing)}, which the model reads; it counts as blank.")
    if time is not None and (blank := np.isnan(events.numbers[str(table.edge_time)])).any():
        sheet.refuse(int(blank.argmax()), f"--edge_time needs a time in each row of {sheet.name(time)}.")
    return events


def _read_weights(sheet: Sheet, column: int, options: Options) -> np.ndarray:
    """A weight too small to hold is raised, which nothing else can feel. One too large would drown the others."""
    weights = read_numbers(sheet, column, options.decimal).values
    require_numbers(sheet, column, weights, np.isnan(weights), "Give each edge a weight.")
    sizes = abs(weights[weights != 0])
    if options.version < 3 or not len(sizes) or float(sizes.max()) <= WEIGHT_RANGE * float(sizes.min()):
        return weights
    median = float(np.median(sizes))
    if sizes.max() > WEIGHT_RANGE * median:
        row = int(abs(weights).argmax())
        problem = f"the weight {weights[row]:.3g} is over {WEIGHT_RANGE:.0e} times the median weight, {median:.3g}."
        sheet.refuse(row, f"{problem} Bring the weights closer together, as log(1 + weight) does.")
    return np.sign(weights) * np.maximum(abs(weights), median / WEIGHT_RANGE)


def _read_relations(
    sheet: Sheet, name: str, edge_type: int | None, weights: np.ndarray | None
) -> tuple[np.ndarray, list[str]]:
    """Each row's relation, and their sorted names. The edges of a type that have a negative weight are one more."""
    codes, types = np.zeros(len(sheet), np.int16), [name or "positive"]
    if edge_type is not None:
        codes, distinct = encoded(sheet.text(edge_type))
        require(
            len(distinct) <= MAX_RELATIONS,
            f"{sheet.name(edge_type)} of {sheet.title} has {len(distinct):,} types of edge, past the limit of "
            f"{MAX_RELATIONS}. Merge some, or name another column with --edge_type.",
        )
        types = [*(" ".join(each.split()) for each in distinct.to_pylist()), "untyped"]
        codes, types = codes % len(types), [f"{name}: {each}" if name else each for each in types]
    negatives = [f"{each}, negative" for each in types] if name or edge_type is not None else ["negative"]
    codes = codes if weights is None else codes + len(types) * (weights < 0)
    in_use = np.bincount(codes, minlength=2 * len(types)) > 0
    every_name = np.array([*types, *negatives], object)
    names = np.unique(every_name[in_use])
    return np.searchsorted(names, every_name).astype(np.int16)[codes], names.tolist()
