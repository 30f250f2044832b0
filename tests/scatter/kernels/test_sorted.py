"""The CPU's sum without a sort, on indices that are sorted and on those that only look so."""

import itertools

import numpy as np
import pytest

from scatter.kernels.calls import reduce_by_every_plan


def _nearly_sorted_indices():
    rng = np.random.default_rng(13)
    ascending = np.sort(rng.integers(3, 297, 1500))
    yield from (ascending, ascending // 100 * 100, np.full(1500, 7), ascending[::-1].copy())
    yield np.concatenate([np.full(600, -1), ascending[:500], np.full(400, -2)])
    for position, key in itertools.product([0, 1, 256, 499, 500, 1000, 1499], [-1, 0, 299, 300]):
        yield np.where(np.arange(1500) == position, key, ascending)


@pytest.mark.parametrize("width", [1, 15, pytest.param(32, marks=pytest.mark.slow)])
def test_a_cpu_sum_that_hopes_for_a_sorted_index(width):
    src = np.random.default_rng(14).standard_normal((1500, width), np.float32)
    for index, dtype in zip(_nearly_sorted_indices(), itertools.cycle([np.int32, np.int64])):
        choices = reduce_by_every_plan(False, src, index.astype(dtype), 0, 300, "sum")
        assert "scatter.cpu.sorted_index" in {choice.taken for choice in choices}
