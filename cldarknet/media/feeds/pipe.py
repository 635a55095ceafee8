"""Standard input, an open file or bytes. They hold one picture, several in a row, or a video."""

import io
import os
import queue
import sys
import threading
from collections.abc import Generator, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

from cldarknet.base.errors import CldarknetError, file_errors
from cldarknet.media.feeds.splitting import Feed
from cldarknet.media.images.reader import binary_file, name_of, read_image
from cldarknet.media.pyav import require_pyav
from cldarknet.media.source import FiniteSource, LazyImage, Received, Source, SourceFrame

STDIN_NAMES = "-", "/dev/stdin"

_POLL = 0.05  # seconds between looks at whether to stop
_LAST_WAIT = 0.5  # seconds after the first picture, within which the end shows it to be alone

_Arrival = bytes | Exception | None  # a picture, what went wrong, or the end


def open_stdin(typed: str) -> Source | Received:
    if sys.stdin is None or sys.stdin.isatty():
        raise CldarknetError("nothing is piped to stdin. Try: cat dog.jpg | cldarknet detect -")
    # A thread that waits inside the buffered file would make Python abort when it ends.
    file = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
    path = Path("/dev/stdin") if isinstance(file, io.FileIO) and os.name == "posix" else None
    return _open(cast(BinaryIO, file), "stdin" if typed == "-" else typed, "stdin", path)


def open_data(data: bytes | bytearray | memoryview | BinaryIO) -> Source | Received:
    with file_errors("read", name := name_of(data)):
        return _open(binary_file(data, name), name, "data", None)


def _open(file: BinaryIO, name: str, stem: str, path: Path | None) -> Source | Received:
    is_pipe = not (hasattr(file, "seekable") and file.seekable())

    def read(size: int) -> bytes:
        with file_errors("read", name):
            return cast(bytes, getattr(file, "read1", file.read)(size))

    if not is_pipe:
        file.seek(0)
    if not (feed := Feed(read, name)).start:
        raise CldarknetError(f"{name} is empty.")
    if feed.has_pictures:
        pictures = PipedPictures(feed, stem, path, is_pipe)
        return pictures.first if pictures.is_single() else pictures
    require_pyav(f"reading {name} as a video")
    from cldarknet.media.video.file import Video
    from cldarknet.media.video.reader import VideoReader

    if not is_pipe:
        file.seek(0)
    video = Video(VideoReader(f"file:{path}", name, feed if is_pipe else file), stem, path)
    video.is_fleeting = is_pipe and not video.expected_frames
    return video


class PipedPictures(FiniteSource):
    """Pictures one after another, each taken as soon as it has come."""

    expected_frames = None

    def __init__(self, feed: Feed, stem: str, path: Path | None, is_pipe: bool) -> None:
        super().__init__(feed.name, stem, path)
        self.is_fleeting, self._pictures = is_pipe, feed.pictures()
        self.first = Received.of(next(self._pictures), self.name, stem, path)
        self.content_hash = self.first.content_hash
        self._arrivals, self._stop = queue.SimpleQueue[_Arrival](), threading.Event()
        self._early: list[_Arrival] = []
        self._ask()

    def is_single(self) -> bool:
        with suppress(queue.Empty):
            self._early.append(self._arrivals.get(timeout=_LAST_WAIT if self.is_fleeting else None))
        return self._early == [None]

    def frames(self) -> Generator[SourceFrame]:
        for index, content in enumerate(self._contents()):
            name = f"picture {index + 1} of {self.name}"
            image = LazyImage(partial(read_image, content, name=name))
            yield SourceFrame(self, index, None, image)

    def frame_name(self, index: int) -> str:
        return f"{self.name}, picture {index + 1}"

    def interrupt(self) -> None:
        self._stop.set()

    def _contents(self) -> Iterator[bytes]:
        yield self.first.read()
        while not self._stop.is_set():
            try:
                arrival = self._early.pop() if self._early else self._arrivals.get(timeout=_POLL)
            except queue.Empty:
                continue
            if isinstance(arrival, Exception):
                raise arrival
            if arrival is None:
                return
            yield arrival
            self._ask()

    def _ask(self) -> None:
        """A read from a silent pipe cannot be ended, so it gets a thread that nobody waits for."""

        def read() -> None:
            try:
                self._arrivals.put(next(self._pictures, None))
            except Exception as error:
                self._arrivals.put(error)

        threading.Thread(target=read, daemon=True).start()
