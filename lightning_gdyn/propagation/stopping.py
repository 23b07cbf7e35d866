"""Following the validation score: which step is best, and when to stop."""

import math
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Patience:
    """Stop at step `steps + factor · s`, where s is the last step to improve the score by a share `gain` of it."""

    steps: int
    factor: float = 1.0
    gain: float = 2e-4


@dataclass
class Progress:
    """The steps so far. The best is the last among equals; a tie does not renew patience.

    Scores are signed so that higher is better. Without validation they are all −∞, so the last step is the best.
    """

    step: int = 0
    score: float = -math.inf
    best_step: int = 0
    best_score: float = -math.inf
    improved_step: int = 0
    score_to_beat: float = -math.inf

    def record(self, scores: Iterable[tuple[int, float]], patience: Patience | None) -> None:
        """Take the next steps with their scores, up to the one where patience runs out."""
        gain = patience.gain if patience else 0.0
        for step, score in scores:
            self.step, self.score = step, score
            if score >= self.best_score:
                self.best_step, self.best_score = self.step, score
                if score > self.score_to_beat:
                    self.improved_step, self.score_to_beat = self.step, score + gain * abs(score)
            if self.exhausted(patience):
                return

    def exhausted(self, patience: Patience | None) -> bool:
        return patience is not None and self.step >= patience.steps + patience.factor * self.improved_step
