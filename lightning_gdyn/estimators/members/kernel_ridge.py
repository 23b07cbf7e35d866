"""The member that runs RP to its end under a weighted sum of kernels."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.estimators.folds import Fold
from lightning_gdyn.estimators.members.expansions import KernelMember, similarities, sources_of
from lightning_gdyn.estimators.members.member import hop_cost
from lightning_gdyn.estimators.stack.member import FittedMember, Trial
from lightning_gdyn.estimators.training_set import TrainingSet
from lightning_gdyn.features import Descriptor, Rescaled
from lightning_gdyn.graph import KnownNodes, NodeView, Operator
from lightning_gdyn.graph.operators import WeightedSum
from lightning_gdyn.kernels import FeatureKernel, Kernel, Matern, Sum
from lightning_gdyn.kernels.expansion import Expansion
from lightning_gdyn.propagation.marginal_likelihood import ITERATIONS, most_likely
from lightning_gdyn.propagation.ridge import precision, ridge

# The kernels' weights are learned from at most this many labels at a time: in a sum with over so many landmarks, and in
# one that only assists such a sum.
MOST_LIKELIHOOD_ROWS, MANY_LANDMARKS, FEWER_LIKELIHOOD_ROWS = 768, 1024, 448
# A kernel is dropped if it stands for less than this share both of the noise and of all kernels together.
LEAST_SHARE = 0.02
# An explanation takes the typical similarity from the rows of so many labelled nodes.
REFERENCE_NODES = 3
# Descriptors that read labels take about so many hops, over all the folds.
LABEL_HOPS = 80
# The mean squared distance between two nodes under a Matérn kernel, at first.
SPREAD = 2.0


class Weighting(NamedTuple):
    """What the marginal likelihood chose on some labels.

    Attributes:
        weights: θ [k].
        shares: The variance of the targets that each kernel stands for, [k].
        noise: σ².
        group_noise: τ².
        log_scales: For each Matérn kernel by its place, the logarithm of the scale of its distances or columns.
    """

    weights: np.ndarray
    shares: np.ndarray
    noise: float
    group_noise: float
    log_scales: dict[int, np.ndarray]

    @classmethod
    def mean(cls, parts: Sequence[Weighting]) -> Weighting:
        weights, shares, noises, group_noises, scales = zip(*parts, strict=True)
        log_scales = {number: np.mean([each[number] for each in scales], 0) for number in scales[0]}
        return cls(
            np.mean(weights, 0), np.mean(shares, 0), float(np.mean(noises)), float(np.mean(group_noises)), log_scales
        )


class SameGroup(Operator):
    """G, which is 1 where two labels are in the same one of the `groups` [m], and else 0."""

    def __init__(self, groups: Tensor) -> None:
        self.groups, self.shape = groups, (len(groups), len(groups))

    def __matmul__(self, x: Tensor) -> Tensor:
        return (self.groups[:, None] == self.groups).to(x) @ x

    def block(self, rows: Tensor, columns: Tensor, like: Tensor) -> Tensor:
        return (self.groups[rows, None] == self.groups[columns]).to(like)


class KernelRidge(KernelMember):
    """F = K · (K + σ² · I + τ² · G)⁻¹ · Y for K = 1 + Σₖ θₖ · Kₖ. In a sum, each kernel fits what the others leave.

    G takes up what the labels of one group share and no other node does, so that no kernel is chosen for that.
    θ, σ² and τ² maximise the marginal likelihood on each half of the labels, and are judged on the other half by
    leave-one-out. The final ones are the mean of the two. It costs O(m · landmarks² + n · landmarks · d).

    Args:
        kernels: Kₖ, each symmetric and positive semi-definite. A `Matern` on a descriptor also gets its `gamma`.
        name: What reports call it.
        landmarks: The most labelled nodes that the coefficients may sit on. With no more labels, the fit is exact.
        most_rows: The most labels that are fitted.
        relevances: The places of those Matérn kernels that learn a scale for each column.
        labels: Whether the kernels' descriptors may read labels. They are then judged on four folds.
        weights: θ. If they are given, nothing is chosen.
        noise: σ².
        group_noise: τ².
    """

    family = "RP"

    def __init__(
        self,
        kernels: Sequence[Kernel],
        name: str = "kernels",
        landmarks: int = 4096,
        most_rows: int = 1 << 16,
        relevances: Sequence[int] = (),
        labels: bool = False,
        weights: Sequence[float] | None = None,
        noise: float = 1.0,
        group_noise: float = 0.0,
    ) -> None:
        self.kernel: Sum = Sum(list(kernels), None if weights is None else list(weights))
        self.landmarks, self.most_rows, self.relevances, self.labels = landmarks, most_rows, relevances, labels
        self.noise, self.group_noise, self.replays = noise, group_noise, self.kernel.replays
        self._likelihood_rows = MOST_LIKELIHOOD_ROWS if landmarks > MANY_LANDMARKS else FEWER_LIKELIHOOD_ROWS
        self.is_tuned = weights is not None

    def cost(self, training: TrainingSet) -> float:
        basis, rows = min(self.landmarks, len(training)), min(self.most_rows, len(training))
        passes, solving = (2, 1) if basis == len(training) else (5, 4)  # An exact fit needs only one triangle.
        entries = self.kernel.block_cost(training.nodes, training.nodes.size + passes * rows, basis)
        tuning = 0 if self.is_tuned else 2 * ITERATIONS * min(self._likelihood_rows, len(training) // 2) ** 3
        return (
            entries
            + solving * rows * basis**2
            + tuning
            + self.labels * LABEL_HOPS * hop_cost(training, training.width + 1)
        )

    def cross_validate(self, training: TrainingSet) -> Iterator[Trial]:
        weightings, folds, outputs = [], [], []
        for half in training.folds.split(2):
            weightings += [] if self.is_tuned else [self._weighting(training.without(half))]
            tuned = self if self.is_tuned else self._under(weightings[-1])
            # Where a label reaches its neighbours' descriptors, or has a group, leaving out its own row is not enough.
            is_alone = training.folds.separable and not self.labels
            for fold in [half] if is_alone else [each for each in training.folds.split() if half.mask[each.mask].all()]:
                folds.append(fold)
                outputs.append(tuned._held_out(training, fold) if tuned else 0 * training.targets[fold.hidden])
        unseen = training.folds.gathered(folds, outputs)
        if self.is_tuned:
            yield Trial(self, unseen, self.sources(training.nodes, np.array(self.kernel.weights)))
        elif tuned := self._under(mean := Weighting.mean(weightings)):
            yield Trial(tuned, unseen, tuned.sources(training.nodes, mean.shares[_kept(mean)]))

    def sources(self, nodes: KnownNodes, shares: np.ndarray) -> dict[str, float]:
        """In plain words what it reads, if its kernels stand for these `shares`."""
        total = Counter[str]()
        for kernel, share in zip(self.kernel.kernels, (shares / shares.sum()).tolist(), strict=True):
            total.update({source: part * share for source, part in sources_of(kernel, nodes).items()})
        return dict(total)

    def learn(self, training: TrainingSet) -> State:
        rows = torch.arange(min(len(training), self.most_rows), device=training.targets.device)
        solution = ridge(
            self._operator(training, training.nodes), self._noise(len(rows)), training.targets, rows, self.landmarks
        )
        return {"coefficients": solution.coefficients}

    def expansion(self, fitted: FittedMember) -> Expansion:
        coefficients = fitted.learned["coefficients"]
        return Expansion(lambda: fitted.training.view.part(slice(len(coefficients))), lambda: coefficients, fitted.key)

    def outputs(self, fitted: FittedMember, rows: NodeView) -> Tensor:
        return super().outputs(fitted, rows).add_(fitted.learned["coefficients"].sum(0))

    def influence(self, fitted: FittedMember, node: int, column: int) -> Tensor:
        """Similarities count from a typical one. Else the largest coefficient would lead every explanation."""
        expansion, training = self.expansion(fitted), fitted.training
        basis = expansion.train()
        rows = similarities(self.kernel, training.nodes.view(np.r_[node, basis.rows[:REFERENCE_NODES]]), basis)
        parts = (rows[:, 0] - rows[:, 1:].median()) * expansion.coefficients()[:, column]
        return torch.nn.functional.pad(parts, (0, len(training) - len(basis)))

    def without_labels(self, fitted: FittedMember, row: NodeView, groups: Sequence[Tensor]) -> Tensor | None:
        """The exact fit without a group g changes by −(P · k)_gᵀ · P_gg⁻¹ · C_g, for the precision P and the row k.

        P costs O(m³), once. A fit on landmarks has too many labels for a few to move it, and one that reads labels
        loses them from its descriptors.
        """
        training, coefficients = fitted.training, fitted.learned["coefficients"]
        if self.labels or len(coefficients) < len(training):
            return None
        inverse = fitted.cache.get(
            "precision", lambda: precision(self._operator(training, training.nodes), self.noise, training.targets)
        )
        weights = inverse @ (1 + similarities(self.kernel, row, training.view))[:, 0]
        return -torch.stack([weights[g] @ torch.linalg.solve(inverse[g[:, None], g], coefficients[g]) for g in groups])

    def _weighting(self, training: TrainingSet) -> Weighting:
        nodes = training.nodes if self.labels else training.unlabelled
        view, like = training.view_of(nodes).part(slice(self._likelihood_rows)), training.targets
        descriptors = {
            number: features for number, kernel in enumerate(self.kernel.kernels) if (features := _unscaled(kernel))
        }
        points = {number: descriptor.rows(view) for number, descriptor in descriptors.items()}
        scales = {number: first_scale(vectors) for number, vectors in points.items()}
        points = {number: vectors * scales[number] for number, vectors in points.items()}
        count, groups = len(self.kernel.kernels), training.folds.groups
        grams = like.new_empty(count + (groups is not None), len(view), len(view))
        if groups is not None:
            first = torch.arange(len(view), device=like.device)
            grams[count] = SameGroup(training.placement.tensor(groups)).block(first, first, like)
        for number, (kernel, gram) in enumerate(zip(self.kernel.kernels, grams[:count], strict=True)):
            gram.copy_(Matern.among(points[number]) if number in points else _bound(kernel, view).dense(like))
        found = most_likely(grams, like[: len(view)], {number: points[number] for number in self.relevances})
        scales = {number: (scale * found.relevances.get(number, 1)).flatten().log() for number, scale in scales.items()}
        parts = [found.weights, found.shares, found.noise, *scales.values()]
        weights, shares, noise, *logs = (each.numpy() for each in torch.cat(parts).cpu().split([*map(len, parts)]))
        return Weighting(
            weights[:count],
            shares[:count],
            noise.item(),
            float(weights[count:].sum()),
            dict(zip(scales, logs, strict=True)),
        )

    def _under(self, weighting: Weighting) -> Self | None:
        """Itself with those weights and scales, without the kernels that stand for little; `None` if none is left."""
        kernels, kept = list(self.kernel.kernels), _kept(weighting)
        for number, logs in weighting.log_scales.items():
            if number in self.relevances:
                features = Rescaled(kernels[number].init_args["features"], np.exp(logs).tolist())
                kernels[number] = kernels[number].with_settings(gamma=1.0, features=features)
            else:
                kernels[number] = kernels[number].with_settings(gamma=float(np.exp(2 * logs[0])))
        learned = {"weights": weighting.weights[kept].tolist(), "relevances": ()}
        learned |= {"noise": weighting.noise, "group_noise": weighting.group_noise}
        return self.with_settings(kernels=[kernels[number] for number in kept], **learned) if len(kept) else None

    def _held_out(self, training: TrainingSet, fold: Fold) -> Tensor:
        """Labels beyond `most_rows` are not fitted, and so need not be left out."""
        operator = self._operator(training, training.without(fold).nodes)
        hidden, shown = 0, self.most_rows
        if training.folds.separable and not self.labels:
            hidden, shown = (int(mask[: self.most_rows].sum()) for mask in (fold.mask, ~fold.mask))
        rows = torch.cat([fold.shown[:shown], fold.hidden[:hidden]])
        solution = ridge(operator, self._noise(len(rows)), training.targets, rows, self.landmarks, hidden)
        return torch.cat([solution.left_out, solution.predict(operator, fold.hidden[hidden:])])

    def _operator(self, training: TrainingSet, nodes: KnownNodes) -> Operator:
        view = training.view_of(nodes if self.labels else training.unlabelled)
        terms, groups = [_bound(kernel, view) for kernel in self.kernel.kernels], training.folds.groups
        if groups is None:
            return WeightedSum(terms, self.kernel.weights)
        return WeightedSum(
            [*terms, SameGroup(training.placement.tensor(groups))], [*self.kernel.weights, self.group_noise]
        )

    def _noise(self, labels: int) -> float:
        """Landmarks cannot take up the share of every group, which then counts as noise."""
        return self.noise + self.group_noise * (labels > self.landmarks)


def first_scale(points: Tensor) -> Tensor:
    """What to multiply the rows of `points` by, so that a Matérn kernel tells near ones from typical ones."""
    return (SPREAD / (2 * points.var(0, correction=0).sum().clamp(min=1e-2))).sqrt()


def _unscaled(kernel: Kernel) -> Descriptor | None:
    """The descriptor of a Matérn kernel whose scale is to be learned."""
    return kernel.descriptor if type(kernel) is Matern and not kernel.gamma else None


def _kept(weighting: Weighting) -> np.ndarray:
    return np.flatnonzero(weighting.shares > LEAST_SHARE * min(weighting.noise, weighting.shares.sum()))


def _bound(kernel: Kernel, view: NodeView) -> Operator:
    """A kernel that has to form its matrix does so once for all folds."""
    if isinstance(kernel, FeatureKernel) and kernel.replays:
        return kernel.bind(view, view)
    return view.nodes.kept((kernel, view.rows.tobytes()), lambda: kernel.bind(view, view), reads_labels=True)
