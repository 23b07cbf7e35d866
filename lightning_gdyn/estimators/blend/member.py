"""What every member of a blend is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.estimators.blend.scope import Scope
from lightning_gdyn.estimators.blend.study import Study

# What a tensor that is learned holds before the fit.
UNFITTED = torch.empty(0)


@dataclass
class Member(ABC):
    """One way to score nodes. `validate` makes its choices, and `fit` then learns from every label under them.

    Its fields hold only plain values, tensors and other such dataclasses, so that it can be saved.

    Attributes:
        name: What it is called in reports. No two members of a blend share one.
    """

    name: str

    @property
    @abstractmethod
    def family(self) -> str:
        """`RP`, `LP`, `Trees`, or the name of a network."""

    @property
    @abstractmethod
    def sources(self) -> dict[str, float]:
        """In plain words what it reads, with shares that add up to 1."""

    @property
    def step(self) -> int | None:
        """The hops, steps or rounds at which it stops. None if it is solved in closed form."""
        return None

    @property
    def takes_means(self) -> bool:
        """Whether a node's score is a mean over walks from it, which needs no labelled node to be like it."""
        return False

    def gives_logits(self, link: str) -> bool:
        """Whether its scores are inputs of the `link`, and not estimates of the centred targets."""
        return False

    @abstractmethod
    def validate(self, study: Study) -> Iterator[tuple["Member", Tensor]]:
        """Itself or its variants, each with the scores [h, w] that it gives to nodes whose labels it has not seen."""

    @abstractmethod
    def fit(self, study: Study) -> Self:
        """The same choices, fitted to every label."""

    @abstractmethod
    def scores(self, scope: Scope, rows: slice = slice(None)) -> Tensor:
        """The scores [rows, w] of the scope's nodes."""

    def influence(self, study: Study, node: int, column: int) -> Tensor | None:
        """Each labelled node's part [m] of one score of `node`, if that is a sum over labelled nodes."""
        return None


def best_steps(gains: np.ndarray) -> tuple[int, list[int]]:
    """From gains [steps, folds], the first best step over all folds, and for each fold the best over the others."""
    total = gains.sum(1)
    others = total[:, None] - gains if gains.shape[1] > 1 else gains
    return int(total.argmax()), others.argmax(0).tolist()
