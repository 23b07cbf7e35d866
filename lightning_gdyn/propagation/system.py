"""The problem that RP's solvers work on."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.graph import View
from lightning_gdyn.graph.operators import Stacked
from lightning_gdyn.graph.partition import Broadcast, Divided
from lightning_gdyn.kernels import Dense, Kernel, Operator
from lightning_gdyn.runtime.cache import Cache
from lightning_gdyn.tasks import Loss, SquaredError, Task

POWER_ITERATIONS = 16


@dataclass
class System:
    """Outputs F = F₀ + S · C on m training nodes, then v validation nodes, for coefficients C [m, c].

    RP adds η times the residual R to C in each step, so C = η · ΣR.

    Attributes:
        operator: S[training and validation, training], [m + v, m].
        symmetric: Whether its top block is.
        targets: Y [m, c], NaN where unknown.
        task: What the targets mean.
        loss: Gives R from Y and F.
        start: F₀ [m + v, c], or `None` for zero.
        ridge: λ. The residual loses λ · C, as under weight decay.
    """

    operator: Operator
    symmetric: bool
    targets: Tensor
    task: Task
    loss: Loss = field(default_factory=SquaredError)
    start: Tensor | None = None
    ridge: float = 0.0
    cache: Cache = field(default_factory=Cache, init=False)

    def __post_init__(self) -> None:
        self.size, self.width = self.targets.shape
        self.validation_size = self.operator.shape[0] - self.size
        unknown = self.targets.isnan()
        self.unknown = unknown if unknown.any() else None

    def outputs(self, coefficients: Tensor | None) -> Tensor:
        """F [m + v, c], for one product; `None` stands for zero coefficients, which need none."""
        if coefficients is None:
            return (
                self.targets.new_zeros(()).expand(self.operator.shape[0], self.width)
                if self.start is None
                else self.start
            )
        outputs = self.operator @ coefficients
        return outputs if self.start is None else outputs.add_(self.start)

    def residual(self, outputs: Tensor, coefficients: Tensor | None) -> Tensor:
        """R [m, c], zero where the target is unknown."""
        return self._regularized(self.loss.residual(outputs[: self.size], self.targets, self.task), coefficients, -1)

    def multiply(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """(S[train, train] + λ · I) · x on the known targets, [m, c]; and S[validation, train] · x, [v, c]."""
        product = self.operator @ x
        return self._regularized(product[: self.size], x, 1), product[self.size :]

    def fitted_part(self, product: Tensor, x: Tensor) -> Tensor:
        """The first part of `multiply`, from the `product` [m + v, c] of the operator with x, which stays as it is."""
        return self._regularized(product[: self.size].clone(), x, 1)

    def _regularized(self, values: Tensor, coefficients: Tensor | None, sign: int) -> Tensor:
        if self.ridge and coefficients is not None:
            values.add_(coefficients, alpha=sign * self.ridge)
        return values if self.unknown is None else values.masked_fill_(self.unknown, 0)

    def stored(self) -> System:
        """The same system with the columns of S formed once."""
        if isinstance(self.operator, Dense):
            return self
        return self.cache.get("stored", lambda: replace(self, operator=Dense(self.operator.dense(self.targets))))

    @cached_property
    def unreached(self) -> Tensor:
        """The validation nodes that have no output at all, from a label or from F₀, by their places among them."""
        mask = out_of_reach(self.operator, self.targets)[self.size :]
        return (mask & (self.start is None)).nonzero()[:, 0]

    @cached_property
    def largest_eigenvalue(self) -> float:
        """σ_max of S[train, train] + λ · I, from below, by power iteration.

        Each iteration doubles the weight of the top eigenvector against all under half its eigenvalue, so the estimate
        is above σ_max / 2, and its inverse is a step size that theorem 2 allows.
        """
        x = probe(self.size, self.targets)
        for _ in range(POWER_ITERATIONS):
            x = (self.operator @ unit(x))[: self.size]
        return float(x.double().norm()) + self.ridge


def fitting_operator(kernel: Kernel, train: View, validation: View) -> Operator:
    """S[training and validation, training]. The kernel is shown the training labels and no others."""
    if validation.graph is train.graph or not len(validation):
        operator = kernel.bind(View(train.graph, np.concatenate([train.rows, validation.rows])), train)
    else:
        operator = Stacked([kernel.bind(train, train), kernel.bind(View(validation.graph, validation.rows), train)])
    group = train.graph.placement.group
    return operator if group.size == 1 or isinstance(operator, Divided) else Broadcast(operator, group)


def out_of_reach(operator: Operator, like: Tensor) -> Tensor:
    """A mask of the rows of `operator` that are all zero: the nodes that no label reaches."""
    return (operator @ probe(operator.shape[1], like))[:, 0] == 0


def probe(size: int, like: Tensor) -> Tensor:
    """A fixed positive vector [size, 1] in general position."""
    return torch.from_numpy(np.random.default_rng(0).uniform(0.1, 1, (size, 1))).to(like)


def unit(x: Tensor) -> Tensor:
    """`x` with norm 1, or zero. The norm is taken in float64, where squares do not overflow."""
    return (x / x.double().norm().clamp(min=1e-300).reshape(1)).to(x.dtype)
