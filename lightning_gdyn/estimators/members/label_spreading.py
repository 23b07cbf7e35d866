"""The member that carries labels along the edges."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.estimators.folds import PARTS, Fold
from lightning_gdyn.estimators.members.expansions import DAMPING, Divisor, KernelMember, side_by_side
from lightning_gdyn.estimators.members.member import hop_cost
from lightning_gdyn.estimators.stack.member import FittedMember, Trial
from lightning_gdyn.estimators.training_set import TrainingSet
from lightning_gdyn.features.descriptor import NEAR_LABELS
from lightning_gdyn.graph import Adjacency
from lightning_gdyn.graph.nodes import ALL_EDGES
from lightning_gdyn.kernels import Metapath
from lightning_gdyn.kernels.expansion import Expansion
from lightning_gdyn.runtime.memory import empty

# Beyond this many hops, a walk doubles in length only while that reaches or explains this much more.
ALWAYS_HOPS, LEAST_GROWTH = 8, 1.05
# Rows that fill whole half cache lines are faster to gather.
ALIGNED_COLUMNS = 8


class LabelSpreading(KernelMember):
    """Label propagation: F = S · Y for the centred labels Y, where S hops along a path. It costs O(hops · edges · w).

    Its folds are further columns of one product.

    Args:
        name: What reports call it.
        path: The hops.
        repeats: How many times they are taken.
        most_hops: The repeats are doubled, up to a walk of this length, and each length is tried.
        divisors: What to try dividing each row by. It scores with the first.
        damping: What is added to that divisor. By default it is chosen to suit the divisor's typical size.
        folds: The number of folds, which must divide twelve.
        deflates: Whether the labels lose the mean that a long walk tends to. That mean differs between fits, which one
            fold cannot show, so it is removed wherever labels are held out all at once.
    """

    family, replays = "LP", True

    def __init__(
        self,
        name: str = "labels",
        path: Sequence[Adjacency] = (ALL_EDGES,),
        repeats: int = 1,
        most_hops: int = 0,
        divisors: Sequence[Divisor] = ("mass", "none"),
        damping: float | None = None,
        folds: int = PARTS,
        deflates: bool = False,
    ) -> None:
        self.path, self.repeats, self.most_hops, self.folds = path, repeats, most_hops, folds
        self.kernel, self.step = Metapath([*path] * repeats), len(path) * repeats
        self.divisors, self.divisor, self.damping = divisors, divisors[0], damping or 1.0
        self.deflates, self.takes_means = deflates, self.divisor == "mass"

    def cost(self, training: TrainingSet) -> float:
        hops = max(self.most_hops, len(self.path) * self.repeats)
        return hops * hop_cost(training, (self.folds + 2) * (training.width + 1))

    def cross_validate(self, training: TrainingSet) -> Iterator[Trial]:
        if not (self.deflates or training.folds.is_complete):
            yield from self.with_settings(deflates=True).cross_validate(training)
            return
        folds, repeats = training.folds.split(self.folds), [self.repeats]
        while 2 * repeats[-1] * len(self.path) <= self.most_hops:
            repeats.append(2 * repeats[-1])
        walks = [self._walked(training, group, repeats) for group in side_by_side(training, folds)]
        if self.most_hops <= ALWAYS_HOPS:  # No walk is cut short, so the groups can take turns in memory.
            walks = [iter(list(walk)) for walk in walks]
        held, last_gain, last_reach = torch.cat([fold.hidden for fold in folds]).sort().values, 0.0, 0.0
        for count, *parts in zip(repeats, *walks, strict=True):
            received = training.folds.gathered(folds, [part for group in parts for part in group])
            trials = [self._variant(training, count, divisor, received, folds) for divisor in self.divisors]
            measures = training.gain(trials[0].outputs, held), (received[:, -1] > 0).to(received).mean()
            gain, reach = torch.stack(measures).tolist()
            yield from trials
            # Once a walk has mixed, what it explains of a single fold is that fit's own chance offset.
            explains_more = gain > last_gain and training.folds.is_complete
            if count * len(self.path) >= ALWAYS_HOPS and not explains_more and 0 < reach <= LEAST_GROWTH * last_reach:
                return
            last_gain, last_reach = gain, reach

    def learn(self, training: TrainingSet) -> State:
        return {}

    def expansion(self, fitted: FittedMember) -> Expansion:
        def labels() -> Tensor:
            return self._sent(fitted.training)[fitted.training.view.index]

        # Variants that differ only in their divisor share their messages.
        return Expansion(
            lambda: fitted.training.view,
            labels,
            ("labels along", *self.path, self.repeats, *["deflated"] * self.deflates),
        )

    def divided(self, values: Tensor, received: Tensor, damping: Tensor | float) -> Tensor:
        return super().divided(values[:, :-1], received, damping)

    def sizes(self, received: Tensor) -> Tensor:
        return received[:, -1:] if self.divisor == "mass" else super().sizes(received[:, :-1])

    def _sent(self, training: TrainingSet) -> Tensor:
        """The centred labels beside a column that counts them: [n, w + 1]."""
        labels = training.nodes.labels
        if not self.deflates:
            return labels
        total = (training.nodes.degrees(ALL_EDGES) + 1).sqrt().T @ labels
        return labels - labels[:, -1:] * torch.nn.functional.pad(total[:, :-1] / total[:, -1:], (0, 1))

    def _variant(
        self, training: TrainingSet, repeats: int, divisor: Divisor, received: Tensor, folds: list[Fold]
    ) -> Trial:
        hops = repeats * len(self.path)
        name = (
            self.name
            + f", {hops} hop{'s' * (hops > 1)}" * bool(self.most_hops)
            + f", by {divisor}" * (divisor != "none")
        )
        variant = self.with_settings(name=name, repeats=repeats, most_hops=0, divisors=[divisor])
        if self.init_args.get("damping"):
            return Trial(variant, variant.divided(received, received, self.damping), {NEAR_LABELS: 1.0})
        damping, outputs = variant.damped(training, received, folds, DAMPING * min(1, ALWAYS_HOPS / hops) ** 2)
        return Trial(variant.with_settings(damping=damping), outputs, {NEAR_LABELS: 1.0})

    def _walked(self, training: TrainingSet, folds: list[Fold], repeats: list[int]) -> Iterator[list[Tensor]]:
        """After each number of `repeats`, what the nodes of each fold have received from the other labels."""
        width, done = len(folds) * (training.width + 1), 0
        x = empty((training.nodes.size, width + -width % ALIGNED_COLUMNS), training.targets).zero_()
        for fold, part in zip(folds, x[:, :width].split(training.width + 1, 1), strict=True):
            part.copy_(self._sent(training.without(fold)))
        rows = [training.view_of(training.nodes, fold).index for fold in folds]
        spare = empty(x.shape, x)
        for count in repeats:
            for adjacency in [*self.path] * (count - done):
                x, spare = training.nodes.matrix(adjacency).multiply(x, spare), x
            done = count
            yield [part[index] for index, part in zip(rows, x[:, :width].split(training.width + 1, 1), strict=True)]
