"""Which cells of the column of labels stand for "not known"."""

import re
from collections.abc import Sequence

from lightning_gdyn.sources.tables.numbers import UNKNOWN, is_number
from lightning_gdyn.sources.tables.sheet import folded

NO_LABEL = re.compile(
    rf"{UNKNOWN}|\?+|[(<\[]?(unknown|unk|unlabell?ed|unclassified|unassigned|undefined|missing|tbd|null|nan|nil"
    r"|not[ _](labell?ed|known|available|assigned)|no[ _]label)[)>\]]?"
)
MINUS_ONE = re.compile(r"[-−]1([.,]0+)?")


def named_as_missing(cells: Sequence[str], missing: Sequence[str]) -> list[str]:
    """Those of the distinct `cells` that the user named, in any letter case, and `9.0` for `9`."""
    keys = {_key(name) for name in missing}
    return [cell for cell in cells if _key(cell) in keys]


def words_for_missing(cells: Sequence[str], has_blanks: bool) -> list[str]:
    """`unknown`, `?`, a spreadsheet's errors and the like; and `-1` among words.

    R writes `NA` for a blank. It is a class where real blanks exist, or among codes like it, such as `EU` and `AS`.
    """
    found = [cell for cell in cells if NO_LABEL.fullmatch(folded(cell))]
    others = [cell for cell in cells if cell not in found and cell != "NA" and not is_minus_one(cell)]
    if "NA" in cells and not has_blanks and not all(len(cell) in (2, 3) and cell.isupper() for cell in others):
        found.append("NA")
    if others and not any(map(is_number, others)):
        found += filter(is_minus_one, cells)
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
