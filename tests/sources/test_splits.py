import numpy as np
import pytest
from pytorch_lightning.callbacks import LambdaCallback

from lightning_gdyn import MLP, SBM, FromPyG, GdynError
from tests.cases import data_for, quick_fit
from tests.reference import random_data


def test_a_split_by_fraction_shares_out_the_labelled_nodes():
    graph = data_for("multiclass", nodes=110)
    nodes = FromPyG(graph, train_fraction=0.5, val_fraction=0.2).nodes
    assert [len(part) for part in nodes] == [50, 20, 30]
    assert np.array_equal(np.sort(np.concatenate(nodes)), np.flatnonzero(graph.y >= 0))
    assert [len(part) for part in FromPyG(graph, train_fraction=0.6).nodes] == [60, 20, 20]


def test_a_split_per_class_fills_training_first():
    graph = random_data(nodes=90)
    graph.y[:4] = 3
    nodes = FromPyG(graph, train_per_class=3, val_per_class=5).nodes
    assert [np.bincount(graph.y[part]).tolist() for part in nodes[:2]] == [[3, 3, 3, 3], [5, 5, 5, 1]]
    assert np.array_equal(np.sort(np.concatenate(nodes)), np.arange(90))


@pytest.mark.parametrize("options", [{}, {"train_fraction": 0.1}, {"train_per_class": 5}])
def test_split_seeds_a_random_split(options):
    first, again, other = (SBM(nodes=300, split=split, **options).nodes.train for split in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_public_split_leaves_out_the_unlabelled():
    graph = data_for("regression")
    assert np.array_equal(FromPyG(graph).nodes.train, np.flatnonzero(graph.train_mask & graph.y.isfinite().any(1)))


def test_each_inductive_stage_sees_the_nodes_so_far_and_their_edges():
    data = FromPyG(random_data(), inductive=True)
    whole, features = data.graph.edges.incoming.toarray(), data.graph.host_features()
    for stage, view in enumerate([data.train, data.val, data.test]):
        visible = np.sort(np.concatenate(data.nodes[: stage + 1]))
        assert np.array_equal(view.graph.edges.incoming.toarray(), whole[np.ix_(visible, visible)])
        assert np.array_equal(view.graph.host_features(), features[visible])
        assert np.array_equal(view.ids, data.nodes[stage])
        assert np.array_equal(view.labels, data.labels[view.ids])


def test_batches_cover_the_training_nodes_once_in_a_new_order_each_epoch():
    data = FromPyG(random_data(), batch_size=10)
    batches, record = [], lambda trainer, model, batch, index: batches.append(batch)
    quick_fit(MLP(), data, 2, callbacks=[LambdaCallback(on_train_batch_start=record)])
    first, second = batches[:3], batches[3:]
    assert [len(batch) for batch in first] == [8, 8, 8]
    assert np.array_equal(np.sort(np.concatenate([batch.ids for batch in first])), data.nodes.train)
    assert all(np.array_equal(batch.labels, data.labels[batch.ids]) for batch in first)
    assert not np.array_equal(first[0].ids, second[0].ids)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": 1}, "no split 1.*run from 0 to 0"),
        ({"split": -1}, "counts from 0"),
        ({"train_fraction": 0.8, "val_fraction": 0.3}, "more than 1"),
        ({"train_fraction": 0.0}, "no labelled training nodes"),
        ({"train_fraction": 0.5, "train_per_class": 2}, "not both"),
        ({"val_fraction": 0.5}, "needs train_fraction"),
        ({"train_per_class": -1}, "negative"),
    ],
)
def test_an_impossible_split_is_refused(options, message):
    with pytest.raises(GdynError, match=message):
        FromPyG(random_data(), **options).train_dataloader()
