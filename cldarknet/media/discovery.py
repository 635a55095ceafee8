"""From what a user names (files, folders, globs, lists, cameras, addresses) to sources."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from cldarknet.base.addresses import HIDDEN, SCHEME, fingerprint, is_address, without_secrets
from cldarknet.base.errors import CldarknetError, StrPath, UnavailableError, file_errors
from cldarknet.base.workers import Workers, interruptible_result
from cldarknet.formats.lists import LIST_SUFFIXES, locate, read_list, without_file_scheme
from cldarknet.media.animation import Animation
from cldarknet.media.images.opening import looks_like_picture
from cldarknet.media.images.pages import is_heif_sequence
from cldarknet.media.images.reader import SUFFIXES, open_picture
from cldarknet.media.pyav import require_pyav
from cldarknet.media.source import Pages, Source, Still
from cldarknet.media.video.camera import Camera
from cldarknet.media.video.live import Live

Entry = Path | str | int  # one file, one address, or a camera's number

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
    if isinstance(source, int) or (isinstance(source, str) and is_address(source)):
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


def open_source(entry: Entry, shown: Counter[str] | None = None) -> Source:
    """Videos and cameras are opened now, so that a missing one is known before any work.

    `shown` counts a job's addresses, which look alike if only their passwords differ.
    """
    if isinstance(entry, int):
        return Live(f"camera {entry}", f"camera-{entry}", partial(Camera, entry), Camera(entry))
    if isinstance(entry, str):
        return _open_address(entry, Counter() if shown is None else shown)
    _check_not_an_address(str(entry))
    if is_picture(entry) or (not is_video(entry) and looks_like_picture(entry)):
        return _open_picture(entry)
    return _open_video(entry)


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
    with suppress(CldarknetError), open_picture(path) as file:
        if (count := len(file.pages)) > 1:
            return Animation(path, count) if file.is_animation else Pages(path, count)
    return Still(path)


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


def _open_address(address: str, shown: Counter[str]) -> Source:
    require_pyav("a stream")
    from cldarknet.media.video.file import Video
    from cldarknet.media.video.reader import VideoReader

    name, mark = without_secrets(address), fingerprint(address)
    place = re.sub(r"^[^/]*@", "", SCHEME.sub("", name, count=1))
    path = PurePosixPath(unquote(re.sub(r"[?#].*", "", place)))
    name += f" ({mark})" if mark else ""
    shown[name] += 1
    name += f" ({shown[name]})" if shown[name] > 1 else ""

    def connect() -> VideoReader:
        try:
            return VideoReader(address.strip(), name)
        except CldarknetError as error:
            error.__context__ = None  # FFmpeg's error holds the whole address
            raise

    aside = Workers(1)  # on this thread, PyAV would swallow a Ctrl-C
    try:
        reader = interruptible_result(aside.submit(connect))
    except UnavailableError:
        reader = None  # it may start late
    finally:
        aside.shutdown(wait=False)
    if reader and not reader.is_live:
        if is_picture(Path(re.sub(r"[?#].*", "", address.strip()))):
            reader.close()
            raise CldarknetError(f"{name} is a picture on a server. Download it first.")
        return Video(reader, _file_name(path.stem, mark))
    return Live(name, _file_name(place, mark), connect, reader)


def _file_name(text: str, mark: str) -> str:
    words = re.sub(r"[^\w.]+", "-", text.replace(f"{HIDDEN}.", ""))[:80].strip("-.") or "stream"
    return f"{words}-{mark}" if mark else words


def _media_among(paths: Iterable[Path], if_none: str) -> list[Entry]:
    # Hidden files include the "._dog.jpg" that macOS leaves on foreign disks.
    visible = (path for path in paths if not path.name.startswith("."))
    media = [path for path in visible if (is_picture(path) or is_video(path)) and not path.is_dir()]
    if not media:
        raise CldarknetError(if_none)
    return [*sorted(media, key=natural_order)]


def natural_order(path: Path) -> tuple[str, Path]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path).casefold()), path
