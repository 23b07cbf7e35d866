"""Bringing columns of numbers to a common scale, whatever their unit, offset and outliers."""

from typing import NamedTuple

import numpy as np

# A column in which fewer cells than this share differ from the usual value keeps that value at 0, and so stays sparse.
SPARSE_SHARE = 0.15
# Tukey's outer fences, in distances between the quartiles. Normal values lie within them up to 4.7 deviations.
FENCE = 3


class Scale(NamedTuple):
    """x ↦ (x − centre) / unit between `low` and `high`.

    Beyond them a distance of t spreads counts as log(1 + log(1 + t)). That keeps the values' order, and brings 1e12
    within four spreads of the fence.
    """

    low: float
    high: float
    spread: float
    centre: float = 0.0
    unit: float = 1.0


def fit_scale(sample: np.ndarray) -> Scale | None:
    """Standardises, except that two values become 0 and 1 and sparse counts keep their zeros. `None` if constant."""
    sample = np.sort(sample[~np.isnan(sample)])
    if not len(sample) or sample[0] == sample[-1]:
        return None
    places = np.array([0.25, 0.5, 0.75]) * (len(sample) - 1)
    lower, median, upper = np.interp(places, np.arange(len(sample)), sample).tolist()
    unusual = sample[sample != median]
    spread = upper - lower or float(np.median(abs(unusual - median)))
    fences = Scale(lower - FENCE * spread, upper + FENCE * spread, spread)
    if ((sample == sample[0]) | (sample == sample[-1])).all():
        low, high = float(sample[0]), float(sample[-1])
        return Scale(low, high, high - low, low, high - low)
    if len(unusual) <= SPARSE_SHARE * len(sample):
        return fences._replace(centre=median, unit=float(abs(scaled(unusual, np.array(fences)) - median).max()))
    fenced = (np.clip(sample, fences.low, fences.high) - median) / spread
    return fences._replace(centre=float(median + spread * fenced.mean()), unit=float(spread * fenced.std()))


def scaled(values: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """`values` [n, k] under the fields of their `Scale`s, [k, 5]."""
    low, high, spread, centre, unit = scales.T
    within = np.clip(values, low, high)
    beyond = values - within
    if beyond.any():
        log_distance = np.log(abs(beyond) + spread) - np.log(spread)  # The ratio itself may overflow.
        within += np.sign(beyond) * spread * np.log1p(log_distance)
    return (within - centre) / unit
