"""A column of text as the vectors of a text model."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from lightning_gdyn.errors import require
from lightning_gdyn.features.text_model import TextModel
from lightning_gdyn.sources.tables.cells.sheet import encoded
from lightning_gdyn.sources.tables.encode.features import Feature, Text
from lightning_gdyn.sources.tables.encode.nodes import Rows
from lightning_gdyn.sources.tables.encode.values import Values, as_words


@dataclass(frozen=True)
class Embedding(Feature):
    """Each text's vector of `length` numbers under the `model`, which is 0 for a blank.

    Attributes:
        probe: What the model made of a fixed sentence. A model that makes something else of it is refused.
    """

    kind = "vector"
    model: str = ""
    length: int = 0
    probe: list[float] = field(default_factory=list)

    @property
    def width(self) -> int:
        return self.length

    def read(self, rows: Rows, column: int) -> Values:
        codes, distinct = encoded(as_words(rows.sheet, column))
        return Values.of_codes(rows, column, codes, distinct.to_pylist())

    def fit(self, values: Values, seen: np.ndarray) -> Self:
        return self

    def encode(self, values: Values) -> np.ndarray:
        block, (nodes, codes) = np.zeros((len(values.by_node), self.length), np.float32), values.codes()
        block[nodes] = self.checked(self.model).encode(values.names)[codes]
        return block

    def checked(self, name: str) -> TextModel:
        """The model of this name, if it is the one that the feature was made with."""
        model = TextModel(name)
        then = "an earlier version of it" if name == self.model else self.model
        require(
            np.allclose(model.probe(), self.probe, rtol=0, atol=2e-3),
            f"The saved model read its text with {then}, and {name} gives other vectors. Give --text_model that "
            "model or its folder, or label afresh.",
        )
        return model


def embeddings(features: list[tuple[Feature, Values]], rows: Rows, name: str | None) -> list[tuple[Feature, Values]]:
    """One more feature for each of text, if a text model is named."""
    if name is None:
        return []
    columns = [feature.name for feature, _ in features if isinstance(feature, Text)]
    require(columns, "--text_model reads columns of text, and none was found. Name them with --text.")
    model = TextModel(name)
    made = [Embedding(column, name, model.network.get_embedding_dimension(), model.probe()) for column in columns]
    return [(feature, feature.read(rows, rows.sheet.find(feature.name, "--text"))) for feature in made]


def under_model(features: list[Feature], name: str | None) -> list[Feature]:
    """Earlier `features` with their text model under another name, as after its folder has moved."""
    return [
        replace(each, model=each.checked(name).name)
        if isinstance(each, Embedding) and name not in (None, each.model)
        else each
        for each in features
    ]
