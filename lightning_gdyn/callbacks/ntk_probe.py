"""Measuring a network's NTK on one graph, again and again."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.analysis import Alignments, EmpiricalNTK, Estimate, IdealKernel, KernelMatrix, top_eigenvalues
from lightning_gdyn.analysis.sketch import Sketch
from lightning_gdyn.graph import View
from lightning_gdyn.tasks import Task

BLUE, RED = (0.13, 0.4, 0.67), (0.7, 0.09, 0.17)
# The colours of a heat map saturate at this quantile of the entries' sizes.
SATURATION = 0.98
STRIPE_PIXELS = 6


@dataclass
class NTKProbe:
    """Measures NTKs on one set of nodes, and keeps the kernels that they are compared with.

    Attributes:
        view: The labelled nodes, sorted by class, on the graph that the network runs on.
        task: What their labels mean.
        graph: The graph's kernel on those nodes.
        initial: The NTK before training, if its drift is wanted.
        centered: Whether kernels are centred before they are compared.
        sample_size: How many nodes a heat map shows.
    """

    view: View
    task: Task
    graph: KernelMatrix
    initial: EmpiricalNTK | None
    centered: bool
    sample_size: int

    def measure(self, kernel: KernelMatrix, layers: dict[str, EmpiricalNTK], eigenvalues: int) -> dict[str, Estimate]:
        """The alignments, drift and largest eigenvalues of `kernel`, and each layer's alignments, by name."""
        start = [self.start] if self.start else []
        sketch = Sketch([kernel, self.graph, self._target, *start], self.centered, exact=None)
        found = Alignments.of(sketch, kernel, self.graph, self._target)._asdict()
        if self.start:
            found["drift"] = sketch.distance(kernel, self.start)
        for name, layer in layers.items():
            part = KernelMatrix(layer, self.view)
            sketch = Sketch([part, self.graph, self._target], self.centered, exact=None)
            found[f"kernel_target/{name}"] = sketch.alignment(part, self._target)
            found[f"kernel_graph/{name}"] = sketch.alignment(part, self.graph)
        top = top_eigenvalues(kernel, self.view, eigenvalues) if eigenvalues else ()
        return found | {f"eigenvalue_{rank}": Estimate(float(value)) for rank, value in enumerate(top, 1)}

    @cached_property
    def sample(self) -> View:
        """Nodes spread evenly over the view, so that each class has its share."""
        return View(self.view.graph, self.view.rows[self._sampled], self.view.labels[self._sampled])

    def block(self, kernel: KernelMatrix, ntk: EmpiricalNTK) -> Tensor:
        """`ntk` on `sample`: cut out of `kernel`, its matrix on the whole view, if that has been formed."""
        if kernel.stored:
            return kernel.dense[self._sampled[:, None], self._sampled]
        return KernelMatrix(ntk, self.sample).dense

    def heat_map(self, block: Tensor) -> Tensor:
        """An image [3, height, width] of a `block`: red above 0, blue below, and a stripe a class.

        It shows cosines, since the entries themselves would mostly show the nodes' degrees.
        """
        lengths = block.diagonal().sqrt()
        values = (block / lengths.outer(lengths)).nan_to_num(0, 0, 0).float().cpu()
        if self.centered:
            values = values - values.mean(0) - values.mean(1, keepdim=True) + values.mean()
        scale = float(np.quantile(values.abs().numpy(), SATURATION)) or 1.0
        values = (values / scale).clamp(-1, 1)[..., None]
        image = 1 - values.abs() * (1 - torch.where(values > 0, torch.tensor(RED), torch.tensor(BLUE)))
        image = torch.nn.functional.pad(image.permute(2, 0, 1), (STRIPE_PIXELS, 0, STRIPE_PIXELS, 0), value=1)
        if self.sample.labels.ndim == 1:
            stripes = 0.2 + 0.5 * (self.sample.labels.cpu().unique(return_inverse=True)[1] % 2)
            image[:, : STRIPE_PIXELS - 1, STRIPE_PIXELS:] = stripes
            image[:, STRIPE_PIXELS:, : STRIPE_PIXELS - 1] = stripes[:, None]
        return image

    @property
    def _sampled(self) -> np.ndarray:
        return np.linspace(0, len(self.view) - 1, min(self.sample_size, len(self.view))).round().astype(np.int64)

    @cached_property
    def _target(self) -> KernelMatrix:
        return KernelMatrix(IdealKernel(self.task), self.view)

    @cached_property
    def start(self) -> KernelMatrix | None:
        """The NTK before training on these nodes, if its drift is wanted."""
        return KernelMatrix(self.initial, self.view) if self.initial else None
