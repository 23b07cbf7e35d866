"""Alignment (definition 8), drift and spectrum of kernels on the rows of a view.

Wherever a kernel is asked for, a `KernelMatrix` will do: to reuse one, or to bring one from another graph.

A large kernel is only multiplied by about 128 + c vectors. Half of them capture the labels and the first kernel's
largest directions exactly. The others are random probes that estimate the rest, and their spread gives the standard
error.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, eigsh

from lightning_gdyn.analysis.ideal import IdealKernel
from lightning_gdyn.analysis.matrix import KernelMatrix
from lightning_gdyn.analysis.sketch import PROBES, Estimate, Sketch
from lightning_gdyn.errors import require
from lightning_gdyn.graph import View
from lightning_gdyn.kernels import AdjacencyPower, Kernel
from lightning_gdyn.tasks import Task

GRAPH_KERNEL = AdjacencyPower(4)
"""A⁴, the graph's part in the kernel of a two-layer GCN (theorem 5)."""


class Alignments(NamedTuple):
    """The three sides of the triangle between a kernel Θ, the labels' kernel Θ* and the graph's."""

    kernel_target: Estimate
    kernel_graph: Estimate
    homophily: Estimate

    @classmethod
    def of(cls, sketch: Sketch, kernel: KernelMatrix, graph: KernelMatrix, target: KernelMatrix) -> Alignments:
        return cls(sketch.alignment(kernel, target), sketch.alignment(kernel, graph), sketch.alignment(graph, target))


def alignment(
    first: Kernel | KernelMatrix,
    second: Kernel | KernelMatrix,
    view: View,
    *,
    centered: bool = True,
    exact: bool | None = None,
    probes: int = PROBES,
    seed: int = 0,
) -> Estimate:
    """⟨K, L⟩ / (‖K‖ · ‖L‖) on the rows of `view`. It is NaN if either is zero, as a constant kernel is once centred.

    Args:
        first: The kernel K. If one of the two has a few large eigenvalues, as an NTK has, put it here.
        second: The kernel L.
        view: The m nodes to compare them on.
        centered: Take the row and column means out of both first (Cortes et al. 2012).
        exact: Form both m × m matrices, or estimate from products. By default it is exact where that is cheap.
        probes: For an estimate, how many random vectors. It costs twice as many columns of products.
        seed: Fixes the random vectors.
    """
    pair = _matrices(view, first, second)
    return Sketch(pair, centered, exact, probes, seed).alignment(*pair)


def alignments(
    kernel: Kernel | KernelMatrix,
    view: View,
    task: Task,
    graph: Kernel | KernelMatrix = GRAPH_KERNEL,
    *,
    centered: bool = True,
    exact: bool | None = None,
    probes: int = PROBES,
    seed: int = 0,
) -> Alignments:
    """The alignments among `kernel`, the labels of `view` and the `graph` kernel. The options are `alignment`'s."""
    three = _matrices(view, kernel, graph, IdealKernel(task))
    return Alignments.of(Sketch(three, centered, exact, probes, seed), *three)


def homophily(
    view: View,
    task: Task,
    graph: Kernel | KernelMatrix = GRAPH_KERNEL,
    *,
    centered: bool = True,
    exact: bool | None = None,
) -> Estimate:
    """The alignment of the `graph` kernel with the labels of `view`. It is NaN if they are all one class."""
    return alignment(graph, IdealKernel(task), view, centered=centered, exact=exact)


def drift(
    kernel: Kernel | KernelMatrix,
    initial: Kernel | KernelMatrix,
    view: View,
    *,
    centered: bool = True,
    exact: bool | None = None,
) -> Estimate:
    """‖Θ − Θ₀‖ / ‖Θ₀‖, which is near 0 while a network trains as its linearisation. The options are `alignment`'s."""
    pair = _matrices(view, kernel, initial)
    return Sketch(pair, centered, exact).distance(*pair)


def top_eigenvalues(kernel: Kernel | KernelMatrix, view: View, count: int = 5) -> np.ndarray:
    """The `count` largest eigenvalues of a symmetric kernel, largest first, from a few dozen products (ARPACK)."""
    (matrix,) = _matrices(view, kernel)
    require(matrix.symmetric, "Only a symmetric kernel has real eigenvalues. Normalise it symmetrically.")
    require(count >= 1, f"count must be at least 1, not {count}.")

    def product(x: np.ndarray) -> np.ndarray:
        return (matrix @ torch.tensor(x).to(matrix.like).reshape(-1, 1)).double().numpy(force=True)

    start = np.random.default_rng(0).standard_normal(matrix.size)
    scale = np.linalg.norm(product(start))
    if not 0 < scale < np.inf:  # ARPACK fails on a zero matrix, and on one that has overflowed.
        return np.full(min(count, matrix.size), np.nan if scale else 0.0)
    if matrix.size <= 2 * count + 1:
        return torch.linalg.eigvalsh(matrix.dense.double()).flip(0)[:count].numpy(force=True)
    operator = LinearOperator(matrix.operator.shape, product, dtype=np.float64)
    tolerance = torch.finfo(matrix.like.dtype).eps ** 0.5  # An eigenvalue's error is about the residual's square.
    return np.sort(eigsh(operator, count, which="LA", v0=start, tol=tolerance, return_eigenvectors=False))[::-1]


def _matrices(view: View, *kernels: Kernel | KernelMatrix) -> list[KernelMatrix]:
    return [kernel if isinstance(kernel, KernelMatrix) else KernelMatrix(kernel, view) for kernel in kernels]
