"""What an address turns out to be: a live stream, a video file, or a picture."""

import re
from collections import Counter
from dataclasses import replace
from functools import cached_property
from pathlib import PurePosixPath
from typing import TYPE_CHECKING
from urllib.parse import unquote

from cldarknet.base.addresses import (
    HIDDEN,
    SCHEME,
    fingerprint,
    source_name,
    without_login,
    without_secrets,
)
from cldarknet.base.errors import CldarknetError, UnavailableError
from cldarknet.base.workers import Workers, interruptible_result
from cldarknet.media.images.reader import SUFFIXES
from cldarknet.media.pyav import require_pyav
from cldarknet.media.source import Connection, Received, Source
from cldarknet.media.video.live import Live

if TYPE_CHECKING:
    from cldarknet.media.feeds.snapshots import Fetcher
    from cldarknet.media.video.reader import VideoReader

_MOST_HELD = 64  # pictures of one job; those of a longer list are fetched again in their turn
_SCRIPTS = "", ".cgi", ".fcgi", ".php", ".asp", ".aspx"
_LIKE_A_SNAPSHOT = re.compile(r"snap|picture|still|photo|image|(?<!m)jpe?g")


def open_address(address: str, shown: Counter[str], every: float | None) -> Source | Received:
    name, mark = source_name(address), fingerprint(address)
    place = re.sub(r"^[^/]*@", "", SCHEME.sub("", without_secrets(address), count=1))
    stem = _file_name(PurePosixPath(unquote(re.sub(r"[?#].*", "", place))).stem, mark)
    shown[name] += 1
    name += f" ({shown[name]})" if shown[name] > 1 else ""
    server = _Server(address.strip(), name, every)
    aside = Workers(1)  # on this thread, PyAV would swallow a Ctrl-C
    try:
        answer = interruptible_result(aside.submit(server.ask))
    except UnavailableError:
        if server.names_picture and every is None:
            raise
        answer = None  # it may start late
    finally:
        aside.shutdown(wait=False)
    if isinstance(answer, bytes):
        if every is None:
            picture = Received.of(answer, name, stem)
            is_held = len(shown) <= _MOST_HELD
            return picture if is_held else replace(picture, read=server.fetcher.again)
        answer = None  # it would be stale once the model is loaded
    if answer is None or answer.is_live:
        return Live(name, _file_name(place, mark), server.connect, answer)
    from cldarknet.media.video.file import Video

    return Video(answer, stem)


class _Server:
    """Its answer decides what it is. The name only says which reader tries first.

    A stream's server may take a single connection, and a picture should not be fetched twice.
    """

    def __init__(self, address: str, name: str, every: float | None) -> None:
        self._address, self._name, self._every = address, name, every
        self._is_web = address.lower().startswith(("http:", "https:"))
        path, _, query = without_login(address)[0].lower().partition("#")[0].partition("?")
        file = PurePosixPath("".join(SCHEME.sub("", path, count=1).partition("/")[1:]))
        self._suffix, self._is_picture = file.suffix, False
        self.names_picture = self._is_web and file.suffix in SUFFIXES
        has_hint = file.suffix in _SCRIPTS and _LIKE_A_SNAPSHOT.search(f"{file.name}?{query}")
        self._is_likely = self.names_picture or bool(self._is_web and has_hint)

    @cached_property
    def fetcher(self) -> "Fetcher":
        from cldarknet.media.feeds.snapshots import Fetcher

        return Fetcher(self._address, self._name)

    def ask(self) -> "bytes | VideoReader":
        if self._is_likely and (picture := self._picture()) is not None:
            return picture
        reader = self._video()
        may_be_one = self._is_web and reader.is_bare_pictures and not self._is_likely
        if not may_be_one or self._suffix.startswith(".mjp"):
            return reader
        try:
            picture = self._picture()
        except CldarknetError as error:
            if reader.is_live and isinstance(error, UnavailableError):
                return reader  # which may have the server's only connection
            reader.close()
            raise
        if picture is None:
            return reader
        reader.close()
        return picture

    def connect(self) -> Connection:
        answer = None if self._is_picture else self.ask()
        if isinstance(answer, Connection):
            return answer
        from cldarknet.media.feeds.snapshots import Snapshots

        return Snapshots(self.fetcher, self._every, answer)

    def _picture(self) -> bytes | None:
        picture = self.fetcher.picture(is_expected=self.names_picture)
        self._is_picture = picture is not None
        return picture

    def _video(self) -> "VideoReader":
        require_pyav("a stream")
        from cldarknet.media.video.reader import VideoReader

        try:
            return VideoReader(self._address, self._name)
        except CldarknetError as error:
            error.__context__ = None  # FFmpeg's error holds the whole address
            raise


def _file_name(text: str, mark: str) -> str:
    words = re.sub(r"[^\w.]+", "-", text.replace(f"{HIDDEN}.", ""))[:80].strip("-.") or "stream"
    return f"{words}-{mark}" if mark else words
