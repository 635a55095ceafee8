"""A video with an end: a file, here or on a server."""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from cldarknet.base.errors import CldarknetError, DamagedError
from cldarknet.media.source import FiniteSource, SourceFrame, VideoSource
from cldarknet.media.video.reader import VideoReader


class Video(FiniteSource, VideoSource):
    def __init__(self, reader: VideoReader, stem: str, path: Path | None = None) -> None:
        super().__init__(reader.name, stem, path)
        self.expected_frames = reader.expected_frames
        self._reader: VideoReader | None = reader
        if path and path.is_file():  # a folder can hold more videos than a process may keep open
            reader.close()
            self._reader = None
        elif path:  # a pipe, which is live unless it states a length
            self.is_fleeting = not reader.expected_frames

    @classmethod
    def of_file(cls, path: Path) -> "Video":
        return cls(VideoReader(f"file:{path}", str(path)), path.stem, path)

    def frames(self) -> Generator[SourceFrame]:
        self.connection = reader = self._reader or VideoReader(f"file:{self.path}", self.name)
        with closing(reader):
            for index, (time, image) in enumerate(reader.frames(self.sound)):
                yield SourceFrame(self, index, time, image)
            self.is_exhausted = True
            if damage := reader.damage:
                raise (DamagedError if reader.end else CldarknetError)(damage)
