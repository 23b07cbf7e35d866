"""Between a task's targets and the columns that a blend's members fit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.tasks.task import MultiClass, Regression, Task

# A quantity's logarithm is tried if the quantity is at least this skewed. With less, the two fits hardly differ.
LEAST_SKEW = 0.5
# A label may be wild if it lies this many times as far from the median as all but this share of them, or but one.
WILD_DISTANCE, WILD_LOG_DISTANCE, WILD_SHARE = 3.0, 2.0, 0.01


@dataclass
class Coding:
    """The members' columns: classes from the commonest down, so that their names change nothing, and two as one.

    Attributes:
        link: `softmax` for one of several classes, `sigmoid` for labels that are each on or off, or `identity`.
        order: The task's column behind each of the members' columns.
        complement: Whether the task has one more column, which is 1 less the only one here.
    """

    link: str
    order: Tensor
    complement: bool

    @staticmethod
    def candidates(task: Task, targets: Tensor) -> list[Coding]:
        """Those worth trying, the likeliest first, for targets [m, c] in an order that no name influenced."""
        if isinstance(task, Regression):
            return Quantities.of_amounts(targets, torch.from_numpy(np.divide(task.mean, task.scale)).to(targets))
        earliness = torch.linspace(1, 0, len(targets), dtype=torch.float64, device=targets.device).exp()
        order = (earliness @ targets.nan_to_num().double()).argsort(descending=True, stable=True)
        order = order[targets.nansum(0)[order].argsort(descending=True, stable=True)]
        if isinstance(task, MultiClass) and task.width == 2:
            return [Coding("sigmoid", order[1:], True)]
        return [Coding("softmax" if isinstance(task, MultiClass) else "sigmoid", order, False)]

    @staticmethod
    def from_state(state: dict[str, Any]) -> Coding:
        """From the `vars` of one."""
        return (Quantities if state["link"] == "identity" else Coding)(**state)

    def to(self, device: torch.device) -> Coding:
        return self.from_state(
            {name: each.to(device) if torch.is_tensor(each) else each for name, each in vars(self).items()}
        )

    def encode(self, targets: Tensor) -> Tensor:
        """The members' columns [m, w] for the task's targets [m, c]."""
        return targets[:, self.order]

    def decode(self, outputs: Tensor) -> Tensor:
        """Scores on the scale of the task's targets [rows, c], from the blend's outputs before the link [rows, w]."""
        if self.complement:  # In float32, chances near 1 would tie where those near 0 do not.
            outputs = outputs.double()
        return self.inverse(outputs.softmax(1) if self.link == "softmax" else outputs.sigmoid())

    def inverse(self, encoded: Tensor) -> Tensor:
        """The task's columns [rows, c] for estimates of the members' columns [rows, w]."""
        if self.complement:
            both = torch.cat([1 - encoded, encoded], 1)
            return both.where(self.order == 1, both.flip(1))
        return encoded[:, self.order.argsort()]

    def column(self, task_column: int) -> tuple[int, int]:
        """The members' column that decides a column of the task, and the sign with which it does."""
        if self.complement:
            return 0, 1 if task_column == self.order[0] else -1
        return int(self.order.argsort()[task_column]), 1


@dataclass
class Quantities(Coding):
    """Quantities as they are, as logarithms, or with wild labels tamed. One never negative is never predicted so.

    Attributes:
        offset: What is added to a target so that the quantity's own 0 is 0.
        floor: The least that may be predicted, after that offset.
        logarithmic: For each quantity, whether members fit the logarithm of it.
        shift: What is added to such a quantity first, which is 0 unless a label is 0.
        smearing: The factor that turns exp(prediction) into a mean (Duan's smearing estimate).
        bounds: The least and the greatest target that is not wild, [2, w], if members see the others as those.
    """

    offset: Tensor
    floor: Tensor
    logarithmic: Tensor
    shift: Tensor
    smearing: Tensor
    bounds: Tensor | None = None

    @classmethod
    def of_amounts(cls, targets: Tensor, offset: Tensor) -> list[Coding]:
        amounts = targets + offset
        amounts = amounts.where(amounts.abs() > 1e-6 * offset.abs(), amounts * 0)  # Zeros survive the rounding.
        least = amounts.nan_to_num(torch.inf).amin(0).nan_to_num(posinf=-1)
        shift = amounts.where(amounts > 0, torch.inf).amin(0).nan_to_num(posinf=1) * (least == 0)
        skew = _skew(amounts)
        logarithmic = (least >= 0) & (skew > LEAST_SKEW) & (_skew((amounts + shift).log()).abs() < skew)
        floor = torch.where(least >= 0, (least / 2).maximum(1e-6 * offset), -torch.inf)
        order = torch.arange(len(offset), device=offset.device)
        plain = cls("identity", order, False, offset, floor, logarithmic & False, shift, torch.ones_like(offset))
        tamed = replace(plain, bounds=tame_range(targets, amounts))
        first = tamed if tamed.is_wild(targets).any() else plain
        return [
            *[replace(first, logarithmic=logarithmic)] * bool(logarithmic.any()),
            first,
            *[plain] * (first is tamed),
        ]

    def is_wild(self, targets: Tensor) -> Tensor:
        """A mask [m] of the `targets` that are out of bounds."""
        low, high = (targets, targets) if self.bounds is None else self.bounds.to(targets)
        return ((targets < low) | (targets > high)).any(1)

    def encode(self, targets: Tensor) -> Tensor:
        targets = targets if self.bounds is None else targets.clamp(*self.bounds)
        amounts = (targets + self.offset).maximum(self.floor) + self.shift
        return torch.where(self.logarithmic, amounts.log(), targets)

    def decode(self, outputs: Tensor) -> Tensor:
        return self.inverse(outputs)

    def inverse(self, encoded: Tensor) -> Tensor:
        amounts = encoded.clamp(max=30).exp() * self.smearing - self.shift
        return torch.where(self.logarithmic, amounts - self.offset, encoded).maximum(self.floor - self.offset)

    def smear(self, outputs: Tensor, encoded: Tensor) -> None:
        """Set `smearing`, so that held-out `outputs` [h, w] predict the right total of their labels."""
        ratio = encoded.exp().nansum(0) / outputs.exp().where(encoded.isfinite(), 0).sum(0)
        self.smearing = ratio.nan_to_num(1, 1)


def tame_range(targets: Tensor, amounts: Tensor) -> Tensor:
    """The least and the greatest of the `targets` [m, w] that are not wild, [2, w].

    Of `amounts` [m, w] that are never negative, a large one is wild only if its logarithm is too.
    """
    shift = amounts.where(amounts > 0, torch.inf).amin(0).nan_to_num(posinf=1) * (amounts == 0).any(0)
    is_small = (amounts < 0).any(0) | (amounts < amounts.nanmedian(0).values)
    is_wild = _lie_far(targets, WILD_DISTANCE) & (is_small | _lie_far((amounts + shift).log(), WILD_LOG_DISTANCE))
    is_tame = targets.isfinite() & ~is_wild
    return torch.stack([targets.where(is_tame, torch.inf).amin(0), targets.where(is_tame, -torch.inf).amax(0)])


def _lie_far(values: Tensor, times: float) -> Tensor:
    distances = (values - values.nanmedian(0).values).abs()
    usual = distances.nan_to_num(0).topk(min(len(values), 2 + int(WILD_SHARE * len(values))), 0).values[-1]
    return (distances > times * usual) & (usual > 0)


def _skew(values: Tensor) -> Tensor:
    centred = values.double() - values.nanmean(0)
    return centred.pow(3).nanmean(0) / centred.square().nanmean(0).pow(1.5)
