import numpy as np
import pytest

from lightning_gdyn import GdynError
from lightning_gdyn.graph import Adjacency, Edges


def dense(pairs, weights, nodes, normalization, self_loops, laziness, direction):
    heard = np.zeros((nodes, nodes))
    for source, target, weight in zip(*pairs, weights, strict=True):
        heard[target, source] = max(heard[target, source], weight)
    heard = {"both": np.maximum(heard, heard.T), "forward": heard, "backward": heard.T.copy()}[direction]
    np.fill_diagonal(heard, self_loops)
    rows, columns = (np.where(sums > 0, sums, 1) for sums in (heard.sum(1, keepdims=True), heard.sum(0)))
    divisor = {"symmetric": np.sqrt(rows * columns), "row": rows, "column": columns, "none": 1}[normalization]
    return (1 - laziness) * heard / divisor + laziness * np.eye(nodes)


@pytest.mark.parametrize("normalization", ["symmetric", "row", "column", "none"])
@pytest.mark.parametrize("direction", ["both", "forward", "backward"])
@pytest.mark.parametrize(("self_loops", "laziness"), [(True, 0), (False, 0), (False, 0.3), (True, 0.5)])
@pytest.mark.parametrize("weighted", [False, True])
def test_against_a_dense_matrix(normalization, direction, self_loops, laziness, weighted):
    rng = np.random.default_rng(0)
    pairs = rng.integers(12, size=(2, 50))  # With repeats and loops; nodes 12 to 14 are alone.
    weights = rng.random(50) * (rng.random(50) < 0.9) if weighted else np.ones(50)
    edges, settings = (
        Edges.from_pairs(pairs, 15, weights if weighted else None),
        (normalization, self_loops, laziness, direction),
    )
    expected, adjacency = dense(pairs, weights, 15, *settings), Adjacency(*settings)
    np.testing.assert_allclose(adjacency.matrix(edges).toarray(), expected, atol=1e-15)
    np.testing.assert_allclose(adjacency.matrix(edges, rows=slice(4, 13)).toarray(), expected[4:13], atol=1e-15)
    assert adjacency.symmetric == np.allclose(expected, expected.T)


def test_half_laziness_is_positive_semi_definite():
    ring = Edges.from_pairs([np.arange(8), (np.arange(8) + 1) % 8], 8)
    lowest = [
        np.linalg.eigvalsh(Adjacency(self_loops=False, laziness=each).matrix(ring).toarray())[0] for each in (0.4, 0.5)
    ]
    assert lowest == pytest.approx([-0.2, 0], abs=1e-12)


@pytest.mark.parametrize(
    ("pairs", "weights", "message"),
    [
        ([[0], [3]], None, "does not exist"),
        ([[-1], [0]], None, "does not exist"),
        ([[0.5], [1]], None, "whole node numbers"),
        ([[0, 1]], None, "shape"),
        ([[0], [1]], [np.nan], "finite"),
        ([[0], [1]], [-1], "not negative"),
        ([[0], [1]], [1, 2], "one weight per edge"),
    ],
)
def test_bad_edges_are_named(pairs, weights, message):
    with pytest.raises(GdynError, match=message):
        Edges.from_pairs(pairs, 3, weights)


@pytest.mark.parametrize("count", [1, 5, 150, 200])
def test_connected_nodes_are_those_in_a_component_with_one_of_the_given(count):
    rng = np.random.default_rng(count)
    edges, given = Edges.from_pairs(rng.integers(200, size=(2, 120)), 200), rng.permutation(200)[:count]
    reach = np.linalg.matrix_power(edges.undirected.toarray() | np.eye(200, dtype=bool), 256)
    assert edges.connected_to(given).tolist() == reach[given].any(0).tolist()
