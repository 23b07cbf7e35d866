"""Lines of unequal length: an id with any number of labels, or an edge with any attributes."""

import re
from collections import Counter

from lightning_gdyn.sources.labels import LABEL_SEPARATOR

LONE_ID = re.compile(r"(?m)^ *([^\s#%]+) *(?=\r?$)")
EDGE_WITH_ATTRIBUTES = re.compile(r"(?m)^(\S+ \S+) \{(?:(?:.*, )?'weight': (?:np\.\w+\()?([^,)}]+))?.*\}\r?$")


def without_attributes(text: str, head: list[str]) -> str | None:
    """NetworkX's lines of `a b {'weight': 2}` as a table of ends and weights. `None` if the `head` has other lines."""
    if not all(map(EDGE_WITH_ATTRIBUTES.match, head)):
        return None
    if "'weight': " not in text:
        return "source target\n" + EDGE_WITH_ATTRIBUTES.sub(r"\1", text)
    return "source target weight\n" + EDGE_WITH_ATTRIBUTES.sub(lambda edge: f"{edge[1]} {edge[2] or 1}", text)


def with_even_rows(text: str, head: list[str], widths: list[int], delimiter: str, width: int) -> tuple[str, str] | None:
    """A table of nodes whose lines have no label or several, with as many cells in each line; and its new delimiter.

    Args:
        text: The whole table.
        head: Its first lines, without comments.
        widths: The number of cells in each of those.
        delimiter: Between the cells.
        width: The usual number of cells.
    """
    if '"' in text:
        return None
    spaces = {line.count(" ") for line in head}
    if delimiter == " " and width > 2 and spaces == {width - 1} and len(set(widths)) > 1:
        return text.replace(" ", "\t"), "\t"  # Each space parts two cells, of which the last may be blank.
    if (width == 2 or len(set(widths) - {1}) > 1) and (joined := _with_labels_joined(text, delimiter)):
        return joined, "\t"
    first, *later = (cell.strip() for cell in head[0].split(delimiter)[1:] or [""])
    if later and not any(later) and first.isidentifier():  # A spreadsheet pads its rows, the header's included.
        unpadded = re.sub(rf"(?m){re.escape(delimiter)}+(?=\r?$)", "", text)
        if joined := _with_labels_joined(unpadded, delimiter):
            return joined, "\t"
    if delimiter in " \t" and width == 2 and LONE_ID.search(text):  # An editor trims the end of a line.
        return LONE_ID.sub(rf'\1{delimiter}""', text), delimiter
    return None


def _with_labels_joined(text: str, delimiter: str) -> str | None:
    """Lines of `id label label …` as two cells each. `None` if the lines are not of that kind.

    They are if their lengths vary and the later cells look like the second: whole numbers, or words that also come
    second. That tells them from a table with a cell left out, and from labels of two words.
    """
    mark = re.escape(delimiter)
    if not re.search(rf"{mark}[^{mark}\n]+{mark}+[^{mark}\r\n]", text):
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
    if are_numbers:  # Unless the second cells are a column of their own, such as ages.
        are_alike = bool(later & second) or len(widths) > 2 or len(second) <= 2 * len(later)
    else:  # Unless the first row names three columns or more.
        has_header = len(rows[0]) > 2 and not any(cell in row for row in rows[1:] for cell in rows[0][1:])
        are_alike = 2 * len(later & second) >= len(later) and not has_header
    if not are_alike:
        return None
    # One short row among long ones is a mistake in a table of columns.
    if max(widths, key=widths.__getitem__) > 2 and len(widths) < 3 and widths[2] < 0.1 * widths.total():
        return None
    return "\n".join(
        line if isinstance(line, str) else "".join(line[:1]) + "\t" + LABEL_SEPARATOR.join(line[1:]) for line in lines
    )


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell for cell in map(str.strip, line.split(delimiter)) if cell]
