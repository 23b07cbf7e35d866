"""The rows of the edge table as edges, with their weights and relations."""

from collections.abc import Sequence

import numpy as np

from lightning_gdyn.errors import require
from lightning_gdyn.graph import Edges
from lightning_gdyn.sources.tables.cells.numbers import read_numbers, require_numbers
from lightning_gdyn.sources.tables.cells.sheet import Sheet, counted, encoded, listed
from lightning_gdyn.sources.tables.encode.nodes import Nodes
from lightning_gdyn.sources.tables.options import Options

MAX_RELATIONS = 500
# How far a weight may lie from the median, so that float32 holds a node's total and its reciprocal.
WEIGHT_RANGE = 1e30


def read_weights(sheet: Sheet, column: int, decimal: str | None = None) -> np.ndarray:
    weights = read_numbers(sheet, column, decimal).values
    require_numbers(sheet, column, weights, np.isnan(weights), "Give each edge a weight.")
    return weights


def _in_range(sheet: Sheet, weights: np.ndarray) -> np.ndarray:
    """A weight too small to hold is raised, which nothing else can feel. One too large would drown the others."""
    sizes = abs(weights[weights != 0])
    if not len(sizes) or float(sizes.max()) <= WEIGHT_RANGE * float(sizes.min()):
        return weights
    median = float(np.median(sizes))
    if sizes.max() > WEIGHT_RANGE * median:
        row = int(abs(weights).argmax())
        problem = f"the weight {weights[row]:.3g} is over {WEIGHT_RANGE:.0e} times the median weight, {median:.3g}."
        sheet.refuse(row, f"{problem} Bring the weights closer together, as log(1 + weight) does.")
    return np.sign(weights) * np.maximum(abs(weights), median / WEIGHT_RANGE)


def read_relations(sheet: Sheet, edge_type: int | None, weights: np.ndarray | None) -> tuple[np.ndarray, list[str]]:
    """Each row's relation, and their sorted names. The edges of a type that have a negative weight are one more."""
    codes, types = np.zeros(len(sheet), np.int32), ["positive"]
    if edge_type is not None:
        codes, distinct = encoded(sheet.text(edge_type))
        require(
            len(distinct) <= MAX_RELATIONS,
            f"{sheet.name(edge_type)} of {sheet.title} has {len(distinct):,} types of edge, past the limit of "
            f"{MAX_RELATIONS}. Merge some, or name another column with --edge_type.",
        )
        types = [*(" ".join(name.split()) for name in distinct.to_pylist()), "untyped"]
    negatives = ["negative"] if edge_type is None else [f"{name}, negative" for name in types]
    codes = codes % len(types) + (0 if weights is None else len(types) * (weights < 0))
    in_use = np.bincount(codes, minlength=2 * len(types)) > 0
    every_name = np.array([*types, *negatives], object)
    names = np.unique(every_name[in_use])
    return np.searchsorted(names, every_name)[codes], names.tolist()


def read_edges(
    sheet: Sheet,
    nodes: Nodes,
    ends: tuple[int, int],
    weight: int | None,
    edge_type: int | None,
    options: Options,
    known_relations: Sequence[str] | None = None,
) -> tuple[Edges, dict[str, Edges], str]:
    """All edges, with the sizes of their weights; those of each relation, if there are several; and a line on them."""
    weights, directed = None if weight is None else read_weights(sheet, weight), options.directed
    if weights is not None and options.version > 2:
        weights = _in_range(sheet, weights)

    def of_rows(rows: np.ndarray | slice) -> Edges:
        edges = Edges.from_pairs(nodes.pairs[:, rows], len(nodes), None if weights is None else abs(weights[rows]))
        return edges if directed else Edges.symmetric(edges.undirected)

    edges, relations = of_rows(slice(None)), {}
    if known_relations or edge_type is not None or (weights is not None and (weights < 0).any()):
        codes, names = read_relations(sheet, edge_type, weights)
        if known_relations is None:
            known_relations = names if len(names) > 1 else []
        relations = {name: of_rows(codes == (names.index(name) if name in names else -1)) for name in known_relations}

    count = edges.incoming.nnz // (1 if directed else 2)
    loops = nodes.pairs[0] == nodes.pairs[1]
    void = loops if weights is None else loops | (weights == 0)
    if void.any():
        rows = counted(void.sum(), "row")
        weightless = "" if weights is None else ", or with weight 0"
        sheet.notes.append(f"{sheet.at(void.argmax())}: left out {rows} from a node to itself{weightless}.")
    if repeats := len(sheet) - void.sum() - count:
        largest = "" if weights is None else "; the largest weight counts"
        sheet.notes.append(f"{sheet.title}: merged {counted(repeats, 'row')} into an edge listed before{largest}.")
    unused = [sheet.name(index) for index in range(len(sheet.columns)) if index not in (*ends, weight, edge_type)]
    line = (
        f"Edges: {count:,}, {'directed' if directed else 'undirected'}, "
        f"from {sheet.name(ends[0])} to {sheet.name(ends[1])} of {sheet.title}"
        + ("" if weight is None else f", weighted by {sheet.name(weight)}")
        + (f", in {len(relations)} relations ({listed(list(relations))})" if relations else "")
        + (f"; skipped {listed(unused)}." if unused else ".")
    )
    return edges, relations, line if len(sheet) else "Edges: none."
