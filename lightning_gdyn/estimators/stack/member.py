"""What a stack needs of a member."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from torch import Tensor

from lightning_gdyn.estimators.estimator import Estimator
from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.estimators.training_set import TrainingSet
from lightning_gdyn.graph import NodeView
from lightning_gdyn.graph.recording import Key
from lightning_gdyn.runtime.cache import Cache


class Stackable(Estimator):
    """The part of `Member` that a stack calls. Its outputs are in the members' w columns, as a `TrainingSet` has them.

    Attributes:
        family: `RP`, `LP`, `Trees`, or the name of a class.
        step: The hops, steps or rounds at which it stops. None if it is solved in closed form.
        takes_means: Whether a node's output is a mean over walks from it, which needs no labelled node to be like it.
        replays: Whether it scores new nodes from the recording alone, without the grown graph.
        prior: Its share of a blend whose labels are too few to judge it, beside the 1 of the blend's own fixed kernels.
    """

    step: int | None = None
    prior = 0.0
    takes_means = False
    replays = False

    @property
    def name(self) -> str:
        """What reports call it."""
        return self.init_args.get("name") or type(self).__name__

    @property
    def family(self) -> str:
        return type(self).__name__

    def gives_logits(self, link: str) -> bool:
        """Whether its outputs are inputs of the `link`, and not estimates of the centred targets."""
        return False

    @abstractmethod
    def cross_validate(self, training: TrainingSet) -> Iterator[Trial]:
        """Make its choices. It gives itself or its variants, each with outputs for labels that it has not seen."""

    @abstractmethod
    def learn(self, training: TrainingSet) -> State:
        """What it learns from every label under those choices, as tensors and plain values."""

    @abstractmethod
    def outputs(self, fitted: FittedMember, rows: NodeView) -> Tensor:
        """The outputs [rows, w] of known nodes or of new ones."""

    def influence(self, fitted: FittedMember, node: int, column: int) -> Tensor | None:
        """Each labelled node's part [m] of one output of `node`, if that is a sum over labelled nodes."""
        return None

    def without_labels(self, fitted: FittedMember, row: NodeView, groups: Sequence[Tensor]) -> Tensor | None:
        """How one node's outputs change [groups, w] if each group of labels, by their places, leaves its sum."""
        return None


class Trial(NamedTuple):
    """A member whose choices have been made.

    Attributes:
        member: It, with those choices as its settings.
        outputs: Its outputs [h, w] for the held-out labels.
        sources: In plain words what it reads, with shares that add up to 1.
        learned: What `learn` would give, if the fits on the folds serve as well.
        step: Where those fits stopped, if that is none of its settings.
        prior: How much of the blend it has, beside the others, until labels say otherwise.
    """

    member: Stackable
    outputs: Tensor
    sources: dict[str, float]
    learned: State | None = None
    step: int | None = None
    prior: float = 0.0


@dataclass
class FittedMember:
    """A member with what it has `learned`.

    Attributes:
        name: What reports call it. No two in a blend share one.
        key: Under what it records its own messages.
        load_training: Gives `training`.
        cache: For what is costly to rebuild from `learned`.
    """

    member: Stackable
    learned: State
    name: str
    key: Key
    load_training: Callable[[], TrainingSet] | None = None
    cache: Cache = field(default_factory=Cache)

    @property
    def training(self) -> TrainingSet:
        """What it learned from. A member that `replays` must not need this for new nodes."""
        assert self.load_training
        return self.load_training()

    def outputs(self, rows: NodeView) -> Tensor:
        return self.member.outputs(self, rows)
