"""The Python call that `gdyn suggest` is."""

import logging
from dataclasses import replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from lightning_gdyn.errors import require
from lightning_gdyn.graph import KnownNodes, Placement
from lightning_gdyn.labelling.names import places, typed
from lightning_gdyn.labelling.options import NOT_OPTIONS
from lightning_gdyn.labelling.suggestions.selection import choose
from lightning_gdyn.runtime.devices import choose_device, working_on
from lightning_gdyn.runtime.isolation import isolated, require_seed
from lightning_gdyn.runtime.output import check_output, write_table
from lightning_gdyn.sources import Tables
from lightning_gdyn.sources.labels import labelled
from lightning_gdyn.sources.tables.cells.sheet import counted, folded, listed
from lightning_gdyn.sources.tables.encode.suggestions import AUDIT, RANK, cells_of
from lightning_gdyn.sources.tables.stages import TableSource

log = logging.getLogger(__name__)


@isolated()
def suggest(
    edges: Any = None,
    nodes: Any = None,
    *,
    count: int = 20,
    random: int = 0,
    positive: str | int | None = None,
    out: str | PathLike | None = None,
    seed: int = 0,
    accelerator: Literal["auto", "cpu", "cuda"] = "auto",
    **table_options: Any,
) -> pd.DataFrame:
    """Choose the nodes to label next: those whose labels would tell most about the others.

    Args:
        edges: A table of edges or a graph file. In Python also a frame, a SciPy matrix or a NetworkX graph.
        nodes: The table of nodes, with some labels or none; or several tables, such as earlier suggestions.
        count: How many nodes to choose.
        random: How many more to draw at random. Only the labels of such an audit can say how good a model is.
        positive: Choose the nodes that most likely have this class or label, to find more of a rare one.
        out: Write the suggestions here: CSV, TSV or Parquet. A file that exists is never replaced.
        seed: Seeds the audit, and the sample that the others are chosen among.
        accelerator: By default the GPU, if there is one.
        table_options: For `Tables`, such as `label`, the name of the column of labels. It need not exist yet.

    Returns:
        One row per node, best first and the audit last: `id`, the blank labels, `audit`, the row's number as
        `suggestion`, and the node's own columns. Fill in the labels, and give it as one more table of `nodes`.
    """
    misplaced = NOT_OPTIONS.intersection(table_options)
    require(not misplaced, f"suggest reads the whole graph; drop {', '.join(sorted(misplaced))}.")
    for name, number in {"count": count, "random": random}.items():
        require(isinstance(number, Integral) and number >= 0, f"{name} must be a whole number from 0, not {number}.")
    require(count or random, "Ask for at least one node, with --count or --random.")
    require_seed(seed)
    tables, placement = Tables(edges, nodes, **table_options), Placement(choose_device(accelerator))
    if out:
        check_output(out)
        require(not Path(out).exists(), f"{out} exists, and may hold your labels. Name a new file with --out.")
    tables.options = replace(tables.options, suggesting=True)
    with working_on(placement.device):
        source = tables.source
        known = KnownNodes(source.graph.in_unit().to(placement), seed=seed)
        order = np.random.default_rng(seed).permutation(known.order)  # In `order` itself, like nodes come together.
    order = order[~np.isin(order, source.splits[0].test if source.splits else [])]
    is_labelled = labelled(source.labels, source.kind)
    assert source.rows
    order = order[source.of_same_kind(is_labelled if is_labelled.any() else source.rows.of_row)[order]]
    has_label = is_labelled[order]
    given, (audit, candidates) = order[has_label], np.split(order[~has_label], [random])
    require(not has_label.all(), "Every node has a label. If the column is wrong, name the right one with --label.")
    if len(audit) + len(candidates) < count + random:
        log.warning(f"Only {counted(len(audit) + len(candidates), 'node')} can still be labelled.")
    chosen = choose(source, known, given, audit, candidates, min(count, len(candidates)), _hunted(source, positive))

    table = _table(source, chosen, audit)
    if out:
        write_table(table, out)
        log.info(
            f"Wrote {counted(len(table), 'node')} to {out}. Fill in their labels, and add the file to --nodes"
            + (f", with --audit {source.encoder.options.audit or AUDIT}." if random and source.encoder else ".")
        )
    return table


def _hunted(source: TableSource, name: str | int | None) -> int | None:
    """The number of the class or label that `name`s; `None` while no node has it."""
    if name is None:
        return None
    require(source.kind != "regression", "--positive names a class, and these labels are quantities. Drop it.")
    assert source.encoder
    classes = source.columns or []
    number = int(places(pd.Index(classes, dtype=object), source.encoder.class_type, [name])[0])
    if number >= 0:
        return number
    if (spelled := folded(str(name))) in (spellings := [*map(folded, classes)]):
        return spellings.index(spelled)
    others = f", only {listed(classes)}" if classes else ""
    log.warning(f"No node is {str(name)!r} yet{others}, so the suggestions explore the graph instead.")
    return None


def _table(source: TableSource, chosen: np.ndarray, audit: np.ndarray) -> pd.DataFrame:
    assert source.encoder
    assert source.rows
    nodes, labels = np.r_[chosen, audit], source.awaited or (source.reading or {})["label"]
    table = {"id": typed(source.rows.ids[nodes], source.encoder.id_type)} | dict.fromkeys(labels)
    table |= {AUDIT: np.arange(len(nodes)) >= len(chosen), RANK: np.arange(1, len(nodes) + 1)}
    taken = {folded(name) for name in table}
    return pd.DataFrame(
        table | {name: cells for name, cells in cells_of(source.rows, nodes) if folded(name) not in taken}
    )
