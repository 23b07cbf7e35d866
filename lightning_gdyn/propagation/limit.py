"""Where RP ends up: kernel regression."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from lightning_gdyn.errors import GdynError
from lightning_gdyn.propagation.closed_form import ClosedForm
from lightning_gdyn.propagation.solver import Schedule, StepBlock
from lightning_gdyn.propagation.spectral import spectrum
from lightning_gdyn.propagation.system import System

DIRECT_NODES = 2048
TOLERANCE = {torch.float32: 1e-5, torch.float64: 1e-11}
MAX_ITERATIONS = 2000


class Limit(ClosedForm):
    """C = (S[train, train] + λ · I)⁻¹ · Y (corollary 3, with the ridge λ), reported as a single step.

    Up to 2,048 training nodes it uses the spectrum, in O(m³), and a singular kernel gets its pseudo-inverse, as RP's
    own limit does. Past that it uses conjugate gradients, which need a positive definite kernel or a ridge.
    """

    def run(self, system: System, schedule: Schedule, state: dict[str, Any] | None = None) -> Iterator[StepBlock]:
        residual = system.residual(system.outputs(None), None)
        direct = system.size <= DIRECT_NODES and system.unknown is None
        coefficients = _pseudo_inverse(system, residual) if direct else _conjugate_gradients(system, residual)
        outputs = system.outputs(coefficients)
        norm = system.residual(outputs, coefficients).norm()
        yield StepBlock(range(1, 2), outputs[None, system.size :], norm[None], lambda _: coefficients, {})


def _pseudo_inverse(system: System, residual: Tensor) -> Tensor:
    eigenvalues, eigenvectors, _ = spectrum(system)
    noise = 10 * torch.finfo(residual.dtype).eps * eigenvalues.abs().max()
    inverses = torch.where(eigenvalues.abs() > noise, 1 / eigenvalues, 0)
    return (eigenvectors @ (inverses[:, None] * (eigenvectors.T @ residual.double()))).to(residual.dtype)


def _conjugate_gradients(system: System, residual: Tensor) -> Tensor:
    solution, direction = torch.zeros_like(residual), residual.clone()
    energy = residual.square().sum(0)
    enough = energy * TOLERANCE[residual.dtype] ** 2
    for _ in range(MAX_ITERATIONS):
        active = energy > enough
        if not active.any():
            return solution
        product = system.multiply(direction)[0]
        curvature = (direction * product).sum(0)
        if not (curvature[active] > 0).all():
            break
        length = torch.where(active, energy / curvature, 0)
        solution.addcmul_(direction, length)
        residual.addcmul_(product, length, value=-1)
        previous, energy = energy, residual.square().sum(0)
        direction = residual.addcmul(direction, torch.where(active, energy / previous, 0))
    raise GdynError("RP has no limit here: the kernel is singular or indefinite. Raise --model.ridge, or take steps.")
