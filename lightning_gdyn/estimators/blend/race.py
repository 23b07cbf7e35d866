"""Trying costly members on a sample of the labels, so that the budget goes to those that add something.

LP runs first, over at least eight hops whatever the budget. Then each of the others, the cheapest first, is tried at a
small size on up to 4,096 labels, whose nodes are described by the remaining labels. A member stays if it lowers the
held-out loss by half a per cent, and by more if it is costly: 2% more for a tenth of the budget. Those shares are of
the geometric mean of that loss and a constant guess's, so that a task which is nearly solved buys little more. One that
stays is also tried at a tiny size. The more it gained by growing, the more of the budget it gets to grow further.

Beside LP, a race leaves out the residuals under walks, and the eigenvectors too if over 1% of the nodes are labelled.
Beyond half a million edges, triangles are counted only if those of a sample go with its labels.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lightning_gdyn.estimators.members import Member
from lightning_gdyn.estimators.members.member import RATE
from lightning_gdyn.estimators.stack.held_out_set import HeldOutSet
from lightning_gdyn.estimators.stack.member import Trial
from lightning_gdyn.estimators.stack.weights import Stacking
from lightning_gdyn.estimators.training_set import TrainingSet

# Members race where there are so many nodes and labels, on a quarter of the labels and at most so many.
RACED_NODES, RACED_LABELS, HEAT_LABELS = 1 << 16, 1 << 13, 1 << 12
# The least share of the labels that must be held out, and shown.
LEAST_SIDE = 1 / 16
# A member must remove this share of the held-out loss, and so much more if it were to take the whole budget.
LEAST_GAIN, BUDGET_GAIN = 0.005, 0.2
# Each per cent of the loss that a member removed by growing earns it so many per cent of the budget to grow further.
GROWTH_PAY = 1.0
# A member whose largest size takes only the first share of the budget gets it. None may take more than the second.
CHEAP_SHARE, MOST_SHARE = 0.1, 0.4


@dataclass
class Entrant:
    """A member that must earn its place.

    Attributes:
        sizes: It at ever smaller sizes.
        heats: It at a small size and at a tiny one, to be tried on the sample.
        describing: The seconds that the descriptors of the neighbours take, if it reads them. Entrants share those.
    """

    sizes: Sequence[Member]
    heats: tuple[Member, Member]
    describing: float


def is_worth_a_race(training: TrainingSet) -> bool:
    """Where only some labels are held out, a sample must get enough of those and of the others."""
    folds = training.folds
    is_balanced = folds.is_complete or abs(len(folds.held) / len(training) - 0.5) <= 0.5 - LEAST_SIDE
    return training.nodes.size >= RACED_NODES and len(training) >= RACED_LABELS and is_balanced


class Race:
    """Forward selection by gain for cost. It goes by sizes and scores, and never by the clock.

    Args:
        training: The labels.
        trials: Those of the members that were too cheap to race.
        budget: The seconds of the whole fit.
        spent: Those that these members took.

    Attributes:
        blind_loss: That of a constant guess on the sample.
        left_out: The names of the entrants for which the budget had no room.
    """

    def __init__(self, training: TrainingSet, trials: Sequence[Trial], budget: float, spent: float) -> None:
        self.training, self.budget, self.left, self.left_out = training, budget, budget - spent, list[str]()
        self.heat, places = training.sampled(min(HEAT_LABELS, len(training) // 4))
        self.held = HeldOutSet.of_folds(self.heat)
        rows = training.placement.tensor(np.searchsorted(training.folds.held, places[self.heat.folds.held]))
        self.field: list[Trial] = []
        self.blind_loss = self._loss([])
        self.field = [trial._replace(outputs=trial.outputs[rows]) for trial in trials]

    def winners(self, entrants: Sequence[Entrant]) -> Iterator[Member]:
        """The cheapest enter first, and each is judged by what it adds to those that are in. Then the best grow."""
        kept, loss, described = list[tuple[float, Entrant]](), self._loss([]), 0.0
        forget_losers = self.heat.nodes.forgetter()
        for entrant in sorted(entrants, key=lambda each: each.describing + self._seconds(each.sizes[-1])):
            seconds, describing = self._seconds(entrant.sizes[-1]), max(0, entrant.describing - described)
            if (seconds + describing > self.left or seconds > MOST_SHARE * self.budget) and self.field:
                self.left_out.append(entrant.sizes[-1].name)
                continue
            self.left, described = self.left - describing, described + describing
            trials = list(entrant.heats[0].cross_validate(self.heat))
            gain = (loss - (lower := self._loss(trials))) / math.sqrt(loss * self.blind_loss)
            if gain > LEAST_GAIN + BUDGET_GAIN * seconds / self.budget:
                growth = 1 - lower / self._loss(list(entrant.heats[1].cross_validate(self.heat)))
                kept.append((growth, entrant))
                forget_losers = self.heat.nodes.forgetter()
                self.field, self.left, loss = self.field + trials, self.left - seconds, lower
        forget_losers()
        for growth, entrant in sorted(kept, key=lambda pair: -pair[0]):
            least = self._seconds(entrant.sizes[-1])
            earned = 1.0 if self._seconds(entrant.sizes[0]) <= CHEAP_SHARE * self.budget else GROWTH_PAY * growth
            most = min(least + min(self.left, earned * self.budget), MOST_SHARE * self.budget)
            member = next((each for each in entrant.sizes if self._seconds(each) <= most), entrant.sizes[-1])
            self.left -= self._seconds(member) - least
            yield member

    def _seconds(self, member: Member) -> float:
        return member.cost(self.training) / RATE

    def _loss(self, more: list[Trial]) -> float:
        """That of the stack of the field and some `more` trials, on the sample."""
        trials = [each._replace(outputs=each.outputs.to(self.held.encoded, copy=True)) for each in self.field + more]
        return Stacking([each for each in trials if each.outputs.isfinite().all()], self.held).loss() + 1e-30
