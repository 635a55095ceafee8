"""Telling the zeros that an interrupted download leaves in weights from those of a model.

A downloader may make the file at its full size, and then fill it from one or several places.
What it never reached is a run of zeros that starts and ends anywhere, among learnt values, which
are as good as never 0. A model's own zeros follow its shapes: they are whole arrays (fresh biases),
whole filters (pruning), or recur in every filter (pruned inputs, kernels made by hand).
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_SHORTEST_RUN = 4  # values; fewer may be zero by chance
_SHORTEST_HOLE = 128  # a disk's sector
_NEIGHBOURS = 256  # on each side of a run, or one filter if that is more
_FEWEST_DISTINCT = 16  # among them; a kernel made by hand repeats a few numbers


@dataclass(frozen=True)
class Extent:
    """Where one array lies among a file's values."""

    layer: int
    name: str
    start: int
    end: int
    row: int  # the values of one filter; of an array with one axis, all of them


def find_gap(
    values: NDArray[np.float32], extents: Sequence[Extent], is_trained: bool
) -> range | None:
    """The first run of zeros that is not the model's own."""
    return next((run for run in _runs(values) if _is_gap(run, values, extents, is_trained)), None)


def _runs(values: NDArray[np.float32]) -> Iterator[range]:
    bits = values.view(np.uint32)  # so that -0.0, which only arithmetic gives, is not blank
    if bits[::-_SHORTEST_HOLE].all():  # every run that counts holds one of these
        return iter(())
    is_blank = bits == 0
    starts, ends = np.flatnonzero(np.diff(is_blank, prepend=False, append=False)).reshape(-1, 2).T
    is_long = ends - starts >= np.where(ends == len(values), _SHORTEST_RUN, _SHORTEST_HOLE)
    return map(range, starts[is_long].tolist(), ends[is_long].tolist())


def _is_gap(
    run: range, values: NDArray[np.float32], extents: Sequence[Extent], is_trained: bool
) -> bool:
    places = [bisect_right(extents, at, key=lambda e: e.start) - 1 for at in (run[0], run[-1])]
    touched = extents[places[0] : places[1] + 1]
    first, last = touched[0], touched[-1]
    emptied = {one.name for one in touched if run.start <= one.start and one.end <= run.stop}
    if emptied >= {"scales", "rolling_variance", "weights"}:
        return True  # fresh scales are 1, and pruning leaves the variance
    if not _look_learnt(values[max(run.start - max(first.row, _NEIGHBOURS), 0) : run.start]):
        return False
    # The zeros that lie in a part of a filter, at either end of the run.
    leading, trailing = (first.start - run.start) % first.row, (run.stop - last.start) % last.row
    if run.stop == len(values):
        # Only a last layer that has yet to learn may be all zeros.
        is_blind = "weights" in emptied and (is_trained or first.layer != last.layer)
        return leading > 0 or is_blind
    return (
        max(leading, trailing) >= _SHORTEST_RUN
        and any(one.name == "weights" for one in touched)
        and _look_learnt(values[run.stop : run.stop + max(last.row, _NEIGHBOURS)])
    )


def _look_learnt(values: NDArray[np.float32]) -> bool:
    return bool(values.all()) and len(np.unique(values)) >= _FEWEST_DISTINCT
