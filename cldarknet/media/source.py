"""What all sources of frames have in common, and the simplest one: a still picture."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from time import time as epoch_seconds
from typing import TYPE_CHECKING, Literal

from cldarknet.base.errors import CldarknetError
from cldarknet.formats.marks import hash_bytes
from cldarknet.media.images.reader import (
    Encoded,
    Picture,
    PictureFile,
    Pixels,
    open_picture,
    read_image,
)
from cldarknet.media.planes import PlanarPicture, Planes

if TYPE_CHECKING:
    from av import AudioFrame


@dataclass(frozen=True)
class Track:
    """Sound or subtitles. Those in the same place are equal, as in two connections to a stream."""

    kind: Literal["sound", "subtitle"]
    number: int  # among its kind, from 1
    tags: dict[str, str] = field(compare=False)  # its language and title
    disposition: int = field(compare=False)  # FFmpeg's flags, such as default and forced
    channels: int = field(compare=False)
    obstacle: str = field(compare=False)  # why it cannot be read, if it cannot

    def __str__(self) -> str:
        known = ", ".join(tag for tag in self.tags.values() if tag != "und")
        return f"{self.kind} track {self.number}" + (f" ({known})" if known else "")


@dataclass(frozen=True)
class Cue:
    """One subtitle."""

    text: bytes  # with ASS's marks for style
    length: float  # seconds


Sound = deque[tuple[float, Track, "AudioFrame | Cue"]]  # and subtitles; each piece with its time


class Source:
    """An input. `name` is how it is shown, and `stem` names its outputs."""

    is_fleeting = False  # what it shows cannot be had again
    content_hash = ""  # of one that has no file to be known by

    def __init__(self, name: str, stem: str, path: Path | None = None) -> None:
        self.name, self.stem, self.path = name, stem, path

    def frame_name(self, index: int) -> str:
        """For a frame that has no time."""
        return self.name


@dataclass(frozen=True)
class Received:
    """A picture's file that has come through a pipe, from a server or as bytes."""

    read: Callable[[], bytes]
    content_hash: str
    name: str
    stem: str
    path: Path | None

    @classmethod
    def of(cls, content: bytes, name: str, stem: str, path: Path | None = None) -> "Received":
        return cls(lambda: content, hash_bytes(content), name, stem, path)


@dataclass(frozen=True)
class LazyImage:
    """A frame before the work that makes its pixels, which is spared if it is passed over."""

    decode: Callable[[], Pixels]  # runs on any thread
    planes: Planes | None = None  # the same picture, if a device can take it as it is

    def picture(self) -> Picture:
        """With planes, this is no work."""
        return PlanarPicture(self.planes, self.decode) if self.planes else Picture(self.decode())


@dataclass(frozen=True)
class SourceFrame:
    source: Source
    index: int
    time: float | None
    image: LazyImage
    came_at: float = field(default_factory=epoch_seconds)

    @property
    def timestamp(self) -> datetime | None:
        is_live = self.source.is_fleeting
        return datetime.fromtimestamp(self.came_at).astimezone() if is_live else None

    @property
    def is_piped_picture(self) -> bool:
        """Its sender may wait for the result before it sends another."""
        return self.time is None and self.source.is_fleeting

    def __str__(self) -> str:
        if self.time is None:
            return self.source.frame_name(self.index)
        return f"{self.source.name}, frame {self.index}"


class FiniteSource(Source, ABC):
    """A source that ends, and of which every frame is wanted."""

    expected_frames: int | None

    @abstractmethod
    def frames(self) -> Generator[SourceFrame]: ...

    def interrupt(self) -> None:
        """From another thread: end `frames`, if it may be waiting for a sender."""


class PictureSource(FiniteSource):
    def __init__(self, file: Path | Received, count: int = 1) -> None:
        if isinstance(file, Received):
            super().__init__(file.name, file.stem, file.path)
            self.content_hash = file.content_hash
        else:
            super().__init__(str(file), file.stem, file)
        self._file, self.expected_frames = file, count

    def open(self) -> AbstractContextManager[PictureFile]:
        return open_picture(self._encoded(), name=self.name)

    def _encoded(self) -> Encoded:
        return self._file.read() if isinstance(self._file, Received) else self.name


class Still(PictureSource):
    def frames(self) -> Generator[SourceFrame]:
        image = LazyImage(lambda: read_image(self._encoded(), name=self.name))
        yield SourceFrame(self, 0, None, image)


class Pages(PictureSource):
    """A file of several pictures that have no times, such as a scanner's TIFF."""

    def frame_name(self, index: int) -> str:
        return f"{self.name}, page {index + 1}"

    def frames(self) -> Generator[SourceFrame]:
        with self.open() as file:
            for index in range(len(file.pages)):
                try:
                    page: Pixels | CldarknetError = file.read(index)
                except CldarknetError as error:  # the later pages may be sound
                    page = error
                yield SourceFrame(self, index, None, LazyImage(partial(self._decode, page)))

    @staticmethod
    def _decode(page: Pixels | CldarknetError) -> Pixels:
        if isinstance(page, CldarknetError):
            raise page
        return page


class Connection(ABC):
    """An open video file, stream or camera."""

    rate: float  # frames a second, on average
    tracks: tuple[Track, ...] = ()
    first_packet = b""
    comes_in_bursts = False  # as HLS does, a few seconds at a time
    pause = 0.0  # seconds to wait before the next frame is asked for
    is_final = False  # its end is the source's, and no reason to connect again
    end = 0.0  # the time at which the last frame that was read ends

    @abstractmethod
    def frames(self, sound: Sound | None, start: float = 0.0) -> Generator[tuple[float, LazyImage]]:
        """Yield each frame with its time, counted from `start`, and put the sound in `sound`."""

    @abstractmethod
    def close(self) -> None: ...


class VideoSource(Source):
    """A source of video. Its sound is kept only if that is asked for before it is read."""

    connection: Connection  # the latest one; there is one once a frame has come
    sound: Sound | None = None
    is_exhausted = False

    def keep_sound(self) -> None:
        self.sound = deque()
