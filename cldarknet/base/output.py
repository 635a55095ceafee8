"""The one rule for which paths may be written, and the way to write a file whole or not at all.

Without `force`, a file is replaced only if it shows itself to be a plain result that no process is
still writing: of any source if the user or Darknet chose its name, and otherwise of the same one.

Windows replaces no file that another program has open. The new version then goes to a stand-in
beside it, such as metrics.new.csv. While the run lasts, it moves back as soon as it can.
"""

import logging
import os
import shutil
import stat
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from cldarknet.base.errors import CldarknetError, StrPath, file_errors, logger
from cldarknet.base.locks import is_in_use, locked

log = logger(__name__)

MOVE_IT = "Move it away, or replace it with --force."  # the advice where the name is fixed

_OPEN_FILES = Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd")
_STAMPED_BYTES = 2**15  # at each end
_UNREADABLE = -1, 0  # in the place of a stamp
_PAUSES = 0.01, 0.03, 0.1, 0.2, 0.3, 0.4  # seconds; a virus scanner soon lets go of a file
_MOVES_OPEN_FILES = sys.platform != "win32"


class Kind(Enum):
    """Of a result, with the reason to keep it."""

    PLAIN = "is the result of another source"
    BLURRED = "is a blurred copy"
    LIVE = "is the record of a live source"
    FRAME = "is a labelled frame"


@dataclass(frozen=True)
class Origin:
    """What a result's content says about it."""

    kind: Kind = Kind.PLAIN
    source: str = ""  # a hash, so that a shared file gives away no path or address


ReadOrigin = Callable[[Path], Origin | None]  # None for what cannot be shown to be a result


class OutputError(CldarknetError):
    """This one result cannot be saved. Others may be."""


class Output:
    """A path that the rule lets us write. It is asked now, and again if the file changes.

    Without `read_origin`, every existing file is kept. `source` gives our own source's hash, unless
    any source's result may be replaced. `other_names` are tried in turn, before a refusal.
    If the name `is_promised`, a script may read the old file there, so a stand-in is an error.
    """

    def __init__(
        self,
        path: StrPath,
        force: bool,
        advice: str,
        read_origin: ReadOrigin = lambda _: None,
        source: Callable[[], str] | None = None,
        other_names: Iterable[Path] = (),
        is_promised: bool = True,
    ) -> None:
        self._path, self._is_promised = Path(path), is_promised
        self._stand_in: Output | None = None
        self.passed_over = ""  # why it does not have the name that was asked for
        self._force, self._advice, self._read_origin = force, advice, read_origin
        self._source, self._other_names = source, iter(other_names)
        self._held: BinaryIO | None = None
        self._stamp: tuple[int, int] | None = None  # of what may be replaced
        self._settle()
        self._force = False  # it was given for what is there now

    @property
    def path(self) -> Path:
        """Where the newest version is."""
        return self._stand_in.path if self._stand_in else self._path

    @contextmanager
    def writing(self, durable: bool = False, hold: bool = False) -> Iterator[Path]:
        """Yield a temporary path, with the same suffix, which gets the name if the block succeeds.

        A `durable` file survives a power cut, and what killed processes have left of it is removed.
        With `hold`, other processes see that it is ours until `close`.
        """
        target = _real(self._path)
        family = f".partial-{zlib.crc32(os.fsencode(target.name)):08x}-"  # a name has 255 bytes
        temporary = target.parent / f"{family}{uuid4().hex[:12]}{self.path.suffix}"
        with file_errors("write", self.path):
            if is_stream(self.path):
                yield self.path
                return
            try:
                yield temporary
                if durable:
                    with temporary.open("r+b") as file:
                        os.fsync(file.fileno())
                with suppress(OSError):  # it may be new, or on a disk without modes
                    shutil.copymode(self._path, temporary)
                self._move_in(temporary, hold)
            finally:
                for leftover in list(target.parent.glob(f"{family}*")) if durable else [temporary]:
                    with suppress(OSError):
                        leftover.unlink()

    def write(self, content: bytes | str, hold: bool = False) -> None:
        with self.writing(hold=hold) as temporary:
            if isinstance(content, str):
                temporary.write_text(content, encoding="utf-8")
            else:
                temporary.write_bytes(content)

    def remove(self) -> bool:
        """Unless it has changed since the rule was asked. False if another program has it open."""
        if self._stand_in and not self._stand_in.remove():
            return False
        self._stand_in = None
        with file_errors("remove", self._path):
            if self._stamp is not None and _stamp(self._path) == self._stamp:
                try:
                    self._path.unlink()
                except PermissionError:
                    return False
                self._stamp = None
        return True

    def adopt(self, stand_in: "Output") -> None:
        """Go on with the stand-in that an earlier process has left."""
        self._stand_in = stand_in

    def move_back(self) -> None:
        """Give the newest version its own name, if the other program has let go of it."""
        if (stand_in := self._stand_in) is None:
            return
        stand_in.move_back()
        if stand_in._stand_in or _stamp(stand_in.path) != stand_in._stamp:
            return
        hold = stand_in._held is not None
        stand_in.close()
        with file_errors("write", self._path):
            try:
                self._take(stand_in.path, hold)
                stand_in.path.unlink(missing_ok=True)
                self._stand_in = None
            except PermissionError:
                if hold:
                    stand_in.hold()

    def hold(self) -> None:
        """Show other processes that the file, as it is, is ours until `close`."""
        with suppress(FileNotFoundError):
            try:
                self._held = locked(self._path, exclusive=True)
            except BlockingIOError:
                raise self._refusal("is being written by another process") from None

    def close(self) -> None:
        if self._stand_in:
            self._stand_in.close()
        self._unlock()

    def _unlock(self) -> None:
        if self._held:
            self._held.close()
            self._held = None

    def _objection(self) -> str | None:
        """The rule."""
        path = self._path
        if path.is_dir():
            return "is a folder"
        if self._force or not path.is_file() or is_stream(path):
            return None
        if not self._held and is_in_use(path):
            return "is being written by another process"
        if not path.stat().st_mode & stat.S_IWUSR:
            return "is write-protected"
        if self._stamp == _UNREADABLE:
            return "cannot be read"
        if (earlier := self._read_origin(path)) is None:
            return "exists"
        is_of_another = self._source is not None and earlier.source != self._source()
        return earlier.kind.value if earlier.kind != Kind.PLAIN or is_of_another else None

    def _settle(self, has_changed: bool = False) -> None:
        while True:
            with file_errors("write", self._path):
                self._stamp = _stamp(self._path)
                objection = self._objection()
            if objection is None:
                return
            if has_changed and objection == "exists":
                objection = "has been written by another process"
            if (other := next(self._other_names, None)) is None:
                raise self._refusal(objection)
            self.passed_over = self.passed_over or f"{self._path} {objection}"
            self._path = other

    def _refusal(self, objection: str) -> OutputError:
        if self._path.is_dir():
            return OutputError(f"cannot write {self._path}: it is a folder.")
        return OutputError(f"{self._path} {objection}. {self._advice}")

    def _move_in(self, temporary: Path, hold: bool) -> None:
        if self._stand_in:
            self._stand_in._move_in(temporary, hold)
            self.move_back()
            return
        try:
            _patiently(lambda: self._take(temporary, hold))
        except PermissionError:
            if not self._path.is_file():
                raise
            name = stand_in_for(self._path)
            stand_in = Output(name, False, "", other_names=numbered(name), is_promised=False)
            stand_in._move_in(temporary, hold)
            self._stand_in = stand_in
            level = logging.ERROR if self._is_promised else logging.WARNING
            log.log(level, displacement(self._path, self.path))

    def _take(self, new: Path, hold: bool) -> None:
        """Where it can, the file is locked before it has the name."""
        stamp = _stamp(new)
        lock = locked(new, exclusive=True) if hold and _MOVES_OPEN_FILES else None
        try:
            self._rename(new)
            self._stamp, self._held, lock = stamp, lock, self._held
        finally:
            if lock:
                lock.close()
            if hold and not _MOVES_OPEN_FILES and not self._held:
                with suppress(OutputError):
                    self.hold()

    def _rename(self, new: Path) -> None:
        while True:
            if (stamp := _stamp(self._path)) != self._stamp and self._stamp != _UNREADABLE:
                if stamp == _UNREADABLE:
                    raise PermissionError  # some programs let nobody else read
                self._unlock()
                self._settle(has_changed=True)
            if self._stamp is not None:
                if not _MOVES_OPEN_FILES:
                    self._unlock()
                    with suppress(OSError):  # nor does Windows replace a write-protected file
                        self._path.chmod(stat.S_IWRITE)
                new.replace(_real(self._path))
                return
            with suppress(FileExistsError):  # another process was quicker
                _rename_to_new(new, _real(self._path))
                return
            self._stamp = -1, -1


def cache_file(path: Path) -> Output:
    """Whatever is in our own cache folder is ours to replace."""
    return Output(path, force=True, advice="", read_origin=lambda _: Origin(), is_promised=False)


def stand_in_for(path: Path) -> Path:
    return path.with_name(f"{path.stem}.new{path.suffix}")


def displacement(path: Path, stand_in: Path) -> str:
    return f"{path} is open in another program, or is protected. The new one is {stand_in}."


def choose_another(option: str) -> str:
    """The usual advice with a refusal."""
    return f"Choose another {option}, or replace it with --force."


def result_if(is_result: Callable[[Path], object]) -> ReadOrigin:
    """For formats that say nothing about their source."""
    return lambda path: Origin() if is_result(path) else None


def as_it_is(path: Path) -> ReadOrigin:
    """For a file that the user has told us to go on from. It is ours until it changes."""
    stamp = _stamp(path)
    return result_if(lambda path: _stamp(path) == stamp)


def check_spares_inputs(name: StrPath | None, inputs: Iterable[Path | None], option: str) -> None:
    own = file_identity(Path(name)) if name and os.path.isfile(name) else None  # noqa: PTH113
    if own and own in map(file_identity, filter(None, inputs)):
        raise CldarknetError(f"{name} is an input. Choose another {option}.")


def file_identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of one file."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def numbered(path: Path) -> Iterator[Path]:
    """dog-2.jpg, dog-3.jpg and so on."""
    return (path.with_stem(f"{path.stem}-{number}") for number in range(2, sys.maxsize))


def is_stream(path: Path) -> bool:
    """A pipe or a device, or a name for an open file, as /dev/stdout is. None may be replaced."""
    return path.exists() and (not path.is_file() or path.parent in _OPEN_FILES)


def prepare_folder(folder: Path) -> None:
    """Not by tempfile, which on Windows tries two billion names in a folder that refuses all."""
    with file_errors("write in", folder):
        folder.mkdir(parents=True, exist_ok=True)
        (trial := folder / f".partial-{uuid4().hex[:12]}").touch()
        with suppress(OSError):
            trial.unlink()


def _patiently(action: Callable[[], None]) -> None:
    for pause in _PAUSES:
        with suppress(PermissionError):
            return action()
        time.sleep(pause)
    return action()


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # a link stays a link


def _stamp(path: Path) -> tuple[int, int] | None:
    """Tells one version of a file from the next. Times would not: sync tools change them."""
    if not os.path.lexists(_real(path)):
        return None
    try:
        if not path.is_file():
            return 0, 0
        with path.open("rb") as file:
            start, size = file.read(_STAMPED_BYTES), file.seek(0, os.SEEK_END)
            file.seek(max(size - _STAMPED_BYTES, 0))
            return zlib.crc32(start + file.read()), size
    except FileNotFoundError:
        return None
    except OSError:
        return _UNREADABLE


def _rename_to_new(temporary: Path, path: Path) -> None:
    """A link, unlike a rename, fails if the name is taken."""
    try:
        os.link(temporary, path)
    except FileExistsError:
        raise
    except OSError:  # a disk without links
        temporary.replace(path)
    with suppress(OSError):  # now, since Windows removes no name of a file that we have locked
        temporary.unlink()
