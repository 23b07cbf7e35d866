"""Losses, each with the residual that gradient descent on it propagates (appendix C.2)."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from lightning_gdyn.errors import require
from lightning_gdyn.settings import Configurable
from lightning_gdyn.tasks.task import MultiClass, MultiLabel, Task


class Loss(Configurable, ABC):
    """A loss of outputs F against targets Y, both [n, c]."""

    linear = False
    """Whether the residual is Y − F, which gives RP's steps a closed form."""
    step_scale = 1.0
    """RP's default step size, as a multiple of 1 / σ_max."""

    @abstractmethod
    def terms(self, outputs: Tensor, targets: Tensor, task: Task) -> Tensor:
        """The loss of each entry, [n, c]."""

    @abstractmethod
    def residual(self, outputs: Tensor, targets: Tensor, task: Task) -> Tensor:
        """Minus the derivative of the summed terms by the outputs, [n, c]."""

    def scores(self, outputs: Tensor, task: Task) -> Tensor:
        """Outputs on the scale of the targets."""
        return outputs

    def bind(self, labels: Tensor, task: Task, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
        """A function from outputs [n, c] to the mean loss: over the nodes for classes, else over the known values."""
        targets = task.encode(labels, dtype)
        known = targets.isfinite().to(dtype)
        targets, weights = targets.nan_to_num(0), 1 / len(labels) if labels.ndim == 1 else known / known.sum()
        return lambda outputs: (self.terms(outputs, targets, task) * weights).sum()


class SquaredError(Loss):
    """½ · (Y − F)², whose residual is Y − F (eq. 92)."""

    linear = True

    def terms(self, outputs: Tensor, targets: Tensor, task: Task) -> Tensor:
        return (targets - outputs).square() / 2

    def residual(self, outputs: Tensor, targets: Tensor, task: Task) -> Tensor:
        return targets - outputs


class AbsoluteError(Loss):
    """|Y − F|, whose residual is sign(Y − F) (eq. 93). It never shrinks, so the default step is small."""

    step_scale = 0.05

    def terms(self, outputs: Tensor, targets: Tensor, task: Task) -> Tensor:
        return (targets - outputs).abs()

    def residual(self, outputs: Tensor, targets: Tensor, task: Task) -> Tensor:
        return torch.sign(targets - outputs)


class CrossEntropy(Loss):
    """Cross-entropy of logits F. The residual is Y − softmax(F), or Y − sigmoid(F), without eq. 94's factor."""

    step_scale = 2.0  # Its curvature is at most ½.

    def terms(self, outputs: Tensor, targets: Tensor, task: Task) -> Tensor:
        if isinstance(task, MultiClass):
            return -targets * outputs.log_softmax(-1)
        return functional.binary_cross_entropy_with_logits(outputs, targets, reduction="none")

    def residual(self, outputs: Tensor, targets: Tensor, task: Task) -> Tensor:
        return targets - self.scores(outputs, task).to(targets.dtype)

    def scores(self, outputs: Tensor, task: Task) -> Tensor:
        require(isinstance(task, MultiClass | MultiLabel), "CrossEntropy needs classes; regress with SquaredError.")
        return task.link(outputs)

    def bind(self, labels: Tensor, task: Task, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
        if isinstance(task, MultiClass):  # The same without one-hot targets, and twice as fast.
            return lambda outputs: functional.cross_entropy(outputs, labels)
        return super().bind(labels, task, dtype)
