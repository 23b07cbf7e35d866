"""The stopping loop that RP and LP share."""

import logging
import math
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from torch import Tensor

from lightning_gdyn.errors import require
from lightning_gdyn.estimators.estimator import Estimator
from lightning_gdyn.estimators.fitted import Fitted
from lightning_gdyn.estimators.history import History, Snapshot
from lightning_gdyn.graph import Graph
from lightning_gdyn.propagation import Patience
from lightning_gdyn.runtime.isolation import full_precision
from lightning_gdyn.sources import Problem
from lightning_gdyn.tasks.metrics import Scorer

log = logging.getLogger(__name__)

MAX_STEPS = 1_000_000


class ScoredSteps(NamedTuple):
    """The validation `values` of the next steps, by step, and a function that gives the model `at` one of them.

    Steps that were `cheap` are reported together with the next, so that they share the cost of a Trainer's loop.
    """

    values: dict[int, float]
    at: Callable[[int], Fitted]
    cheap: bool = False


class IterativeEstimator(Estimator):
    """Spreads the training labels step by step, until validation stops improving.

    Args:
        steps: Run exactly this many steps. By default validation decides when to stop.
        keep: End with the step that is `best` on validation (the last among equals), or with the `last`.
    """

    patience: Patience

    def __init__(self, steps: int | None = None, keep: Literal["best", "last"] = "best") -> None:
        super().__init__()
        require(steps is None or steps >= 1, f"steps must be at least 1, not {steps}.")
        require(keep in ("best", "last"), f"keep must be best or last, not {keep}.")
        self.steps, self.keep = steps, keep
        self.last_step, self.stopping = steps or MAX_STEPS, None if steps else self.patience

    @abstractmethod
    def scored_steps(self, problem: Problem, history: History, max_epochs: int) -> Iterator[ScoredSteps]:
        """Set the fit up, and give its steps after those in `history`, in blocks, until it has `finished`."""

    @full_precision()
    def fit(self, problem: Problem) -> Fitted:
        history, start = History(), time.perf_counter()
        for _ in self.run(problem, history):
            pass
        fitted = self.kept(history)
        assert isinstance(fitted, Fitted)
        fitted.state()  # Works the coefficients out, which frees the solver's blocks.
        fitted.curve, fitted.seconds = history.curve, time.perf_counter() - start
        return fitted

    def run(self, problem: Problem, history: History, max_epochs: int = -1) -> Iterator[dict[int, float]]:
        require(
            self.steps or len(problem.val),
            "There are no validation nodes to decide when to stop. Hold some out, or give --model.steps.",
        )
        require(
            history.progress.step <= self.last_step,
            f"This fit is already at step {history.progress.step}. Raise --model.steps, or start a new fit.",
        )
        blocks, sign = self.scored_steps(problem, history, max_epochs), problem.task.metric.sign

        def recorded() -> Iterator[dict[int, float]]:
            values: dict[int, float] = {}
            for block in [] if self.finished(history) else blocks:
                values |= history.record(block.values, sign, self.stopping, block.at)
                if not block.cheap:
                    yield values
                    values = {}
            if values:
                yield values

        return recorded()

    def finished(self, history: History) -> bool:
        return history.diverged or history.progress.step >= self.last_step or history.progress.exhausted(self.stopping)

    def kept(self, history: History) -> Fitted | Snapshot:
        return history.last if history.last and self.keep == "last" and not history.diverged else super().kept(history)


def validation_scorer(problem: Problem) -> Scorer:
    """Scores the validation nodes. Without any, every step ties, and so the last is kept."""
    if not len(problem.val):
        return lambda scores: scores.new_full((len(scores),), math.nan)
    return problem.task.scorer(problem.val.labels)


def training_mean(problem: Problem) -> Tensor:
    """The scores [c] of a node that no label reaches, in float64. Their top class is the majority."""
    return problem.train.cache.get("mean", lambda: problem.targets.double().nanmean(0).nan_to_num(0), problem.task)


def report_unreached(fitted: Fitted, graph: Graph, unreached: Tensor) -> None:
    fitted.unreached = unreached
    if graph.edges is fitted.problem.everyone.graph.edges and (count := int(unreached.sum())):
        fallback = "majority" if fitted.task.kind in ("multiclass", "binary") else "mean"
        log.warning(f"No label reaches {count:,} of {len(unreached):,} nodes; they get the training {fallback}.")
