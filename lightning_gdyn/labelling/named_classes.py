"""What `--classes` adds to a labelling: a member, and the classes that no node is labelled with.

Each class starts at the vector of its name, and moves in four rounds to the mean of the nodes that are nearest to it. A
class without a label takes the node that best fits its name as a stand-in, so that every member can predict it. A
stand-in is never reported as given, and counts in no score.
"""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lightning_gdyn.errors import require
from lightning_gdyn.estimators import HeldOut
from lightning_gdyn.estimators.members.class_names import ClassNames
from lightning_gdyn.features.text_model import TextModel
from lightning_gdyn.features.text_vectors import TextVectors
from lightning_gdyn.graph import KnownNodes
from lightning_gdyn.labelling.tables import GivenLabels
from lightning_gdyn.sources.labels import CLASS_KINDS, labelled
from lightning_gdyn.sources.tables.cells.sheet import listed, shown
from lightning_gdyn.sources.tables.encode.embedding import Embedding
from lightning_gdyn.sources.tables.encode.features import Text
from lightning_gdyn.sources.tables.stages import TableSource
from lightning_gdyn.tasks.task import TaskKind

log = logging.getLogger(__name__)

# With fewer labels a class than this, a text model is worth a mention.
FEW_LABELS = 50


class NamedClasses(NamedTuple):
    """The `source` with every class, the `members` that read the names, and the `stand_ins`.

    A class without an example takes the node that best fits its name as one, so that every member can predict it. Such
    a stand-in is learnt from, but is neither reported as given nor used to calibrate or to score.
    """

    source: TableSource
    members: list[ClassNames]
    stand_ins: np.ndarray

    @classmethod
    def of(cls, source: TableSource) -> NamedClasses:
        encoder = source.encoder
        if not (encoder and (descriptions := encoder.options.classes)):
            _mention_text_model(source)
            return cls(source, [], np.empty(0, np.int64))
        require(
            source.kind in (None, *CLASS_KINDS),
            f"--classes is for one class a node, and these labels are read as {source.kind}. Drop it, or give --task "
            "multiclass.",
        )
        given = source.columns or []
        for name in given:
            require(name in descriptions, f"The label {shown(name)} is not among --classes. Add it, or spell it alike.")
        classes = [*given, *sorted(descriptions.keys() - given)]
        pairs = zip(encoder.features, encoder.blocks, strict=True)
        texts = {block.columns.start: each for each, block in pairs if isinstance(each, Embedding)}
        first = texts[min(texts)]
        member = ClassNames(descriptions, TextModel(first.model), TextVectors([*texts], first.length))
        labels, stand_ins = _with_stand_ins(source, member, classes)
        kind: TaskKind = "binary" if len(classes) == 2 else "multiclass"
        options = replace(encoder.options, label=encoder.options.label or source.awaited[0])
        encoder = replace(encoder, options=options, kind=kind, classes=classes)
        whole = replace(source, labels=labels, kind=kind, columns=classes, encoder=encoder)
        vars(whole)["graph"] = source.graph
        return cls(whole, [member], stand_ins)

    def without_stand_ins(self, given: GivenLabels, held_out: HeldOut) -> tuple[GivenLabels, HeldOut]:
        real = ~np.isin(given.nodes, self.stand_ins)
        given = given._replace(nodes=given.nodes[real], labels=given.labels[real])
        return given, held_out.at(~np.isin(held_out.nodes, self.stand_ins))


def _with_stand_ins(source: TableSource, member: ClassNames, classes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The labels [n] with one for each class that training would lack, and the nodes that got those."""
    labels, nodes = source.labels.copy(), KnownNodes(source.graph)
    is_test = np.isin(nodes.rows, source.splits[0].test if source.splits else [])
    lacking = np.setdiff1d(range(len(classes)), labels[~is_test])
    if not len(lacking):
        return labels, lacking
    free = nodes.order[((labels < 0) & ~is_test)[nodes.order]]
    require(len(free) >= len(lacking), "Too few nodes are unlabelled for the classes without a label. Drop some.")
    fits = (member.vectors.rows(nodes.view(free)) @ member.named(nodes, classes)).softmax(1).numpy()
    for number in sorted(lacking, key=lambda number: -fits[:, number].max()):
        labels[free[np.where(labels[free] < 0, fits[:, number], -1).argmax()]] = number
    if len(lacking) == len(classes):
        log.warning(
            "No node has a label, so the predictions rest on the classes' names, and no score can be promised yet. "
            "gdyn suggest --random 30 draws nodes whose labels would give one."
        )
    else:
        log.warning(f"No node is labelled {listed([classes[each] for each in lacking])}: only the name tells of these.")
    return labels, free[labels[free] >= 0]


def _mention_text_model(source: TableSource) -> None:
    """Where the labels are few, and a column's words are made of letters."""
    if source.encoder and not source.encoder.options.text_model:
        texts = [each for each in source.encoder.features if isinstance(each, Text)]
        prose = [each.name for each in texts if 2 * sum(map(str.isalpha, each.names)) > len(each.names)]
        if prose and labelled(source.labels, source.kind).sum() < FEW_LABELS * max(2, len(source.columns or ())):
            log.info(
                f"With so few labels, a pretrained model may read {listed(prose)} far better: try --text_model "
                "sentence-transformers/all-MiniLM-L6-v2, and give the classes' names as --classes."
            )
