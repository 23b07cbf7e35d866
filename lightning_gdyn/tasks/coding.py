"""Between a task's targets and the columns that a blend's members fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.tasks.task import MultiClass, Regression, Task

# A quantity is fitted as its logarithm if it is at least this skewed, and the logarithm halves that.
LEAST_SKEW = 1.0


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
    def of(task: Task, targets: Tensor) -> Coding:
        """From targets [m, c] whose rows are in an order that the classes' names did not influence."""
        if isinstance(task, Regression):
            return Quantities.of_amounts(targets, torch.from_numpy(np.divide(task.mean, task.scale)).to(targets))
        earliness = torch.linspace(1, 0, len(targets), dtype=torch.float64, device=targets.device).exp()
        order = (earliness @ targets.nan_to_num().double()).argsort(descending=True, stable=True)
        order = order[targets.nansum(0)[order].argsort(descending=True, stable=True)]
        if isinstance(task, MultiClass) and task.width == 2:
            return Coding("sigmoid", order[1:], True)
        return Coding("softmax" if isinstance(task, MultiClass) else "sigmoid", order, False)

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
    """Quantities as they are, or as logarithms if they are skewed. One with no negative label is predicted as none.

    Attributes:
        offset: What is added to a target so that the quantity's own 0 is 0.
        floor: The least that may be predicted, after that offset.
        logarithmic: For each quantity, whether members fit the logarithm of it.
        shift: What is added to such a quantity first, which is 0 unless a label is 0.
        smearing: The factor that turns exp(prediction) into a mean (Duan's smearing estimate).
    """

    offset: Tensor
    floor: Tensor
    logarithmic: Tensor
    shift: Tensor
    smearing: Tensor

    @classmethod
    def of_amounts(cls, targets: Tensor, offset: Tensor) -> Quantities:
        amounts = targets + offset
        amounts = amounts.where(amounts.abs() > 1e-6 * offset.abs(), amounts * 0)  # Zeros survive the rounding.
        least = amounts.nan_to_num(torch.inf).amin(0).nan_to_num(posinf=-1)
        shift = amounts.where(amounts > 0, torch.inf).amin(0).nan_to_num(posinf=1) * (least == 0)
        skew = _skew(amounts)
        logarithmic = (least >= 0) & (skew > LEAST_SKEW) & (_skew((amounts + shift).log()).abs() < skew / 2)
        floor = torch.where(least >= 0, (least / 2).maximum(1e-6 * offset), -torch.inf)
        order = torch.arange(len(offset), device=offset.device)
        return cls("identity", order, False, offset, floor, logarithmic, shift, torch.ones_like(offset))

    def encode(self, targets: Tensor) -> Tensor:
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


def _skew(values: Tensor) -> Tensor:
    centred = values.double() - values.nanmean(0)
    return centred.pow(3).nanmean(0) / centred.square().nanmean(0).pow(1.5)
