"""The Jacobian of any network's outputs by its parameters, from automatic differentiation."""

from abc import ABC, abstractmethod
from functools import cached_property

import torch
from scipy.sparse import csr_array
from torch import Tensor

from lightning_gdyn.graph import View
from lightning_gdyn.graph.operators import CALL_COST, SPARSE_COST
from lightning_gdyn.networks import Network, Plugin
from lightning_gdyn.runtime.memory import empty

# Columns go through a Jacobian in groups whose activations have about this many entries.
GROUP_ENTRIES = 1 << 22

WeightChanges = dict[str, Tensor]
"""A batch of k changes to each parameter, by the parameter's name."""


class Jacobian(ABC):
    """J [rows, p]: the derivative of F · d by the p parameters, for outputs F [rows, c] and one direction d [c].

    Attributes:
        size: The number of rows.
        cost: The multiply-adds that `vjp` or `jvp` takes for each column.
        entries: How many numbers either holds in memory for each column.
    """

    size: int
    cost: float
    entries: int

    @abstractmethod
    def vjp(self, x: Tensor) -> WeightChanges:
        """Jᵀ · x for x [rows, k]: the change to the weights that each column of x asks for."""

    @abstractmethod
    def jvp(self, changes: WeightChanges) -> Tensor:
        """J · changes as [rows, k]: how each change to the weights moves the outputs."""

    @abstractmethod
    def gram(self, other: Jacobian) -> Tensor:
        """J · J′ᵀ for another of the same class, as a new tensor [rows, rows′]."""

    @abstractmethod
    def gram_needs(self, other: Jacobian) -> tuple[float, int]:
        """The multiply-adds of `gram`, and the numbers that it holds."""


class Linearization:
    """A network's outputs on a view, kept with their autograd graph so that no product repeats the forward pass."""

    def __init__(self, network: Network, names: list[str], view: View) -> None:
        self.network, self.names, self.view = network, names, view
        self.parameters = [network.get_parameter(name) for name in names]
        self.count = sum(parameter.numel() for parameter in self.parameters)

    @cached_property
    def outputs(self) -> Tensor:
        with torch.inference_mode(False), torch.enable_grad():
            return self.network.outputs(self.view)

    def vjp(self, cotangents: Tensor) -> WeightChanges:
        """The gradients of the parameters for k cotangents [k, rows, c] of the outputs, in one batched pass."""
        return dict(zip(self.names, _backward([self.outputs], self.parameters, [cotangents]), strict=True))

    def jvp(self, changes: WeightChanges) -> Tensor:
        """How k changes to the weights move the outputs, [k, rows, c].

        The backward pass is linear in its cotangent, so differentiating it gives its transpose, which is J.
        """
        cotangent, gradients = self._recorded_backward
        return _backward(list(gradients.values()), [cotangent], [changes[name] for name in gradients])[0]

    @cached_property
    def _recorded_backward(self) -> tuple[Tensor, WeightChanges]:
        with torch.inference_mode(False), torch.enable_grad():
            cotangent = torch.zeros_like(self.outputs, requires_grad=True)
            gradients = torch.autograd.grad(
                self.outputs, self.parameters, cotangent, create_graph=True, materialize_grads=True
            )
        return cotangent, dict(zip(self.names, gradients, strict=True))

    @cached_property
    def needs(self) -> tuple[float, int]:
        """Roughly, the multiply-adds of one backward pass, and the numbers in its widest activation and its result."""
        graph, field = self.view.graph, self.network.field(self.view)
        features, nodes, foreign = graph.host_features(), len(field.nodes[0]), isinstance(self.network, Plugin)
        shapes = [parameter.shape for parameter in self.network.parameters()]
        width = max((size for shape in shapes for size in shape if size != features.shape[1]), default=1)
        layers = sum(len(shape) > 1 for shape in shapes)
        degree = graph.edges.undirected.nnz / graph.num_nodes if field.hops else 0
        sparse = isinstance(features, csr_array) and not foreign
        inputs = SPARSE_COST * features.size / graph.num_nodes if sparse else features.shape[1]
        cost = nodes * width * (inputs + layers * (width + SPARSE_COST * degree))
        return CALL_COST + cost, int(nodes * width * (1 + degree * foreign)) + self.count  # PyG holds every message.


class AutogradJacobian(Jacobian):
    """The Jacobian of any network. A product costs about one backward pass a column, and `gram` one for each row."""

    def __init__(self, linearization: Linearization, direction: Tensor) -> None:
        self.linearization, self.direction, self.size = linearization, direction, len(linearization.view)
        self.cost, self.entries = linearization.needs

    def vjp(self, x: Tensor) -> WeightChanges:
        return self.linearization.vjp(x.T[..., None] * self.direction)

    def jvp(self, changes: WeightChanges) -> Tensor:
        return (self.linearization.jvp(changes) @ self.direction).T

    def gram(self, other: Jacobian) -> Tensor:
        assert isinstance(other, AutogradJacobian)
        return self.matrix @ other.matrix.T

    def gram_needs(self, other: Jacobian) -> tuple[float, int]:
        rows, count = self.size + (other is not self) * other.size, self.linearization.count
        return rows * self.cost + self.size * other.size * count, rows * count

    @cached_property
    def matrix(self) -> Tensor:
        """J itself, in chunks of rows, each of which runs on its own receptive field."""
        whole, chunk = self.linearization, max(1, 4 * GROUP_ENTRIES // self.entries)
        matrix = empty((self.size, whole.count), self.direction)
        for start in range(0, self.size, chunk):
            view = View(whole.view.graph, whole.view.rows[start : start + chunk])
            part = AutogradJacobian(Linearization(whole.network, whole.names, view), self.direction)
            changes = part.vjp(torch.eye(len(view)).to(self.direction))
            torch.cat(
                [change.reshape(len(view), -1) for change in changes.values()], 1, out=matrix[start : start + chunk]
            )
        return matrix


def _backward(outputs: list[Tensor], inputs: list, cotangents: list[Tensor]) -> tuple[Tensor, ...]:
    """Gradients for each of a batch of cotangents. `is_grads_batched` would miss the sparse product's `vmap` rule."""

    def gradients(*each: Tensor) -> tuple[Tensor, ...]:
        return torch.autograd.grad(outputs, inputs, each, retain_graph=True, materialize_grads=True)

    with torch.inference_mode(False), torch.no_grad():
        try:
            return torch.vmap(gradients)(*cotangents)
        except RuntimeError:  # Not every layer can be batched; PyTorch's own sparse product cannot.
            return tuple(map(torch.stack, zip(*map(gradients, *cotangents, strict=True), strict=True)))
