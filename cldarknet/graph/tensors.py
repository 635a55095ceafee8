"""The values that operations read and write."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

# On the device a pixel's channels are padded with zeros to a multiple of this, for vector loads.
ALIGNMENT = 4


def round_up(count: int, multiple: int) -> int:
    return count + -count % multiple


def divide_up(count: int, part: int) -> int:
    return -(-count // part)


class DType(Enum):
    """How values are stored on the device. Each one's text is the `precision` that users give."""

    FP32 = "fp32"
    FP16 = "fp16"

    @property
    def size(self) -> int:
        """In bytes."""
        return 2 if self is DType.FP16 else 4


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

    @property
    def padded_size(self) -> int:
        return self.padded_channels * self.pixels

    def __str__(self) -> str:
        return f"{self.width}x{self.height}x{self.channels}"


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value that is computed for each picture. Two tensors are equal only if they are one."""

    shape: Shape
    dtype: DType | None = None  # None: the precision that the graph is scheduled in


@dataclass(frozen=True, eq=False)
class Parameter:
    """A value that is the same for every picture, in Darknet's own order.

    One that is being trained is live: it holds int32 places, counted from 1, among all the
    parameters on the device. Packing it then says where each packed value comes from.
    """

    stored: NDArray[Any]
    is_live: bool = False
    # One for each filter. They are applied on use, so that a network's weights are held only once.
    scales: Floats | None = None

    @property
    def values(self) -> NDArray[Any]:
        if self.scales is None:
            return self.stored
        scaled: NDArray[Any] = self.stored * self.scales[:, None, None, None]
        return scaled

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

    @property
    def size(self) -> int:
        return self.stored.size

    def filters(self, part: slice) -> "Parameter":
        scales = None if self.scales is None else self.scales[part]
        return Parameter(self.stored[part], self.is_live, scales)

    @property
    def start(self) -> int:
        """The first place of a live one, counted from 0."""
        return int(self.values.min()) - 1
