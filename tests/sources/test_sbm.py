import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from lightning_gdyn import SBM, GdynError


@pytest.mark.parametrize(("homophily", "inside", "between"), [(1, 0.01, 0), (0.5, 0.005, 0.00125), (0, 0, 0.0025)])
def test_the_block_probabilities_are_the_papers(homophily, inside, between):
    data = SBM(homophily)
    blocks = np.eye(5)[data.labels]
    probabilities = blocks.T @ (data.graph.edges.incoming @ blocks) / 400**2
    np.testing.assert_allclose(probabilities, np.where(np.eye(5), inside, between), rtol=0.25)
    assert probabilities.mean() == pytest.approx(0.002, rel=0.05)
    assert [len(part) for part in data.nodes] == [100, 500, 1000]


def test_the_seed_fixes_the_graph_and_the_split_does_not():
    first, same, other = SBM(nodes=100).graph, SBM(nodes=100, split=1).graph, SBM(nodes=100, seed=1).graph
    for graph in (same, other):
        assert ((graph.edges.incoming != first.edges.incoming).nnz == 0) == (graph is same)
        assert np.array_equal(graph.host_features(), first.host_features()) == (graph is same)


@pytest.mark.parametrize(("nodes", "classes"), [(500, 5), (703, 7)])
def test_the_features_tell_of_the_classes(nodes, classes):
    data = SBM(nodes=nodes, classes=classes, dimensions=6)
    features = data.graph.host_features()
    assert LogisticRegression().fit(features, data.labels).score(features, data.labels) > 2.5 / classes


def test_a_graph_whose_pairs_could_never_be_listed():
    assert SBM(nodes=300_000, degree=1).graph.edges.undirected.nnz == pytest.approx(300_000, rel=0.01)


@pytest.mark.parametrize(
    "options", [{"homophily": 2}, {"classes": 1}, {"degree": 500}, {"dimensions": 2}, {"seed": -1}]
)
def test_impossible_settings_are_refused(options):
    with pytest.raises(GdynError, match=next(iter(options))):
        SBM(**options).graph.host_features()
