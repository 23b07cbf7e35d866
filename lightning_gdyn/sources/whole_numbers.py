"""Whether labels that are whole numbers are the codes of classes, or a quantity such as a count."""

from typing import Literal

import numpy as np

# Whole numbers with no more distinct values than this are classes, if they repeat.
FEW_VALUES = 20


def meaning_of(values: np.ndarray) -> Literal["classes", "quantity", "unclear"]:
    """Judged by the histogram of the known labels: a count's tails off smoothly, and codes repeat exactly."""
    distinct, counts = np.unique(values, return_counts=True)
    if not len(distinct) or not np.isfinite(distinct).all() or (distinct % 1).any():
        return "quantity"
    few, repeated = len(distinct) <= FEW_VALUES, 1 - len(distinct) / len(values)
    from_zero = -1 <= distinct[0] <= 1
    counts_up = from_zero and distinct[-1] <= 1.5 * len(distinct) + 1
    steps = np.diff(distinct)
    has_neighbour = np.append(steps == 1, False) | np.append(False, steps == 1)
    if (dents := _dents_if_tapering(distinct, counts)) is not None and counts[has_neighbour].sum() > 0.7 * len(values):
        # Classes that are numbered from the commonest to the rarest fall off like counts too.
        could_be_classes = counts_up and (counts.argmax() == 0 or (dents > 0.03 and len(distinct) < 12))
        return "unclear" if could_be_classes else "quantity"
    if (counts_up and (few or repeated >= 0.5)) or (few and repeated >= 0.5):
        return "classes"
    if repeated and from_zero and distinct[-1] <= 2.5 * len(distinct):
        return "unclear"
    if counts[has_neighbour].sum() > 0.7 * len(values):
        is_rough = repeated > 0.8 and np.median(abs(np.diff(np.sqrt(counts)))) > 1.5
        return "unclear" if is_rough else "quantity"
    if few:
        repeats = np.count_nonzero(counts > 1) > 1
        return "classes" if repeats and repeated >= 1 / 3 else "unclear" if repeats and repeated >= 0.25 else "quantity"
    # Prices repeat too, but at round numbers; and amounts at 0.
    others = np.delete(counts, counts.argmax())
    in_repeats, are_round = others[others > 1].sum() / others.sum(), np.isin(distinct % 10, (0, 5, 9)).mean() > 0.7
    return "quantity" if are_round or in_repeats < 0.6 else "classes" if in_repeats > 0.9 else "unclear"


def _dents_if_tapering(distinct: np.ndarray, counts: np.ndarray) -> float | None:
    """For a histogram with one peak and a thin tail, the share of labels that would fill its dents; else `None`."""
    total = counts.sum()
    in_top_third = counts[distinct > distinct[-1] - np.ptp(distinct) / 3].sum()
    if len(distinct) < 6 or total < 30 or counts[-1] > 3 + total / 500 or in_top_third > 0.15 * total:
        return None
    outline = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    dents = float((outline - counts).sum() / total)
    return dents if dents < 0.25 else None
