"""The best one-to-one choice among a few allowed pairs, with no table of all pairs."""

from collections import defaultdict

import lap
import numpy as np

from cldarknet.results.overlap import Array


def assign(rows: Array, columns: Array, gains: Array) -> dict[int, int]:
    """From row to column, for the pairs whose gains, each from 0 to 1, have the largest sum."""
    is_alone = (np.bincount(rows)[rows] == 1) & (np.bincount(columns)[columns] == 1)
    chosen = dict(zip(rows[is_alone].tolist(), columns[is_alone].tolist(), strict=True))
    rows, columns, gains = rows[~is_alone], columns[~is_alone], gains[~is_alone]
    for pairs in _rivals(rows.tolist(), columns.tolist()):
        own_rows, down = np.unique(rows[pairs], return_inverse=True)
        own_columns, across = np.unique(columns[pairs], return_inverse=True)
        costs = np.full((len(own_rows), len(own_columns)), 2.0)
        costs[down, across] = 1 - gains[pairs]
        _, best, _ = lap.lapjv(costs, extend_cost=True, cost_limit=1)
        chosen.update(
            zip(own_rows[best >= 0].tolist(), own_columns[best[best >= 0]].tolist(), strict=True)
        )
    return chosen


def _rivals(rows: list[int], columns: list[int]) -> list[list[int]]:
    """The pairs' numbers, in groups that share no row and no column with another."""
    leaders = {row: row for row in rows}

    def leader(row: int) -> int:
        while leaders[row] != row:
            leaders[row] = leaders[leaders[row]]
            row = leaders[row]
        return row

    first_rows: dict[int, int] = {}
    for row, column in zip(rows, columns, strict=True):
        leaders[leader(row)] = leader(first_rows.setdefault(column, row))
    groups = defaultdict(list)
    for pair, row in enumerate(rows):
        groups[leader(row)].append(pair)
    return list(groups.values())
