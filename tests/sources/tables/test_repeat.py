"""What was inferred is recorded, so that a repeat guesses nothing."""

import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import yaml

from lightning_gdyn.errors import GdynError
from lightning_gdyn.sources import Tables
from tests.sources.tables.files import content, csv, path_of, tables

EDGES = "Exported today\n" + csv("nr,a,b", [(100 + node, f"u{node}", f"u{(node + 3) % 60}") for node in range(60)], ";")
# Names that YAML or a config would take for something else.
HEADER = "member,class_path,a.b,007,joined,row_id,no"
ROWS = [
    (f"u{n}", f"{n % 7},5", ["red wine", "green tea", "red tea"][n % 3], "xy"[n % 2], f"{n % 20 + 1}/02/2024", n, label)
    for n, label in enumerate([0, 1, 2, -1, -1, -1] * 10)
]
NODES = csv(HEADER, ROWS, ";")


@contextmanager
def guesses():
    """The names of the functions that infer something, as they are called."""
    called = set()

    def note(frame, event, _):
        code = frame.f_code
        if event == "call" and (Path(code.co_filename).parent.name == "infer" or code.co_name.startswith("guess_")):
            called.add(code.co_name)

    sys.setprofile(note)
    try:
        yield called
    finally:
        sys.setprofile(None)


def test_a_repeat_from_label_yaml_infers_nothing_and_gives_the_same_table(gdyn):
    data = tables(EDGES, NODES)
    with guesses() as first:
        reading = data.source.reading
    assert first >= {"guess_delimiter", "guess_header", "find_keys", "find_ends", "infer_labels", "guess_kind"}
    gdyn("label --edges edges.csv --nodes nodes.csv --methods RP --out first.csv")
    assert yaml.safe_load(Path("runs/label-nodes-0/label.yaml").read_text())["reading"] == reading
    assert (reading["ends"], reading["id"], reading["label"]) == (["a", "b"], ["member"], ["no"])
    assert reading["labels"] == {"task": "multiclass", "missing": ["-1"], "separator": None}
    assert reading["files"]["edges"] == {"delimiter": ";", "header": {"titles": 0, "names": "row"}}
    assert {"column": "joined", "kind": "date", "day_first": True} in reading["columns"]

    def watched(self, read=Tables.read):
        with guesses() as called:
            source = read(self)
        looking_up = {"infer_kinds", "named_as_masks", "edge_sheets", "table", "_columns", "for_nodes", "_named_in"}
        assert {name for name in called if not name.startswith("<")} == looking_up
        return source

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Tables, "read", watched)
        gdyn("label --config runs/label-nodes-0/label.yaml --out again.csv")
    assert Path("again.csv").read_text() == Path("first.csv").read_text()
    assert yaml.safe_load(Path("runs/label-nodes-1/label.yaml").read_text())["reading"] == reading


def test_a_reading_holds_where_later_rows_would_leave_a_doubt():
    reading = tables(EDGES, NODES).source.reading
    early = csv(HEADER, ROWS[:12], ";")  # No day is past the twelfth.
    with pytest.raises(GdynError, match="--day_first"):
        _ = tables(EDGES, early).source
    assert content(tables(EDGES, early, reading=reading)) == content(
        tables(EDGES, early, day_first=True, skip="row_id")
    )


def test_other_options_set_a_reading_aside():
    reading = tables(EDGES, NODES).source.reading
    assert tables(EDGES, NODES, label="007", reading=reading).source.columns == ["x", "y"]


def test_a_repeat_infers_a_new_column_and_still_finds_a_leak():
    labels, x = ["a", "b", ""] * 10, np.sqrt(range(30))
    reading = path_of(labels, x).source.reading
    later = path_of(labels, [cell if label else "" for cell, label in zip(x, labels, strict=True)], x, reading=reading)
    assert [block.name for block in later.source.feature_blocks] == ["x1"]


def test_a_reading_that_no_longer_fits_says_how_to_drop_it():
    reading = tables(EDGES, NODES).source.reading
    for edges, recorded in ((EDGES.replace(";a;", ";from;"), reading), (EDGES, reading | {"labels": {}})):
        with pytest.raises(GdynError, match="--reading null"):
            _ = tables(edges, NODES, reading=recorded).source
