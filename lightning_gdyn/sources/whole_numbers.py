"""Whether labels that are whole numbers are the codes of classes, or a quantity such as a count."""

from typing import Literal, TypeAlias

import numpy as np

Meaning: TypeAlias = Literal["classes", "quantity", "unclear"]

# Whole numbers with no more distinct values than this are classes, if they repeat.
FEW_VALUES = 20


def meaning_of(values: np.ndarray) -> Meaning:
    """Judged by the histogram of the known labels: a count's is smooth and tails off, and codes repeat exactly."""
    distinct, counts = np.unique(values, return_counts=True)
    if not len(distinct) or not np.isfinite(distinct).all() or (distinct % 1).any():
        return "quantity"
    steps, few = np.diff(distinct), len(distinct) <= FEW_VALUES
    from_zero = -1 <= distinct[0] <= 1
    counts_up = from_zero and distinct[-1] <= 1.5 * len(distinct) + 1
    # The commonest value is set aside, since amounts pile up at 0.
    others = np.arange(len(counts)) != counts.argmax()
    has_neighbour = np.append(steps == 1, False) | np.append(False, steps == 1)
    is_unbroken = counts[has_neighbour & others].sum() > 0.7 * counts[others].sum()
    if is_unbroken and (meaning := _by_shape(counts, counts_up)):
        return meaning
    repeated = 1 - len(distinct) / len(values)
    others_repeated = 1 - (len(distinct) - 1) / max(counts[others].sum(), 1)
    if counts_up and (few or (repeated >= 0.5 and np.median(counts) > 1 and len(distinct) < len(values) / 5)):
        return "classes"
    if few and repeated >= 0.5 and (others_repeated >= 0.3 or len(distinct) <= 5):
        return "unclear" if is_unbroken and np.count_nonzero(counts == 1) > 3 else "classes"
    if counts_up and others_repeated >= 0.5:
        return "classes"
    if repeated and from_zero and distinct[-1] <= 2.5 * len(distinct) and len(distinct) <= 200:
        return "unclear"
    if is_unbroken:
        is_rough = repeated > 0.8 and np.median(abs(np.diff(np.sqrt(counts)))) > 1.5
        return "unclear" if is_rough or (len(distinct) <= 10 and repeated >= 0.25) else "quantity"
    if few:
        if repeated < 0.25 or others_repeated < 0.15:
            return "quantity"
        return "classes" if repeated >= 1 / 3 else "unclear"
    # Prices repeat too, but at round numbers.
    in_repeats = counts[others & (counts > 1)].sum() / counts[others].sum()
    are_round = np.isin(distinct % 10, (0, 5, 9)).mean() > 0.7
    return "quantity" if are_round or in_repeats < 0.6 else "classes" if in_repeats > 0.9 else "unclear"


def _by_shape(counts: np.ndarray, counts_up: bool) -> Meaning | None:
    """What a histogram says if it has a thin tail, and one peak or smooth slopes; else `None`."""
    total, quarter = counts.sum(), max(1, len(counts) // 4)
    thin_tail = counts[-1] <= min(total / 20, 6 + total / 150) and counts[-quarter:].mean() < 0.45 * counts.mean()
    if len(counts) < 6 or total < 30 or not thin_tail:
        return None
    # The share of further labels that would leave one peak, and how many deviations neighbours are alike by.
    outline = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    dents, heights = (outline - counts).sum() / total, np.log(counts) - np.log(counts).mean()
    smoothness = heights[1:] @ heights[:-1] / (heights @ heights) * np.sqrt(len(counts))
    # Chance moves the root of a count by about a half.
    is_rough = dents > 0.1 and np.median(abs(np.diff(np.sqrt(counts), 2))) > 2
    if is_rough or (dents > 0.25 and smoothness < 2.2):
        return None
    if not counts_up:
        return "quantity" if dents <= 0.25 else None
    if smoothness < 2.2 and (dents > 0.03 or total < 60):  # A few classes may look so by chance.
        return "unclear" if len(counts) > 10 else None
    # Classes that are numbered from the commonest to the rarest fall off as counts do.
    return "unclear" if counts.argmax() == 0 or dents > 0.2 else "quantity"
