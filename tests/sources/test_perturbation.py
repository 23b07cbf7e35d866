import numpy as np
import pytest
import torch

from lightning_gdyn import SBM, FromPyG, GdynError, Perturbation
from tests.reference import random_data


def perturbed(**options):
    return SBM(degree=10, perturbation=Perturbation(**options))


def edge_set(view):
    return set(zip(*view.graph.edges.undirected.nonzero(), strict=True))


def test_dropping_is_seeded_nested_and_at_the_given_rate():
    whole, most, few, none = (edge_set(perturbed(drop_edges=rate).train) for rate in (0, 0.3, 0.8, 1))
    assert whole > most > few > none == set()
    assert [len(most) / len(whole), len(few) / len(whole)] == pytest.approx([0.7, 0.2], abs=0.015)
    assert most == edge_set(perturbed(drop_edges=0.3).train) != edge_set(perturbed(drop_edges=0.3, seed=1).train)


def test_added_edges_are_seeded_and_ignore_the_classes():
    whole, data = edge_set(perturbed().train), perturbed(add_edges=0.5)
    assert edge_set(perturbed(add_edges=0.5).train) == edge_set(data.train) > whole
    left, right = np.array(list(edge_set(data.train) - whole)).T
    assert len(left) / len(whole) == pytest.approx(0.5, abs=0.01)
    assert (data.labels[left] == data.labels[right]).mean() == pytest.approx(1 / 5, abs=0.02)
    assert (left != right).all()


@pytest.mark.parametrize("side", ["training", "inference", "both"])
def test_only_the_chosen_side_changes(side):
    data = perturbed(drop_edges=1, apply_to=side)
    emptied = [not edge_set(view) for view in (data.train, data.val, data.test, data.everyone)]
    assert emptied == [side != "inference"] * 2 + [side != "training"] * 2


def test_an_inductive_run_drops_the_same_edges_at_each_stage():
    data = SBM(degree=10, train_fraction=0.5, inductive=True, perturbation=Perturbation(drop_edges=0.5))
    train = data.nodes.train
    assert (data.train.graph.edges.incoming != data.test.graph.edges.incoming[train][:, train]).nnz == 0


def test_edges_that_stay_keep_their_weights_and_directions():
    graph = random_data()
    graph.edge_weight = 1 + torch.rand(graph.num_edges)
    data = FromPyG(graph, perturbation=Perturbation(drop_edges=0.5))
    before, after = (graph.edges.incoming.toarray() for graph in (data.graph, data.train.graph))
    assert 0 < np.count_nonzero(after) < np.count_nonzero(before)
    assert np.array_equal(after, np.where(after + after.T > 0, before, 0))


def test_thinning_hides_training_labels_and_nothing_else():
    whole, thinned = perturbed(), perturbed(drop_labels=0.75)
    assert len(thinned.train) == 25
    assert set(thinned.train.ids) < set(whole.train.ids)
    assert np.array_equal(thinned.train.labels, whole.labels[thinned.train.ids])
    assert np.array_equal(thinned.val.ids, whole.val.ids)
    assert edge_set(thinned.train) == edge_set(whole.train)


@pytest.mark.parametrize("options", [{"drop_edges": 2}, {"add_edges": -1}, {"apply_to": "test"}, {"seed": -1}])
def test_impossible_settings_are_refused(options):
    with pytest.raises(GdynError, match=next(iter(options))):
        Perturbation(**options)
