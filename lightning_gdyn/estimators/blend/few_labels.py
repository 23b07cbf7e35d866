"""The blend for labels too few to judge members by. A class of one cannot be predicted while its label is held out."""

from collections.abc import Collection

import numpy as np
import torch

from lightning_gdyn.estimators.blend.recipes import Recipes, matern
from lightning_gdyn.estimators.members import KernelRidge, LabelSpreading, Member
from lightning_gdyn.estimators.members.kernel_ridge import first_scale
from lightning_gdyn.estimators.stack.weights import Stack
from lightning_gdyn.estimators.training_set import TrainingSet
from lightning_gdyn.features import Standardized
from lightning_gdyn.features.descriptor import NEAR_LABELS, STRUCTURE
from lightning_gdyn.graph.nodes import ALL_EDGES
from lightning_gdyn.kernels import Matern
from lightning_gdyn.tasks.links import prior_outputs

FEWEST_LABELS, FEWEST_PER_CLASS = 20, 3
FIRST_HOPS, MOST_HOPS = 8, 512
# The noise under the kernel on columns, and the weight of the shortest walk beside that kernel's 1.
NOISE, WALK_WEIGHT = 0.05, 0.2
# The kernels take their scales from so many nodes.
SCALED_NODES = 1024


def too_few(training: TrainingSet) -> bool:
    classes = int((training.encoded.sum(0) > 0).sum()) if training.coding.link == "softmax" else 1
    return len(training) < max(FEWEST_LABELS, FEWEST_PER_CLASS * classes)


def assumed(training: TrainingSet, families: Collection[str]) -> tuple[list[Member], Stack, list[dict[str, float]]]:
    """Members, fixed weights and sources. They assume that like columns and links go with like labels."""
    recipes, members, weights, sources = Recipes(training.nodes), list[Member](), list[float](), []
    if kernels := bool(recipes.kinds) and ("RP" in families or not recipes.relations):
        ridge = _equal_kernels(training, recipes)
        members, weights, sources = [ridge], [1.0], [ridge.sources(training.nodes, np.array(ridge.kernel.weights))]
    if recipes.relations and ("LP" in families or not kernels):
        walks = _walks(training)
        members += walks
        weights += [WALK_WEIGHT / 4**number for number in range(len(walks))]
        sources += [{NEAR_LABELS: 1.0} for _ in walks]
    # Members estimate the standardised targets, and this is the slope of the link's inverse at even chances.
    slope = training.scale * {"identity": 1, "sigmoid": 4, "softmax": max(4, training.width)}[training.coding.link]
    shares, bias = training.placement.tensor(np.array(weights)), prior_outputs(training.coding.link, training.encoded)
    centres = shares.new_zeros(len(members), training.width)
    return members, Stack(slope * shares / shares.sum(), bias, centres, torch.ones_like(shares)), sources


def _equal_kernels(training: TrainingSet, recipes: Recipes) -> KernelRidge:
    """The Matérn kernels that do not compare the nodes' centrality."""
    nodes, kernels = training.nodes, []
    view = nodes.view(nodes.order[:SCALED_NODES])
    for kernel in [*recipes.all_kernels()[0], *[matern(Standardized())] * ("number" in recipes.kinds)]:
        if isinstance(kernel, Matern) and kernel.descriptor and STRUCTURE not in kernel.descriptor.sources(nodes):
            kernels.append(kernel.with_settings(gamma=float(first_scale(kernel.descriptor.rows(view))) ** 2))
    return KernelRidge(kernels, "all kernels", 2048, weights=[1 / len(kernels)] * len(kernels), noise=NOISE)


def _walks(training: TrainingSet) -> list[Member]:
    """Ever longer walks, until they reach every node that they can."""
    nodes, walks, hops = training.nodes, list[Member](), 0
    mass, connected = nodes.labels[:, -1:], nodes.graph.edges.connected_to(training.view.rows)
    while not walks or (hops < MOST_HOPS and int(torch.count_nonzero(mass)) < np.count_nonzero(connected)):
        for _ in range(further := max(FIRST_HOPS, 3 * hops)):
            mass = nodes.matrix(ALL_EDGES).multiply(mass)
        hops += further
        walks.append(LabelSpreading(f"labels, {hops} hops, by mass", repeats=hops, divisors=["mass"], damping=1e-30))
    return walks
