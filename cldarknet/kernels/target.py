"""What launches are made for: a queue, a profile, and the place of every tensor."""

import struct
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cldarknet.graph.tensors import ALIGNMENT, Floats, Parameter, Shape, Tensor
from cldarknet.kernels.profiles import Profile
from cldarknet.runtime.queue import Argument, Buffer, Queue


@dataclass(frozen=True)
class View:
    """A batch of one tensor on the device. cl/tensor.cl draws the layout."""

    buffer: Buffer
    offset: int
    pixel_stride: int
    batch: int
    shape: Shape

    @property
    def pixels(self) -> int:
        return self.batch * self.shape.pixels

    @property
    def values(self) -> int:
        """How many a kernel writes, padding included."""
        return self.pixels * self.shape.padded_channels

    @property
    def arguments(self) -> tuple[Argument, Argument]:
        """The pointer and the Layout that kernels take."""
        sizes = self.batch, self.shape.height, self.shape.width, self.shape.channels
        return self.buffer, struct.pack("6i", self.offset, self.pixel_stride, *sizes)

    def channels(self, start: int, count: int) -> "View":
        return replace(self, offset=self.offset + start, shape=replace(self.shape, channels=count))


@dataclass(frozen=True)
class Target:
    """Targets for other batch sizes are copies with other views, so they share the constants."""

    queue: Queue
    profile: Profile
    scratch: Buffer  # holds nothing from one operation to the next
    views: Mapping[Tensor, View] = field(default_factory=dict)
    _constants: dict[Hashable, Buffer] = field(default_factory=dict)

    def constant(self, key: Hashable, pack: Callable[[], NDArray[Any]]) -> Buffer:
        """Pack and upload values the first time that `key` is asked for."""
        if key not in self._constants:
            self._constants[key] = self.queue.constant(pack())
        return self._constants[key]

    def weights(
        self, parameter: Parameter, layout: str, pack: Callable[[], NDArray[Any]]
    ) -> Buffer:
        """A parameter in a kernel's layout. `pack` may only move its values, and add zeros."""
        return self.constant((parameter, layout), pack)

    def width(self, *channel_counts: int) -> int:
        """The widest vector that divides each of these padded channel counts."""
        width = self.profile.width
        while width > ALIGNMENT and any(count % width for count in channel_counts):
            width //= 2
        return width


def padded(values: Floats, *shape: int) -> Floats:
    """Extend the last axes with zeros to `shape`."""
    full = (*values.shape[: values.ndim - len(shape)], *shape)
    if full == values.shape:
        return values
    result = np.zeros(full, values.dtype)
    result[tuple(map(slice, values.shape))] = values
    return result
