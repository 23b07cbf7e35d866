"""What every estimator is."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

from lightning_gdyn.errors import require
from lightning_gdyn.estimators.fitted import Fitted, State
from lightning_gdyn.estimators.history import History, Snapshot
from lightning_gdyn.estimators.node_record import record_nodes
from lightning_gdyn.settings import Configurable, build
from lightning_gdyn.sources import Problem
from lightning_gdyn.sources.fingerprint import directions_checksum, edges_checksum, features_checksum, training_checksum
from lightning_gdyn.tasks import Task


class Estimator(Configurable, ABC):
    """Frozen settings that turn a problem into a `Fitted`. A subclass implements `fit` and `restore`."""

    @property
    def reads(self) -> frozenset[str]:
        """Which of `features` and `directions` the fit depends on. A checkpoint accepts changes to the other."""
        return frozenset({"features", "directions"})

    @abstractmethod
    def fit(self, problem: Problem) -> Fitted:
        """Fit on the training labels, with the validation labels to choose by, on the problem's device."""

    @abstractmethod
    def restore(self, problem: Problem, state: State) -> Fitted:
        """The fitted model whose `state()` this is, on the problem that it was fitted on."""

    def run(self, problem: Problem, history: History, max_epochs: int = -1) -> Iterator[dict[int, float]]:
        """Set the fit up, and return an iterator that takes a block of steps and gives their validation scores.

        The steps go on from `history` and are recorded there. By default the whole fit is one step.
        `max_epochs` limits any network that is trained along the way.
        """
        return in_one_step(lambda: self.fit(problem), problem, history)

    def finished(self, history: History) -> bool:
        """Whether the fit has no more steps to take."""
        return history.best is not None

    def kept(self, history: History) -> Fitted | Snapshot:
        """The step that the fit would end with now."""
        assert history.best
        return history.best

    def as_part(self, problem: Problem, max_epochs: int = -1) -> Fitted:
        """Fit this model for another that builds on it, as RP does on its `start`."""
        return self.fit(problem)

    def remember(self, problem: Problem) -> State:
        """Checksums by which `check` will know the data again, and what finds its nodes in a larger graph."""
        graph, reads = problem.graph, self.reads
        return {
            "edges": edges_checksum(graph),
            "directions": directions_checksum(graph) if "directions" in reads else None,
            "features": features_checksum(graph) if "features" in reads and graph.has_features else None,
            "training": training_checksum(problem),
            "nodes": record_nodes(problem, "features" in reads),
        }

    def check(self, problem: Problem, provenance: State) -> None:
        """Refuse a problem that the fit which left `provenance` does not hold for."""
        if problem.earlier is not None:  # It was built from the provenance, by `fitted_problem`.
            return
        now, name = self.remember(problem), type(self).__name__
        differences = {
            **dict.fromkeys(["edges", "directions"], "on another graph, and holds for that graph only"),
            "training": "on another split, or with other training labels or edges",
            "features": "with other features",
        }
        for key, difference in differences.items():
            same = provenance.get(key) is None or now[key] == provenance[key]
            unread = key in ("directions", "features") and key not in self.reads
            require(
                same or unread,
                f"This {name} was fitted {difference}. Use the data that it was fitted on, or fit again.",
            )

    def from_checkpoint(self, problem: Problem, checkpoint: State) -> Fitted:
        """The fitted model in a checkpoint, once `problem` is known to suit it."""
        saved = checkpoint["gdyn"]
        self.check(problem, saved["provenance"])
        fitted = self.restore(problem.with_task(build(saved["task"], Task)), checkpoint["state_dict"])
        fitted.step, fitted.seconds = saved["step"], saved["seconds"]
        return fitted


def in_one_step(fit: Callable[[], Fitted], problem: Problem, history: History) -> Iterator[dict[int, float]]:
    """What `Estimator.run` gives for a `fit` that has no steps."""
    if history.best:
        return iter([])
    fitted = fit()
    score = fitted.score(problem.val)
    values = {1: math.nan if score is None else score}
    return iter([history.record(values, problem.task.metric.sign, None, lambda _: fitted)])
