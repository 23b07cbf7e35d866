"""About what each member costs, from the sizes alone. Costs are in dense multiply-adds, as an operator's are."""

from lightning_gdyn.estimators.blend import descriptors
from lightning_gdyn.estimators.blend.boosting import Boosting
from lightning_gdyn.estimators.blend.kernel_sum import KernelSum
from lightning_gdyn.estimators.blend.listed import Listed
from lightning_gdyn.estimators.blend.member import Member
from lightning_gdyn.estimators.blend.residuals import ResidualWalk, ResidualWords
from lightning_gdyn.estimators.blend.scope import BOTH
from lightning_gdyn.estimators.blend.study import Study
from lightning_gdyn.estimators.blend.terms import Matern, SharedWalks
from lightning_gdyn.estimators.blend.walks import LabelWalk
from lightning_gdyn.graph.sparse import sparse_cost

# One core does about so many in a second of this work.
RATE = 1.7e10
# The cost of a Matérn kernel's value beyond its inner product, of a node's way down one tree, and of one value in a
# tree's histograms.
MATERN_COST, DESCENT_COST, HISTOGRAM_COST = 60, 600, 40
NETWORK_EPOCHS, NETWORK_WIDTH = 200, 64
# A member with four folds is fitted five times.
FITS = 5


def seconds(member: Member, study: Study) -> float:
    """The time to validate a member, fit it and score every node, if it takes all its steps."""
    nodes, labels, width, features = study.scope.size, len(study), study.width, study.scope.features
    values = 0 if features is None else features.size
    match member:
        case LabelWalk():
            cost = max(member.most_hops, len(member.path)) * _hop(study, (member.folds + 2) * (width + 1))
        case ResidualWalk():
            cost = member.steps * len(member.path) * _hop(study, FITS * width)
        case ResidualWords():
            cost = 2 * member.steps * sparse_cost(values * labels // nodes, FITS * width)
        case KernelSum():
            pair = sum(_columns(study, term.inputs) + MATERN_COST for term in member.terms if isinstance(term, Matern))
            hops = sum(2 * len(term.inputs) - 1 for term in member.terms if isinstance(term, SharedWalks))
            basis, rows = min(member.landmarks, labels), min(member.most_rows, labels)
            # An exact fit needs only one triangle of the kernel.
            passes, solving = (2, 1) if basis == labels else (5, 4)
            cost = hops * _hop(study, labels) + basis * (nodes + passes * rows) * pair + solving * rows * basis**2
        case Boosting():
            fitting = 4 * min(member.most_rows, labels) * _columns(study, member.blocks) * HISTOGRAM_COST
            scoring = (member.most_bags * nodes + labels) * DESCENT_COST
            cost = member.rounds * width * (fitting + scoring) + FITS * _hop(study, 4 * width)
        case Listed():
            dense = 3 * NETWORK_WIDTH * (values + 4 * nodes * NETWORK_WIDTH)
            cost = FITS * NETWORK_EPOCHS * (dense + 6 * _hop(study, NETWORK_WIDTH))
    return cost / RATE


def describing_seconds(study: Study) -> float:
    """The time for all the descriptors, which members share."""
    memory = study.scope.memory
    wide = sum(kind in memory.groups for kind in descriptors.WIDE_KINDS) * (descriptors.DIFFUSION_HOPS + 4)
    positions = descriptors.POSITION_ROUNDS * descriptors.POSITION_HOPS / 2
    return ((wide + positions) * _hop(study, memory.directions) + 8 * _hop(study, _columns(study, ["numbers"]))) / RATE


def _hop(study: Study, width: int) -> float:
    return study.scope.matrix(BOTH).cost(width)


def _columns(study: Study, blocks: list[str]) -> int:
    """About how wide some blocks are, without computing them."""
    memory, total = study.scope.memory, 0
    widths = {"numbers": len(memory.groups.get("number", ())), "structure": 2 * len(memory.ways), "levels": 32}
    widths["labels"] = min(study.width, descriptors.MAX_LABEL_COLUMNS)
    for name in blocks:
        name, _, count = name.partition(":")
        total += int(count or widths.get(name.partition("/")[0], memory.directions))
    return total
