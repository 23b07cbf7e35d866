"""The kernels and descriptors that the default members use, given what the data holds."""

from lightning_gdyn.estimators.blend import descriptors
from lightning_gdyn.estimators.blend.descriptors import SPARSE_KINDS, WIDE_KINDS
from lightning_gdyn.estimators.blend.scope import BOTH, Memory
from lightning_gdyn.estimators.blend.terms import Linear, Matern, Overlap, SharedWalks, Term


def own_terms(memory: Memory) -> list[Term]:
    """Kernels on a node's own columns."""
    terms: list[Term] = [Overlap([kind]) for kind in SPARSE_KINDS if kind in memory.groups]
    terms += [each([kind]) for kind in WIDE_KINDS if kind in memory.groups for each in (Linear, Matern)]
    if "number" in memory.groups:
        terms += [Linear(["numbers"]), Linear(["values"]), Matern(["numbers"])]
    if narrow := descriptors.narrow_blocks(memory, own=True):
        terms.append(Matern(narrow, learns_scales=True))
    return terms


def all_terms(memory: Memory) -> list[Term]:
    """Those, and kernels on a node's place in the graph and on its neighbours' columns."""
    terms = own_terms(memory)
    if not memory.ways:
        return terms
    terms[-1] = Matern([*descriptors.narrow_blocks(memory), *descriptors.leading_blocks(memory, 8)], learns_scales=True)
    terms += [Linear(["structure"]), Matern(["structure", "structure/means", "structure/far", "structure/extremes"])]
    terms += [Linear(["position"]), Matern(["position"])]
    if hopped := [name for name in descriptors.narrow_blocks(memory) if name.startswith("numbers/")]:
        terms += [Linear(["numbers/means"]), Linear(["numbers/far"]), Matern(hopped)]
    for kind in (kind for kind in WIDE_KINDS if kind in memory.groups):
        changes = [*range(min(len(memory.ways), 3)), "smooth", "diffused"]
        terms += [Matern([f"{kind}/{change}"]) for change in changes]
    return terms


def label_terms(memory: Memory, width: int) -> list[Term]:
    """Kernels on the labels around a node, beside its other descriptors. They learn which classes go together."""
    labels, narrow = descriptors.label_blocks(memory, width), descriptors.narrow_blocks(memory)
    linear = [*labels, *(name for name in narrow if name in ("numbers", "numbers/means"))]
    linear += [f"{kind}{change}" for kind in WIDE_KINDS if kind in memory.groups for change in ("", "/smooth")]
    relevant = Matern([*narrow, *descriptors.leading_blocks(memory, 8), *labels], learns_scales=True)
    return [*(Linear([name]) for name in linear), relevant]


def walk_terms(memory: Memory) -> list[Term]:
    """Kernels that count the walks between two nodes."""
    halves = [*([way] for way in memory.ways), *[[BOTH, BOTH]] * bool(memory.ways)]
    return [SharedWalks(half) for half in halves]


def tree_blocks(memory: Memory, width: int) -> list[str]:
    """The descriptors that trees split on."""
    blocks = [*descriptors.narrow_blocks(memory), *descriptors.leading_blocks(memory, 16)]
    if memory.ways:
        blocks += ["position:8", *["levels/means"] * ("category" in memory.groups)]
    return blocks + descriptors.label_blocks(memory, width)
