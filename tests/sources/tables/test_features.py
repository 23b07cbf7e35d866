"""What the other columns become."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import issparse
from sklearn.feature_extraction.text import TfidfVectorizer

from lightning_gdyn.data import Tables
from lightning_gdyn.errors import GdynError
from tests.sources.tables.files import dense

COUNT = 60
RNG = np.random.default_rng(0)
PATH = [(node, node + 1) for node in range(COUNT - 1)]
LABELLED = np.arange(COUNT) % 3 > 0
LABELS = np.where(LABELLED, np.array(["a", "b"])[np.arange(COUNT) % 2], None)
NUMBERS = RNG.normal(size=COUNT).round(3)
WORDS = [RNG.integers(40, size=RNG.integers(2, 9)) for _ in range(COUNT)]
TITLES = [" ".join(f"w{word}" for word in words) for words in WORDS]
MOMENTS = [datetime(2020, 1, 1) + timedelta(minutes=int(minutes)) for minutes in RNG.integers(10**6, size=COUNT)]


def table(columns, **options):
    return Tables(PATH, pd.DataFrame({"id": range(COUNT), "label": LABELS} | columns), **options)


def kinds(columns, **options):
    return [(block.name, block.kind) for block in table(columns, **options).source.feature_blocks]


def standard(values):
    return ((values - np.mean(values)) / np.std(values))[:, None]


def test_text_is_sparse_tf_idf_and_numbers_beside_it_stay_centred():
    data = table({"title": TITLES, "size": NUMBERS})
    size, title = data.source.feature_blocks
    assert issparse(data.source.graph.host_features())
    assert (size.kind, title.kind) == ("number", "text")
    expected = TfidfVectorizer(sublinear_tf=True, min_df=2).fit_transform(TITLES).toarray()
    np.testing.assert_allclose(dense(data)[:, title.columns], expected, atol=1e-6)
    np.testing.assert_allclose(dense(data)[:, size.columns], standard(NUMBERS), atol=1e-6)


@pytest.mark.parametrize(
    "write",
    [
        lambda words: ", ".join(f"W{word}!" for word in words),
        lambda words: "|".join(f"tag_{word}" for word in words),
        lambda words: " ".join(map(str, words)),
        lambda words: str([f"w{word}" for word in words]),
        lambda words: [f"w{word}" for word in words],
        lambda words: words.tolist(),
        lambda words: " ".join(f"сло{chr(0x430 + word % 20)}{word // 20}" for word in words),
        lambda words: " ".join(f"हिं{chr(0x915 + word % 20)}ी{word // 20}" for word in words),
    ],
)
def test_words_are_the_same_however_they_are_written(write):
    clean, other = (dense(table({"x": cells})) for cells in (TITLES, [write(words) for words in WORDS]))
    np.testing.assert_allclose(other @ other.T, clean @ clean.T, atol=1e-5)


def test_a_script_without_spaces_has_words_too():
    titles = [["机器学习", "足球比赛"][node % 2] + chr(0x4E00 + node) for node in range(COUNT)]
    features = dense(table({"x": titles}))
    np.testing.assert_allclose(features[0] @ features[[2, 1]].T, [1, 0], atol=1e-6)


def test_the_vocabulary_is_bounded(monkeypatch):
    monkeypatch.setattr("lightning_gdyn.sources.tables.encode.features.MAX_WORDS", 10)
    assert 0 < dense(table({"x": TITLES})).shape[1] <= 10


def test_text_and_categories_are_told_apart_and_can_be_named():
    cities, tags = RNG.choice(["New York", "San Jose", "Lyon"], COUNT), ["a;b", "a", "b;c", "c", "a;c"] * 12
    assert kinds({"city": cities, "tags": tags}) == [("city", "category"), ("tags", "text")]
    assert kinds({"city": cities, "tags": tags}, text="city", categorical="tags") == [
        ("city", "text"),
        ("tags", "category"),
    ]


def test_categories_that_differ_in_case_or_spaces_are_one():
    clean = dense(table({"x": ["New York", "New York", "Lyon", "Lyon"] * 15}))
    np.testing.assert_array_equal(dense(table({"x": ["New York", " new  york", "LYON", "Lyon "] * 15})), clean)


@pytest.mark.parametrize(
    "write",
    [
        *(
            lambda moment, form=form: moment.strftime(form)
            for form in (
                "%Y-%m-%dT%H:%M:%SZ",
                "%Y/%m/%d %H:%M",
                "%d/%m/%Y %H:%M",
                "%m/%d/%y %I:%M %p",
                "%d.%m.%Y %H:%M:%S",
                "%b %d, %Y %H:%M",
                "%d-%b-%y %H:%M",
                "%a, %d %B %Y %H:%M:%S GMT",
                "%a %b %d %H:%M:%S +0000 %Y",
                "%Y-%m-%d %H:%M:%S UTC",
                "%Y年%m月%d日 %H:%M",
            )
        ),
        lambda moment: f"{moment + timedelta(hours=moment.day % 3):%Y-%m-%dT%H:%M}+0{moment.day % 3}:00",
        lambda moment: moment.strftime(["%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M", "%d %b %Y %H:%M"][moment.minute % 3]),
        lambda moment: moment,
    ],
)
def test_dates_as_people_write_them(write):
    seconds = np.array([(moment - datetime(1970, 1, 1)).total_seconds() for moment in MOMENTS])
    cells = [write(moment) for moment in MOMENTS]
    np.testing.assert_allclose(dense(table({"x": cells})), standard(seconds), atol=1e-6)
    timed = table({"x": cells}, time="x").source
    assert (timed.times.tolist(), timed.features) == (seconds.tolist(), None)


def test_dates_that_may_start_with_the_day_or_the_month_are_not_guessed():
    cells = {"x": ["01/02/2024", "03/01/2024", None, "01/01/2024"] * 15}
    for options in ({}, {"time": "x"}):
        with pytest.raises(GdynError, match=r"01/02/2024 in x may start with the day or the month. Give --day_first"):
            _ = table(cells, **options).source
    for day_first, days in ((True, [31, 2]), (False, [1, 60])):
        times = table(cells, time="x", day_first=day_first).source.times
        np.testing.assert_array_equal((times[:3] - times[3]) / 86400, [*days, np.nan])


@pytest.mark.parametrize(
    "write",
    [
        lambda x: 1e-9 * x,
        lambda x: 1000 * x + 1e6,
        lambda x: f"${1e4 * x:,.0f}".replace("$-", "-$"),
        lambda x: f"₹{1e4 * x:,.2f}" if x >= 0 else f"(₹{-1e4 * x:,.2f})",
        lambda x: f"{100 * x:.1f} EUR".replace(".", ","),
        lambda x: f"{100 * x:.1f}%",
        lambda x: f"{100 * abs(x):.1f}{'-' * bool(x < 0)}",
    ],
)
def test_a_numbers_unit_and_offset_do_not_matter(write):
    columns = {
        "spread": NUMBERS,
        "flag": 1.0 * (NUMBERS > 0),
        "rare": NUMBERS * (NUMBERS > 1.3),
        "skewed": NUMBERS.round(1) ** 3,
    }
    other = {name: [write(x) for x in values] for name, values in columns.items()}
    np.testing.assert_allclose(dense(table(other)), dense(table(columns)), atol=1e-5)


@pytest.mark.parametrize("outlier", [1e12, 1.7e308])
def test_an_outlier_does_not_flatten_its_column(outlier):
    features = dense(table({"x": [outlier, *NUMBERS[1:]]}))[:, 0]
    assert features[1:].std() > 0.5
    assert features[0] > features[1:].max()
    np.testing.assert_allclose(standard(features[1:]), standard(NUMBERS[1:]), atol=1e-5)


@pytest.mark.parametrize("form", ["{}, {}", "[{}, {}]", "[ {}\n {} ]", "({};{})", "{} {}"])
def test_a_written_vector_is_a_vector(form):
    data = table({"x": [form.format(a, b) for a, b in zip(NUMBERS, NUMBERS[::-1], strict=True)]})
    assert data.source.feature_blocks[0].kind == "vector"
    np.testing.assert_allclose(dense(data), np.hstack([standard(NUMBERS), standard(NUMBERS[::-1])]), atol=1e-6)


def test_vectors_with_a_gap_or_of_unequal_length():
    cells = [f"{a}, {a}, {-a}" for a in NUMBERS]
    assert dense(table({"x": ["n/a", *cells[1:]]}))[0].tolist() == [0, 0, 0, 1]
    assert "unequal length" in table({"x": ["0.5, 0.5", *cells[1:]]}).source.summary[-1]


def test_numbers_that_repeat_like_codes_are_categories_too():
    codes = RNG.choice([10115, 10117, 20095, 50667, 80331], COUNT)
    assert kinds({"x": codes}) == kinds({"x": codes / 7 - 3}) == [("x", "number"), ("x", "category")]
    assert kinds({"zip": RNG.integers(10001, 10006, COUNT)}) == [("zip", "number"), ("zip", "category")]
    assert kinds({"x": RNG.poisson(3, COUNT)}) == [("x", "number")]


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("x", np.where(LABELLED, NUMBERS, np.nan), "blank on every node to be predicted"),
        ("x", np.where(LABELLED, TITLES, None), "blank on every node to be predicted"),
        ("x", np.where(LABELLED, np.arange(COUNT) % 2, 0), "constant on every node to be predicted"),
        ("x", np.where(LABELLED, LABELS, "open"), "constant on every node to be predicted"),
        ("val_mask", NUMBERS > 0, "a mask"),
        ("x", RNG.choice(["train", "test"], COUNT), "a split"),
        ("x", RNG.permutation(COUNT), "numbers like ids"),
        ("account_no", RNG.choice(10**8, COUNT), "numbers like ids"),
    ],
)
def test_leaks_and_bookkeeping_are_left_out_with_the_reason(name, cells, reason):
    source = table({name: cells}).source
    assert source.features is None
    assert f"skipped {name} ({reason}" in source.summary[-1]
    assert kinds({name: cells}, keep=name)[0][0] == name


def test_honest_columns_are_no_leaks():
    columns = {"flag": np.where(NUMBERS > 0, "on", None), "rare": np.arange(COUNT) == 1, "size": NUMBERS}
    assert len(kinds(columns)) == 3
    assert len(kinds(columns | {"label": ["a", "b"] * 29 + ["a", None]})) == 3
    strays = Tables(
        [*PATH, (0, 98), (0, 99), (0, 100)], pd.DataFrame({"id": range(COUNT), "x": NUMBERS, "label": ["a", "b"] * 30})
    )
    assert dense(strays).shape[1] == 1


def test_order_class_names_and_test_labels_do_not_change_the_features():
    test = np.arange(COUNT) >= 45
    nodes = pd.DataFrame({"id": range(COUNT), "title": TITLES, "size": NUMBERS, "seen": MOMENTS, "label": LABELS})
    nodes = nodes.assign(city=RNG.choice(["x", "y", None], COUNT), split=np.where(test, "test", "train"))
    nodes["late"] = np.where(test & ~LABELLED, np.nan, NUMBERS)
    clean = dense(Tables(PATH, nodes))
    for other in (
        nodes.sample(frac=1, random_state=0),
        nodes[nodes.columns[::-1]],
        nodes.replace({"label": {"a": "z"}}),
        nodes.assign(label=np.where(test, None, LABELS)),
        nodes.assign(label=np.where(test, "a", LABELS)),
    ):
        np.testing.assert_array_equal(dense(Tables(PATH, other)), clean)
