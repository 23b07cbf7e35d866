"""Reports as one HTML file that needs no network, no script and no other file."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import jinja2

from lightning_gdyn.runtime.output import write_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NUMBER = re.compile(r"[-+]?\d[\d,.]*(e[-+]\d+)?%?")
PLOT_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": "cycler(color=['#2563a8', '#d9822b', '#3d8f5f', '#8a8f98', '#a8457e'])",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "legend.frameon": False,
    "svg.fonttype": "none",  # The browser sets the text, in whatever script it is.
    "svg.hashsalt": "gdyn",  # The same plot gives the same bytes.
    "text.parse_math": False,  # Dollar signs in a user's class names are text.
}


@dataclass(frozen=True)
class Table:
    """Cells are shown as `str` gives them, or as lists. Columns of numbers after the first are set to the right."""

    header: Sequence[object]
    rows: Sequence[Sequence[object]]

    @cached_property
    def number_columns(self) -> set[int]:
        return {at for row in self.rows for at, cell in enumerate(row) if at and NUMBER.fullmatch(str(cell))}


@dataclass(frozen=True)
class Plot:
    """A figure, which `draw` puts on Matplotlib axes when the page is written. Its `height` is in inches."""

    draw: Callable[[Axes], object]
    caption: str
    height: float = 2.8

    def uri(self) -> str:
        from matplotlib import rc_context  # Slow to import, and only a page needs it.
        from matplotlib.figure import Figure

        image = io.BytesIO()
        with rc_context(PLOT_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure = Figure((7.2, self.height), layout="constrained")
            self.draw(figure.subplots())
            figure.savefig(image, format="svg", metadata={"Date": None})
        return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"


@dataclass(frozen=True)
class Section:
    """A heading over paragraphs, tables and plots. One that is `highlighted` stands in a box."""

    title: str
    parts: Sequence[str | Table | Plot]
    highlighted: bool = False


def render_page(title: str, sections: Sequence[Section]) -> str:
    """The page's HTML. All text is escaped, so a user's names stay text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.tests["list"] = lambda cell: isinstance(cell, list)
    return environment.get_template("page.html").render(title=title, sections=sections)


def write_page(path: str | PathLike, title: str, sections: Sequence[Section]) -> None:
    """Write the page atomically."""
    write_text(path, render_page(title, sections))
