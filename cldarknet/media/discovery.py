"""From what a user names (files, folders, globs, lists, cameras, addresses) to sources."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

from cldarknet.base.addresses import is_address, without_secrets
from cldarknet.base.errors import CldarknetError, StrPath, file_errors
from cldarknet.formats.lists import LIST_SUFFIXES, locate, read_list, without_file_scheme
from cldarknet.media.animation import Animation
from cldarknet.media.feeds.address import open_address
from cldarknet.media.feeds.pipe import STDIN_NAMES, open_data, open_stdin
from cldarknet.media.images.opening import looks_like_picture
from cldarknet.media.images.pages import is_heif_sequence
from cldarknet.media.images.reader import SUFFIXES, Bytes
from cldarknet.media.pyav import require_pyav
from cldarknet.media.source import Pages, Received, Source, Still
from cldarknet.media.video.camera import Camera
from cldarknet.media.video.live import Live

Entry = Path | str | int  # one file, one address or stdin, or a camera's number
AnySource = StrPath | int | Bytes | BinaryIO

VIDEO_SUFFIXES = frozenset(
    ".mp4 .m4v .mov .mkv .webm .avi .wmv .asf .flv .mpg .mpeg .ts .mts .m2ts .3gp .ogv .mxf .vob "
    ".mjpg .mjpeg .h264 .264 .h265 .265 .hevc .y4m .dv .m1v .m2v .mpv".split()
)
# Those that can be written, with FFmpeg's names for them.
VIDEO_CONTAINERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska", ".avi": "avi"}
_WITHOUT_SCHEME = re.compile(  # a login, a host and its port, or what can only be a host
    r"(?![A-Za-z]:[\\/])[^/:\s]+:\S*@[\w.-]+(:\d+)?([/?]|$)|[a-zA-Z\d.-]{3,}:\d{2,5}[/?]"
    r"|(localhost|\d+(\.\d+){3}|[a-z\d.-]+\.(com|net|org|io|tv|local|lan))/"
)


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def expand(source: StrPath | int, leaving_out: Path | None = None) -> list[Entry]:
    """A single file is returned unchecked, so that reading it reports what is wrong.

    A glob does not wander into the folder `leaving_out`, where earlier results lie.
    """
    if isinstance(source, str):
        source = without_file_scheme(source)
    if source == "":  # as from a shell variable that is not set; pathlib would make it "."
        raise CldarknetError("a source's name is empty.")
    if isinstance(source, int) or (
        isinstance(source, str) and (is_address(source) or source in STDIN_NAMES)
    ):
        return [source]
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (pathlib's raises for unknown users)
    with file_errors("read", source):
        number = re.fullmatch(r"(/dev/video)?(\d{1,4})", str(source))
        if number and (number[1] or not path.exists()):
            return [int(number[2])]
        if path.is_dir():
            advice = f' For its sub-folders too, name "{Path(glob.escape(str(path)), "**")}".'
            return _media_among(path.iterdir(), f"{source} holds no picture or video.{advice}")
        is_glob = not path.exists() and re.search(r"[*?[]", str(source))
        found = _matches(path) if is_glob else ()
        if not (matches := [*map(Path, found)]):
            _check_not_an_address(str(source))
        if is_glob:
            avoided = leaving_out and leaving_out.absolute()
            if avoided not in path.absolute().parents:
                matches = [match for match in matches if avoided not in match.absolute().parents]
            return _media_among(matches, f"no picture or video matches {source}.")
    if path.suffix.lower() not in LIST_SUFFIXES:
        return [path]
    if not (entries := [entry for _, entry in read_list(path)]):
        raise CldarknetError(f"{source} lists nothing.")
    return [entry if is_address(entry) else locate(entry, [path.parent]) for entry in entries]


def open_source(
    entry: Entry, shown: Counter[str] | None = None, every: float | None = None
) -> Source:
    """Videos and cameras are opened now, so that a missing one is known before any work.

    `shown` counts a job's addresses, which look alike if only their passwords differ. An address
    that answers with one picture is fetched once, or else `every` so many seconds.
    """
    shown = Counter() if shown is None else shown
    if isinstance(entry, int):
        return Live(f"camera {entry}", f"camera-{entry}", partial(Camera, entry), Camera(entry))
    if entry in STDIN_NAMES:
        shown["stdin"] += 1
        if shown["stdin"] > 1:
            raise CldarknetError("stdin is named twice, but can be read only once.")
        return _as_source(open_stdin(str(entry)))
    if isinstance(entry, str):
        return _as_source(open_address(entry, shown, every))
    _check_not_an_address(str(entry))
    if is_picture(entry) or (not is_video(entry) and looks_like_picture(entry)):
        return _open_picture(entry)
    return _open_video(entry)


def open_sources(named: AnySource | Sequence[AnySource], every: float | None) -> list[Source]:
    """What a program passes to `stream`."""
    is_several = isinstance(named, Sequence) and not isinstance(named, str | Bytes)
    shown, sources = Counter[str](), []
    for one in cast(Sequence[AnySource], named if is_several else [named]):
        if isinstance(one, str | os.PathLike | int):
            sources += [open_source(entry, shown, every) for entry in expand(one)]
        elif isinstance(one, Bytes) or hasattr(one, "read"):
            sources.append(_as_source(open_data(one)))
        else:
            kinds = "a path, an address, a camera's number, bytes or an open file"
            raise CldarknetError(f"a source is {kinds}.")
    return sources


def _matches(pattern: Path) -> Iterable[str]:
    """Folders that exist are meant as they are spelt, as in "trip [2024]/*.jpg"."""
    folder = next(filter(os.path.isdir, pattern.parents), Path())
    exact = Path(glob.escape(str(folder)), *pattern.parts[len(folder.parts) :])
    return glob.iglob(str(exact), recursive=True)  # noqa: PTH207 (absolute)


def _check_not_an_address(name: str) -> None:
    """These would be reported as missing files, password and all."""
    is_pipeline = " ! " in name
    if (is_pipeline or _WITHOUT_SCHEME.match(name)) and not os.path.lexists(name.partition("/")[0]):
        what = "a GStreamer pipeline" if is_pipeline else without_secrets(name)
        raise CldarknetError(f"{what} is no file, and no address such as rtsp://host/stream.")


def _open_picture(path: Path) -> Source:
    """What is wrong with a file is reported when its turn comes."""
    start = _start_of(path)
    if not start or (start.startswith(b"\xff\xd8") and is_picture(path)):  # JPEGs come in crowds
        return Still(path)
    if is_heif_sequence(start):
        return _open_video(path)
    return _by_content(path)


def _as_source(opened: Source | Received) -> Source:
    return _by_content(opened) if isinstance(opened, Received) else opened


def _by_content(picture: Path | Received) -> Source:
    still = Still(picture)
    with suppress(CldarknetError), still.open() as file:
        if (count := len(file.pages)) > 1:
            return Animation(picture, count) if file.is_animation else Pages(picture, count)
    return still


def _start_of(path: Path) -> bytes:
    """A pipe is not looked into, which would empty it."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb", buffering=0) as file:
                return file.read(100)
    return b""


def _open_video(path: Path) -> Source:
    require_pyav(f"reading {path} as a video")
    from cldarknet.media.video.file import Video

    return Video.of_file(path)


def _media_among(paths: Iterable[Path], if_none: str) -> list[Entry]:
    # Hidden files include the "._dog.jpg" that macOS leaves on foreign disks.
    visible = (path for path in paths if not path.name.startswith("."))
    media = [path for path in visible if (is_picture(path) or is_video(path)) and not path.is_dir()]
    if not media:
        raise CldarknetError(if_none)
    return [*sorted(media, key=natural_order)]


def natural_order(path: Path) -> tuple[str, Path]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path).casefold()), path
