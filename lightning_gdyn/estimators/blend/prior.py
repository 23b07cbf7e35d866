"""What a blend believes before labels can judge its members: that like columns and links go with like labels.

A member's weight has a Gaussian prior. It is centred on 0, but for two members with nothing to choose: a ridge under
Matérn kernels on the columns, mostly as diffused over the graph; and LP by mass, far enough to reach every node. A
label whose class is not shown while it is held out judges no member, since all must miss it.
"""

from collections.abc import Collection

import numpy as np
import torch

from lightning_gdyn.estimators.blend.recipes import Recipes, matern
from lightning_gdyn.estimators.members import KernelRidge, LabelSpreading, Member
from lightning_gdyn.estimators.members.kernel_ridge import first_scale
from lightning_gdyn.estimators.training_set import TrainingSet
from lightning_gdyn.features import Descriptor, Diffused, Standardized
from lightning_gdyn.graph.nodes import ALL_EDGES

# The prior has faded to nothing at so many labels that can be judged, or at so many for each class if that is more.
FADED_LABELS, FADED_PER_CLASS = 128, 16
FIRST_HOPS, MOST_HOPS = 8, 512
# The noise under the kernel, and the weight of a node's own columns beside the 1 of those that have been diffused.
NOISE, OWN_WEIGHT = 0.05, 0.2
# The share of the shortest walk beside the kernel's 1, and that of a kernel with no columns beside the walk's 1.
WALK_SHARE, STRUCTURE_SHARE = 0.5, 0.2
# The kernels take their scales from so many nodes.
SCALED_NODES = 1024


def strength(training: TrainingSet) -> float:
    """How much of the prior is left, from 1 to 0."""
    classes = training.width if training.coding.link == "softmax" else 1
    return max(
        0.0, 1 - training.judged.sum() / training.folds.dependence / max(FADED_LABELS, FADED_PER_CLASS * classes)
    )


def members(training: TrainingSet, families: Collection[str]) -> list[tuple[Member, float]]:
    """The prior's members of these `families`, each with its share. None has anything to choose."""
    recipes, found = Recipes(training.nodes), list[tuple[Member, float]]()
    if "RP" in families and (columns := [*recipes.wide, *[Standardized()] * ("number" in recipes.kinds)]):
        parts = dict.fromkeys(columns, OWN_WEIGHT)
        parts |= dict.fromkeys(map(Diffused, columns), 1.0) if recipes.relations else {}
        found.append((_fixed_kernels(training, parts), 1.0))
    elif "RP" in families and recipes.walks:
        parts = {recipes.position: 1.0, recipes.centrality: 0.5}
        found.append((_fixed_kernels(training, parts), STRUCTURE_SHARE * WALK_SHARE))
    if "LP" in families and recipes.walks:
        found += [(walk, WALK_SHARE / 4**number) for number, walk in enumerate(_walks(training))]
    return found


def _fixed_kernels(training: TrainingSet, parts: dict[Descriptor, float]) -> KernelRidge:
    view, total = training.nodes.view(training.nodes.order[:SCALED_NODES]), sum(parts.values())
    kernels = [matern(part).with_settings(gamma=float(first_scale(part.rows(view))) ** 2) for part in parts]
    return KernelRidge(kernels, "fixed kernels", 2048, weights=[each / total for each in parts.values()], noise=NOISE)


def _walks(training: TrainingSet) -> list[Member]:
    """Ever longer walks, until they reach every node that they can."""
    nodes, walks, hops = training.nodes, list[Member](), 0
    mass, connected = nodes.labels[:, -1:], nodes.graph.edges.connected_to(training.view.rows)
    while not walks or (hops < MOST_HOPS and int(torch.count_nonzero(mass)) < np.count_nonzero(connected)):
        for _ in range(further := max(FIRST_HOPS, 3 * hops)):
            mass = nodes.matrix(ALL_EDGES).multiply(mass)
        hops += further
        walks.append(
            LabelSpreading(f"all labels, {hops} hops", repeats=hops, divisors=["mass"], damping=1e-30, folds=4)
        )
    return walks
