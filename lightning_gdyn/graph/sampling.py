"""Drawing neighbours, in plain PyTorch and on whichever device holds the edges."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

EVERY = -1
"""As a number of neighbours: all that a node has."""
UNSEEN = torch.iinfo(torch.int32).max


class Sample(NamedTuple):
    """Some nodes, and rings of drawn neighbours around them, as the rows of a CSR matrix in the sample's own numbers.

    Attributes:
        nodes: Their numbers in the graph: the given nodes, and then each ring's.
        sizes: How many nodes lie within 0, 1, … hops.
        offsets: Where each node's edges begin. The last ring has none, and is left out.
        sources: The neighbour at each edge, by its place in `nodes`.
        entries: Each edge's place in the graph's own arrays.
    """

    nodes: Tensor
    sizes: list[int]
    offsets: Tensor
    sources: Tensor
    entries: Tensor


class NeighborSampler:
    """Draws each node's neighbours once, uniformly and without replacement (Hamilton et al. 2017).

    A sample's cost depends on its own size, and not on the graph's or on any node's degree.

    Args:
        offsets: The row offsets [n + 1] of a CSR matrix, whose row i lists the nodes that i hears from.
        indices: Its column indices [edges].
    """

    def __init__(self, offsets: Tensor, indices: Tensor) -> None:
        self.offsets, self.indices = offsets, indices
        self._places: Tensor | None = None  # Each node's place in the sample that is being drawn.

    def sample(self, nodes: Tensor, neighbors: Sequence[int], generator: torch.Generator) -> Sample:
        """At most `neighbors[k]` neighbours of each node that is first met k hops from the distinct `nodes`.

        The `generator` is the CPU's, so that every device draws the same sample.
        """
        # The table is taken while it is in use, so that an interrupted call leaves no stale one behind.
        places, self._places = self._places, None
        if places is None:
            with torch.inference_mode(False):
                places = torch.full((len(self.offsets) - 1,), UNSEEN, dtype=torch.int32, device=self.offsets.device)
        rings, sizes = [nodes.to(places.device, torch.int64)], [len(nodes)]
        places.scatter_(0, rings[0], _numbers(0, len(nodes), places))
        counts, sources, entries = [rings[0].new_zeros(1)], [places[:0]], [rings[0][:0]]
        for most in neighbors:
            count, drawn = self._draw(rings[-1], most, generator)
            met = self.indices.index_select(0, drawn).long()
            # Of the edges that lead to a new node, the first claims it. A known node's place is below every claim.
            claims = _numbers(sizes[-1], len(met), places)
            ring = met[places.scatter_reduce_(0, met, claims, "amin").index_select(0, met) == claims]
            places.scatter_(0, ring, claims[: len(ring)])
            rings.append(ring)
            sizes.append(sizes[-1] + len(ring))
            counts.append(count)
            sources.append(places.index_select(0, met))
            entries.append(drawn)
        found = torch.cat(rings)
        self._places = places.index_fill_(0, found, UNSEEN)
        return Sample(found, sizes, torch.cat(counts).cumsum(0), torch.cat(sources), torch.cat(entries))

    def _draw(self, nodes: Tensor, most: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """How many edges each node keeps, and the places of all those edges, node by node."""
        starts = self.offsets.index_select(0, nodes).long()
        degrees = self.offsets.index_select(0, nodes + 1) - starts
        counts = degrees if most == EVERY else degrees.clamp(max=most)
        firsts = counts.cumsum(0) - counts
        entries = torch.repeat_interleave(starts - firsts, counts)
        entries += _numbers(0, len(entries), entries)
        if len(crowded := (degrees > counts).nonzero()[:, 0]):
            slots = firsts[crowded] + _numbers(0, most, entries)[:, None]
            entries.scatter_(
                0, slots.view(-1), (starts[crowded] + _subsets(degrees[crowded], most, generator)).view(-1)
            )
        return counts, entries


def _subsets(sizes: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """In column i, a uniform choice of `count` distinct numbers below `sizes[i]`, by Floyd's algorithm.

    Step j draws a number up to sizes − count + j, and takes that limit itself if the number has been chosen already.
    """
    limits = (sizes - count).int()
    limits = limits + _numbers(0, count, limits)[:, None]
    chances = torch.rand(limits.shape, generator=generator, dtype=torch.float64).to(limits.device)
    chosen = chances.mul_(limits + 1).int()
    for step in range(1, count):
        taken = (chosen[:step] ^ chosen[step]).amin(0) == 0  # Several times faster than `==` and `any`.
        chosen[step] = torch.where(taken, limits[step], chosen[step])
    return chosen


def _numbers(first: int, count: int, like: Tensor) -> Tensor:
    return torch.arange(first, first + count, dtype=like.dtype, device=like.device)
