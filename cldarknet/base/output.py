"""The one rule for which paths may be written, and the way to write a file whole or not at all.

Without `force`, a file is replaced only if it shows itself to be a plain result that no process is
still writing: of any source if the user or Darknet chose its name, and otherwise of the same one.
"""

import os
import shutil
import stat
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from cldarknet.base.errors import CldarknetError, StrPath, file_errors

MOVE_IT = "Move it away, or replace it with --force."  # the advice where the name is fixed

_OPEN_FILES = Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd")
_STAMPED_BYTES = 2**15  # at each end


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
    """

    def __init__(
        self,
        path: StrPath,
        force: bool,
        advice: str,
        read_origin: ReadOrigin = lambda _: None,
        source: Callable[[], str] | None = None,
        other_names: Iterable[Path] = (),
    ) -> None:
        self.path = Path(path)
        self.passed_over = ""  # why it does not have the name that was asked for
        self._force, self._advice, self._read_origin = force, advice, read_origin
        self._source, self._other_names = source, iter(other_names)
        self._held: BinaryIO | None = None
        self._stamp: tuple[int, int] | None = None  # of what may be replaced
        self._settle()
        self._force = False  # it was given for what is there now

    @contextmanager
    def writing(self, durable: bool = False, hold: bool = False) -> Iterator[Path]:
        """Yield a temporary path, with the same suffix, which gets the name if the block succeeds.

        A `durable` file survives a power cut, and what killed processes have left of it is removed.
        With `hold`, other processes see that it is ours until `close`.
        """
        target = _real(self.path)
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

    def remove(self) -> None:
        """Unless it has changed since the rule was asked."""
        with file_errors("remove", self.path):
            if self._stamp is not None and _stamp(self.path) == self._stamp:
                self.path.unlink()
                self._stamp = None

    def hold(self) -> None:
        """Show other processes that the file, as it is, is ours until `close`."""
        with suppress(FileNotFoundError):
            try:
                self._held = _locked(self.path, exclusive=True)
            except BlockingIOError:
                raise self._refusal("is being written by another process") from None

    def close(self) -> None:
        if self._held:
            self._held.close()
            self._held = None

    def _objection(self) -> str | None:
        """The rule."""
        if self.path.is_dir():
            return "is a folder"
        if self._force or not self.path.is_file() or is_stream(self.path):
            return None
        if not self._held and is_in_use(self.path):
            return "is being written by another process"
        if not self.path.stat().st_mode & stat.S_IWUSR:
            return "is write-protected"
        if (earlier := self._read_origin(self.path)) is None:
            return "exists"
        is_of_another = self._source is not None and earlier.source != self._source()
        return earlier.kind.value if earlier.kind != Kind.PLAIN or is_of_another else None

    def _settle(self, has_changed: bool = False) -> None:
        while True:
            with file_errors("write", self.path):
                self._stamp, objection = _stamp(self.path), self._objection()
            if objection is None:
                return
            if has_changed and objection == "exists":
                objection = "has been written by another process"
            if (other := next(self._other_names, None)) is None:
                raise self._refusal(objection)
            self.passed_over = self.passed_over or f"{self.path} {objection}"
            self.path = other

    def _refusal(self, objection: str) -> OutputError:
        if self.path.is_dir():
            return OutputError(f"cannot write {self.path}: it is a folder.")
        return OutputError(f"{self.path} {objection}. {self._advice}")

    def _move_in(self, temporary: Path, hold: bool) -> None:
        with suppress(OSError):  # it may be new, or on a disk without modes
            shutil.copymode(self.path, temporary)
        stamp, lock = _stamp(temporary), _locked(temporary, exclusive=True) if hold else None
        try:
            while True:
                if _stamp(self.path) != self._stamp:
                    self.close()
                    self._settle(has_changed=True)
                if self._stamp is not None:
                    temporary.replace(_real(self.path))
                    break
                with suppress(FileExistsError):  # another process was quicker
                    _rename_to_new(temporary, _real(self.path))
                    break
                self._stamp = -1, -1
            self._stamp, self._held, lock = stamp, lock, self._held
        finally:
            if lock:
                lock.close()


def cache_file(path: Path) -> Output:
    """Whatever is in our own cache folder is ours to replace."""
    return Output(path, force=True, advice="", read_origin=lambda _: Origin())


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


def numbered(path: Path) -> Iterator[Path]:
    """dog-2.jpg, dog-3.jpg and so on."""
    return (path.with_stem(f"{path.stem}-{number}") for number in range(2, sys.maxsize))


def is_stream(path: Path) -> bool:
    """A pipe or a device, or a name for an open file, as /dev/stdout is. None may be replaced."""
    return path.exists() and (not path.is_file() or path.parent in _OPEN_FILES)


def is_in_use(path: Path) -> bool:
    try:
        if lock := _locked(path, exclusive=False):
            lock.close()
    except BlockingIOError:
        return True
    return False


def prepare_folder(folder: Path) -> None:
    with file_errors("write in", folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # a link stays a link


def _stamp(path: Path) -> tuple[int, int] | None:
    """Tells one version of a file from the next. Times would not: sync tools change them."""
    if not os.path.lexists(_real(path)):
        return None
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                start, size = file.read(_STAMPED_BYTES), file.seek(0, os.SEEK_END)
                file.seek(max(size - _STAMPED_BYTES, 0))
                return zlib.crc32(start + file.read()), size
    return 0, 0


def _rename_to_new(temporary: Path, path: Path) -> None:
    """A link, unlike a rename, fails if the name is taken."""
    try:
        os.link(temporary, path)
    except FileExistsError:
        raise
    except OSError:  # a disk without links
        temporary.replace(path)


def _locked(path: Path, exclusive: bool) -> BinaryIO | None:
    """The open file that has the lock. Windows needs none: it replaces no file that is open."""
    if sys.platform == "win32":
        return None
    import fcntl

    try:
        file = path.open("r+b") if exclusive else path.open("rb")
    except PermissionError:
        return None
    try:
        fcntl.flock(file, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except OSError as error:
        file.close()
        if isinstance(error, BlockingIOError):
            raise
        return None  # a disk without locks
    return file
