"""Which members suit the data, and how large each may be within a budget. It goes by sizes, and never by the clock."""

from collections.abc import Collection, Sequence
from typing import Any

import torch

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.estimators.blend import prior
from lightning_gdyn.estimators.blend.race import Entrant
from lightning_gdyn.estimators.blend.recipes import BACKWARD, FORWARD, Recipes, linear
from lightning_gdyn.estimators.members import Boosting, KernelRidge, LabelSpreading, Line, Member, StoppedRP
from lightning_gdyn.estimators.members.expansions import Divisor
from lightning_gdyn.estimators.members.label_spreading import ALWAYS_HOPS
from lightning_gdyn.estimators.members.member import RATE, hop_cost
from lightning_gdyn.estimators.training_set import TrainingSet
from lightning_gdyn.features import Joined, NormalScores
from lightning_gdyn.graph.nodes import ALL_EDGES
from lightning_gdyn.graph.view import NoLabelsError
from lightning_gdyn.kernels import DegreeScaled, Kernel, Metapath
from lightning_gdyn.kernels.metapath import there_and_back
from lightning_gdyn.runtime.trees import lightgbm

# The hops that the descriptors of one wide group of columns take, those of the positions, and those of the numbers.
WIDE_HOPS, POSITION_HOPS, NUMBER_HOPS = 14, 24, 8
# What counting triangles costs for each entry of the adjacency.
TRIANGLE_COST = 14_000
# Up to this many labels a sum of kernels can be solved exactly. Beyond, it takes the most landmarks that it can afford.
EXACT_LABELS, LANDMARKS = 6144, (2048, 1024, 512, 256)
# A sum that gains little in a race takes fewer still. To see what growing gains, a member is fitted to so few labels.
RACED_LANDMARKS, TINY_ROWS = (128, 64), 1024
# The kernels that count walks hold hundreds of columns for every node, so they are for graphs up to this size.
EXACT_NODES = 1 << 18
# The sums that only assist the main one take fewer.
OWN_LANDMARKS, LABEL_LANDMARKS = 1024, 512
# A kernel that the user gives is formed among all labelled nodes, and checked among the first so many.
GIVEN_KERNEL_LABELS, CHECKED_LABELS = 1 << 14, 512
# Long walks hold every fold in memory at once, so they are tried only for targets up to this wide.
MOST_HOPS, LONG_WALK_WIDTH = 1024, 64
# Where no more than this share of the nodes is labelled, labels may have far to go, and walks get more time.
FEW_LABELS = 0.01
# Walks take fewer folds beyond this many labels, and have fewer variants beyond this many held-out scores.
MANY_LABELS, MANY_SCORES = 1 << 15, 1 << 19
# Each class takes its own trees. Only the commonest so many get them, unless trees were asked for by name.
MOST_TREE_CLASSES = 32
# Beside other members, trees for several classes take half the time with these settings, and add as much.
QUICK_TREES = {"learning_rate": 0.3, "leaves": 8}
# Smaller trees, in turn: the most labels to fit, the folds whose trees are kept, and by what the rounds are divided.
TREE_SIZES = ((1 << 16, 4, 1), (1 << 16, 1, 1), (1 << 15, 1, 2), (1 << 14, 1, 4), (1 << 13, 1, 8))
# With wider targets than this, the members that hold most memory are left out.
FRUGAL_WIDTH = 128


class Plan:
    """The members to try on a training set.

    Attributes:
        members: Those that fit within the budget, with their choices not yet made.
        entrants: In a plan that `races`, the costly members. The budget that is left goes to the best of them.
        left_out: The names of those that do not fit within the budget.
        failed: The names of those that cannot run here, each with the reason.
        seconds: About how long the members will take on one core.
    """

    def __init__(self, training: TrainingSet, budget: float, races: bool = False) -> None:
        self.members: list[Member] = []
        self.entrants: list[Entrant] = []
        self.races = races
        self.left_out: list[str] = []
        self.failed: dict[str, str] = {}
        self._priors: dict[int, float] = {}
        self.training, self.budget, self.seconds = training, budget, 0.0
        self._has_far_labels = len(training) <= FEW_LABELS * training.nodes.size
        # A position tells only which labels are near. Among many labels, short walks tell that for far less.
        self._positions = not races or self._has_far_labels
        triangles = TRIANGLE_COST * training.nodes.graph.edges.undirected.nnz <= RATE * budget / 4
        self.recipes = Recipes(training.nodes, self._positions, triangles)
        self._frugal, self._describing = training.width > FRUGAL_WIDTH, self._describing_seconds()
        # A sum over neighbours grows with degree, and no link bounds a quantity, so its walks must take means.
        self._unbounded = training.coding.link == "identity"

    def add_families(self, families: Collection[str], kernels: Sequence[Kernel] = (), named: bool = False) -> None:
        """Add the members of these `families` that the data calls for, the most valuable first.

        The `kernels` join the main sum. Families that the user `named` are tried even where they seldom pay.
        """
        training, recipes = self.training, self.recipes
        for kernel in kernels:
            self._check(kernel)
        if "LP" in families and recipes.walks:
            self._add_label_spreading()
        if "RP" in families:
            self._add_main_kernels(kernels)
        elif kernels:
            self.add(_on_landmarks("given kernels", (list(kernels), []), LANDMARKS[0]), always=True)
        if "Trees" in families:
            assists, most = len(families) > 1, None if named else MOST_TREE_CLASSES
            quick = QUICK_TREES if assists and training.width > 2 and not self.races else {}
            self.add_trees(0.25 if assists else 1, most_columns=most, **quick)
        if "RP" not in families:
            return
        if self._unbounded and "number" in recipes.kinds:
            self.add([Line()])
        if recipes.relations:
            on_labels = recipes.label_kernels(training.width)
            self._enter(_on_landmarks("neighbours' labels", on_labels, LABEL_LANDMARKS, labels=True), 0.15)
        if recipes.relations and recipes.kinds:
            self._enter(_on_landmarks("own columns", recipes.own_kernels(), OWN_LANDMARKS), 0.1, describes=False)
        for bag in recipes.bags if len(training) > OWN_LANDMARKS and not self._frugal else ():
            self.add([StoppedRP(linear(bag), f"residuals, {bag.kind}", steps=20)], 0.1)  # It keeps rare words.

    def add_prior(self, families: Collection[str]) -> None:
        """While labels are few, add the prior's members. If these `families` have none, the members share it evenly."""
        if not prior.strength(self.training):
            return
        fixed = prior.members(self.training, families)
        self._priors = {id(member): member.prior or float(not fixed) for member in self.members}
        for member, share in fixed:
            self.add([member], always=not self.training.judged.any())
            self._priors[id(member)] = share

    def prior(self, member: Member) -> float:
        """How much of the blend one of the members has, beside the others, until labels say otherwise."""
        return self._priors.get(id(member), 0.0)

    def add_trees(self, share: float, **settings: Any) -> None:
        """Add trees with these `settings`, or smaller ones with fewer and larger steps."""
        if not (parts := self.recipes.for_trees(self.training.width)):
            return
        trees, options = Boosting(Joined(parts), **settings), []
        for rows, bags, divisor in TREE_SIZES:
            rate = max(trees.learning_rate, min(0.5, trees.learning_rate * divisor / 2))
            rounds = max(1, trees.rounds // divisor)
            options.append(trees.with_settings(rounds=rounds, learning_rate=rate, most_rows=rows, most_bags=bags))
        try:
            lightgbm()
        except GdynError as error:
            self.failed[trees.name] = str(error)
            return
        (self.add if share == 1 else self._enter)(options, share)

    def add(self, options: Sequence[Member], share: float = 1.0, always: bool = False) -> Member | None:
        """Take the first of `options` that costs at most `share` of the budget, or else the last if there is time.

        While there is no other member, or `always`, the last is taken even if there is not.
        """
        if not options:
            return None
        describing = self._describing if isinstance(options[0], KernelRidge | Boosting) else 0.0
        left = self.budget - self.seconds - describing
        for member in options:
            if (seconds := member.cost(self.training) / RATE) <= min(left, share * self.budget):
                break
        if seconds > left and self.members and not always:
            self.left_out.append(member.name)
            return None
        self.members.append(member)
        self.seconds, self._describing = self.seconds + describing + seconds, self._describing - describing
        return member

    def _enter(self, options: Sequence[Member], share: float, describes: bool = True) -> None:
        """Enter trees or a sum of kernels for the race, or else add them within their `share` of the budget."""
        if not (self.races and options):
            self.add(options, share)
            return
        small = options[-1]
        tiny = small.with_settings(most_rows=TINY_ROWS)
        if isinstance(small, KernelRidge):
            options = [*options, *(small.with_settings(landmarks=count) for count in RACED_LANDMARKS)]
            tiny = tiny.with_settings(landmarks=RACED_LANDMARKS[-1])
        self.entrants.append(Entrant(options, (small, tiny), self._describing * describes))

    def _describing_seconds(self) -> float:
        """The time for all the descriptors, which members share."""
        training, recipes = self.training, self.recipes
        wide = (WIDE_HOPS * len(recipes.wide) + POSITION_HOPS / 2 * self._positions) * hop_cost(
            training, recipes.components
        )
        return (wide + NUMBER_HOPS * hop_cost(training, NormalScores().width(training.nodes))) / RATE

    def _add_label_spreading(self) -> None:
        labels, width = len(self.training), self.training.width
        few = labels * width > MANY_SCORES
        divisors: list[Divisor] = ["mass"] if few or self._unbounded else ["mass", "none", "length"]
        divisors = divisors[: 2 + (width > 1)]
        longest = ALWAYS_HOPS if few or width > LONG_WALK_WIDTH else MOST_HOPS
        finest = 12 if labels <= MANY_LABELS else 6 if labels <= 4 * MANY_LABELS else 4
        sizes = [(finest, longest >> halved) for halved in range((longest // ALWAYS_HOPS).bit_length())]
        walks = [
            LabelSpreading(repeats=1 + few, most_hops=hops, divisors=divisors, folds=folds)
            for folds, hops in [*sizes, (4, 8), (2, 8)]
        ]
        self.add(walks, 0.3 if self._has_far_labels else 0.1)
        for relation in self.recipes.relations[1:]:
            name = {FORWARD: "sources", BACKWARD: "targets"}.get(relation, f"links of type {relation.edge_type}")
            paths = {f"labels of {name}": [relation], f"labels by shared {name}": there_and_back([relation])}
            for title, path in paths.items():
                self.add(
                    [LabelSpreading(title, path, divisors=divisors[:2], folds=folds) for folds in (finest, 4)], 0.02
                )

    def _add_main_kernels(self, given: Sequence[Kernel]) -> None:
        """One exact sum of all kernels. Failing that, the kernels that count walks become members of their own."""
        training, recipes, name = self.training, self.recipes, "all kernels"
        (kernels, relevances), exact = recipes.all_kernels(), []
        kernels = [*kernels, *given]
        most_labels = LANDMARKS[0] if self._frugal else EXACT_LABELS
        if kernels and len(training) <= most_labels and training.nodes.size <= EXACT_NODES:
            exact = [KernelRidge([*kernels, *recipes.walk_kernels()], name, EXACT_LABELS, relevances=relevances)]
        options = [*exact, *_on_landmarks(name, (kernels, relevances), LANDMARKS[0])]
        lacks_means = self._unbounded and not any(member.takes_means for member in self.members)
        if self.races and not given:
            self._enter(options, 0.3)
            has_walks = bool(self.members)  # With so many labels, label propagation leaves them nothing to add.
        else:
            has_walks = self.add(options, 0.3, always=bool(given)) in exact
        if self._frugal or not recipes.walks or (has_walks and not lacks_means):
            return
        paths = {"4 hops": [ALL_EDGES] * 4, "2 hops": [ALL_EDGES] * 2}
        if FORWARD in recipes.relations:
            paths["shared sources"] = there_and_back([FORWARD, ALL_EDGES])
            paths["shared targets"] = there_and_back([BACKWARD, ALL_EDGES])
        divisors: list[Divisor] = ["none", "length"] if training.coding.link == "softmax" else ["none"]
        for title, path in paths.items():
            kernel = DegreeScaled(Metapath(path)) if self._unbounded else Metapath(path)
            options = [StoppedRP(kernel, f"residuals, {title}", steps, divisors) for steps in (12, 6, 3)]
            self.add(options, 0.15, always=lacks_means and title == "4 hops")

    def _check(self, kernel: Kernel) -> None:
        """Refuse a given kernel that a Gaussian process cannot take."""
        training, cure = self.training, "Give it to an RP among the members instead."
        name = f"The kernel {type(kernel).__name__}"
        require(
            len(training) <= GIVEN_KERNEL_LABELS,
            f"{name} can join the sum up to {GIVEN_KERNEL_LABELS:,} labels. {cure}",
        )
        view = training.view_of(training.unlabelled).part(slice(CHECKED_LABELS))
        try:
            gram = kernel.bind(view, view).dense(training.targets).double().cpu()
        except NoLabelsError as error:
            raise GdynError(f"{name} reads labels, and a kernel in the sum is shown none. {cure}") from error
        tolerance = 1e-3 * float(gram.abs().max())
        is_sound = torch.allclose(gram, gram.T, 0, tolerance) and torch.linalg.eigvalsh(gram)[0] >= -tolerance
        require(is_sound, f"{name} is not symmetric and positive semi-definite, as one in the sum must be. {cure}")


def _on_landmarks(name: str, recipe: tuple[list[Kernel], list[int]], most: int, labels: bool = False) -> list[Member]:
    """A sum of kernels on ever fewer landmarks."""
    kernels, relevances = recipe
    counts = [count for count in LANDMARKS if kernels and count <= most]
    return [KernelRidge(kernels, name, count, 64 * count, relevances, labels) for count in counts]
