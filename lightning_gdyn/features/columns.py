"""A node's own numbers and categories, in forms that depend on neither their units nor their order."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from lightning_gdyn.features.descriptor import EDGES_COLUMNS, OWN_COLUMNS, Descriptor, sample
from lightning_gdyn.features.kinds import Kind, columns_by_kind, columns_of
from lightning_gdyn.graph import KnownNodes, Nodes

QUANTILES = 1024
# A raw number is at most e to this power spreads beyond its fence, so that its square is finite.
FARTHEST_LOGARITHM = 30


class Standardized(Descriptor):
    """The columns of one `kind`, each with the mean 0 and variance 1: [n, d]."""

    def __init__(self, kind: Kind = "number") -> None:
        self.kind = kind

    def width(self, nodes: KnownNodes) -> int:
        return len(columns_by_kind(nodes).get(self.kind, ()))

    def compute(self, nodes: Nodes) -> Tensor:
        return self.standardized(nodes, _dense(nodes, self.kind), least_scale=1e-30)


class RawNumbers(Descriptor):
    """The numbers [n, d] as the table had them, up to an offset and a unit. Far values are not drawn in."""

    def width(self, nodes: KnownNodes) -> int:
        return Standardized().width(nodes)

    def compute(self, nodes: Nodes) -> Tensor:
        def fences(known: KnownNodes) -> Tensor:
            by_column = {block.columns.start: block.fences for block in known.graph.blocks}
            columns = columns_by_kind(known)["number"].tolist()
            found = np.array([by_column.get(column) or (-np.inf, np.inf, 1) for column in columns])
            return known.placement.tensor(found.T)

        low, high, spread = nodes.statistic((self, "fences"), fences)
        host = columns_of(nodes, "number")
        numbers = nodes.placement.tensor(host.toarray() if isinstance(host, csr_array) else host)
        within = numbers.clamp(low, high)
        beyond = (numbers - within) / spread
        return within + beyond.sign() * spread * beyond.abs().expm1().clamp(max=FARTHEST_LOGARITHM).expm1()


class NormalScores(Descriptor):
    """The numbers of one `kind`, each replaced by the Gaussian quantile of its rank and then standardised: [n, d]."""

    def __init__(self, kind: Kind = "number") -> None:
        self.kind, self.source = kind, EDGES_COLUMNS if kind == "summary" else OWN_COLUMNS

    def width(self, nodes: KnownNodes) -> int:
        return Standardized(self.kind).width(nodes)

    def compute(self, nodes: Nodes) -> Tensor:
        numbers = _dense(nodes, self.kind).T.contiguous()

        def learn(known: KnownNodes) -> Tensor:
            ordered = numbers[:, sample(known).index].sort().values
            return ordered[:, torch.linspace(0, ordered.shape[1] - 1, QUANTILES).round().long()].contiguous()

        quantiles = nodes.statistic((self, "quantiles"), learn)
        count, scores = quantiles.shape[1], torch.empty_like(numbers)
        table = torch.special.ndtri((torch.arange(2 * count + 1).to(numbers) + 0.5) / (2 * count + 1))
        ends = nodes.kept((self, "ends"), lambda: torch.searchsorted(quantiles, quantiles, right=True))
        for rows, part in zip(numbers.split(1 << 15, 1), scores.split(1 << 15, 1), strict=True):
            below = torch.searchsorted(quantiles, rows.contiguous())
            at = below.clamp(max=count - 1)  # A number that equals some quantiles ranks in their middle.
            part.copy_(table[below + torch.where(quantiles.gather(1, at) == rows, ends.gather(1, at), below)])
        scores = self.standardized(nodes, scores.T, least_scale=0.3)
        return scores[:, nodes.statistic((self, "order"), lambda known: (known.random(1)[:, 0] @ scores).argsort())]


class CommonCategories(Descriptor):
    """Indicators of the `count` most common categories: [n, at most count]."""

    def __init__(self, count: int = 32) -> None:
        self.count = count

    def width(self, nodes: KnownNodes) -> int:
        return self.count

    def compute(self, nodes: Nodes) -> Tensor:
        indicators = csr_array(columns_of(nodes, "category") > 0, dtype=np.float32)

        def commonest(known: KnownNodes) -> Tensor:
            signatures = known.random(1)[:, 0].numpy(force=True) @ indicators
            return torch.from_numpy(np.lexsort((signatures, -indicators.sum(0)))[: self.count])

        chosen = nodes.statistic((self, "columns"), commonest).numpy(force=True)
        return nodes.placement.tensor(indicators[:, chosen].toarray())


def _dense(nodes: Nodes, kind: Kind) -> Tensor:
    """A large offset, as timestamps have, is removed before float32 can round the differences away."""
    host = columns_of(nodes, kind)
    host = host.toarray() if isinstance(host, csr_array) else host
    origin = nodes.statistic(
        (kind, "origin"), lambda known: nodes.placement.tensor(np.median(host[sample(known).rows], 0))
    )
    return nodes.placement.tensor(host - origin.numpy(force=True))
