"""The member that knows the classes by what they are called."""

from collections.abc import Mapping, Sequence

from torch import Tensor
from torch.nn.functional import normalize, one_hot

from lightning_gdyn.errors import require
from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.estimators.members.member import FITS, Member
from lightning_gdyn.estimators.stack.member import FittedMember
from lightning_gdyn.estimators.training_set import TrainingSet
from lightning_gdyn.features import Diffused, Joined
from lightning_gdyn.features.descriptor import sample
from lightning_gdyn.features.text_model import TextModel
from lightning_gdyn.features.text_vectors import TextVectors
from lightning_gdyn.graph import KnownNodes, NodeView

ROUNDS, SHARPNESS = 4, 4.0
# The pull of a class's name, beside 1 for the mean of its nodes.
ANCHOR = 0.25
# The mean of a class's likely nodes is worth so many of its labels.
PRIOR_LABELS = 20
# Until labels can judge them, the names count this much beside the blend's fixed kernels.
NAMES_PRIOR = 6.0


class ClassNames(Member):
    """Zero-shot classification: F = Z · Mᵀ, for each node's own and diffused vector of text Z [n, 2 · d].

    Row k of M starts as the vector of class k's name. In each of four rounds it moves to the mean of the nodes that F
    gives to the class, and of any that are labelled so. It costs O(edges · d + n · d · classes).

    Args:
        descriptions: By the name of each class, any further words on it.
        model: The text model that made the nodes' vectors.
        vectors: Where those are among the features.
        name: What reports call it.
    """

    family, source, prior, replays = "Names", "the classes' names", NAMES_PRIOR, True

    def __init__(
        self, descriptions: Mapping[str, str], model: TextModel, vectors: TextVectors, name: str = "classes' names"
    ) -> None:
        self.descriptions, self.model, self.vectors = descriptions, model, vectors
        self._joined = Joined([vectors, Diffused(vectors)])

    def cost(self, training: TrainingSet) -> float:
        rows = FITS * 3 * (ROUNDS + 1) * len(sample(training.nodes)) + training.nodes.size
        return rows * 2 * self.vectors.length * training.task.width

    def named(self, nodes: KnownNodes, classes: Sequence[str]) -> Tensor:
        """The names' vectors, [d, classes]. Each class's scores have the variance 1, however common its words are."""
        require({*classes} <= {*self.descriptions}, "ClassNames lacks a class. Give each a description, if only ''.")
        texts = [f"{name.replace('_', ' ')}: {self.descriptions[name]}".removesuffix(": ") for name in classes]
        names = nodes.placement.tensor(self.model.encode(texts)).T
        return names / (self.vectors.rows(sample(nodes)) @ names).std(0).clamp(min=1e-6)

    def learn(self, training: TrainingSet) -> State:
        points = self._joined.rows(sample(training.nodes))
        points -= (centre := points.mean(0))

        def standardized(means: Tensor) -> Tensor:
            means = means - means.mean(0)
            return means / (points @ means.T).std().clamp(min=1e-6)

        labels = one_hot(training.labels, training.task.width).to(points)
        labelled = labels.T @ (self._joined.rows(training.view) - centre)
        means = names = standardized(self.named(training.nodes, training.task.columns).T.repeat(1, 2))
        for _ in range(ROUNDS):
            shares = normalize((SHARPNESS * points @ means.T).softmax(1), p=1, dim=0)
            means = standardized(standardized(normalize(PRIOR_LABELS * shares.T @ points + labelled)) + ANCHOR * names)
        return {"centre": centre, "means": training.coding.encode(means.T)}

    def outputs(self, fitted: FittedMember, rows: NodeView) -> Tensor:
        return (self._joined.rows(rows) - fitted.learned["centre"]) @ fitted.learned["means"]
