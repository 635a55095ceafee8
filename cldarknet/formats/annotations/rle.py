"""COCO's run-length masks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cldarknet.base.limits import MOST_PIXELS

_FIRST_LETTER, _MORE, _SIGN = ord("0"), 0x20, 0x10


@dataclass(frozen=True, slots=True, eq=False)
class Rle:
    """Runs go down the columns. They are in turn outside and inside, and start outside."""

    counts: NDArray[np.uint32]
    size: tuple[int, int]  # width and height

    @classmethod
    def of(cls, mask: NDArray[np.bool_]) -> "Rle":
        changes = np.flatnonzero(np.diff(mask.ravel("F"), prepend=False))
        counts = np.diff(changes, prepend=0, append=mask.size).astype(np.uint32)
        return cls(counts, (mask.shape[1], mask.shape[0]))

    @classmethod
    def parse(cls, counts: Any, size: Any) -> "Rle":
        """From a file's two values. A ValueError says what is wrong with them."""
        try:
            height, width = map(int, size)
            runs = _decompressed(counts) if isinstance(counts, str) else np.array(counts, np.int64)
        except (TypeError, ValueError, OverflowError, IndexError):
            raise ValueError("needs `size` and `counts`.") from None
        pixels = width * height if min(width, height) > 0 else 0
        is_in_range = runs.ndim == 1 and ((runs >= 0) & (runs <= MOST_PIXELS)).all()
        if not (is_in_range and 0 < runs.sum() == pixels <= MOST_PIXELS):
            raise ValueError("has `counts` that do not add up to its `size`.")
        return cls(runs.astype(np.uint32), (width, height))

    def mask(self) -> NDArray[np.bool_]:
        """[height][width]."""
        is_inside = np.arange(len(self.counts)) % 2 == 1
        return np.repeat(is_inside, self.counts).reshape(self.size).T

    def box(self) -> tuple[float, float, float, float]:
        """Left, top, width and height."""
        mask = self.mask()
        xs, ys = (np.flatnonzero(mask.any(axis=axis)).tolist() for axis in (0, 1))
        return (xs[0], ys[0], xs[-1] + 1 - xs[0], ys[-1] + 1 - ys[0]) if xs else (0, 0, 0, 0)


def _decompressed(text: str) -> NDArray[np.int64]:
    """A letter holds five bits, low ones first. From the fourth, a run adds to the last but one."""
    letters = np.frombuffer(text.encode("ascii"), np.uint8).astype(np.int64) - _FIRST_LETTER
    ends = np.flatnonzero(letters & _MORE == 0)
    lengths = np.diff(ends, prepend=-1)
    starts = ends + 1 - lengths
    shifts = 5 * (np.arange(len(letters)) - starts.repeat(lengths))
    runs = np.add.reduceat((letters & 0x1F) << shifts, starts)
    runs -= np.where(letters[ends] & _SIGN, 1 << 5 * lengths, 0)
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return np.asarray(runs)
