"""The Jacobian of a network that mixes nodes only before its first weights and after its last."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property, partial, reduce

import torch
from torch import Tensor
from torch.func import functional_call

from lightning_gdyn.analysis.ntk.jacobian import Jacobian, WeightChanges
from lightning_gdyn.analysis.ntk.layer_inputs import DenseInputs, field_matrices, first_inputs
from lightning_gdyn.graph import View
from lightning_gdyn.graph.operators import CALL_COST, READ_COST, SPARSE_COST, by_strips
from lightning_gdyn.networks import APPNP, GCN, MLP, SGC, Network
from lightning_gdyn.runtime.tall import product

# Not their subclasses, which may compute anything.
ARCHITECTURES = (MLP, SGC, APPNP, GCN)


def is_structured(network: Network, view: View) -> bool:
    """Whether the outputs on `view` are P · φ(Q · X), for linear maps P and Q and a φ that takes one node at a time."""
    deep = isinstance(network, GCN) and network.field(view).hops > 2
    extended = isinstance(network, GCN) and (network.root_weight or network.linear_input or network.linear_head)
    plain = type(network) in ARCHITECTURES and network.output_columns is None
    return plain and network.norm != "standardize" and not (deep or extended)


class ForwardPass:
    """One pass through a network of the form P · φ(Q · X), which keeps what goes into and comes out of each layer.

    Attributes:
        spread: Multiplies by P, the hops after the last weights.
        before: The number of hops in Q, before the first weights.
        nodes: u, the number of nodes that P reads and that φ therefore runs on.
        inputs: What each linear layer is given.
        outputs: What each linear or normalisation layer gives, by the layer's name.
        last: The outputs of φ, [u, c].
    """

    def __init__(self, network: Network, view: View) -> None:
        self.network, self.size = network, len(view)
        self.field = field = network.field(view)
        self.spread: Callable[[Tensor], Tensor] = field.outputs
        before = field.hops
        if isinstance(network, APPNP):
            before, self.spread = 0, lambda h: field.outputs(field.diffuse(h, network.teleport))
        elif isinstance(network, GCN) and field.hops == 2:
            before, self.spread = 1, lambda h: field.outputs(field.propagate(h, 1))
        self.before, self.nodes = before, len(field.nodes[before])
        self.spread_cost = sum(SPARSE_COST * hop.host.nnz for hop in field_matrices(field)[before:])
        self.inputs = [first_inputs(field, before)]
        self.outputs: dict[str, Tensor] = {}
        with torch.inference_mode(False), torch.enable_grad(), ExitStack() as hooks:
            for layer, norm in enumerate(network.norms):
                hooks.enter_context(norm.register_forward_hook(partial(self._keep, f"norms.{layer}")))
            self.outputs["linears.0"] = z = network.first_layer(field, before)
            h = None
            for layer in range(1, len(network.linears)):
                h = network.activate(layer - 1, z, h)
                self.inputs.append(DenseInputs(h.detach()))
                self.outputs[f"linears.{layer}"] = z = network.linears[layer](h)
        self.last = z

    def _keep(self, name: str, module: object, inputs: object, output: Tensor) -> None:
        self.outputs[name] = output

    def gather(self, x: Tensor) -> Tensor:
        """Pᵀ · x."""
        with torch.inference_mode(False):
            return torch.autograd.functional.vjp(self.spread, x.new_zeros(self.nodes, x.shape[1]), x)[1]

    @cached_property
    def readout(self) -> Tensor:
        """P · H for the last layer's inputs H."""
        return self.spread(self.inputs[-1].dense())

    def input_gram(self, layer: int, other: ForwardPass) -> Tensor:
        """X · X′ᵀ [u, u′] for a layer's inputs. The first layer's does not depend on the weights, and is kept."""
        build = partial(self.inputs[layer].gram, other.inputs[layer])
        version = (self.before, other.before, other.field)  # Networks that hop at different places share a field.
        return self.field.cache.get("input gram", build, version) if layer == 0 else build()

    def normalized(self, layer: int) -> Tensor:
        """A normalisation layer's outputs before its own scale and shift, [u, width]."""
        norm = self.network.norms[layer]
        plain = {name: torch.full_like(value, name == "weight") for name, value in norm.named_parameters()}
        return functional_call(norm, plain, self.outputs[f"linears.{layer}"].detach())


class StructuredJacobian(Jacobian):
    """A linear layer with inputs X [u, a] and output gradients G [u, b] has J = P · [xᵢ ⊗ gᵢ]ᵢ, so it adds
    P · (X · Xᵀ ⊙ G · Gᵀ) · Pᵀ to the kernel: O(u² · (a + b)) where J itself would cost O(u² · a · b).

    Attributes:
        weights: For the weight matrix of each such layer, by name: the layer's number and its G.
        plain: For each other parameter, by name: the factors U [rows, a] and v of its Jacobian U ⊗ v. These are the
            biases, the scales of normalisation layers and the last layer's weights.
    """

    def __init__(self, layers: ForwardPass, names: list[str], direction: Tensor) -> None:
        self.layers, self.size = layers, layers.size
        found = torch.autograd.grad(
            layers.last, list(layers.outputs.values()), direction.expand_as(layers.last), retain_graph=True
        )
        gradients, one = dict(zip(layers.outputs, found, strict=True)), direction.new_ones(1)
        self.weights: dict[str, tuple[int, Tensor]] = {}
        self.plain: dict[str, tuple[Tensor, Tensor]] = {}
        for name in names:
            group, number, role = name.split(".")
            layer, gradient = int(number), gradients[f"{group}.{number}"]
            last = layer == len(layers.inputs) - 1
            if role == "bias" and last:  # A GCN adds it after the last hop, and APPNP before.
                spread = layers.spread if isinstance(layers.network, APPNP) else lambda ones: ones[: self.size]
                self.plain[name] = spread(direction.new_ones(layers.nodes, 1)), direction
            elif role == "bias":
                self.plain[name] = layers.spread(gradient), one
            elif group == "norms":
                self.plain[name] = layers.spread(gradient * layers.normalized(layer)), one
            elif last and layer:
                self.plain[name] = layers.readout, direction
            else:
                self.weights[name] = layer, gradient.contiguous()
        widths = [(layers.inputs[layer], gradient.shape[1]) for layer, gradient in self.weights.values()]
        self.cost = CALL_COST + layers.spread_cost + sum(rows.numel() for rows, _ in self.plain.values())
        self.cost += sum((inputs.cost + READ_COST * layers.nodes) * width for inputs, width in widths)
        self.entries = layers.nodes + sum(inputs.entries * width for inputs, width in widths)

    def vjp(self, x: Tensor) -> WeightChanges:
        changes = {name: (rows.T @ x)[..., None] * v for name, (rows, v) in self.plain.items()}
        gathered = self.layers.gather(x) if self.weights else x
        for name, (layer, gradient) in self.weights.items():
            changes[name] = self.layers.inputs[layer].vjp(gathered, gradient)
        return changes

    def jvp(self, changes: WeightChanges) -> Tensor:
        parts = [rows @ (changes[name] @ v) for name, (rows, v) in self.plain.items()]
        for name, (layer, gradient) in self.weights.items():
            parts.append(self.layers.spread(self.layers.inputs[layer].jvp(changes[name], gradient)))
        return sum(parts[1:], parts[0])

    def gram(self, other: Jacobian) -> Tensor:
        assert isinstance(other, StructuredJacobian)
        matrix = self._weights_gram(other) if self.weights else None
        if self.plain:
            left = torch.cat([rows * (v @ other.plain[name][1]) for name, (rows, v) in self.plain.items()], 1)
            right = torch.cat([rows for rows, _ in other.plain.values()], 1).T
            matrix = product(left, right) if matrix is None else matrix.addmm_(left, right)
        assert matrix is not None
        return matrix

    def _weights_gram(self, other: StructuredJacobian) -> Tensor:
        """P · Σ (X · X′ᵀ ⊙ G · G′ᵀ) · P′ᵀ. The sum is formed a strip at a time, and spread at once."""
        left, right = self.layers, other.layers
        layers = [
            (right.input_gram(layer, left), other.weights[name][1], gradient)
            for name, (layer, gradient) in self.weights.items()
        ]

        def strip(nodes: slice) -> Tensor:
            terms = (product(theirs, ours[nodes].T).mul_(inputs[:, nodes]) for inputs, theirs, ours in layers)
            return right.spread(reduce(Tensor.add_, terms))

        half = by_strips(strip, (right.size, left.nodes), left.last)
        return by_strips(lambda rows: left.spread(half[rows].T), (left.size, right.size), half)

    def gram_needs(self, other: Jacobian) -> tuple[float, int]:
        assert isinstance(other, StructuredJacobian)
        nodes, others = self.layers.nodes, other.layers.nodes
        cost = sum(self.layers.inputs[layer].cost + gradient.numel() for layer, gradient in self.weights.values())
        entries = (len(self.weights) + 3) * nodes * others + other.layers.inputs[0].filled
        return CALL_COST + others * (cost + 2 * self.layers.spread_cost + nodes), entries
