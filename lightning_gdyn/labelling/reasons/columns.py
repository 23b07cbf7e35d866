"""The reasons in a node's own row: its columns, its words, and the summaries of its edges."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from lightning_gdyn.graph.graph import HostFeatures
from lightning_gdyn.labelling.reasons.reason import Reason, ReasonKind, Removal, figure
from lightning_gdyn.sources.tables.encode.features import Category, Date, Feature, Number, Text
from lightning_gdyn.sources.tables.encode.scales import Scale
from lightning_gdyn.sources.tables.encode.summaries import OF_NUMBERS, Summary
from lightning_gdyn.sources.tables.encoder import Encoder

# The commonest category is the typical one if it has this share of the nodes. Otherwise none is.
TYPICAL_SHARE = 0.25
DAY = 86_400
STATISTICS = {
    "count": "number",
    "sum": "total",
    "mean repeats": "mean number per partner",
    "most repeats": "greatest number per partner",
}
OF_DATES = {"least": "earliest", "greatest": "latest"}


class Columns:
    """A column is removed by giving it its typical value, and a word by dropping it.

    Args:
        encoder: How the tables were read.
        sample: The features [k, d] of some nodes of the kind that is predicted.

    Attributes:
        typical: The features [d] of a node with the median of each number, and the commonest of each category.
    """

    def __init__(self, encoder: Encoder, sample: HostFeatures) -> None:
        self.encoder, self.typical = encoder, np.zeros(sample.shape[1], np.float32)
        self._blocks = [(each, block.columns) for each, block in zip(encoder.features, encoder.blocks, strict=True)]
        self._by_column: dict[tuple[ReasonKind, str], list[tuple[Feature, slice]]] = defaultdict(list)
        for feature, where in self._blocks:
            if feature.width and not isinstance(feature, Text):
                self.typical[where] = _typical(feature, sample[:, where])
                kind: ReasonKind = "edges" if isinstance(feature, Summary) else "column"
                self._by_column[kind, self._column_of(feature)].append((feature, where))

    def reasons(self, row: np.ndarray) -> Iterator[Reason]:
        """Those of a node with the features `row` [d]. A column that is typical already gives none."""
        for (kind, name), blocks in self._by_column.items():
            if not (unusual := [each for each in blocks if (row[each[1]] != self.typical[each[1]]).any()]):
                continue
            parts = [
                Reason("column", name, self._sentence(feature, where, row), self._removal(row, [where]))
                for feature, where in unusual
            ]
            removal = self._removal(row, [where for _, where in unusual])
            if kind == "edges":
                yield Reason("edges", name, "", removal, parts=parts)
            else:
                yield Reason("column", name, parts[0].sentence, removal)
        for feature, where in self._blocks:
            if isinstance(feature, Text):
                yield from _words(feature, where, row)

    def _removal(self, row: np.ndarray, blocks: list[slice]) -> Removal:
        row = row.copy()
        for where in blocks:
            row[where] = self.typical[where]
        return Removal(row)

    def _column_of(self, feature: Feature) -> str:
        """The summaries of one column of edges stand in for each other, and so are removed together."""
        if not isinstance(feature, Summary):
            return feature.name
        table = self.encoder.edge_tables[feature.table]
        end = f" as {(table.source, table.target)[feature.ends[0]]}" * (len(feature.ends) == 1)
        return f"{table.name or 'edges'}{end}: {feature.column or 'how many'}"

    def _sentence(self, feature: Feature, where: slice, row: np.ndarray) -> str:
        if feature.kind == "vector":
            return f"its {feature.name}, taken as a whole"
        name, (own, typical) = feature.name, (self._value(feature, where, each) for each in (row, self.typical))
        if isinstance(feature, Summary):
            words = STATISTICS | (OF_DATES if self._is_date(feature) else {})
            name = name.replace(feature.statistic, words.get(feature.statistic, feature.statistic), 1)
        usually = "typically" if isinstance(feature, Number) else "most often"
        is_usual = own != typical and (isinstance(feature, Number) or self.typical[where].any())
        return f"its {name} is {own}" + f" ({usually} {typical})" * bool(is_usual)

    def _value(self, feature: Feature, where: slice, row: np.ndarray) -> str:
        block = row[where]
        if isinstance(feature, Category):
            return repr(feature.names[block.argmax()]) if block.any() else "blank or unseen"
        assert isinstance(feature, Number)
        if (feature.marks_gaps and block[-1]) or self._lacks_rows(feature, row):
            return "blank"
        if not feature.scales:
            return "given"
        value = _unscaled(block[0], feature)
        if not self._is_date(feature):
            return figure(value)
        if isinstance(feature, Summary) and (feature.statistic == "deviation" or self._is_age(feature)):
            return f"{figure(value / DAY)} days" + " ago" * (feature.statistic != "deviation")
        return str(np.datetime64(round(value), "s").astype("M8[D]"))

    def _lacks_rows(self, feature: Feature, row: np.ndarray) -> bool:
        """The mean of no rows is not marked as a gap, but their count tells it."""
        return (
            isinstance(feature, Summary)
            and feature.statistic in (*OF_NUMBERS, "share")
            and any(
                isinstance(other, Summary)
                and (other.table, other.ends, other.statistic, other.width) == (feature.table, feature.ends, "count", 1)
                and _unscaled(row[where.start], other) < 0.5
                for other, where in self._blocks
            )
        )

    def _is_date(self, feature: Feature) -> bool:
        if not isinstance(feature, Summary):
            return isinstance(feature, Date)
        columns = self.encoder.edge_tables[feature.table].columns
        return any((each["column"], each["kind"]) == (feature.column, "date") for each in columns)

    def _is_age(self, feature: Summary) -> bool:
        return self.encoder.now is not None and feature.column == self.encoder.edge_tables[feature.table].edge_time


def _typical(feature: Feature, sample: HostFeatures) -> np.ndarray:
    if isinstance(feature, Category):
        shares = sample.mean(0)
        return (np.arange(len(shares)) == shares.argmax()) & (shares > TYPICAL_SHARE)
    return np.quantile(sample.toarray() if isinstance(sample, csr_array) else sample, 0.5, 0, method="lower")


def _words(feature: Text, where: slice, row: np.ndarray) -> Iterator[Reason]:
    for place in np.flatnonzero(row[where]):
        rest, word = row.copy(), feature.names[place]
        rest[where.start + place] = 0
        rest[where] /= np.linalg.norm(rest[where]) or 1
        yield Reason("word", feature.name, f"has the word {word!r} in its {feature.name}", Removal(rest), [word])


def _unscaled(value: float, feature: Number) -> float:
    """The table's number, without the digits that float32 has not kept."""
    scale = Scale(*feature.scales[0])
    fenced = float(value) * scale.unit + scale.centre
    within = min(max(fenced, scale.low), scale.high)
    beyond = (fenced - within) / scale.spread
    number = within + np.sign(beyond) * scale.spread * np.expm1(np.expm1(abs(beyond)))
    return round(float(number), 5 - int(np.ceil(np.log10(scale.unit))))
