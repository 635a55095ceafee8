"""An animated GIF, PNG, WebP or AVIF, as a video."""

from collections.abc import Generator
from contextlib import closing
from functools import partial

import numpy as np

from cldarknet.base.errors import CldarknetError, DamagedError
from cldarknet.media.source import (
    Connection,
    LazyImage,
    PictureSource,
    Sound,
    SourceFrame,
    VideoSource,
)

_UNTIMED = 0.1  # seconds for which browsers show a frame that has no duration


class Animation(PictureSource, VideoSource):
    def frames(self) -> Generator[SourceFrame]:
        self.connection = _Player(self)
        with closing(self.connection.frames(None)) as frames:
            for index, (time, image) in enumerate(frames):
                yield SourceFrame(self, index, time, image)
        self.is_exhausted = True


class _Player(Connection):
    def __init__(self, source: PictureSource) -> None:
        self._source, self.rate = source, 1 / _UNTIMED

    def frames(self, sound: Sound | None, start: float = 0.0) -> Generator[tuple[float, LazyImage]]:
        """Each frame is painted over the last, so none can be left for later."""
        with self._source.open() as file:
            shortest = 10 if file.image.format == "GIF" else 0  # there, 10 ms also means none
            self.end = start
            for index in range(len(file.pages)):
                try:
                    pixels = file.read(index)
                except CldarknetError as error:
                    raise (DamagedError if index else CldarknetError)(str(error)) from error
                milliseconds = file.image.info.get("duration") or 0
                seconds = milliseconds / 1000 if milliseconds > shortest else _UNTIMED
                time, self.end = self.end, round(self.end + seconds, 9)
                if not index:  # WebP gives no duration in advance, and a first frame may linger
                    self.rate = 1 / min(seconds, _UNTIMED)
                yield time, LazyImage(partial(np.ascontiguousarray, pixels))

    def close(self) -> None:
        """The file is open only while `frames` runs."""
