"""The blend for labels too few to judge members by. A class of one cannot be predicted while its label is held out."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import torch

from lightning_gdyn.estimators.blend import recipes
from lightning_gdyn.estimators.blend.descriptors import STRUCTURE, source
from lightning_gdyn.estimators.blend.evidence import with_first_scales
from lightning_gdyn.estimators.blend.kernel_sum import KernelSum
from lightning_gdyn.estimators.blend.member import Member
from lightning_gdyn.estimators.blend.predictor import reaches
from lightning_gdyn.estimators.blend.scope import BOTH
from lightning_gdyn.estimators.blend.stacking import Stack, prior_outputs
from lightning_gdyn.estimators.blend.study import Study
from lightning_gdyn.estimators.blend.terms import Matern
from lightning_gdyn.estimators.blend.walks import LabelWalk

FEWEST_LABELS, FEWEST_PER_CLASS = 20, 3
FIRST_HOPS, MOST_HOPS = 8, 512
# The noise under the kernel on columns, and the weight of the shortest walk beside that kernel's 1.
NOISE, WALK_WEIGHT = 0.05, 0.2


def too_few(study: Study) -> bool:
    classes = int((study.encoded.sum(0) > 0).sum()) if study.coding.link == "softmax" else 1
    return len(study) < max(FEWEST_LABELS, FEWEST_PER_CLASS * classes)


def assumed(study: Study, families: Collection[str]) -> tuple[list[Member], Stack]:
    """Fitted members and fixed weights, which assume that linked nodes and nodes with like columns have like labels."""
    memory, members, weights = study.scope.memory, list[Member](), list[float]()
    kernels = bool(memory.groups) and ("RP" in families or not memory.ways)
    if kernels:
        members, weights = [_equal_kernels(study)], [1.0]
    if memory.ways and ("LP" in families or not kernels):
        walks = _walks(study)
        members += walks
        weights += [WALK_WEIGHT / 4**number for number in range(len(walks))]
    # Members estimate the standardised targets, and this is the slope of the link's inverse at even chances.
    slope = study.scale * {"identity": 1, "sigmoid": 4, "softmax": max(4, study.width)}[study.coding.link]
    shares = study.targets.new_tensor(weights)
    zeros = shares.new_zeros(len(members), study.width)
    bias = prior_outputs(study.coding.link, study.encoded)
    return [each.fit(study) for each in members], Stack(slope * shares / shares.sum(), bias, zeros, shares * 0 + 1)


def _equal_kernels(study: Study) -> KernelSum:
    memory = study.scope.memory
    terms = [
        with_first_scales(term, study.scope, study.scope.order[:1024])
        for term in [*recipes.all_terms(memory), *[Matern(["values"])] * ("number" in memory.groups)]
        if isinstance(term, Matern) and STRUCTURE not in map(source, term.inputs)
    ]
    terms = [replace(term, weight=1 / len(terms)) for term in terms]
    return KernelSum("all kernels", terms, landmarks=2048, noise=NOISE)


def _walks(study: Study) -> list[Member]:
    """Ever longer walks, until they reach every node that they can."""
    graph, mass = study.scope, study.scope.labels[:, -1:]
    connected, walks, hops = reaches(graph.graph().edges, mass[:, 0].cpu().numpy() > 0), list[Member](), 0
    while not walks or (hops < MOST_HOPS and int(torch.count_nonzero(mass)) < np.count_nonzero(connected)):
        further = max(FIRST_HOPS, 3 * hops)
        mass, hops = graph.walk([BOTH] * further).multiply(mass), hops + further
        walks.append(LabelWalk(f"labels, {hops} hops, by mass", [BOTH] * hops, "mass", damping=1e-30))
    return walks
