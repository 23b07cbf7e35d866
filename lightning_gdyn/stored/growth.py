"""Using a fitted model on a graph that has gained nodes or edges since, which is the papers' inductive setting."""

from typing import Any

import numpy as np

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.estimators.fitted import State
from lightning_gdyn.estimators.node_record import neighbor_counts, recorded_ids
from lightning_gdyn.runtime.quiet import logging_from
from lightning_gdyn.settings import build, describe
from lightning_gdyn.sources import Dataset, Perturbation, Problem, Source, Split, Tables
from lightning_gdyn.sources.fingerprint import edges_checksum, features_checksum
from lightning_gdyn.sources.labels import canonical, in_columns, labelled
from lightning_gdyn.tasks import Task

SILENCE = 100


def read_alike[AnyDataset: Dataset](dataset: AnyDataset, record: State) -> AnyDataset:
    """Tables that are read into the features and classes of the recorded fit; other data as it is."""
    if not (record["encoder"] and isinstance(dataset, Tables)):
        return dataset
    from lightning_gdyn.sources.tables.encoder import Encoder  # pandas and Arrow are slow to import.

    return dataset.with_encoder(Encoder.from_state(record["encoder"]))


def fitted_problem(dataset: Dataset, checkpoint: State) -> Problem | None:
    """The checkpoint's own split and labels on `dataset`, if that has grown or the checkpoint is a labelling's.

    The labels that the fit never read are the test set, unless the data has a test set of its own.
    `None` says that the data set's own problem should be used, and checked.
    """
    saved = checkpoint["gdyn"]
    provenance, is_labelling = saved["provenance"], "labelling" in saved
    record = provenance.get("nodes")
    if not record or not (is_labelling or _may_have_grown(dataset, provenance)):
        return None
    source, task = read_alike(dataset, record).source, build(saved["task"], Task)
    places = _places(source, record)
    if places is None:
        require(not is_labelling, "These tables lack nodes or edges that the labelling had. Use gdyn label --update.")
        return None
    train, val = places[record["train"].numpy()], places[record["val"].numpy()]
    labels, seen = in_columns(source, task), np.r_[train, val]
    earlier_labels = canonical(record["labels"].numpy(), task.kind)
    grown = bool(neighbor_counts(source.edges).sum() > record["degrees"].sum() or source.edges.num_nodes > len(places))
    # Nodes that have only numbers are known to be the same ones by their labels.
    is_other = source.ids is None and not np.array_equal(labels[seen], earlier_labels, equal_nan=True)
    if is_other or not (grown or is_labelling):
        return None
    test = np.setdiff1d(np.flatnonzero(labelled(labels, task.kind)), seen)
    test = np.intersect1d(test, source.splits[0].test) if source.splits and len(source.splits[0].test) else test
    labels[seen], graph = earlier_labels, source.graph.in_unit(record["weight_unit"])
    if is_labelling and checkpoint["state_dict"]["train"] is not None:  # It holds its graph, and finds what changed.
        same_features = provenance["features"] in (None, graph.has_features and features_checksum(graph))
        grown |= not same_features or provenance["edges"] != edges_checksum(graph)
    elif (
        grown
        and source.summary_scales is None
        and provenance["features"] not in (None, graph.has_features and features_checksum(graph.subgraph(places)))
    ):
        require(
            source.ids is None or dataset.inductive,  # A network takes other features, if they keep their scales.
            "The nodes that this model was fitted on now have other features. Use those that it had, or fit again.",
        )
        return None
    split = Split(train, val, test)
    return Problem(source, graph, task, labels, split, dataset.inductive, earlier=places if grown else None)


def _may_have_grown(dataset: Dataset, provenance: State) -> bool:
    if describe(dataset.perturbation) != describe(Perturbation()) or dataset.features != "given":
        return False
    try:
        with logging_from(SILENCE):  # Grown tables are read again, and only that reading should be told.
            return edges_checksum(dataset.graph) != provenance["edges"]
    except GdynError:
        return True  # Grown tables need no labels.


def _places(source: Source, record: State) -> Any:
    """The numbers in `source` of the recorded nodes, ascending; `None` if it lacks one of them or of their edges."""
    degrees = record["degrees"].numpy()
    if (source.ids is None) != (record["ids"] is None) or source.edges.num_nodes < len(degrees):
        return None
    places = np.arange(len(degrees))
    if source.ids is not None:
        import pandas as pd  # Slow to import, and a fit does without.

        places = pd.Index(source.ids).astype(str).get_indexer(recorded_ids(record))
    in_order = len(places) == len(degrees) and places[0] >= 0 and (np.diff(places) > 0).all()
    return places if in_order and (neighbor_counts(source.edges.among(places)) >= degrees).all() else None
