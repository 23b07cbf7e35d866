"""The vectors that a text model made of a node's text."""

from collections.abc import Sequence

from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import normalize

from lightning_gdyn.features.descriptor import TEXT, Descriptor
from lightning_gdyn.graph import Nodes


class TextVectors(Descriptor):
    """The sum of a node's vectors of text, centred and at length 1, or 0 without text: [n, length].

    Args:
        starts: The feature column at which each vector starts.
        length: That of a vector.
    """

    source, has_unit_rows = TEXT, True

    def __init__(self, starts: Sequence[int], length: int) -> None:
        self.starts, self.length = starts, length

    def compute(self, nodes: Nodes) -> Tensor:
        total = sum(nodes.features[:, start : start + self.length] for start in self.starts)
        vectors = normalize(nodes.placement.tensor(total.toarray() if isinstance(total, csr_array) else total))
        has_text = vectors.any(1, keepdim=True)
        centre = nodes.statistic((self, "centre"), lambda _: vectors.sum(0) / has_text.sum().clamp(min=1))
        return normalize(vectors - centre * has_text, eps=1e-4)
