"""Seeded small tables of every shape get finite answers, or a clear refusal."""

import numpy as np
import pandas as pd
import pytest

from lightning_gdyn import GdynError, label

TABLES, AT_A_TIME = 100, 10
COLUMNS = {
    "number": lambda rng, truth: truth + rng.normal(size=len(truth)),
    "skewed": lambda rng, truth: np.exp(8 * rng.normal(size=len(truth))),
    "timestamp": lambda rng, truth: 1.7e9 + rng.integers(3, size=len(truth)),
    "constant": lambda rng, truth: np.ones(len(truth)),
    "gaps": lambda rng, truth: np.where(rng.random(len(truth)) < 0.7, np.nan, truth),
    "two": lambda rng, truth: rng.choice(["x", "y"], len(truth)),
    "rare": lambda rng, truth: np.where(np.arange(len(truth)) == 1, "x", "y"),
    "words": lambda rng, truth: [" ".join(rng.choice(list("abcdefgh"), rng.integers(6)) + "z") for _ in truth],
    "vector": lambda rng, truth: list(rng.normal(size=(len(truth), 5))),
}
LABELS = {
    "classes": lambda rng, truth: np.char.add("c", truth.astype(str)),
    "two classes": lambda rng, truth: np.where(truth == 0, "yes", "no"),
    "only positives": lambda rng, truth: np.where(truth == 0, "yes", None),
    "several": lambda rng, truth: ["|".join(f"t{each}" for each in {own, rng.integers(4)}) for own in truth],
    "quantity": lambda rng, truth: truth + rng.normal(size=len(truth)),
    "skewed": lambda rng, truth: np.exp(truth + 4 * rng.normal(size=len(truth))) * (rng.random(len(truth)) < 0.8),
}


def random_tables(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.choice([3, 8, 25, 45, 90]))
    truth = rng.geometric(rng.uniform(0.2, 0.8), count).clip(max=6) - 1
    ends = rng.integers(count, size=(2, int(count * rng.choice([0, 0.3, 2, 8]))))
    ends[0] *= rng.random(ends.shape[1]) > rng.choice([0, 0, 0.5, 1])  # A hub.
    edges = pd.DataFrame({"source": ends[0], "target": ends[1]})
    options = {"directed": bool(rng.integers(2))}
    if rng.random() < 0.3:
        edges["weight"] = 10 ** rng.uniform(-6, 6, len(edges))
    if rng.random() < 0.2 and len(edges):
        edges["kind"], options["edge_type"] = rng.choice(["p", "q", "r"], len(edges), p=[0.7, 0.28, 0.02]), "kind"
    nodes = pd.DataFrame(
        {"id": range(count)} | {name: make(rng, truth) for name, make in COLUMNS.items() if rng.random() < 0.2}
    )
    labels = pd.Series(LABELS[rng.choice(list(LABELS))](rng, truth))
    return edges, nodes.assign(label=labels.where(rng.random(count) < rng.choice([0.1, 0.5, 0.9]))), options


@pytest.mark.parametrize("first", range(0, TABLES, AT_A_TIME))
def test_no_table_gives_nan_or_a_raw_error(first, caplog):
    answered = 0
    for seed in range(first, first + AT_A_TIME):
        edges, nodes, options = random_tables(seed)
        try:
            table = label(edges, nodes, save=False, **options)
        except GdynError:
            continue
        answered += 1
        numbers = table.select_dtypes("number").drop(columns=["confidence"] * ("rank" in table))
        assert not numbers.isna().any().any(), seed
        assert np.isfinite(numbers.drop(columns=["low", "high"], errors="ignore")).all().all(), seed
        assert not np.isnan(
            [each for each in (table.attrs["expected"] or {}).values() if isinstance(each, float)]
        ).any(), seed
        assert "not finite" not in caplog.text, seed
    assert answered >= AT_A_TIME / 2


@pytest.mark.parametrize("seed", range(3))
def test_many_labels_and_one_column_of_two_categories(seed, caplog):
    rng = np.random.default_rng(seed)
    kind = rng.random(1600) < 0.4
    truth = np.where(kind ^ (rng.random(1600) < 0.02), "a", "b")
    nodes = pd.DataFrame({"id": range(1600), "kind": np.where(kind, "x", "y"), "label": [*truth[:1500], *[None] * 100]})
    table = label(None, nodes, methods="RP", save=False)
    assert "residuals, category" in table.attrs["validation"]
    assert (table["prediction"] == truth)[1500:].mean() > 0.9
    assert "not finite" not in caplog.text
