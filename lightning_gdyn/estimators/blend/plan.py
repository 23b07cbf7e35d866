"""Which members suit the data, and how large each may be within a budget. It goes by sizes, and never by the clock."""

from collections.abc import Collection, Iterable

from lightning_gdyn.estimators.blend import descriptors
from lightning_gdyn.estimators.blend.boosting import Boosting
from lightning_gdyn.estimators.blend.descriptors import SPARSE_KINDS, WIDE_KINDS
from lightning_gdyn.estimators.blend.kernel_sum import KernelSum
from lightning_gdyn.estimators.blend.listed import FOLDS, Listed
from lightning_gdyn.estimators.blend.member import Member
from lightning_gdyn.estimators.blend.residuals import ResidualWalk, ResidualWords
from lightning_gdyn.estimators.blend.scope import BACKWARD, BOTH, FORWARD, TYPED, Memory
from lightning_gdyn.estimators.blend.study import Study
from lightning_gdyn.estimators.blend.terms import Linear, Matern, Overlap, SharedWalks, Term
from lightning_gdyn.estimators.blend.walks import ALWAYS_HOPS, LabelWalk
from lightning_gdyn.estimators.blend.whole_graph import there_and_back
from lightning_gdyn.graph.sparse import sparse_cost

# Costs are in dense multiply-adds, of which one core does about so many in a second of this work.
RATE = 2.5e10
# The cost of a Matérn kernel's value beyond its inner product, of a node's way down one tree, and of one value in a
# tree's histograms.
MATERN_COST, DESCENT_COST, HISTOGRAM_COST = 60, 600, 40
EXACT_LABELS = 6144
LANDMARKS = (2048, 1024, 512, 256)
# Long walks hold every fold in memory at once, so they are tried only for targets up to this wide.
MOST_HOPS, LONG_WALK_WIDTH = 1024, 64
# Where no more than this share of the nodes is labelled, labels may have far to go, and walks get more time.
FEW_LABELS = 0.01
# Each class takes its own trees, and with more classes than this they have not paid for their time.
MOST_TREE_CLASSES = 32
# With more held-out scores than this for each member, fewer variants of each walk are kept.
MANY_SCORES = 1 << 19
# With wider targets than this, the members that hold most memory are left out.
FRUGAL_WIDTH = 128
# With more labels than this, walks take half as many folds.
MANY_LABELS = 1 << 15
NETWORK_EPOCHS, NETWORK_WIDTH = 200, 64


class Plan:
    """The members to try on a study.

    Attributes:
        members: Those that fit within the budget, not yet validated.
        left_out: The names of those that do not.
        seconds: About how long the members will take on one core.
    """

    def __init__(self, study: Study, budget: float) -> None:
        self.members: list[Member] = []
        self.left_out: list[str] = []
        self.study, self.memory, self.budget, self.seconds = study, study.scope.memory, budget, 0.0
        self.nodes, self.labels, self.width = study.scope.size, len(study), study.width
        self.frugal, self._described = self.width > FRUGAL_WIDTH, False

    def add_defaults(self, families: Collection[str]) -> None:
        """Add the members of these `families` that the data calls for, the most valuable first."""
        memory, exact = self.memory, False
        if "LP" in families and memory.ways:
            self._add_label_walks()
        if "RP" in families:
            exact = self._add_kernel_sum("all kernels", all_terms(memory), 0.3, walks=True)
            if memory.ways and not exact and not self.frugal:
                self._add_residual_walks()
        if "Trees" in families and self.width <= MOST_TREE_CLASSES:
            self.add_trees(Boosting("trees"), 0.25)
        if "RP" in families and memory.ways:
            self._add_kernel_sum("neighbours' labels", label_terms(memory, self.width), 0.15, most_landmarks=512)
            if memory.groups:
                self._add_kernel_sum("own columns", own_terms(memory), 0.1, most_landmarks=1024)

        if "RP" in families and self.labels > 1024 and not self.frugal:
            for kind in (kind for kind in SPARSE_KINDS if kind in memory.groups):
                words = ResidualWords(f"residuals, {kind}", 20, kind)
                entries = self.study.scope.features.size * self.labels // self.nodes
                self._add([(words, 2 * words.steps * sparse_cost(entries, 5 * self.width))], 0.1)

    def add_trees(self, trees: Boosting, share: float) -> None:
        memory = self.memory
        trees.blocks = [
            *descriptors.narrow_blocks(memory),
            *descriptors.leading_blocks(memory, 16),
            *["position:8"] * bool(memory.ways),
            *["levels/means"] * bool(memory.ways and "category" in memory.groups),
            *descriptors.label_blocks(memory, self.width),
        ]
        if not trees.blocks:
            return
        columns, options = self._columns(trees.blocks), []
        for rows, bags, part in ((1 << 16, 4, 1), (1 << 16, 1, 1), (1 << 15, 1, 2), (1 << 14, 1, 4), (1 << 13, 1, 8)):
            fitting = 4 * min(rows, self.labels) * columns * HISTOGRAM_COST
            rounds, rate = (
                max(1, trees.rounds // part),
                max(trees.learning_rate, min(0.5, trees.learning_rate * part / 2)),
            )
            cost = rounds * self.width * (fitting + (bags * self.nodes + self.labels) * DESCENT_COST)
            option = Boosting(trees.name, trees.blocks, rounds, rate, trees.leaves, rows, bags)
            options.append((option, cost + 5 * self._hop(4 * self.width)))
        self._add(options, share, describes=True)

    def add_listed(self, member: Listed, always: bool) -> None:
        """Add an estimator. Unless `always`, it is a network, and must fit within what is left of the budget."""
        features = self.study.scope.features
        inputs = 0 if features is None else features.size
        epoch = 3 * NETWORK_WIDTH * (inputs + 4 * self.nodes * NETWORK_WIDTH) + 6 * self._hop(NETWORK_WIDTH)
        self._add([(member, 0 if always else (FOLDS + 1) * NETWORK_EPOCHS * epoch)], 1)

    def _add_label_walks(self) -> None:
        few = self.labels * self.width > MANY_SCORES
        divisors = ["mass"] if few else ["mass", "none", "length"] if self.width > 1 else ["mass", "none"]
        options = []
        finest = 12 if self.labels <= MANY_LABELS else 6
        for folds, hops in [*((finest, MOST_HOPS >> halved) for halved in range(8)), (4, 8), (2, 8), (2, 4)]:
            walk = LabelWalk("labels", [BOTH] * (1 + few), folds=folds, most_hops=hops, divisors=divisors)
            if hops <= ALWAYS_HOPS or (not few and self.width <= LONG_WALK_WIDTH):
                options.append((walk, hops * self._hop((folds + 2) * (self.width + 1))))
        self._add(options, 0.1 if self.labels > FEW_LABELS * self.nodes else 0.3, least=True)
        for way in self.memory.ways[1:]:
            name = f"edges of {way}" if way.startswith(TYPED) else {FORWARD: "sources", BACKWARD: "targets"}[way]
            for title, path in ((f"labels of {name}", [way]), (f"labels by shared {name}", there_and_back([way]))):
                walks = [LabelWalk(title, path, folds=folds, divisors=divisors[:2]) for folds in (12, 4)]
                self._add([(walk, 2 * self._hop((walk.folds + 1) * (self.width + 1))) for walk in walks], 0.02)

    def _add_residual_walks(self) -> None:
        paths = {"4 hops": [BOTH] * 4, "2 hops": [BOTH] * 2}
        if FORWARD in self.memory.ways:
            paths |= {
                "shared sources": there_and_back([FORWARD, BOTH]),
                "shared targets": there_and_back([BACKWARD, BOTH]),
            }
        for name, path in paths.items():
            walks = [ResidualWalk(f"residuals, {name}", path, steps=steps) for steps in (12, 6, 3)]
            self._add([(walk, walk.steps * len(path) * self._hop(5 * self.width)) for walk in walks], 0.15)

    def _add_kernel_sum(
        self, name: str, terms: list[Term], share: float, walks: bool = False, most_landmarks: int = EXACT_LABELS
    ) -> bool:
        """Returns whether the member has the kernels of walks, which need an exact fit."""
        if not terms:
            return False
        most_landmarks = min(most_landmarks, LANDMARKS[0]) if self.frugal else most_landmarks
        pair = sum(self._columns(term.inputs) + MATERN_COST for term in terms if isinstance(term, Matern))
        options = []
        if walks and self.labels <= (LANDMARKS[0] if self.frugal else EXACT_LABELS):
            shared = walk_terms(self.memory)
            hops = sum(2 * len(term.inputs) - 1 for term in shared) * self._hop(self.labels)
            cost = hops + self.labels * (self.nodes + 2 * self.labels) * pair + self.labels**3
            options.append((KernelSum(name, [*terms, *shared], landmarks=EXACT_LABELS), cost))
        for landmarks in [most_landmarks] * (self.labels <= most_landmarks) + [
            n for n in LANDMARKS if n <= most_landmarks
        ]:
            member = KernelSum(name, terms, landmarks, most_rows=64 * landmarks)
            size, rows = min(landmarks, self.labels), min(self.labels, member.most_rows)
            options.append((member, size * (self.nodes + self.labels + 4 * rows) * pair + 4 * rows * size**2))
        chosen = self._add(options, share, describes=True)
        return isinstance(chosen, KernelSum) and any(isinstance(term, SharedWalks) for term in chosen.terms)

    def _add(
        self, options: Iterable[tuple[Member, float]], share: float, describes: bool = False, least: bool = False
    ) -> Member | None:
        """Take the first of `options` that costs at most `share` of the budget, or else the last if there is time.

        With `least`, or while there is no other member, the last is taken even if there is not.
        """
        overhead = self._describing() / RATE if describes and not self._described else 0.0
        left = self.budget - self.seconds - overhead
        for member, cost in options:  # noqa: B007
            if cost / RATE <= min(left, share * self.budget):
                break
        if cost / RATE > max(left, 0) and self.members and not least:
            self.left_out.append(member.name)
            return None
        self.members.append(member)
        self.seconds, self._described = self.seconds + overhead + cost / RATE, self._described or describes
        return member

    def _describing(self) -> float:
        """The cost of all the descriptors, which members share."""
        memory = self.memory
        wide = sum(kind in memory.groups for kind in WIDE_KINDS) * (descriptors.DIFFUSION_HOPS + 4)
        positions = descriptors.POSITION_ROUNDS * descriptors.POSITION_HOPS / 2
        return (wide + positions) * self._hop(memory.directions) + 8 * self._hop(self._columns(["numbers"]))

    def _hop(self, width: int) -> float:
        return self.study.scope.matrix(BOTH).cost(width)

    def _columns(self, blocks: list[str]) -> int:
        """About how wide some blocks are, without computing them."""
        memory, total = self.memory, 0
        narrow = {"numbers": len(memory.groups.get("number", ())), "structure": 2 * len(memory.ways), "levels": 32}
        for name in blocks:
            name, _, count = name.partition(":")
            start = name.partition("/")[0]
            total += int(count or (narrow | {"labels": min(self.width, 32)}).get(start, memory.directions))
        return total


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
