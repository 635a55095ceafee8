"""A model with its settings fixed, in two steps that can overlap: submitting and waiting."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from cldarknet.media.images.reader import Picture

_Item = TypeVar("_Item")
Result = TypeVar("Result")  # what is found in one picture

_UPLOAD_BYTES = 256 * 2**20  # a batch of very large photos ends early


class Device(Protocol):
    """All that the loop knows of one, besides its name."""

    @property
    def max_buffer(self) -> int: ...


@dataclass(frozen=True, kw_only=True)
class Predictor(ABC, Generic[Result]):
    device: Device
    batch: int
    names: Sequence[str]
    track_above: float | None = None  # the score that starts a track; None for no tracking

    @property
    def needs_rgb(self) -> bool:
        """Whether it is to be given RGB even where a video has planes."""
        return False

    @property
    def label_keys(self) -> dict[str, object]:
        """What a data.yaml must say for its lines of labels to be read, unless they are boxes."""
        return {}

    @abstractmethod
    def submit(self, group: Sequence[Picture], ahead: bool) -> Callable[[], list[Result]]:
        """Upload a batch, and return the call that gives what is in it.

        `ahead` copies it now, beside the device's work on earlier batches.
        """

    def warm_up(self, batch: int) -> None:
        """Build the kernels now, so that they neither delay a picture nor count as its work."""
        self.submit([Picture(np.zeros((128, 128, 3), np.uint8))] * batch, ahead=False)()

    def groups(
        self,
        items: Iterable[_Item],
        picture_of: Callable[[_Item], Picture],
        cannot_wait: Callable[[_Item], bool] = lambda _: False,
    ) -> Iterator[list[_Item]]:
        """Cut `items` into batches that can be sent."""
        room = min(_UPLOAD_BYTES, self.device.max_buffer // 2)
        group: list[_Item] = []
        size = 0
        for item in items:
            own = picture_of(item).nbytes
            if group and size + own > room:
                yield group
                group, size = [], 0
            group.append(item)
            size += own
            if len(group) == self.batch or cannot_wait(item):
                yield group
                group, size = [], 0
        if group:
            yield group
