"""A member that cannot run or that overflows is left out, and named."""

import sys

import numpy as np
import pytest
import torch

from lightning_gdyn import GdynError
from lightning_gdyn.estimators import BoostedTrees, KernelBlend, LabelSpreading
from lightning_gdyn.runtime.trees import tree_threads
from tests.estimators.blend.problems import communities, problem_of

PROBLEM = problem_of(*communities(120))


class Overflowing(LabelSpreading):
    """Its held-out outputs are sound. On the whole graph one node's are not."""

    def outputs(self, fitted, rows):
        return super().outputs(fitted, rows).index_fill(0, torch.tensor(0), torch.inf)


class Huge(LabelSpreading):
    def cross_validate(self, training):
        return (trial._replace(outputs=1e30 * trial.outputs) for trial in super().cross_validate(training))


@pytest.mark.parametrize("kind", [Overflowing, Huge])
def test_the_others_are_weighted_as_if_it_had_not_been_there(kind, caplog):
    sound = LabelSpreading("sound", repeats=4, divisors=["none"])
    fitted = KernelBlend(members=[kind("bad", repeats=2, divisors=["none"]), sound]).fit(PROBLEM)
    torch.testing.assert_close(
        fitted.known_scores, KernelBlend(members=[sound]).fit(PROBLEM).known_scores, atol=1e-3, rtol=0
    )
    assert (fitted.failed, [member.name for member in fitted.members]) == (["bad"], ["sound"])
    assert "'bad' gave scores that are not finite" in caplog.text


def test_without_lightgbm_the_trees_are_left_out_with_the_cure(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    monkeypatch.setattr(sys, "platform", "darwin")
    fitted = KernelBlend().fit(PROBLEM)
    assert fitted.failed == ["trees"]
    assert fitted.score(PROBLEM.test) > 0.8
    assert "brew install libomp" in caplog.text
    with pytest.raises(GdynError, match="brew install libomp"):
        BoostedTrees().fit(PROBLEM)


def test_on_macos_trees_take_one_thread(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    assert tree_threads() == (1 if sys.platform == "darwin" else 8)
    monkeypatch.setattr(sys, "platform", "darwin")
    assert tree_threads() == 1


def test_trees_that_are_asked_for_are_grown_for_many_classes():
    labels = np.arange(800) % 40
    features = np.c_[labels % 8, labels // 8] + 0.1 * np.random.default_rng(0).normal(size=(800, 2))
    problem = problem_of([], labels, features)
    assert KernelBlend(["Trees"], budget=0.3).fit(problem).score(problem.test) > 0.7
