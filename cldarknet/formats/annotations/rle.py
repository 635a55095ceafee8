"""COCO's run-length masks."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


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

    def mask(self) -> NDArray[np.bool_]:
        """[height][width]."""
        is_inside = np.arange(len(self.counts)) % 2 == 1
        return np.repeat(is_inside, self.counts).reshape(self.size).T
