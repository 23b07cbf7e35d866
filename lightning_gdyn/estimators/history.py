"""The record of a fit, which estimators and networks share."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from lightning_gdyn.estimators.fitted import Fitted, State
from lightning_gdyn.propagation import Patience, Progress


class Snapshot(NamedTuple):
    """A step, and a function that gives the model's state there."""

    step: int
    state: Callable[[], State]


@dataclass
class History:
    """The steps of a fit so far.

    Attributes:
        progress: How many there were, and which was the best.
        curve: The validation score by step, since the fit began or was resumed.
        best: The model at the best step.
        last: The model at the latest step.
        diverged: Whether the fit ended because its numbers blew up.
        training: What else the fit needs in order to go on, such as a solver's state.
    """

    progress: Progress = field(default_factory=Progress)
    curve: dict[int, float] = field(default_factory=dict)
    best: Fitted | Snapshot | None = None
    last: Fitted | Snapshot | None = None
    diverged: bool = False
    training: State = field(default_factory=dict)

    def record(
        self, values: dict[int, float], sign: int, patience: Patience | None, at: Callable[[int], Fitted | Snapshot]
    ) -> dict[int, float]:
        """Take the validation scores of the next steps, by step, and return those before patience ran out.

        `sign` makes a higher score better, and `at` gives the model at one of these steps.
        """
        progress, first = self.progress, self.progress.step + 1
        progress.record(
            ((step, -math.inf if math.isnan(value) else sign * value) for step, value in values.items()), patience
        )
        counted = {step: value for step, value in values.items() if step <= progress.step}
        self.curve |= counted
        self.last = at(progress.step)
        if progress.best_step >= first:
            self.best = self.last if progress.best_step == progress.step else at(progress.best_step)
        return counted

    def saved(self) -> State:
        """What a checkpoint needs, beside the latest step's state, for the fit to be resumed."""
        training = self.training | {"diverged": self.diverged}
        return {"progress": asdict(self.progress), "best": self.best.state() if self.best else {}, "training": training}

    @classmethod
    def resumed(cls, saved: State, last: State) -> History:
        progress, training = Progress(**saved["progress"]), saved["training"]
        history = cls(progress, diverged=training.get("diverged", False), training=training)
        if progress.step:
            history.best = Snapshot(progress.best_step, lambda: saved["best"])
            history.last = Snapshot(progress.step, lambda: last)
        return history
