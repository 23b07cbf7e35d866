"""Earlier releases' ways of reading serve what they stored, and nothing else."""

from pathlib import Path

import networkx as nx
import pytest
import yaml

from lightning_gdyn import LP, Tables
from lightning_gdyn.settings import describe
from lightning_gdyn.sources.tables.encoder import Encoder
from lightning_gdyn.stored.migration import earlier_descriptions
from tests.sources.tables.files import path_of


def test_the_legacy_reading_is_not_offered(refusal):
    assert "legacy" in refusal("fit --model LP --data Tables --data.legacy true")


@pytest.mark.parametrize(("legacy", "classes"), [(True, "3 classes (a, b, unknown)"), (False, "2 classes (a, b)")])
def test_a_stored_config_that_names_it_still_opens(gdyn, legacy, classes):
    data = describe(path_of(["a", "b", "unknown"] * 10, metric="Accuracy"))
    del data["init_args"]["reading"]
    data["init_args"]["legacy"] = legacy
    Path("config.yaml").write_text(yaml.safe_dump({"model": describe(LP(steps=2)), "data": data}))
    assert classes in gdyn("fit --config config.yaml").err


def test_a_sweep_on_tables_keeps_the_description_that_names_its_folder():
    settings = earlier_descriptions(describe(Tables("edges.csv", "nodes.csv")))[0]["init_args"]
    assert (settings["legacy"], "reading" in settings) == (False, False)


def test_a_stored_encoder_reads_its_tables_as_it_did():
    """Release 0.2.0 took NULL for a node, and one direction of an undirected graph."""
    graph, nodes = nx.Graph([("a", "b"), ("b", "NULL")]), {"a": "x", "b": "y"}
    now = Tables(graph, nodes, directed=True).source
    state = now.encoder.state()
    del state["options"]["version"]
    state["options"]["legacy"] = False
    then = Tables(graph, nodes).with_encoder(Encoder.from_state(state)).source
    assert (list(now.ids), now.edges.incoming.toarray().tolist()) == (["a", "b"], [[0, 1], [1, 0]])
    assert (list(then.ids), then.edges.incoming.nnz) == (["NULL", "a", "b"], 2)
