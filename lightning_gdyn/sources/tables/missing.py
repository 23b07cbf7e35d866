"""Which cells of the column of labels stand for "not known"."""

import re
from collections.abc import Iterable, Mapping, Sequence

from lightning_gdyn.sources.tables.numbers import UNKNOWN, is_number
from lightning_gdyn.sources.tables.sheet import folded

NO_LABEL = re.compile(
    rf"{UNKNOWN}|\?+|[(<\[]?(unknown|unk|unlabell?ed|unclassified|unassigned|undefined|missing|tbd|null|nan|nil"
    r"|not[ _](labell?ed|known|available|assigned)|no[ _]label)[)>\]]?"
)
MINUS_ONE = re.compile(r"[-−]1([.,]0+)?")


def named_as_missing(cells: Iterable[str], missing: Sequence[str]) -> list[str]:
    """Those of the distinct `cells` that the user named, in any letter case, and `9.0` for `9`."""
    keys = {_key(name) for name in missing}
    return [cell for cell in cells if _key(cell) in keys]


def words_for_missing(counts: Mapping[str, int], has_blanks: bool) -> list[str]:
    """Those of the distinct cells, given with their `counts`, that say `unknown`, `?`, `#N/A` or the like.

    Where no cell is blank, also R's `NA`, unless it is among codes such as `EU` and `AS`; and a `-1` among words, if it
    fills most of the column.
    """
    found = [cell for cell in counts if NO_LABEL.fullmatch(folded(cell))]
    others = [cell for cell in counts if cell not in found and cell != "NA" and not is_minus_one(cell)]
    if has_blanks:
        return found
    if "NA" in counts and not all(len(cell) in (2, 3) and cell.isalpha() and cell.isupper() for cell in others):
        found.append("NA")
    if not any(map(is_number, others)) and others:
        found += [cell for cell in counts if is_minus_one(cell) and 2 * counts[cell] >= sum(counts.values())]
    return found


def minus_one_is_missing(numbers: set[float], has_blanks: bool) -> bool | None:
    """Whether −1, among these class `numbers`, means unlabelled; `None` if that is in doubt."""
    if min(numbers) < -1:
        return False
    if len(numbers) <= 2:  # Something must mark the unlabelled nodes, so blanks leave two classes.
        return False if has_blanks else None
    return None if has_blanks and numbers == {-1, 0, 1} else True


def is_minus_one(cell: str) -> bool:
    return bool(MINUS_ONE.fullmatch(cell))


def _key(cell: str) -> str:
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", folded(cell))
