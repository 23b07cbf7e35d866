"""Something about a node that may have moved its score."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from lightning_gdyn.labelling.reasons.routes import Route

type ReasonKind = Literal["column", "word", "edges", "labels", "links"]


def _nobody() -> np.ndarray:
    return np.empty(0, int)


@dataclass(frozen=True, eq=False)
class Removal:
    """A change to one node. Other nodes are numbered as in its `Surroundings`.

    Attributes:
        features: Its features afterwards, [d], if they change.
        hidden: The nodes whose labels are hidden.
        cut: The neighbours whose links with it are cut.
        stand_ins: For each of those, the known node of the whole graph that it is linked to instead, if any.
    """

    features: np.ndarray | None = None
    hidden: np.ndarray = field(default_factory=_nobody)
    cut: np.ndarray = field(default_factory=_nobody)
    stand_ins: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Reason:
    """A fact about a node, and the removal that undoes it.

    Attributes:
        kind: What sort of fact it is.
        about: The column or the relation that it belongs to.
        sentence: The fact, with the node as its subject.
        removal: What undoes it.
        names: The word, or the ids of the other nodes from the nearest on.
        route: The paths to those nodes.
        trait: What they have in common, such as a label.
        parts: Facts that make it up. Those that weigh most give the sentence.
    """

    kind: ReasonKind
    about: str
    sentence: str
    removal: Removal
    names: Sequence[str] = ()
    route: Route | None = None
    trait: str = ""
    parts: Sequence[Reason] = ()


def figure(value: float) -> str:
    """Three significant digits, but every digit before the point. A year gets no comma."""
    return f"{value:{',' if abs(value) >= 1e4 else ''}.0f}" if 100 <= abs(value) < 1e15 else f"{value + 0.0:.3g}"


def signed(effect: float) -> str:
    return f"{'+' * (effect > 0)}{figure(effect)}"
