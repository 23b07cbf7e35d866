"""Whether the labelled nodes look like the rest, and the weights that make up for it where they do not."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtrc

from lightning_gdyn.labelling.expectation import effective_size
from lightning_gdyn.sources import Problem
from lightning_gdyn.tasks.logistic import logistic_regression

# At most so many nodes of each kind are compared, by so many of the table's numeric columns.
SAMPLE, COLUMNS = 10_000, 24
RIDGE = 0.1
# A difference counts if chance would give it this seldom, and its weights cost this share of the labels.
SIGNIFICANCE, LEAST_LOSS = 1e-3, 0.15
# Weights cannot speak for the rest if this share of them is unlike every labelled node, or so few labels count.
MOST_UNMATCHED, FEWEST_LABELS = 0.1, 20


class Shift(NamedTuple):
    """How labelled nodes differ from the rest, as a `sentence`, and their `weights` [h] if any can make up for it."""

    sentence: str
    weights: np.ndarray | None


def find_shift(problem: Problem, scored: np.ndarray, rest: np.ndarray, outputs: np.ndarray) -> Shift | None:
    """Tell the `scored` nodes from the `rest` by a logistic regression, whose odds are then the weights.

    Args:
        problem: The graph and its training nodes.
        scored: The labelled nodes that the expected score comes from.
        rest: The unlabelled nodes.
        outputs: What the model says of each node [n], as a number between 0 and 1.
    """
    if min(len(scored), len(rest)) < FEWEST_LABELS:
        return None
    rng = np.random.default_rng(0)
    own, others = (rng.permutation(nodes)[:SAMPLE] for nodes in (scored, rest))
    sample, is_rest = np.r_[own, others], np.arange(len(own) + len(others)) >= len(own)
    traits = _traits(problem)
    references = {name: np.sort(values[sample]) for name, values in traits.items()}

    def design(nodes: np.ndarray) -> np.ndarray:
        columns = [quantiles(values[nodes], references[name]) for name, values in traits.items()]
        return np.column_stack([*columns, outputs[nodes], np.full(len(nodes), 1.5)]) - 0.5

    points, prior = design(sample), np.log(len(others) / len(own))
    slopes = logistic_regression(points, is_rest, RIDGE, prior)
    logits = prior + points @ slopes
    deviances = [2 * (np.logaddexp(0, each) - each * is_rest).sum() for each in (prior, logits)]
    weights = np.exp(design(scored) @ slopes)
    if chdtrc(len(slopes) - 1, deviances[0] - deviances[1]) > SIGNIFICANCE:
        return None
    gaps = points[~is_rest].mean(0) - points[is_rest].mean(0)
    name, gap = max(zip([*traits, "predicted scores"], gaps, strict=False), key=lambda pair: abs(pair[1]))
    difference = f"The labelled nodes have {'higher' if gap > 0 else 'lower'} {name} than the rest"
    unmatched = np.mean(logits[is_rest] > logits[~is_rest].max())
    if unmatched > MOST_UNMATCHED or effective_size(weights) < FEWEST_LABELS:
        return Shift(
            f"{difference}, and too few of them resemble it. So no score can be promised for the rest, and the "
            "confidence may be too high. Label some nodes at random.",
            None,
        )
    if effective_size(weights) > (1 - LEAST_LOSS) * len(scored):
        return None
    return Shift(f"{difference}, so the expected score weights each by how much it resembles the rest.", weights)


def quantiles(values: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    """The share of `ascending` that lies below each of the `values`, with ties counting half."""
    return (np.searchsorted(ascending, values) + np.searchsorted(ascending, values, "right")) / (2 * len(ascending))


def _traits(problem: Problem) -> dict[str, np.ndarray]:
    """Values [n] in which a labelled node that was drawn at random is like any other."""
    links = problem.graph.edges.undirected.astype(bool, copy=False)
    degrees, is_labelled = np.diff(links.indptr), np.zeros(links.shape[0], np.float32)
    is_labelled[problem.split.train] = 1
    traits = {"degrees": degrees, "shares of labelled neighbours": links @ is_labelled / degrees.clip(min=1)}
    if blocks := [block for block in problem.source.feature_blocks if block.kind == "number"][:COLUMNS]:
        columns = problem.graph.host_features()[:, [block.columns.start for block in blocks]]
        columns = columns.toarray() if isinstance(columns, csr_array) else columns
        traits |= {f"values of {block.name}": column for block, column in zip(blocks, columns.T, strict=True)}
    return traits
