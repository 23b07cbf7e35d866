"""What every figure is, and the style that they share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lightning_gdyn.errors import require
from lightning_gdyn.files import replacing
from lightning_gdyn.runtime.isolation import isolated
from lightning_gdyn.runtime.output import check_output, write_table
from lightning_gdyn.runtime.page import PLOT_STYLE

BLUE, ORANGE, GREEN, GREY, INK = "C0", "C1", "C2", "C3", "#22262b"
STYLE: dict[Any, Any] = PLOT_STYLE | {
    "axes.edgecolor": "#8a8f98",
    "axes.grid": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "figure.titlesize": 13,
    "figure.titleweight": "bold",
    "font.size": 10,
    "grid.color": "#eceef0",
    "legend.fontsize": 9,
    "lines.linewidth": 1.8,
    "lines.markersize": 4.5,
    "savefig.dpi": 110,
}


class PaperFigure(ABC):
    """An experiment and its picture. The picture is drawn from the table alone, so the table holds all it shows."""

    name: ClassVar[str]

    @abstractmethod
    def measure(self) -> pd.DataFrame:
        """Run the experiment."""

    @abstractmethod
    def draw(self, table: pd.DataFrame, figure: Figure) -> None:
        """Size `figure`, and plot what `measure` gave."""

    @isolated()
    def save(self, folder: str | PathLike, table: pd.DataFrame | None = None) -> list[Path]:
        """Write NAME.png and NAME.csv into `folder`, from `table` or else a fresh measurement."""
        paths = picture, values = [Path(folder, self.name + suffix) for suffix in (".png", ".csv")]
        for path in paths:
            check_output(path)
        table = self.measure() if table is None else table
        write_table(table, values)
        with replacing(picture) as draft, matplotlib.rc_context(STYLE):
            figure = Figure(layout="constrained")
            self.draw(table, figure)
            figure.savefig(draft, metadata={"Software": None})
        return paths


def require_positive(**options: Any) -> None:
    """Each option must be a finite positive number, or a list of one or more."""
    for name, value in options.items():
        values = np.atleast_1d(value)
        require(values.size and ((values > 0) & np.isfinite(values)).all(), f"{name} must be positive, not {value}.")


def shades(colormap: str, count: int, start: float = 0.0, stop: float = 1.0) -> np.ndarray:
    return matplotlib.colormaps[colormap](np.linspace(start, stop, count))


def log_axis(axes: Axes, ticks: Sequence[float]) -> None:
    """A logarithmic x axis with just these ticks."""
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:,g}" for tick in ticks])
    axes.set_xticks([], minor=True)
