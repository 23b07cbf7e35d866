"""The empirical neural tangent kernel."""

import copy
import zlib
from collections.abc import Callable
from typing import Literal, get_args

import torch
from torch import Tensor

from lightning_gdyn.analysis.ntk.jacobian import AutogradJacobian, Jacobian, Linearization
from lightning_gdyn.analysis.ntk.operator import NTKOperator
from lightning_gdyn.analysis.ntk.structured import ARCHITECTURES, ForwardPass, StructuredJacobian, is_structured
from lightning_gdyn.errors import require
from lightning_gdyn.graph import Placement, View
from lightning_gdyn.kernels import Kernel, Operator
from lightning_gdyn.networks import GCN, Network
from lightning_gdyn.networks.copying import copied
from lightning_gdyn.runtime.cache import Cache
from lightning_gdyn.runtime.memory import allowed_bytes, require_memory

Reduction = Literal["pseudo", "trace"]
Route = Literal["auto", "structured", "jacobian", "products"]


class EmpiricalNTK(Kernel):
    """Θ = J · Jᵀ (eq. 11), where J is the derivative of a network's outputs by its parameters, in `eval` mode.

    Args:
        network: Its weights are copied as they are now. One that has none yet gets fresh ones from `seed`.
        reduction: How c outputs give one number for a pair of nodes. `pseudo` sums the outputs first (eq. 102);
            `trace` sums the c kernels of single outputs, at c times the cost.
        parameters: Count only these, such as `linears.0` or `linears.0.weight`. By default all that are trained.
        route: `structured` is for MLP, SGC, APPNP and GCNs of up to two layers, and by far the fastest. For any
            network, `jacobian` forms a block from J [nodes, parameters], and `products` never stores J. They agree.
        outputs: The number of outputs of a network that has no weights yet.
        seed: Fixes the weights of a network that has none yet. By default the run's, or 0 outside a run.
        checksum: Leave it out. It records the given weights, so that a config cannot pass others off as them.
    """

    symmetric = True

    def __init__(
        self,
        network: Network = GCN(),
        reduction: Reduction = "pseudo",
        parameters: list[str] | None = None,
        route: Route = "auto",
        outputs: int = 1,
        seed: int | None = None,
        checksum: int | None = None,
    ) -> None:
        require(reduction in get_args(Reduction), "reduction must be pseudo or trace; `full` gives every output's.")
        require(route in get_args(Route), f"route must be one of {', '.join(get_args(Route))}.")
        require(isinstance(network, Network), "network must be a Network, such as a fitted model's `network`.")
        require(outputs >= 1, f"outputs must be at least 1, not {outputs}.")
        self.reduction, self.parameters, self.route = reduction, parameters, route
        self.outputs, self.seed, self._cache = outputs, seed or 0, Cache()
        self.network = copied(network).eval()
        self._built = bool(self.network.state_dict())
        require(
            self._built or checksum is None,
            "This NTK was made from a network's weights, which configs do not hold. Make it again in Python.",
        )
        self.init_args |= {"network": self.network, "checksum": _checksum(self.network) if self._built else None}

    def bind(self, rows: View, columns: View) -> Operator:
        return self._operator(rows, columns, self.reduction)

    def full(self, rows: View, columns: View) -> Operator:
        """The kernel between every output of every node, [rows · c, columns · c], with a node's c outputs together.

        A step of gradient descent moves the outputs by η times its product with the flattened residuals (eq. 12).
        """
        return self._operator(rows, columns, "full")

    def per_layer(self) -> dict[str, EmpiricalNTK]:
        """The kernel of each layer that has parameters, by the layer's name. They add up to this one."""
        require(self._built, "This network has no layers yet. Call its `build`, or fit it, first.")
        layers: dict[str, list[str]] = {}
        for name in self._names(self.network):
            layers.setdefault(name.rpartition(".")[0] or name, []).append(name)
        return {layer: self.with_settings(parameters=names) for layer, names in layers.items()}

    def _operator(self, rows: View, columns: View, reduction: str) -> Operator:
        require(len(rows) and len(columns), "An NTK needs at least one node on each side.")
        rows, columns = (view.to(view.graph.placement.alone()) for view in (rows, columns))
        with torch.inference_mode(False), torch.no_grad():
            place = (rows.graph.host_features().shape[1], rows.graph.placement)
            network, names = self._cache.get("network", lambda: self._placed(*place), place)
            structured = self._takes_structured_route(network, [rows, columns], reduction)
            left = self._jacobians(network, names, rows, reduction, structured)
            same = rows.graph is columns.graph and rows.rows is columns.rows
            right = left if same else self._jacobians(network, names, columns, reduction, structured)
        return NTKOperator(left, right, reduction == "full", rows.graph.placement, self.route)

    def _takes_structured_route(self, network: Network, views: list[View], reduction: str) -> bool:
        possible = all(is_structured(network, view) for view in views)
        require(
            possible or self.route != "structured",
            "The structured route needs an MLP, SGC, APPNP or a GCN of up to two layers, without norm `standardize`. "
            "Choose route auto.",
        )
        if not possible or self.route in ("jacobian", "products"):
            return False
        widths = [linear.weight.shape[1] for linear in network.linears]
        nodes = max(len(network.field(view).nodes[0]) for view in views)
        placement, directions = views[0].graph.placement, 1 if reduction == "pseudo" else widths[-1]
        needed = 4 * nodes * sum(widths) * directions * placement.dtype.itemsize
        if self.route == "structured":
            cure = "Choose route products, which keeps no gradient."
            require_memory(needed, placement.device, "The structured route", cure)
        return needed <= allowed_bytes(placement.device)

    def _jacobians(self, network: Network, names: list[str], view: View, reduction: str, structured: bool) -> list:
        build: Callable[[Tensor], Jacobian]
        if structured:
            layers = ForwardPass(network, view)
            outputs, build = layers.last, lambda direction: StructuredJacobian(layers, names, direction)
        else:
            linearization = Linearization(network, names, view)
            outputs, build = linearization.outputs, lambda direction: AutogradJacobian(linearization, direction)
        width = outputs.shape[1]
        return [build(d) for d in (torch.ones(1, width) if reduction == "pseudo" else torch.eye(width)).to(outputs)]

    def _placed(self, inputs: int, placement: Placement) -> tuple[Network, list[str]]:
        """A copy of the network, with weights, on the placement; and the parameters that count."""
        network = copy.deepcopy(self.network)
        if not self._built:
            with torch.random.fork_rng([]):
                torch.default_generator.manual_seed(self.seed)
                network.build(inputs, self.outputs)
        if type(network) in ARCHITECTURES:
            taken = len(network.linears[0].weight)
            require(taken == inputs, f"This network takes {taken} features, and the graph has {inputs}. Use its own.")
        names = self._names(network)
        return network.to(placement.device, placement.dtype).eval().requires_grad_(), names

    def _names(self, network: Network) -> list[str]:
        trained = [name for name, parameter in network.named_parameters() if parameter.requires_grad]
        require(trained and self.parameters != [], "An NTK needs at least one trained parameter.")
        chosen = set(trained if self.parameters is None else ())
        for prefix in self.parameters or ():
            matches = {name for name in trained if f"{name}.".startswith(f"{prefix}.")}
            require(matches, f"The network has no parameter under {prefix}. It has {', '.join(trained)}.")
            chosen |= matches
        return [name for name in trained if name in chosen]


def _checksum(network: Network) -> int:
    checksum = 0
    for value in network.state_dict().values():
        checksum = zlib.crc32(value.cpu().reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum
