import pytest
import torch

from lightning_gdyn.runtime import tall


@pytest.mark.parametrize("convolutions", [False, True])
@pytest.mark.parametrize(
    ("rows", "a", "b"), [(50, 8, 3), (2000, 64, 2), (2000, 3, 64), (5001, 33, 40), (9001, 16, 130)]
)
def test_each_routine_gives_the_float64_product(monkeypatch, convolutions, rows, a, b):
    monkeypatch.setattr(tall, "_has_fast_convolutions", lambda: convolutions)
    x, y, weight = torch.randn(rows, a), torch.randn(b, rows).T, torch.randn(a, b)
    assert tall.product(x, weight).is_contiguous()
    for found, left, right in [(tall.product(x, weight), x, weight), (tall.transposed_product(x, y), x.T, y)]:
        expected = left.double() @ right.double()
        assert (found - expected).abs().max() < 1e-5 * expected.abs().max()
