"""The member that runs RP to its end under a weighted sum of kernels."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from lightning_gdyn.estimators.blend.evidence import weighted_terms
from lightning_gdyn.estimators.blend.member import UNFITTED, Member
from lightning_gdyn.estimators.blend.ridge import product, ridge
from lightning_gdyn.estimators.blend.scope import Scope
from lightning_gdyn.estimators.blend.study import Study
from lightning_gdyn.estimators.blend.terms import Gram, Matern, Term
from lightning_gdyn.estimators.blend.whole_graph import WholeGraph

# The kernels' weights are learned from at most this many labels at a time.
EVIDENCE_ROWS = 768
# A kernel is dropped if it stands for less than this share both of the noise and of all kernels together.
LEAST_SHARE = 0.02

# An explanation takes the typical similarity from the rows of so many labelled nodes.
REFERENCE_NODES = 3


@dataclass
class KernelSum(Member):
    """F = K · (K + σ² · I)⁻¹ · Y for K = 1 + Σₖ θₖ · Kₖ. In a sum, each kernel fits what the others leave.

    θ and σ² are learned on each half of the labels, and judged on the other half by leave-one-out. The final ones are
    the mean of the two. It costs O(m · landmarks² + n · landmarks · d).

    Attributes:
        terms: The kernels Kₖ, with their weights θₖ.
        landmarks: The most labelled nodes that α may sit on. With no more labels than this, the fit is exact.
        most_rows: The most labels that are fitted.
        noise: σ².
        coefficients: α, for the first labelled nodes.
    """

    terms: list[Term] = field(default_factory=list)
    landmarks: int = 4096
    most_rows: int = 1 << 16
    noise: float = 1.0
    coefficients: Tensor = UNFITTED

    @property
    def family(self) -> str:
        return "RP"

    @property
    def sources(self) -> dict[str, float]:
        shares, total = Counter[str](), sum(term.share for term in self.terms)
        for term in self.terms:
            shares.update({source: part * term.share / total for source, part in term.sources().items()})
        return dict(shares)

    def validate(self, study: Study) -> Iterator[tuple[Member, Tensor]]:
        # Descriptors that read labels carry a node's label to its neighbours, so leaving out its own row is not enough.
        reads_labels = any(name.startswith("labels") for term in self.terms for name in term.inputs)
        halves, tuned, masks, parts = study.folds(2), [], [], []
        for half in halves:
            rows = np.flatnonzero(~half)[:EVIDENCE_ROWS]
            terms, noise = weighted_terms(self.terms, study.scope, study.nodes, study.targets, rows)
            tuned.append(replace(self, terms=terms, noise=noise))
            for mask in [mask for mask in study.folds(4) if half[mask].all()] if reads_labels else [half]:
                scope = study.hiding(mask) if reads_labels else study.scope
                masks.append(mask)
                parts.append(tuned[-1]._pruned()._held_out(study, scope, mask, study.separable and not reads_labels))
        terms = [_mean(list(versions)) for versions in zip(*(each.terms for each in tuned), strict=True)]
        mean = replace(self, terms=terms, noise=float(np.mean([each.noise for each in tuned])))._pruned()
        if mean.terms:
            yield mean, study.gathered(masks, parts)

    def fit(self, study: Study) -> Self:
        rows = np.arange(min(len(study), self.most_rows))
        basis, alpha, _ = ridge(self._gram(study, study.scope), self.noise, study.targets, rows, self.landmarks)
        terms = [term.fit(study.scope, study.nodes[basis], alpha) for term in self.terms]
        return replace(self, terms=terms, coefficients=alpha)

    def scores(self, scope: Scope, rows: slice = slice(None)) -> Tensor:
        return sum((term.weight * term.scores(scope, rows) for term in self.terms), self.coefficients.sum(0))

    def influence(self, study: Study, node: int, column: int) -> Tensor:
        """Similarities count from a typical one. Else the largest α would lead every explanation, whatever the node."""
        zero, basis = self.coefficients.new_zeros(1), study.nodes[: len(self.coefficients)]
        own, *others = (
            sum((term.weight * term.row(study.scope, int(each), basis) for term in self.terms), zero)
            for each in (node, *basis[:REFERENCE_NODES])
        )
        parts = (own - torch.cat(others).median()) * self.coefficients[:, column]
        return torch.nn.functional.pad(parts, (0, len(study) - len(basis)))

    def _held_out(self, study: Study, scope: WholeGraph, mask: np.ndarray, one_at_a_time: bool) -> Tensor:
        gram, used = self._gram(study, scope), np.arange(len(study)) < self.most_rows
        left_out = np.flatnonzero(mask & used)[: None if one_at_a_time else 0]
        rows = np.concatenate(
            [np.flatnonzero(~mask)[: (~mask & used).sum() if one_at_a_time else self.most_rows], left_out]
        )
        basis, alpha, scores = ridge(gram, self.noise, study.targets, rows, self.landmarks, len(left_out))
        unseen = np.flatnonzero(mask)[len(left_out) :]
        return torch.cat([scores, product(gram, unseen, basis, alpha)]) if len(unseen) else scores

    def _gram(self, study: Study, scope: WholeGraph) -> Gram:
        grams = [term.gram(scope, study.nodes) for term in self.terms]

        def between(rows: np.ndarray, columns: np.ndarray) -> Tensor:
            total = study.targets.new_ones(len(rows), len(columns))
            for term, gram in zip(self.terms, grams, strict=True):
                total.add_(gram(rows, columns), alpha=term.weight)
            return total

        return between

    def _pruned(self) -> Self:
        least = LEAST_SHARE * min(self.noise, sum(term.share for term in self.terms))
        return replace(self, terms=[term for term in self.terms if term.share > least])


def _mean(versions: list[Term]) -> Term:
    weight, share = np.mean([(term.weight, term.share) for term in versions], 0).tolist()
    mean = replace(versions[0], weight=weight, share=share)
    if isinstance(mean, Matern):
        mean.scales = torch.stack([term.scales for term in versions]).log().mean(0).exp()  # type: ignore[attr-defined]
    return mean
