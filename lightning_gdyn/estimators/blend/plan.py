"""Which members suit the data, and how large each may be within a budget. It goes by sizes, and never by the clock."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from lightning_gdyn.estimators.blend import costs, recipes
from lightning_gdyn.estimators.blend.boosting import Boosting
from lightning_gdyn.estimators.blend.descriptors import SPARSE_KINDS
from lightning_gdyn.estimators.blend.kernel_sum import KernelSum
from lightning_gdyn.estimators.blend.member import Member
from lightning_gdyn.estimators.blend.residuals import ResidualWalk, ResidualWords
from lightning_gdyn.estimators.blend.scope import BACKWARD, BOTH, FORWARD
from lightning_gdyn.estimators.blend.study import Study
from lightning_gdyn.estimators.blend.terms import Term
from lightning_gdyn.estimators.blend.walks import ALWAYS_HOPS, LabelWalk
from lightning_gdyn.estimators.blend.whole_graph import there_and_back

# Up to this many labels a sum of kernels can be solved exactly. Beyond, it takes the most landmarks that it can afford.
EXACT_LABELS, LANDMARKS = 6144, (2048, 1024, 512, 256)
# The kernels that count walks hold hundreds of columns for every node, so they are for graphs up to this size.
EXACT_NODES = 1 << 18
# The sums that only assist the main one take fewer.
OWN_LANDMARKS, LABEL_LANDMARKS = 1024, 512
# Long walks hold every fold in memory at once, so they are tried only for targets up to this wide.
MOST_HOPS, LONG_WALK_WIDTH = 1024, 64
# Where no more than this share of the nodes is labelled, labels may have far to go, and walks get more time.
FEW_LABELS = 0.01
# Walks take half as many folds beyond this many labels, and have fewer variants beyond this many held-out scores.
MANY_LABELS, MANY_SCORES = 1 << 15, 1 << 19
# Each class takes its own trees, which with more classes than this do not pay for their time.
MOST_TREE_CLASSES = 32
# Smaller trees, in turn: the most labels to fit, the folds whose trees are kept, and by what the rounds are divided.
TREE_SIZES = ((1 << 16, 4, 1), (1 << 16, 1, 1), (1 << 15, 1, 2), (1 << 14, 1, 4), (1 << 13, 1, 8))
# With wider targets than this, the members that hold most memory are left out.
FRUGAL_WIDTH = 128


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
        self._frugal, self._describing = study.width > FRUGAL_WIDTH, costs.describing_seconds(study)
        # A sum over neighbours grows with degree, and no link bounds a quantity, so its walks must take means.
        self._unbounded = study.coding.link == "identity"

    def add_defaults(self, families: Collection[str]) -> None:
        """Add the members of these `families` that the data calls for, the most valuable first."""
        study, memory = self.study, self.memory
        if "LP" in families and memory.ways:
            self._add_label_walks()
        if "RP" in families:
            self._add_main_kernels()
        if "Trees" in families and study.width <= MOST_TREE_CLASSES:
            self.add_trees(Boosting("trees"), 0.25)
        if "RP" not in families:
            return
        if memory.ways:
            terms = recipes.label_terms(memory, study.width)
            self.add(_on_landmarks("neighbours' labels", terms, LABEL_LANDMARKS), 0.15)
        if memory.ways and memory.groups:
            self.add(_on_landmarks("own columns", recipes.own_terms(memory), OWN_LANDMARKS), 0.1)
        for kind in SPARSE_KINDS if len(study) > OWN_LANDMARKS and not self._frugal else ():
            if kind in memory.groups:
                self.add([ResidualWords(f"residuals, {kind}", steps=20, kind=kind)], 0.1)

    def add_trees(self, trees: Boosting, share: float) -> None:
        """Add `trees`, or smaller ones with fewer and larger steps."""
        blocks, options = recipes.tree_blocks(self.memory, self.study.width), []
        for rows, bags, divisor in TREE_SIZES if blocks else ():
            rate = max(trees.learning_rate, min(0.5, trees.learning_rate * divisor / 2))
            smaller = replace(trees, rounds=max(1, trees.rounds // divisor), learning_rate=rate)
            options.append(replace(smaller, blocks=blocks, most_rows=rows, most_bags=bags))
        self.add(options, share)

    def add(self, options: Sequence[Member], share: float = 1.0) -> Member | None:
        """Take the first of `options` that costs at most `share` of the budget, or else the last if there is time.

        While there is no other member, the last is taken even if there is not.
        """
        if not options:
            return None
        describing = self._describing if isinstance(options[0], KernelSum | Boosting) else 0.0
        left = self.budget - self.seconds - describing
        affordable = (each for each in options if costs.seconds(each, self.study) <= min(left, share * self.budget))
        member = next(affordable, options[-1])
        seconds = costs.seconds(member, self.study)
        if seconds > left and self.members:
            self.left_out.append(member.name)
            return None
        self.members.append(member)
        self.seconds, self._describing = self.seconds + describing + seconds, self._describing - describing
        return member

    def _add_label_walks(self) -> None:
        labels, width = len(self.study), self.study.width
        few = labels * width > MANY_SCORES
        divisors = ["mass"] if few or self._unbounded else ["mass", "none", "length"] if width > 1 else ["mass", "none"]
        longest = ALWAYS_HOPS if few or width > LONG_WALK_WIDTH else MOST_HOPS
        finest = 12 if labels <= MANY_LABELS else 6
        sizes = [(finest, longest >> halved) for halved in range((longest // ALWAYS_HOPS).bit_length())]
        walks = [
            LabelWalk("labels", [BOTH] * (1 + few), folds=folds, most_hops=hops, divisors=divisors)
            for folds, hops in [*sizes, (4, 8), (2, 8), (2, 4)]
        ]
        self.add(walks, 0.1 if labels > FEW_LABELS * self.study.scope.size else 0.3)
        for way in self.memory.ways[1:]:
            name = {FORWARD: "sources", BACKWARD: "targets"}.get(way, f"links of {way}")
            for title, path in ((f"labels of {name}", [way]), (f"labels by shared {name}", there_and_back([way]))):
                self.add([LabelWalk(title, path, folds=folds, divisors=divisors[:2]) for folds in (finest, 4)], 0.02)

    def _add_main_kernels(self) -> None:
        """One exact sum of all kernels. Failing that, the kernels that count walks become members of their own."""
        name, terms, exact = "all kernels", recipes.all_terms(self.memory), []
        most_labels = LANDMARKS[0] if self._frugal else EXACT_LABELS
        if terms and len(self.study) <= most_labels and self.study.scope.size <= EXACT_NODES:
            exact = [KernelSum(name, [*terms, *recipes.walk_terms(self.memory)], landmarks=EXACT_LABELS)]
        chosen = self.add([*exact, *_on_landmarks(name, terms, LANDMARKS[0])], 0.3)
        lacks_means = self._unbounded and not any(isinstance(member, LabelWalk) for member in self.members)
        if self._frugal or not self.memory.ways or (any(chosen is each for each in exact) and not lacks_means):
            return
        paths = {"4 hops": [BOTH] * 4, "2 hops": [BOTH] * 2}
        if FORWARD in self.memory.ways:
            paths["shared sources"] = there_and_back([FORWARD, BOTH])
            paths["shared targets"] = there_and_back([BACKWARD, BOTH])
        for title, path in paths.items():
            walk = ResidualWalk(f"residuals, {title}", path, averaging=self._unbounded)
            self.add([replace(walk, steps=steps) for steps in (12, 6, 3)], 0.15)


def _on_landmarks(name: str, terms: list[Term], most: int) -> list[Member]:
    """A sum of kernels on ever fewer landmarks."""
    return [KernelSum(name, terms, count, most_rows=64 * count) for count in LANDMARKS if terms and count <= most]
