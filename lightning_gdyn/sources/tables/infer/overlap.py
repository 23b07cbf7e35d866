"""Choosing the ends of the edges by what each column has in common with the nodes' ids."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_gdyn.sources.tables.cells.sheet import Column, matches

FRACTION_OR_DATE = r"^-?\d*[.,]\d+$|^\d+[-/.]\d+[-/.]\d+|^\d+:\d\d"


@dataclass(eq=False)
class Overlap:
    """What a column of the edge table shares with the nodes' ids.

    Attributes:
        column: Its number.
        held: A mask of the ids that it holds.
        precision: The share of its distinct values that are ids.
        jaccard: The values that both have, as a share of those that either has.
        is_counter: Whether it holds consecutive numbers, each once.
        is_other_kind: Whether it holds no id, but many values that repeat, as the ids of another kind of node would.
        is_unfit: Whether it holds no id, but fractions, dates, blanks or a constant.
    """

    column: int
    held: np.ndarray
    precision: float
    jaccard: float
    is_counter: bool
    is_other_kind: bool
    is_unfit: bool

    @classmethod
    def of(cls, column: int, cells: Column, ids: pa.Array) -> Overlap:
        distinct = cells.unique().drop_null()
        held = pc.is_in(ids, distinct).to_numpy(zero_copy_only=False)
        shared, either = held.sum(), len(distinct) + len(ids) - held.sum()
        all_differ = len(distinct) == len(cells) and matches(cells, r"^\d{1,15}$").all()
        is_counter = all_differ and np.ptp(cells.cast(pa.int64()).to_numpy()) == len(cells) - 1
        is_unfit = not shared and (
            len(distinct) < 2 or 2 * cells.null_count > len(cells) or matches(cells, FRACTION_OR_DATE).mean() > 0.5
        )
        is_other_kind = not (shared or is_unfit) and 10 < len(distinct) < 0.8 * len(cells)
        shares = shared / max(len(distinct), 1), shared / either
        return cls(column, held, *shares, bool(is_counter), is_other_kind, bool(is_unfit))


def likeliest_ends(columns: list[Overlap]) -> list[Overlap] | None:
    """The first two columns, unless the data speaks against one of them and for another. `None` if it is unclear.

    A column of small numbers, such as ratings, may hold nothing but ids and yet be no end; so may a row number.
    """
    if len(fit := [column for column in columns if not column.is_unfit]) >= 2:
        columns = fit
    while len(columns) > 2 and columns[0].is_counter and (numbers_rows := _numbers_the_rows(columns)) is not False:
        if numbers_rows is None:
            return None
        columns = columns[1:]
    first, best = _best_two(columns[:2]), _best_two(columns)
    weak, rival = first[1], best[1]
    if set(first) == set(best) or (_coverage(first) and not _are_alike(best, 0.25)):
        return first
    holds_strangers = weak.precision < (0.9 if rival.precision > 0.99 else 0.5) * rival.precision
    if holds_strangers or (weak.jaccard < 0.4 * rival.jaccard and _are_alike(best, 0.7)):
        return best
    gain = _coverage(best) - _coverage(first)
    if gain < 0 or weak.jaccard >= (0.6 if gain else 0.5) * rival.jaccard:
        return first
    return best if gain and weak.jaccard < 0.5 * rival.jaccard else None


def holds_both_ends(columns: list[Overlap]) -> bool:
    """Whether two columns hold about the same ids."""
    return _are_alike(_best_two(columns), 0.7)


def may_be_two_kinds(columns: list[Overlap], ends: list[Overlap]) -> bool:
    """Whether the lesser of the `ends` may be an amount, and one of the first two columns another kind of node."""
    adds_nothing = _coverage(ends) == _coverage(ends[:1]) and not holds_both_ends(ends)
    return adds_nothing and any(column.is_other_kind and column not in ends for column in columns[:2])


def _numbers_the_rows(columns: list[Overlap]) -> bool | None:
    """Whether a counter in the first column numbers the edges, or is an end, as among children and their parents."""
    counter, rest = columns[0], _best_two(columns[1:])
    precisions = [column.precision for column in rest]
    if counter.precision < 0.5 * max(precisions) or (_are_alike(rest, 0.25) and counter.precision < min(precisions)):
        return True
    if not _are_alike(rest, 0.6) or _coverage(rest) < 0.8 * _coverage([counter]):
        return False
    return True if _coverage(rest) >= _coverage([counter, rest[0]]) else None


def _best_two(columns: list[Overlap]) -> list[Overlap]:
    return sorted(columns, key=lambda column: -column.jaccard)[:2]


def _are_alike(pair: list[Overlap], share: float) -> bool:
    """Whether the second column is like the ids by at least this share of what the first is."""
    return pair[1].jaccard >= share * pair[0].jaccard > 0


def _coverage(columns: list[Overlap]) -> int:
    """How many ids the columns hold between them."""
    return int(np.logical_or.reduce([column.held for column in columns]).sum())
