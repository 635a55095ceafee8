"""Which lines, zones and ignored areas each source has."""

import os
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from cldarknet.analytics.tracker import Areas, Shapes
from cldarknet.base.addresses import is_address, source_name
from cldarknet.base.errors import CldarknetError, StrPath, logger
from cldarknet.formats.regions import Regions
from cldarknet.formats.zone_file import read_zones, write_zones
from cldarknet.media.source import Source

log = logger(__name__)

_NONE = Regions()
_WHOLE_PICTURE = Regions.of(zones={"picture": (0, 0, 1, 0, 1, 1, 0, 1)})


class Zoning:
    """`typed` are for every source, and the file at `path` adds to them. Threads may share it.

    If it `needs_events`, a source without a line or a zone gets its whole picture as a zone.
    If the file `may_be_new`, the first `save` makes it.
    """

    def __init__(
        self,
        typed: Regions = _NONE,
        path: StrPath | None = None,
        needs_events: bool = False,
        may_be_new: bool = False,
    ) -> None:
        self.path = None if path is None else Path(path)
        self.typed, self._needs_events = typed, needs_events
        is_there = path is not None and (os.path.lexists(path) or not may_be_new)
        self._entries = read_zones(path) if path is not None and is_there else {}
        if is_there and not (may_be_new or any(self._entries.values())):
            raise CldarknetError(f"{path} holds no line, zone or ignored area.")
        self._keys = {name: key for key in self._entries if key for name in _meanings(key)}
        self._keys |= {key: key for key in self._entries if key}
        self._joined: dict[str | None, Regions] = {}
        self._lock = threading.Lock()

    @classmethod
    def of_arguments(cls, lines: Shapes, zones: Shapes | StrPath, ignore: Areas) -> "Zoning":
        if isinstance(zones, str | os.PathLike):
            return cls(Regions.of(lines, None, ignore), zones)
        return cls(Regions.of(lines, zones, ignore))

    @property
    def counts(self) -> bool:
        """Whether any source may have something to count, which takes tracking."""
        return self._needs_events or any(r.counts for r in (self.typed, *self._entries.values()))

    def __bool__(self) -> bool:
        return self._needs_events or bool(self.typed) or self.path is not None

    def of(self, source: Source) -> Regions:
        with self._lock:
            if (key := self._key(source)) not in self._joined:
                regions = self._entries.get(key, _NONE) | self.typed
                is_lacking = self._needs_events and not regions.counts
                self._joined[key] = regions | _WHOLE_PICTURE if is_lacking else regions
            return self._joined[key]

    def own(self, source: Source) -> Regions:
        """The part that `save` replaces."""
        with self._lock:
            return self._entries.get(self._key(source), _NONE)

    def check(self, sources: Sequence[Source]) -> None:
        """A source that the file passes over is most likely misspelt there."""
        if not self._keys or self._entries[None]:
            return
        missing = [source for source in sources if self._key(source) is None]
        if missing:
            others = f", and {len(missing) - 1:,} more" if len(missing) > 1 else ""
            known = ", ".join(key for key in self._entries if key)[:300]
            problem = f"{self.path} has nothing for {missing[0].name}{others}. It names {known}."
            if len(missing) == len(sources):
                raise CldarknetError(problem)
            log.warning(problem)

    def save(self, source: Source, regions: Regions) -> None:
        """From the next frame on these are the source's. The file keeps them, if there is one."""
        with self._lock:
            # An entry for its folder, or for its name alone, may be other sources' too.
            own = source.path and self._keys.get(os.path.realpath(source.path))
            key = self._keys.get(source.name) or own or source.name
            if self.path:
                write_zones(self.path, key, regions)
            self._entries[key], self._keys[source.name] = regions, key
            self._entries.setdefault(None, _NONE)
            self._joined.clear()

    def _key(self, source: Source) -> str | None:
        """A file is also known by its name alone, and by its folder."""
        if not self._keys:
            return None
        names = [source.name]
        if path := source.path:
            names += os.path.realpath(path), path.name, os.path.realpath(path.parent)
        return next((self._keys[name] for name in names if name in self._keys), None)


def _meanings(key: str) -> Iterator[str]:
    """What a source may be called, if the user types it so."""
    if is_address(key):
        yield source_name(key)
    elif "\0" not in key:
        yield f"camera {key.removeprefix('/dev/video')}"
        yield os.path.realpath(os.path.expanduser(key))  # noqa: PTH111 (pathlib's may raise)
