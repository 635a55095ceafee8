"""What all sources of frames have in common, and the simplest one: a still picture."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from cldarknet.errors import CldarknetError
from cldarknet.media.images import Pixels, open_picture, read_image
from cldarknet.media.tracks import Cue, Track

if TYPE_CHECKING:
    from av import AudioFrame, VideoFrame

Sound = deque[tuple[float, Track, "AudioFrame | Cue"]]  # and subtitles; each piece with its time


class Source:
    """An input. `name` is how it is shown, and `stem` names its outputs."""

    def __init__(self, name: str, stem: str, path: Path | None = None) -> None:
        self.name, self.stem, self.path = name, stem, path


@dataclass(frozen=True)
class Negative:
    """A frame before the work that makes its pixels, which is spared if it is passed over."""

    develop: Callable[[], Pixels]  # runs on any thread
    as_encoded: "VideoFrame | None" = None  # the same picture, if an encoder can take it as it is


@dataclass(frozen=True)
class Shot:
    source: Source
    index: int
    time: float | None
    negative: Negative


class Finite(Source, ABC):
    """A source that ends, and of which every frame is wanted."""

    expected_frames: int | None = 1

    @abstractmethod
    def shots(self) -> Generator[Shot]: ...


class Still(Finite):
    def __init__(self, path: Path) -> None:
        super().__init__(str(path), path.stem, path)

    def shots(self) -> Generator[Shot]:
        yield Shot(self, 0, None, Negative(partial(read_image, self.name)))


class Pages(Finite):
    """A file of several pictures that have no times, such as a scanner's TIFF."""

    def __init__(self, path: Path, count: int) -> None:
        super().__init__(str(path), path.stem, path)
        self.expected_frames = count

    def shots(self) -> Generator[Shot]:
        with open_picture(self.name) as file:
            for index in range(len(file.pages)):
                try:
                    page: Pixels | CldarknetError = file.read(index)
                except CldarknetError as error:  # the later pages may be sound
                    page = error
                yield Shot(self, index, None, Negative(partial(self._develop, page)))

    @staticmethod
    def _develop(page: Pixels | CldarknetError) -> Pixels:
        if isinstance(page, CldarknetError):
            raise page
        return page


class Connection(ABC):
    """An open video file, stream or camera."""

    rate: float  # frames a second, on average
    tracks: tuple[Track, ...] = ()
    first_packet = b""
    comes_in_bursts = False  # as HLS does, a few seconds at a time
    end = 0.0  # the time at which the last frame that was read ends

    @abstractmethod
    def frames(self, sound: Sound | None, start: float = 0.0) -> Generator[tuple[float, Negative]]:
        """Yield each frame with its time, counted from `start`, and put the sound in `sound`."""

    @abstractmethod
    def close(self) -> None: ...


class Moving(Source):
    """A source of video. Its sound is kept only if that is asked for before it is read."""

    connection: Connection  # the latest one; there is one once a frame has come
    sound: Sound | None = None
    is_exhausted = False

    def keep_sound(self) -> None:
        self.sound = deque()
