"""What holds for every member. A new one joins by a line in `members`, and one test fails until it has."""

import copy
import inspect
import io
from functools import cache

import lightgbm
import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from lightning_gdyn import estimators
from lightning_gdyn.estimators import (
    ClassNames,
    CrossFitted,
    FittedMember,
    Folds,
    KernelBlend,
    LabelPropagation,
    Line,
    Member,
    Predictor,
    ResidualPropagation,
    StoppedRP,
    TrainingSet,
)
from lightning_gdyn.estimators.blend.recipes import linear
from lightning_gdyn.estimators.members.boosting import HISTOGRAM_COST
from lightning_gdyn.estimators.members.member import hop_cost
from lightning_gdyn.estimators.stack.weights import Stack
from lightning_gdyn.features import Bag, TextModel, TextVectors
from lightning_gdyn.graph import Adjacency, SparseMatrix
from lightning_gdyn.kernels import DegreeScaled, Gaussian, Metapath
from tests.estimators.blend.problems import Tables

KNOWN = 220
tables = cache(lambda classes=2: Tables(classes=classes))


class NeighborVote(Member):
    """A plugin that leaves cross-validation to the base class."""

    replays = True

    def cost(self, training):
        return 5 * hop_cost(training, training.width)

    def learn(self, training):
        return {}

    def outputs(self, fitted, rows):
        return rows.nodes.hop(fitted.key, Adjacency().mean, rows.nodes.labels[:, :-1])[rows.index]


class EveryOtherWord(TextModel):
    """It gives each class the words that `Tables` makes common in it."""

    def encode(self, texts):
        return np.float32([np.arange(30) % len(texts) == int(text) for text in texts])


def members(training):
    """The default blend's, and those that it takes only on larger graphs or when they are given."""
    others = [
        StoppedRP(Metapath([Adjacency()] * 4), "4 hops", divisors=["none", "length"]),
        StoppedRP(DegreeScaled(Metapath([Adjacency()] * 2)), "means"),
        StoppedRP(linear(Bag("text")), "words"),
        CrossFitted(ResidualPropagation(Gaussian(hops=1), steps=5, keep="last"), "an RP"),
        CrossFitted(LabelPropagation(steps=3, keep="last"), "an LP"),
        Line(),
        ClassNames(dict.fromkeys(training.task.columns, ""), EveryOtherWord("none"), TextVectors([7], 30)),
        NeighborVote(),
    ]
    planned = {member.name: member for member in [*KernelBlend().plan(training).members, *others]}
    return planned | {"on landmarks": planned["all kernels"].with_settings(landmarks=40, name="on landmarks")}


def training_set(classes=2):
    problem = tables(classes).problem(KNOWN)
    return TrainingSet(problem.train, problem.task)


ALIKE = ("targets", "type b", "shared links")  # These differ from another member only in their path.
NAMES = [name for name in members(training_set()) if not any(part in name for part in ALIKE)]


def relabelled(training, places):
    """The same folds, scales and statistics, with the next class at some places."""
    other, task = copy.copy(training), training.task
    other.labels = training.labels.clone()
    other.labels[places] = (other.labels[places] + 1) % task.width
    other.encoded = training.coding.encode(task.encode(other.labels, torch.float32))
    other.targets = (other.encoded - training.mean) / training.scale
    other._label(training.view.rows)
    return other


@pytest.fixture
def second_step(monkeypatch):
    """A step is chosen on other groups, which learnt from the label. `test_folds` shows that its own has no say."""
    monkeypatch.setattr(Folds, "best_step", lambda self, history, gains: (1, history[1]))


def test_every_member_of_the_package_is_under_this_contract():
    classes = {each for each in vars(estimators).values() if inspect.isclass(each) and issubclass(each, Member)}
    assert classes - {Member} == {type(member) for member in members(training_set()).values()} - {NeighborVote}


@pytest.mark.usefixtures("second_step")
@pytest.mark.parametrize("name", NAMES)
def test_a_held_out_label_changes_none_of_its_own_outputs(name):
    training = training_set()
    member, place = members(training)[name], int(training.nodes.degrees(Adjacency())[training.view.index].argmax())
    first, second = (list(member.cross_validate(each)) for each in (training, relabelled(training, [place])))
    for one, other in zip(first, second, strict=False):
        change = abs(one.outputs - other.outputs)
        assert change[place].max() <= 1e-3 * change.max()
    assert not torch.equal(first[0].outputs, second[0].outputs)


@pytest.mark.usefixtures("second_step")
@pytest.mark.parametrize("name", NAMES)
def test_labels_that_are_held_out_together_change_none_of_their_outputs(name):
    training = training_set(3)
    training.folds = training.folds.holding_out(np.arange(len(training)) < 50)
    member = members(training)[name]
    first, second = (list(member.cross_validate(each)) for each in (training, relabelled(training, slice(50))))
    for one, other in zip(first, second, strict=False):
        assert one.outputs.std() > 0
        assert torch.equal(one.outputs, other.outputs)


@pytest.mark.usefixtures("second_step")
@pytest.mark.parametrize("name", NAMES)
def test_the_labels_of_a_group_change_none_of_each_others_outputs(name):
    training = training_set()
    links = training.nodes.graph.edges.undirected[training.view.rows][:, training.view.rows]
    groups = np.arange(len(training))
    groups[mates := np.r_[0, links[[0]].indices]] = 0
    training.folds = Folds.stratified(training.strata, training.placement, groups)
    member = members(training)[name]
    first, second = (list(member.cross_validate(relabelled(training, places))) for places in ([], mates))
    for one, other in zip(first, second, strict=False):
        change = abs(one.outputs - other.outputs)
        assert change[mates].max() <= 1e-3 * change.max()


@pytest.mark.usefixtures("second_step")
def test_in_the_default_blend_a_quarters_labels_change_none_of_its_held_out_scores(monkeypatch):
    problem, training = tables(3).problem(KNOWN), training_set(3)
    training.folds = training.folds.holding_out(np.arange(len(training)) < 80)
    group, blend = training.folds.quarters()[0], KernelBlend(budget=0.5)
    plan = blend.plan(training)
    plan.members = [each.with_settings(most_hops=8) if each.name == "labels" else each for each in plan.members]
    monkeypatch.setattr(KernelBlend, "plan", lambda self, training: plan)
    assert {member.family for member in plan.members} == {"RP", "LP", "Trees"}
    one, other = (blend._weighed(problem, each).held_out for each in (training, relabelled(training, group)))
    own = np.isin(one.nodes, training.view.rows[group])
    assert torch.equal(one.scores[own], other.scores[own])
    assert not torch.allclose(one.scores[~own], other.scores[~own], atol=0.01)


@cache
def fitted_together():
    """A predictor of every variant of every member, and their outputs for the known nodes."""
    training, fitted = training_set(), []
    for member in members(training).values():
        for trial in member.cross_validate(training):
            learned = trial.member.learn(training)
            fitted.append(FittedMember(trial.member, learned, member.name, (len(fitted),), lambda: training))
    known, count = [each.outputs(training.nodes.view()) for each in fitted], len(fitted)
    stack = Stack(torch.ones(count), torch.zeros(1), torch.zeros(count, 1), torch.ones(count))
    return Predictor.of(fitted, stack, training, tables().problem(KNOWN)), known


@pytest.mark.parametrize("name", NAMES)
def test_a_new_copy_of_a_node_scores_as_the_node_does(name):
    (predictor, known), nodes = fitted_together(), list(range(200, 210))
    copies = [predictor.new_nodes(predictor.growth(*tables().copy_of(node, KNOWN))).view() for node in nodes]
    for member, outputs in zip(predictor.members, known, strict=True):
        if member.name == name:
            error = torch.cat([member.outputs(each) for each in copies]) - outputs[nodes]
            assert error.square().mean().sqrt() < 0.25 * outputs[120:].std(), member.member.name


def test_the_state_alone_gives_every_members_outputs_for_new_nodes():
    (predictor, known), file = fitted_together(), io.BytesIO()
    torch.save(predictor.state(), file)
    restored = Predictor.from_state(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    before, after = (each.new_nodes(each.growth(*tables().later(KNOWN))).view() for each in (predictor, restored))
    for one, other, outputs in zip(predictor.members, restored.members, known, strict=True):
        assert torch.equal(one.outputs(before), other.outputs(after)), one.name
        assert torch.equal(other.outputs(restored.training.nodes.view()), outputs), one.name


@pytest.mark.parametrize("name", [name for name in NAMES if not name.startswith("an ")])
def test_its_cost_is_about_the_work_that_it_does(name, monkeypatch):
    """A member may stop far short of its most steps. An estimator that is given is fitted whatever it costs."""
    training, work = training_set(), []
    member, multiply, update = members(training)[name], SparseMatrix.multiply, lightgbm.Booster.update

    def run():
        for trial in member.cross_validate(training):
            fitted = FittedMember(
                trial.member, trial.learned or trial.member.learn(training), name, (0,), lambda: training
            )
        fitted.outputs(training.nodes.view())

    def counted_product(matrix, x, *args, **kwargs):
        work.append(matrix.cost(x.shape[1]))
        return multiply(matrix, x, *args, **kwargs)

    def counted_round(booster):
        work.append(len(training) * booster.num_feature() * HISTOGRAM_COST)
        return update(booster)

    run()  # The descriptors are shared, and are paid for apart.
    monkeypatch.setattr(SparseMatrix, "multiply", counted_product)
    monkeypatch.setattr(lightgbm.Booster, "update", counted_round)
    with FlopCounterMode(display=False) as counter:
        run()
    assert 1 / 5 < member.cost(training) / (sum(work) + counter.get_total_flops() / 2) < (200 if member.step else 12)


def test_a_member_by_itself_is_an_estimator():
    problem = tables().problem(KNOWN)
    fitted = NeighborVote().fit(problem)
    assert fitted.score(problem.test) > 0.8
    assert torch.equal(
        NeighborVote().restore(problem, fitted.state()).scores(problem.test), fitted.scores(problem.test)
    )
