"""Choosing a batch of nodes to label."""

import numpy as np
from torch import Tensor
from torch.nn.functional import pad

from lightning_gdyn.graph import KnownNodes
from lightning_gdyn.labelling.suggestions.similarity import Similarity
from lightning_gdyn.propagation.posterior import Posterior
from lightning_gdyn.runtime.progress import step
from lightning_gdyn.sources import Source
from lightning_gdyn.sources.labels import CLASS_KINDS, canonical

# The batch is chosen among so many nodes, or four times its size, and in the light of at most so many labels.
POOL, MOST_LABELS = 8192, 16384
LANDMARKS, NOISE = 256, 0.1
# A node counts exp(−SHARPNESS · margin).
SHARPNESS = 3.0
# A hunt adds so many standard deviations to each node's chance.
OPTIMISM = 0.3


@step("Choosing nodes")
def choose(
    source: Source,
    nodes: KnownNodes,
    labelled: np.ndarray,
    pending: np.ndarray,
    candidates: np.ndarray,
    count: int,
    positive: int | None = None,
) -> np.ndarray:
    """The `count` candidates whose labels would most lower the variance at the nodes in doubt, best first.

    A node that is like no labelled one has no margin, so the batch also seeks the classes that have no example yet.

    Args:
        source: The labels.
        nodes: The graph's nodes.
        labelled: The nodes whose labels may be read, shuffled.
        pending: Those that will be labelled anyway.
        candidates: Those that may be chosen, shuffled.
        count: How many.
        positive: The number of a class or label. The nodes most likely to have it are chosen instead.
    """
    if not count or not (nodes.graph.has_features or nodes.graph.edges.incoming.nnz):
        return candidates[:count]
    if positive is not None:  # The examples of a rare class come first, so that they are among the landmarks.
        examples = labelled[_targets(source, labelled, positive)[:, 0] > 0][: LANDMARKS // 2]
        labelled = np.r_[examples, labelled[~np.isin(labelled, examples)]]
    labelled, placement = labelled[:MOST_LABELS], nodes.placement
    targets = placement.tensor(_targets(source, labelled, positive)).double()
    landmarks = np.r_[labelled[: LANDMARKS // 2], candidates, labelled[LANDMARKS // 2 :]][:LANDMARKS]
    similarity = Similarity(nodes, landmarks, labelled, targets)
    posterior, size = Posterior(similarity.features(np.r_[labelled, pending]), targets, NOISE), max(POOL, 4 * count)
    if positive is None:
        features = similarity.features(pool := candidates[:size])
        chosen = posterior.most_informative(count, features, _doubt(source, features @ posterior.weights))
    else:
        chances = similarity.values(candidates, posterior.weights)[:, 0]
        pool = candidates[chances.argsort(descending=True, stable=True)[:size].numpy(force=True)]
        chosen = posterior.most_promising(count, similarity.features(pool), OPTIMISM)
    return pool[chosen.numpy(force=True)]


def _targets(source: Source, rows: np.ndarray, positive: int | None) -> np.ndarray:
    """[rows, c]: classes one-hot, several labels as ±1 and 0 where unknown, or a quantity's rank from 0 to 1."""
    if not len(rows):
        return np.zeros((0, 1))
    assert source.kind
    labels = canonical(source.labels[rows], source.kind)
    if positive is not None:
        return 1.0 * (labels[:, None] == positive if source.kind in CLASS_KINDS else labels[:, [positive]] == 1)
    if source.kind in CLASS_KINDS:
        return 1.0 * (labels[:, None] == np.unique(labels))
    if source.kind == "multilabel":
        return np.nan_to_num(2 * labels - 1)
    return np.sort(labels[:, 0]).searchsorted(labels) / len(rows)


def _doubt(source: Source, means: Tensor) -> Tensor:
    """How much each node counts, [n], from the `means` [n, c] of its targets. For a quantity all count alike."""
    if source.kind == "regression":
        return means.new_ones(len(means))
    if source.kind == "multilabel":
        return (-SHARPNESS * means.abs()).exp().mean(1)
    best, second = pad(means, (0, 1)).topk(2).values.T
    return (-SHARPNESS * (best - second)).exp()
