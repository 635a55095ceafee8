"""Which pixels belong to each detection. They cost time, so they are made on first use."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

_Source = TypeVar("_Source")


@dataclass(frozen=True, eq=False)
class Patch:
    """The part of the picture outside which a mask has nothing. It may be empty."""

    left: int
    top: int
    pixels: NDArray[np.bool_]  # [height][width], always inside the picture


@dataclass(eq=False)
class _Row:
    """Every pick of a row shares it, so that its patch is made once."""

    source: Any
    patch: Patch | None = None


class Masks:
    """`sources` has an item for each detection, and `make` turns some of them into patches."""

    def __init__(
        self,
        size: tuple[int, int],
        sources: Sequence[_Source],
        make: Callable[[Sequence[_Source]], list[Patch]],
    ) -> None:
        self.size = size  # the picture's width and height
        self._rows = [_Row(source) for source in sources]
        self._make: Callable[[Sequence[Any]], list[Patch]] = make
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: Iterable[int] | slice) -> "Masks":
        """The rows that a slice or a list of indices picks. It makes no patch."""
        picked = Masks(self.size, (), self._make)
        picked._rows = (
            self._rows[rows] if isinstance(rows, slice) else [self._rows[k] for k in rows]
        )
        picked._lock = self._lock
        return picked

    def __reduce__(self) -> tuple[object, ...]:
        """A copy holds the patches alone, since `make` is tied to a device."""
        return Masks, (self.size, self.patches(), list)

    def __repr__(self) -> str:
        return f"<{len(self)} masks of {self.size[0]} x {self.size[1]}>"

    def patches(self) -> list[Patch]:
        with self._lock:
            if missing := [row for row in dict.fromkeys(self._rows) if row.patch is None]:
                made = self._make([row.source for row in missing])
                for row, patch in zip(missing, made, strict=True):
                    row.source, row.patch = None, patch
        return [row.patch for row in self._rows if row.patch]

    def whole(self) -> NDArray[np.bool_]:
        """[detection][height][width]"""
        masks = np.zeros((len(self), self.size[1], self.size[0]), bool)
        for mask, patch in zip(masks, self.patches(), strict=True):
            height, width = patch.pixels.shape
            mask[patch.top : patch.top + height, patch.left : patch.left + width] = patch.pixels
        return masks
