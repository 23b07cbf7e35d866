"""A block of the NTK, from the Jacobians of its two sides."""

from itertools import product

import torch
from torch import Tensor

from lightning_gdyn.analysis.ntk.jacobian import GROUP_ENTRIES, Jacobian
from lightning_gdyn.graph import Placement
from lightning_gdyn.kernels import Operator
from lightning_gdyn.runtime.memory import allowed_bytes, empty, require_memory


class NTKOperator(Operator):
    """Σₖ Jₖ · J′ₖᵀ over the directions k; or, if `full`, every Jₖ · J′ₗᵀ, interleaved node by node.

    A product never forms a matrix. A block comes from the Jacobians' `gram` or from products: the route `jacobian`
    always takes the first and `products` the second, and the others take the cheaper of those that fit in memory.
    """

    def __init__(
        self, left: list[Jacobian], right: list[Jacobian], full: bool, placement: Placement, route: str
    ) -> None:
        self.left, self.right, self.full = left, right, full
        self.blocks = len(left) if full else 1
        self.shape = (left[0].size * self.blocks, right[0].size * self.blocks)
        cost, entries = left[0].gram_needs(right[0])
        self._gram_cost, needed = cost * len(left) * self.blocks, entries * len(left) * placement.dtype.itemsize
        if route == "jacobian":
            require_memory(needed, placement.device, "Storing this Jacobian", "Choose route products, which does not.")
        pays = needed <= allowed_bytes(placement.device) and self._gram_cost <= super().dense_cost()
        self._by_gram = route == "jacobian" or (route != "products" and pays)

    def __matmul__(self, x: Tensor) -> Tensor:
        group = max(1, GROUP_ENTRIES // max(self.left[0].entries, self.right[0].entries))
        with torch.no_grad():
            return torch.cat([self._product(part) for part in x.split(group, 1)], 1)

    def _product(self, x: Tensor) -> Tensor:
        if not self.full:
            terms = (left.jvp(right.vjp(x)) for left, right in zip(self.left, self.right, strict=True))
            return sum(terms, next(terms))
        parts = (right.vjp(x[output :: self.blocks]) for output, right in enumerate(self.right))
        changes = next(parts)
        for more in parts:
            changes = {name: change + more[name] for name, change in changes.items()}
        return torch.stack([left.jvp(changes) for left in self.left], 1).flatten(0, 1)

    def cost(self, width: int) -> float:
        return width * sum(jacobian.cost for jacobian in self.left + self.right)

    def dense_cost(self) -> float:
        return self._gram_cost if self._by_gram else super().dense_cost()

    def dense(self, like: Tensor) -> Tensor:
        job, cure = "Storing this {:,} × {:,} NTK".format(*self.shape), "Choose fewer nodes, or use its products (`@`)."
        require_memory(self.shape[0] * self.shape[1] * like.element_size(), like.device, job, cure)
        with torch.no_grad():
            return self._gram(like) if self._by_gram else super().dense(like)

    def _gram(self, like: Tensor) -> Tensor:
        if not self.full:
            terms = (left.gram(right) for left, right in zip(self.left, self.right, strict=True))
            matrix = next(terms)
            for term in terms:
                matrix += term
            return matrix.to(like)
        matrix = empty(self.shape, like)
        for (row, left), (column, right) in product(enumerate(self.left), enumerate(self.right)):
            matrix[row :: self.blocks, column :: self.blocks] = left.gram(right)
        return matrix
