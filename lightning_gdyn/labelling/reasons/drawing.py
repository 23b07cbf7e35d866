"""Reasons as plots."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lightning_gdyn.labelling.reasons.explainer import Explanation
from lightning_gdyn.labelling.reasons.reason import signed
from lightning_gdyn.runtime.page import Plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DRAWN_PATHS, DRAWN_SOURCES, LONGEST_NAME = 6, 10, 40


def importance(groups: Mapping[str, Sequence[Explanation]], unit: str) -> Plot | None:
    """For each column and relation, the size of its largest effect on a node, as a mean over each group of nodes."""

    def largest(each: Explanation) -> dict[str, float]:
        return {reason.about: abs(effect) for reason, effect, _ in each.findings[::-1]}

    sizes = pd.DataFrame({name: pd.DataFrame(map(largest, each)).fillna(0).mean() for name, each in groups.items()})
    sizes = sizes.fillna(0).loc[sizes.sum(axis=1).loc[lambda sums: sums > 0].nlargest(DRAWN_SOURCES).index]

    def draw(axes: Axes) -> None:
        rows, height = np.arange(len(sizes)), 0.8 / len(groups)
        for place, name in enumerate(groups):
            axes.barh(rows + (place + 0.5) * height - 0.4, sizes[name], height, label=name)
        axes.set_yticks(rows, [*map(_short, sizes.index)])
        axes.set(xlabel=f"mean effect on {unit}", ylim=(len(sizes) - 0.4, -0.6))
        axes.legend(loc="lower right")

    caption = f"How far {unit} moves when a column takes its typical value, a word is dropped, labels are hidden or "
    return Plot(draw, caption + "links are cut.", 1.2 + 0.34 * len(sizes)) if len(sizes) else None


def neighborhood(explanation: Explanation) -> Plot | None:
    """The paths of a node's leading reasons, if those name several labelled nodes."""
    leading = [each for each in explanation.leading() if each.reason.route]
    if sum(len(each.reason.names) for each in leading if each.reason.kind == "labels") < 2:
        return None
    routes = [each.reason.route.at(slice(DRAWN_PATHS)) for each in leading if each.reason.route]
    edges = pd.DataFrame(
        [(int(via), int(end)) for route in routes for via, end in zip(route.between, route.ends, strict=True)]
    )
    first = sorted({*edges[0], *edges[1][edges[0] == 0]} - {0})
    second = edges[(edges[0] > 0) & ~edges[1].isin(first)].sort_values(0, kind="stable")[1].tolist()
    places = {0: (0.0, 0.5)}
    for hops, nodes in enumerate((first, second), 1):
        places |= {node: (hops, (place + 0.5) / len(nodes)) for place, node in enumerate(nodes)}

    def at(nodes: Iterable[int]) -> tuple[list[float], list[float]]:
        return [places[node][0] for node in nodes], [places[node][1] for node in nodes]

    def draw(axes: Axes) -> None:
        for pair in {*zip(edges[0], edges[1], strict=True), *((0, node) for node in first)}:
            axes.plot(*at(pair), color="#c5cad3", linewidth=1, zorder=1)
        axes.scatter(*at(places), s=90, color="white", edgecolors="#566070", zorder=2)
        for (reason, effect, _), route in zip(leading, routes, strict=True):
            name = f"{signed(effect)}  {route.relation}{': ' * bool(route.relation)}{_short(reason.trait)}"
            axes.scatter(*at(route.ends), s=90, label=name, zorder=3)
        for node, place in places.items():
            shift, side = ((9, -3), "left") if place[0] == 2 else ((0, 8), "center")
            axes.annotate(_short(explanation.ids[node]), place, shift, textcoords="offset points", ha=side, size=9)
        axes.set(xlim=(-0.3, 2.5), ylim=(1, -0.05))
        axes.axis("off")
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), fontsize=9)

    caption = f"Around {explanation.ids[0]}: the nearest nodes of each reason, with its effect."
    return Plot(draw, caption, 0.8 + 0.33 * max(len(first), len(second)) + 0.2 * len(leading))


def _short(name: str) -> str:
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 1]}…"
