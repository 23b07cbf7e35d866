"""Choosing among the ways to code a quantity."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from lightning_gdyn.estimators.stack.held_out_set import HeldOutSet
from lightning_gdyn.estimators.stack.member import Trial
from lightning_gdyn.estimators.stack.weights import Stacking
from lightning_gdyn.tasks.coding import Quantities

# Wild labels are true if a fit that takes them so leaves less than this share of the squared error.
EXPLAINED_WILD = 0.25


def best_coding(tries: Sequence[tuple[list[Trial], HeldOutSet]]) -> int:
    """The place of the coding under which the stack of its trials has the best metric on the held-out labels.

    A wild label's own error would drown all others. So codings that tame it are judged without it, and the last, which
    does not, wins only if it predicts that label.
    """
    scores, held = [_stacked_scores(*each) for each in tries], tries[0][1]
    assert isinstance(held.coding, Quantities)
    targets, is_tamed = held.task.encode(held.labels, scores[0].dtype), held.coding.bounds is not None
    tame = ~held.coding.is_wild(targets)
    metrics = np.array([held.score(each, tame) for each in scores[: len(scores) - is_tamed]])
    best = int(np.nan_to_num(-held.task.metric.sign * metrics, nan=np.inf).argmin())
    tamed, untamed = ((scores[each] - targets).square().nansum() for each in (best, -1))
    return len(scores) - 1 if is_tamed and untamed < EXPLAINED_WILD * tamed else best


def _stacked_scores(trials: list[Trial], held: HeldOutSet) -> Tensor:
    """The stack's scores for the `held` labels, without fitting any member to them all."""
    copies = [trial._replace(outputs=trial.outputs.to(held.encoded, copy=True)) for trial in trials]
    sound = [trial for trial in copies if trial.outputs.square().sum().isfinite()]
    outputs = Stacking(sound, held).fit(np.ones(len(sound), bool))[1]
    assert isinstance(held.coding, Quantities)
    held.coding.smear(outputs, held.encoded)
    return held.coding.decode(outputs)
