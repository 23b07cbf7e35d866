"""How labelled nodes differ from the rest, and the weights that make up for it."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.special import chdtrc, expit

from lightning_gdyn.estimators import FittedBlend, HeldOut
from lightning_gdyn.estimators.folds import PARTS
from lightning_gdyn.graph.nodes import ALL_EDGES
from lightning_gdyn.runtime.threads import minimize

# At most so many nodes of each kind are compared, by so many of the table's numeric columns, and at least so many.
SAMPLE, COLUMNS, FEWEST_NODES = 5000, 24, 20
# The precisions of the Gaussian priors on a trait's slope, and on the logarithm of a class's ratio.
SLOPE_PRIOR, RATIO_PRIOR = 0.25, 1.0
# A difference counts if chance would give it this seldom.
SIGNIFICANCE = 1e-3
# Classes are corrected only if they alone explain this share of the difference, or for two classes the
# second share. Else they follow from the traits.
CLASSES_SHARE, SOUGHT_SHARE = 0.85, 0.35
VALUES = "predicted values"
FAR_HOPS = 3
TILTS = np.linspace(-4, 4, 33)


class Shift(NamedTuple):
    """How some labelled nodes differ from the rest.

    Attributes:
        difference: The largest difference, as a sentence without its full stop.
        weights: How many of the rest each of them stands for, up to a factor: [h].
        ratios: How many times as common each class is among the rest, if the labels were drawn by class.
        unmatched: The share of the rest that is unlike every one of them.
        is_by_value: Whether they differ most in the predicted quantity itself.
    """

    difference: str
    weights: np.ndarray
    ratios: np.ndarray | None
    unmatched: float
    is_by_value: bool = False


class Comparison:
    """Tells labelled nodes from the `rest` of a `fitted` blend's graph.

    The odds that a node is one of the rest are exp(c + β · t) · Σₖ rₖ · pₖ, for its traits t and the chances p of its
    classes. So β is the shift in what can be seen, and r that in the classes (Saerens et al. 2002). A labelled node of
    class k then has the weight exp(β · t) · rₖ. The model's own confidence is one of the traits `by_confidence`.
    """

    def __init__(self, fitted: FittedBlend, rest: np.ndarray, by_confidence: bool = True) -> None:
        self.task, self.order = fitted.task, np.argsort(fitted.predictor.training.nodes.order)
        self.rest = rest[self.order[rest].argsort()][:SAMPLE]
        self.scores, self.traits = fitted.known_scores[self.rest].numpy(force=True), _traits(fitted)
        self.by_confidence, self.dependence = by_confidence, fitted.predictor.training.folds.dependence
        self.has_classes = self.task.kind in ("binary", "multiclass")

    def shift(self, held: HeldOut, ratios: np.ndarray | None = None, finds_ratios: bool = True) -> Shift | None:
        """That of the `held` labels, if it is more than chance. Any `ratios` correct the model's scores beforehand."""
        if min(len(held.nodes), len(self.rest)) < FEWEST_NODES:
            return None
        if len(held.nodes) > SAMPLE and not self.shift(
            held.at(self.order[held.nodes].argsort()[:SAMPLE]), ratios, finds_ratios
        ):
            return None  # The test takes no more than these, and only a shift needs the traits of the others.
        count, nodes = len(held.nodes), np.r_[held.nodes, self.rest]
        rows = np.r_[self.order[held.nodes].argsort()[:SAMPLE], count : len(nodes)]
        is_rest, scores = rows >= count, np.r_[held.scores.numpy(), self.scores].astype(np.float64)
        traits = {name: _quantiles(each[nodes], each[nodes[rows]]) for name, each in self.traits.items()}
        design, offsets, found = np.column_stack([*traits.values()]) - 0.5, np.zeros(len(nodes)), None
        chance = _odds(design[rows, :0], is_rest)
        if self.has_classes and finds_ratios:
            ratios = found = self._ratios(design[rows], is_rest, scores[rows], chance)
        if ratios is not None:
            scores *= ratios
            offsets = np.log(scores.sum(1)) * (found is not None)
        if self.task.kind == "regression":
            traits[VALUES] = _quantiles(self.task.decode(torch.from_numpy(scores)).numpy()[:, 0], held.labels[:, 0])
        elif self.by_confidence:
            traits["confidence"] = scores.max(1) / (scores.sum(1) if self.has_classes else 1)
        design = np.column_stack([*traits.values()]) - 0.5
        odds = _odds(design[rows], is_rest, offset=offsets[rows])
        if found is None and not self._counts(chance, odds, len(traits)):
            return None
        logits, gaps = design @ odds.slopes, design[rows[~is_rest]].mean(0) - design[rows[is_rest]].mean(0)
        unmatched = float(np.mean((logits + offsets)[count:] > (logits + offsets)[:count].max()))
        if found is not None:
            difference = f"More of the labelled nodes are {self.task.columns[found.argmin()]!r} than of the rest"
            weights = np.exp(logits[:count]) * found[held.labels.clip(max=len(found) - 1)]
            return Shift(difference, weights, found, unmatched)
        name, gap = max(zip(traits, gaps, strict=True), key=lambda pair: abs(pair[1]))
        difference = f"The labelled nodes have {'higher' if gap > 0 else 'lower'} {name} than the rest"
        return Shift(difference, np.exp(logits[:count]), None, unmatched, name == VALUES)

    def by_value(self, held: HeldOut) -> np.ndarray:
        """The weights [h] under which the `held` quantities would be right if they had been drawn by their values.

        They grow as exp(θ · rank), with the θ that gives those nodes the mean prediction of the rest.
        """
        ranks, predicted = _quantiles(held.labels[:, 0], held.labels[:, 0]), held.scores[:, 0].numpy()
        own, wanted = _quantiles(predicted, predicted), _quantiles(self.scores[:, 0], predicted).mean()
        return min(
            (np.exp(tilt * ranks) for tilt in TILTS), key=lambda each: abs(np.average(own, weights=each) - wanted)
        )

    def _ratios(self, design: np.ndarray, is_rest: np.ndarray, chances: np.ndarray, chance: _Odds) -> np.ndarray | None:
        """r, if the classes explain the difference about as well as the traits do, and nearly as well as both.

        One of two classes is often sought through its traits, as frauds are. Then it is r beside those traits. That r
        rests on the chances nearest to 0, which are the least sure, so only its root is taken.
        """
        alone, classes = _odds(design[:, :0], is_rest, chances), chances.shape[1]
        if not self._counts(chance, alone, classes - 1):
            return None
        seen, both = _odds(design, is_rest), _odds(design, is_rest, chances)
        slack = 2 * design.shape[1]  # So much deviance may go to the traits' slopes by chance.
        share = (chance.deviance - alone.deviance + slack) / (chance.deviance - both.deviance)
        if share > CLASSES_SHARE and alone.deviance < seen.deviance + slack:
            return alone.ratios
        is_sought = classes == 2 and share > SOUGHT_SHARE and self._counts(seen, both, 1)
        return both.ratios**0.5 if is_sought else None

    def _counts(self, simpler: _Odds, fuller: _Odds, parameters: int) -> bool:
        """The test of the likelihood ratio."""
        return bool(chdtrc(parameters, (simpler.deviance - fuller.deviance) / self.dependence) < SIGNIFICANCE)


class _Odds(NamedTuple):
    slopes: np.ndarray
    ratios: np.ndarray
    deviance: float


def _odds(
    design: np.ndarray, is_rest: np.ndarray, chances: np.ndarray | None = None, offset: np.ndarray | float = 0.0
) -> _Odds:
    """The likeliest β and r for the traits `design` [k, t] and the classes' `chances` [k, c]."""
    chances = np.ones((len(design), 1)) if chances is None else chances.clip(min=1e-12)
    count, base = design.shape[1], offset + np.log(is_rest.mean() / (1 - is_rest.mean()))
    priors = np.r_[0, [SLOPE_PRIOR] * count, [RATIO_PRIOR] * chances.shape[1]]

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        ratios = np.exp(values[1 + count :].clip(max=20))
        mixed = chances @ ratios
        logits = base + values[0] + design @ values[1 : 1 + count] + np.log(mixed)
        loss, errors = np.logaddexp(0, logits).sum() - logits @ is_rest, expit(logits) - is_rest
        gradient = np.r_[errors.sum(), errors @ design, (errors / mixed) @ chances * ratios]
        return loss + priors @ values**2 / 2, gradient + priors * values

    found = minimize(objective, np.zeros(len(priors)), jac=True, method="L-BFGS-B", options={"maxiter": 50})
    return _Odds(found.x[1 : 1 + count], np.exp(found.x[1 + count :]), 2 * found.fun - priors @ found.x**2)


def _quantiles(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The share of the `reference` that lies below each of the `values`, with ties counting half."""
    ascending = np.sort(reference)
    return (np.searchsorted(ascending, values) + np.searchsorted(ascending, values, "right")) / (2 * len(ascending))


def _traits(fitted: FittedBlend) -> dict[str, np.ndarray]:
    """Values [n] in which a labelled node that was drawn at random is like any other.

    Labels nearby are counted without those of one part, which for a labelled node is its own.
    """
    problem, training = fitted.problem, fitted.predictor.training
    nodes, rows, parts = training.nodes, training.view.rows, training.folds.parts
    own, shown = np.argsort(nodes.order) % PARTS, np.zeros((nodes.size, PARTS), np.float32)
    own[rows], shown[rows] = parts, parts[:, None] != np.arange(PARTS)
    traits = {"degrees": np.diff(nodes.graph.edges.undirected.indptr)}
    near, column = nodes.placement.tensor(shown), nodes.placement.tensor(own)[:, None]
    for hops in range(1, FAR_HOPS + 1):
        near = nodes.matrix(ALL_EDGES.mean).multiply(near)
        name = "shares of labelled neighbours" if hops == 1 else "shares of labelled nodes nearby"
        traits[name] = torch.gather(near, 1, column)[:, 0].numpy(force=True).round(6)
    if blocks := [block for block in problem.source.feature_blocks if block.kind == "number"][:COLUMNS]:
        columns = problem.graph.host_features()[:, [block.columns.start for block in blocks]]
        columns = columns.toarray() if isinstance(columns, csr_array) else columns
        traits |= {f"values of {block.name}": column for block, column in zip(blocks, columns.T, strict=True)}
    return traits
