"""Which cells of the column of labels stand for "not known".

- `unknown`, `unlabelled`, `?`, `n/a`, `#N/A` and the like always do.
- `NA` or a dash does among numbers, or in a column that has no blanks.
- −1 among class numbers usually does. If the only labels are −1 and 1, it is a class where there are blanks, and the
  run asks where there are none. It also asks if there are −1, 0, 1 and blanks.
- The run asks about −100, −999 or the like, far below the other numbers.
"""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from lightning_gdyn.sources.tables.cells.numbers import UNKNOWN, is_number
from lightning_gdyn.sources.tables.cells.sheet import folded

NO_LABEL = re.compile(
    rf"{UNKNOWN}|\?+|[(<\[]?(unknown|unk|unlabell?ed|unclassified|unassigned|undefined|missing|tbd|null|nan|nil"
    r"|not[ _](labell?ed|known|available|assigned)|no[ _]label)[)>\]]?"
    r"|n\.a\.|\((blank|empty|none|no .+ listed)\)"
    r"|unbekannt|inconnue?|desconocid[oa]|desconhecid[oa]|sconosciut[oa]|onbekend|неизвестно|未知|不明|غير معروف|ไม่ทราบ"
    r"|#(nv|n/[bd]|н/д|wert!|bezug!|valeur!|valore!|¡?valor!)"  # A spreadsheet's errors, in other languages.
)
# What surveys, instruments and PyTorch write for "no value".
MARKERS = (-9, -99, -100, -999, -9999)
MINUS_ONE = re.compile(r"[-−]1([.,]0+)?")


def named_as_missing(cells: Iterable[str], missing: Sequence[str]) -> list[str]:
    """Those of the distinct `cells` that the user named, in any letter case, and `9.0` for `9`."""
    keys = {_key(name) for name in missing}
    return [cell for cell in cells if _key(cell) in keys]


def words_for_missing(counts: Mapping[str, int], has_blanks: bool) -> list[str]:
    """Those of the distinct cells, given with their `counts`, that say `unknown`, `?`, `#N/A` or the like.

    Where no cell is blank, these count too: R's `NA`, unless it is among codes such as `EU` and `AS`; Python's `None`,
    if no other label has a capital; a dash, unless there is a `+`; and a `-1` among words, if it fills most cells.
    """
    found = [cell for cell in counts if NO_LABEL.fullmatch(folded(cell))]
    if has_blanks:
        return found
    if "+" not in counts and len(counts) > 2:
        found += [cell for cell in counts if re.fullmatch("[-–—]+", cell)]
    others = [cell for cell in counts if cell not in (*found, "NA", "na") and not is_minus_one(cell)]
    for word, code in (("NA", "[A-Z]{2,3}"), ("na", "[a-z]{2,3}")):
        if word in counts and not all(re.fullmatch(code, cell) for cell in others):
            found.append(word)
    if "None" in counts and len(others) > 2 and all(cell == "None" or cell.islower() for cell in others):
        found.append("None")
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


def minus_one_stands_out(quantities: np.ndarray) -> bool:
    """Whether −1 is common, and the only negative number."""
    count = np.count_nonzero(quantities == -1)
    return bool(np.count_nonzero(quantities < 0) == count > 2 + len(quantities) / 10)


def likely_marker(numbers: np.ndarray) -> int | None:
    """A number such as −999 that repeats, far below all the others."""
    distinct, counts = np.unique(numbers, return_counts=True)
    stands_apart = len(distinct) > 2 and distinct[0] in MARKERS and counts[0] > 1 and distinct[1] > distinct[0] / 10
    return int(distinct[0]) if stands_apart else None


def is_minus_one(cell: str) -> bool:
    return bool(MINUS_ONE.fullmatch(cell))


def _key(cell: str) -> str:
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", folded(cell))
