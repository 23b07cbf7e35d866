"""Pajek's sections as the one list of arcs that NetworkX reads correctly."""

import re
from collections.abc import Iterator

SECTION = re.compile(r"(?m)^\s*\*(\w+)(.*)$")


def as_one_section(text: str, directed: bool) -> str:
    """The first network in `text`. If directions are kept, an undirected edge becomes an arc each way."""
    _, *parts = SECTION.split(text.replace("\r", "\n"))
    vertices: dict[str, str] = {}
    arcs = []
    for keyword, rest, body in zip(map(str.lower, parts[::3]), parts[1::3], parts[2::3], strict=True):
        lines = [line for line in map(str.strip, body.splitlines()) if line and not line.startswith("%")]
        if keyword == "vertices":
            if vertices:  # A project file goes on with partitions and further networks.
                break
            count, *first_mode = map(int, rest.split())
            vertices = {str(number): f"{number} {number}" for number in range(1, count + 1)}
            vertices |= {line.split()[0]: line for line in lines if len(line.split()) > 1}
        elif keyword in ("arcs", "edges", "arcslist", "edgeslist", "matrix"):
            for one, other, *more in _rows(keyword, lines, sum(first_mode)):
                arcs.append(" ".join([one, other, *more]))
                if directed and keyword.startswith("edges"):
                    arcs.append(" ".join([other, one, *more]))
    return "\n".join([f"*Vertices {len(vertices)}", *vertices.values(), "*Arcs", *arcs])


def _rows(keyword: str, lines: list[str], first_mode: int) -> Iterator[list[str]]:
    """Each edge's two ends, and what follows them. A two-mode matrix has columns only for the second mode."""
    for row, line in enumerate(lines, 1):
        cells = line.split()
        if keyword == "matrix":
            yield from ([str(row), str(at), cell] for at, cell in enumerate(cells, first_mode + 1) if float(cell))
        elif keyword.endswith("list"):
            yield from ([cells[0], other] for other in cells[1:])
        else:
            yield line.split(None, 2)
