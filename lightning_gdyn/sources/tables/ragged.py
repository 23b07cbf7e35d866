"""Lines of an id and any number of labels."""

import re
from collections import Counter

from lightning_gdyn.sources.labels import LABEL_SEPARATOR


def with_labels_joined(text: str, delimiter: str) -> str | None:
    """Lines of `id label label …` as two cells each. `None` if the lines are not of that kind.

    They are if their lengths vary and the later cells look like the second: whole numbers, or words that also come
    second. That tells them from a table with a cell left out, and from labels of two words.
    """
    mark = re.escape(delimiter)
    if '"' in text or not re.search(rf"{mark}[^{mark}\n]+{mark}+[^{mark}\r\n]", text):
        return None
    lines = [line if line.startswith(("# ", "%")) else _cells(line, delimiter) for line in text.splitlines()]
    rows = [line for line in lines if isinstance(line, list) and len(line) > 1]
    widths = Counter(map(len, rows[1:]))
    later = {cell for row in rows for cell in row[2:]}
    has_gaps = delimiter != " " and re.search(rf"{mark} *{mark}", text)
    if not later or has_gaps or len({*map(len, rows)}) < 2:
        return None
    if not widths[2] and len(rows[0]) != 2 and max(widths.values(), default=0) > 0.8 * widths.total():
        return None
    second = {row[1] for row in rows[1:]}
    are_numbers = all(cell.isdecimal() for cell in later | second)
    if not are_numbers and 2 * len(later & second) < len(later):
        return None
    # One short row among long ones is a mistake in a table of columns.
    if max(widths, key=widths.__getitem__) > 2 and len(widths) < 3 and widths[2] < 0.1 * widths.total():
        return None
    return "\n".join(
        line if isinstance(line, str) else "".join(line[:1]) + "\t" + LABEL_SEPARATOR.join(line[1:]) for line in lines
    )


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell for cell in map(str.strip, line.split(delimiter)) if cell]
