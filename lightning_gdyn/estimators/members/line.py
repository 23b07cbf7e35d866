"""The member that fits a quantity as a straight line in a node's own numbers."""

import torch
from torch import Tensor

from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.estimators.members.member import FITS, Member
from lightning_gdyn.estimators.stack.member import FittedMember
from lightning_gdyn.estimators.training_set import TrainingSet
from lightning_gdyn.features import RawNumbers
from lightning_gdyn.features.descriptor import OWN_COLUMNS
from lightning_gdyn.graph import NodeView


class Line(Member):
    """F = X · (Xᵀ · X + λ · I)⁻¹ · Xᵀ · Y for the standardised raw numbers X. It costs O(m · d² + n · d · w).

    Kernels and trees level off beyond the labelled nodes, and this goes on.

    Args:
        name: What reports call it.
        ridge: λ.
        reach: It goes on for so many times the range of the labelled nodes' values. A farther one may be mistyped.
    """

    family, source, replays = "RP", OWN_COLUMNS, True

    def __init__(self, name: str = "line", ridge: float = 0.01, reach: float = 10.0) -> None:
        self.ridge, self.reach = ridge, reach

    def cost(self, training: TrainingSet) -> float:
        width = RawNumbers().width(training.nodes)
        return FITS * len(training) * width**2 + training.nodes.size * width * training.width

    def learn(self, training: TrainingSet) -> State:
        x, y = RawNumbers().rows(training.view), training.targets.double()
        (low, high), centre = x.aminmax(dim=0), x.mean(0)
        scale = (x - centre).double().std(0, correction=0).clamp(min=1e-6)
        points = (x - centre) / scale
        moments = points.T @ points + self.ridge * torch.eye(x.shape[1], device=x.device)
        slopes = (torch.linalg.solve_ex(moments, points.T @ (y - y.mean(0))).result / scale[:, None]).to(x)
        bounds = torch.stack([low, high]) + self.reach * torch.stack([low - high, high - low])
        return {"centre": centre, "slopes": slopes, "mean": y.mean(0).to(x), "bounds": bounds}

    def outputs(self, fitted: FittedMember, rows: NodeView) -> Tensor:
        learned = fitted.learned
        return (RawNumbers().rows(rows).clamp(*learned["bounds"]) - learned["centre"]) @ learned["slopes"] + learned[
            "mean"
        ]
