"""The values that operations read and write."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

# On the device a pixel's channels are padded with zeros to a multiple of this, for vector loads.
ALIGNMENT = 4


def round_up(count: int, multiple: int) -> int:
    return count + -count % multiple


def divide_up(count: int, part: int) -> int:
    return -(-count // part)


@dataclass(frozen=True)
class Shape:
    """The shape of one picture's tensor. The batch size is not part of a graph."""

    channels: int
    height: int
    width: int

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def size(self) -> int:
        return self.channels * self.pixels

    @property
    def padded_channels(self) -> int:
        return round_up(self.channels, ALIGNMENT)

    def __str__(self) -> str:
        return f"{self.width}x{self.height}x{self.channels}"


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value that is computed for each picture. Two tensors are equal only if they are one."""

    shape: Shape


@dataclass(frozen=True, eq=False)
class Parameter:
    """A value that is the same for every picture, in Darknet's own order."""

    values: Floats
