"""What a fitted blend says about itself."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor


@dataclass
class MemberReport:
    """One member that was tried.

    Attributes:
        name: Its name.
        family: `RP`, `LP`, `Trees`, or the name of a network.
        score: The task's metric for it alone, on held-out labels. NaN where that is undefined.
        step: The hops, steps or rounds at which it stops. None if it is solved in closed form.
        weight: Its share of the blend. The shares add up to 1, unless no member predicts anything.
        sources: In plain words what it reads, with shares that add up to 1.
        evidence: By how many standard errors its held-out scores agree with the labels.
    """

    name: str
    family: str
    score: float
    step: int | None
    weight: float
    sources: dict[str, float]
    evidence: float

    @property
    def source(self) -> str:
        """What it reads most: own columns, text, near labels, structure, or neighbours' columns."""
        return max(self.sources, key=self.sources.__getitem__)


class MemberShare(NamedTuple):
    """What one member adds to one output of one node.

    Attributes:
        name: The member's name.
        family: Its family.
        share: What it adds to the log-odds, the logit or the standardised quantity.
        terms: For RP and LP, each training node's part [m] of the share, in the order of `problem.train`. They add up
            to it, but for a constant that is the same for every node.
    """

    name: str
    family: str
    share: float
    terms: Tensor | None


def shares_of_sources(members: list[MemberReport]) -> dict[str, float]:
    """How much of a blend's weight each source carries, the largest first."""
    shares: Counter = Counter()
    for member in members:
        shares.update({source: member.weight * share for source, share in member.sources.items() if member.weight})
    return dict(shares.most_common())
