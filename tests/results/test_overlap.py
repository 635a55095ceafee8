"""Overlaps found among neighbours, against a table of every pair."""

import lap
import numpy as np
import pytest

from cldarknet.analytics.assignment import assign
from cldarknet.results.overlap import close_pairs, iou


@pytest.mark.parametrize("least", [0.05, 0.2, 0.7])
def test_neighbours_alone_give_the_full_table_s_matches(least):
    generator = np.random.default_rng(0)
    a, b = (generator.uniform((0, 0, 2, 2), (200, 200, 40, 40), (count, 4)) for count in (300, 250))
    table, (rows, columns, overlaps) = iou(a, b), close_pairs(a, b, least)
    assert sorted(zip(rows, columns, strict=True)) == list(
        zip(*np.nonzero(table > least), strict=True)
    )
    _, best, _ = lap.lapjv(1 - table, extend_cost=True, cost_limit=1 - least)
    expected = {row: column for row, column in enumerate(best) if column >= 0}
    assert expected
    assert assign(rows, columns, overlaps - least) == expected
