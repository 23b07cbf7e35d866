"""How much likelier a histogram of whole numbers is for a quantity than for the codes of classes.

A quantity's histogram is smooth, whereas a code's count says nothing of the next code's. Each account of the labels
is a Dirichlet prior over the values' shares, so its likelihood has a closed form.
"""

import numpy as np
from scipy.special import gammaln, logsumexp, ndtr

# Up to so many values in a row may be codes wherever they start, as years or room numbers are.
FEW_VALUES = 20
# The Dirichlet weight of each class, from very unequal classes to nearly equal ones.
EVENNESS = np.array([0.5, 1, 2, 5, 30])


def log_odds_of_quantity(values: np.ndarray, counts: np.ndarray) -> float:
    """From the sorted distinct `values` [k] and their `counts` [k]. It takes O(k) time."""
    if values[0] == 0 and counts[0] > 5 * counts[1:].max() and len(values) > FEW_VALUES:
        return log_odds_of_quantity(values[1:], counts[1:]) + 6  # Amounts pile up at 0 more often than classes do.
    values = values // (np.gcd.reduce(values) if len(values) > 3 else 1)
    quantity = np.logaddexp(_bell_curve(values, counts), _step_curve(values, counts))
    return float(quantity - np.logaddexp(_numbered_classes(values, counts), _scattered_codes(values, counts)))


def _numbered_classes(values: np.ndarray, counts: np.ndarray) -> float:
    """Classes of any sizes that are numbered from 0 or 1. The last few may have no label yet."""
    if values[0] < 0:
        return -np.inf
    fewest = values[-1] + (values[0] == 0)
    classes = np.unique(np.round(fewest * np.geomspace(1, 2, 12)))[:, None]
    # Classes seldom far outnumber the labels.
    prior = -1 - fewest / counts.sum()
    return _log_likelihood(counts, EVENNESS[:, None], classes * EVENNESS) + prior


def _scattered_codes(values: np.ndarray, counts: np.ndarray) -> float:
    """Classes with codes anywhere in the values' range."""
    span = np.ptp(values) + 1.0
    if span <= FEW_VALUES and counts.sum() >= 2 * len(values):
        weight, prior = span * EVENNESS, -1
    else:
        weight, prior = np.minimum(np.geomspace(1, max(counts.sum() / 2, 2), 12), 2 * span), -3
    return _log_likelihood(counts, weight[:, None] / span, weight) + prior - np.log(len(values))


def _bell_curve(values: np.ndarray, counts: np.ndarray) -> float:
    """A normal distribution of the values, their roots or their logarithms, whose lower tail lies on the floor."""
    floor = values[0] if values[0] <= 1 else 0
    shifted, likelihoods = (values - floor).astype(float), []
    precision = min(counts.sum(), 100)
    grid = np.linspace(-3, 3, 7) / np.sqrt(precision)
    for curve in (np.positive, np.sqrt, np.log1p):
        low, middle, high = (curve(shifted + offset) for offset in (0, 0.5, 1))
        mean = np.average(middle, weights=counts)
        deviation = np.sqrt(np.average((middle - mean) ** 2, weights=counts))
        means, deviations = (mean + deviation * grid)[:, None, None], (deviation * np.exp(grid))[:, None]
        shares = ndtr((high - means) / deviations) - ndtr((low - means) / deviations) * (shifted > 0)
        shares = 0.99 * shares + 0.01 / (shifted[-1] + 1)  # There may be outliers.
        for peak_weight in (10, 1000):  # The counts may or may not stray from the curve by more than chance.
            weight = peak_weight / shares.max(-1)
            likelihoods.append(_log_likelihood(counts, shares * weight[..., None], weight))
    # The grid covers only about this share of the means and deviations that a quantity could have.
    return float(logsumexp(likelihoods) - np.log(len(likelihoods)) + np.log(3 / precision))


def _step_curve(values: np.ndarray, counts: np.ndarray) -> float:
    """Any shape, as bins of at least three values that are each about flat."""
    span, likelihoods = np.ptp(values) + 1, [-np.inf]
    for bins in (bins for bins in (1, 3, 6, 12, 24) if span > max(FEW_VALUES, 3 * bins)):
        bin_of = ((values - values[0]) / span * bins).astype(int)
        in_bin = np.bincount(bin_of, counts, bins)
        within = (gammaln(10 + counts) - gammaln(10)).sum()
        within += (gammaln(10 * span / bins) - gammaln(10 * span / bins + in_bin)).sum()
        likelihoods.append(_log_likelihood(in_bin, np.ones(bins), np.array(bins)) + within)
    # Values that lie evenly from 0 or 1 upwards are seldom a quantity.
    return float(logsumexp(likelihoods) - (5 if 0 <= values[0] <= span / 10 else 2))


def _log_likelihood(counts: np.ndarray, weights: np.ndarray, total: np.ndarray) -> float:
    """Of labels with these `counts` [k], averaged over priors that give them `weights` [..., k] of a `total` [...]."""
    each = (gammaln(weights + counts) - gammaln(weights)).sum(-1) + gammaln(total) - gammaln(total + counts.sum())
    return float(logsumexp(each) - np.log(each.size))
