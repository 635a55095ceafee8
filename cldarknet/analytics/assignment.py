"""The best one-to-one choice among a few allowed pairs, with no table of all pairs."""

import lap
import numpy as np

from cldarknet.results.overlap import Array


def assign(rows: Array, columns: Array, gains: Array) -> dict[int, int]:
    """From row to column, for the pairs whose gains, each from 0 to 1, have the largest sum."""
    is_alone = (np.bincount(rows)[rows] == 1) & (np.bincount(columns)[columns] == 1)
    chosen = dict(zip(rows[is_alone].tolist(), columns[is_alone].tolist(), strict=True))
    if is_alone.all():
        return chosen
    own_rows, down = np.unique(rows[~is_alone], return_inverse=True)
    own_columns, across = np.unique(columns[~is_alone], return_inverse=True)
    height, width = len(own_rows), len(own_columns)
    # The solver matches everything. So each row and column may take a dummy of its own, at no
    # gain, and the two dummies that a pair leaves over may take each other.
    each_row, each_column, size = np.arange(height), np.arange(width), height + width
    down, across = (
        np.concatenate((down, each_row, height + each_column, height + across)),
        np.concatenate((across, width + each_row, each_column, width + down)),
    )
    costs = np.full(len(down), 2.0)  # it takes none below 0, where rounding could put 1 - gain
    costs[: np.count_nonzero(~is_alone)] -= gains[~is_alone]
    order = np.lexsort((across, down))
    row_starts = np.searchsorted(down[order], np.arange(size + 1))
    best = lap.lapmod(size, costs[order], row_starts, across[order], return_cost=False)[0][:height]
    matched = own_rows[best < width].tolist(), own_columns[best[best < width]].tolist()
    return chosen | dict(zip(*matched, strict=True))
