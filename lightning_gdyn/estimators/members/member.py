"""What every member of a blend is."""

from abc import abstractmethod
from collections.abc import Iterator

from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.estimators.stack.fitted import FittedBlend
from lightning_gdyn.estimators.stack.fitting import StackedFit
from lightning_gdyn.estimators.stack.held_out_set import HeldOutSet
from lightning_gdyn.estimators.stack.member import FittedMember, Stackable, Trial
from lightning_gdyn.estimators.training_set import TrainingSet
from lightning_gdyn.graph.nodes import ALL_EDGES
from lightning_gdyn.runtime.isolation import full_precision
from lightning_gdyn.sources import Problem

# A member with four folds is fitted five times.
FITS = 5
# One core does about so many dense multiply-adds in a second of this work.
RATE = 1.7e10


class Member(Stackable):
    """An estimator that also knows its cost and its held-out scores. Fitted by itself, it is a blend of one.

    A subclass writes `cost`, `learn` and `outputs`. If it has a cheaper way than one fit for each fold, or has choices
    to make, it also writes `cross_validate`.

    Attributes:
        source: In plain words what it reads, if not its `family`.
        works_on_host: Whether, beside a GPU, calling `cross_validate` starts work that goes on in the background.
    """

    source: str | None = None
    works_on_host = False

    @abstractmethod
    def cost(self, training: TrainingSet) -> float:
        """About how many dense multiply-adds it takes to cross-validate, learn and score every node."""

    def cross_validate(self, training: TrainingSet) -> Iterator[Trial]:
        folds, outputs = training.folds.split(), []
        for fold in folds:
            others = training.without(fold)
            fitted = FittedMember(self, self.learn(others), self.name, (object(),), lambda: others)  # noqa: B023
            outputs.append(fitted.outputs(training.view_of(others.nodes, fold)))
        yield Trial(self, training.folds.gathered(folds, outputs), {self.source or self.family: 1.0})

    @full_precision()
    def fit(self, problem: Problem) -> FittedBlend:
        training = TrainingSet(problem.train, problem.task)
        return StackedFit(self, problem, training).weighed(self.cross_validate(training), HeldOutSet.of_folds(training))

    def restore(self, problem: Problem, state: State) -> FittedBlend:
        return FittedBlend.from_state(self, problem, state)


def hop_cost(training: TrainingSet, width: int) -> float:
    """The cost of one hop over all edges with so many columns."""
    return training.nodes.matrix(ALL_EDGES).cost(width)
