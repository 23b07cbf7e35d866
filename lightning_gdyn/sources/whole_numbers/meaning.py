"""Weighing what the labels' histogram says against what the graph says."""

from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from lightning_gdyn.sources.labels import MAX_CLASSES
from lightning_gdyn.sources.whole_numbers.histogram import FEW_VALUES, log_odds_of_quantity
from lightning_gdyn.sources.whole_numbers.neighbours import are_close, are_equal, nearby_labels

type Meaning = Literal["classes", "quantity", "unclear"]

# So few values are classes even if they are ordered, as grades and ratings are.
GRADES = 5
# Log odds for a quantity: below the first the labels are classes, and above the second they are a quantity.
CLASS_ODDS, QUANTITY_ODDS = 0.75, 4.0
# What it adds to those odds that nearby nodes have close values.
CLOSENESS_ODDS = 5.0


def meaning_of(labels: np.ndarray, graph: csr_array) -> Meaning:
    """Judged by how the labels of nearby nodes compare, or else by the labels' histogram.

    Args:
        labels: Each node's label [n], NaN where it is unknown or must have no say.
        graph: The symmetric adjacency matrix [n, n].
    """
    values, counts = np.unique(labels[~np.isnan(labels)], return_counts=True)
    if not 0 < len(values) <= MAX_CLASSES or abs(values).max() > 2**53 or (values % 1).any():
        return "quantity"
    are_small = values[0] >= -1 and values[-1] <= 1.5 * len(values) + 1
    if len(values) <= GRADES and (are_small or counts.sum() >= 2 * len(values)):
        return "classes"
    if np.count_nonzero(counts > 1) < 2 and values[-1] > 2.5 * len(values):
        return "quantity"
    pairs = nearby_labels(labels, graph)
    equal, close = are_equal(pairs), are_close(pairs)
    if equal and not close:
        return "classes"
    is_gradual = close and not equal  # Codes that are both equal and close may be those of a hierarchy.
    if len(values) > FEW_VALUES and np.isin(values % 10, (0, 5, 9)).mean() > 0.7:
        return "quantity"  # Prices repeat as codes do, but at round numbers.
    odds = log_odds_of_quantity(values.astype(np.int64), counts) + CLOSENESS_ODDS * is_gradual
    if odds >= QUANTITY_ODDS and (is_gradual or not _may_be_sorted_classes(values, counts)):
        return "quantity"
    return "classes" if odds < CLASS_ODDS else "unclear"


def _may_be_sorted_classes(values: np.ndarray, counts: np.ndarray) -> bool:
    """Classes that are numbered from the commonest to the rarest fall off as counts do, and leave few holes."""
    falls_off = 1.3 * counts[0] >= counts.max() > 2 and counts[0] < 20 * counts[1:].max()
    return bool(falls_off and values[0] in (0, 1) and values[-1] <= 2.2 * len(values))
