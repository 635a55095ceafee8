"""Where one encoded picture ends and the next begins, in bytes that come one after another.

Searching for an end marker would not do, since a photo holds its thumbnail's too. So each format's
own lengths are followed, and no byte after a picture is waited for.
"""

import re
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Literal

from PIL import Image

from cldarknet.base.errors import CldarknetError, logger, megabytes
from cldarknet.base.limits import LARGEST_SENT_PICTURE
from cldarknet.media.images.pages import DAMAGE

log = logger(__name__)

Read = Callable[[int], bytes]  # gives what has come, up to so many bytes; none at the end

_LOOK = 20  # bytes that tell a format
_PIECE = 2**16
# These state no length, and end where their signature comes again.
_UNMEASURED = rb"GIF8[79]a|\0\0\0.ftyp(?:heic|heix|mif1|avif)|\0\0\0\x0cjP  "
_PNG, _BMP, _WEBP = rb"\x89PNG\r\n\x1a\n", rb"BM....\0\0\0\0", rb"RIFF....WEBP"
_OTHERS = rb"II[*+]\0|MM\0[*+]|P[1-6]\s|qoif"
_START = re.compile(b"|".join([rb"(?s)\xff\xd8\xff", _PNG, _BMP, _WEBP, _UNMEASURED, _OTHERS]))
# Among other data, such as the video that a phone appends, short signatures occur by chance.
_SURE_JPEG = rb"(?s)\xff\xd8\xff(?:[\xc0-\xfe]\0|[\xe0-\xe2]..(?:JFIF|Exif|http|ICC_|MPF))"
_SURE_START = re.compile(b"|".join([_SURE_JPEG, _PNG, _BMP, _WEBP, _UNMEASURED]))
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")  # of a JPEG, other than a restart
_PNM = re.compile(rb"P([56])" + rb"(?:\s|#.*\n)+(\d{1,9})" * 3 + rb"\s")
_MP_ENTRIES = 0xB002
_FIRST_TAGS = 254, 255, 256  # of a TIFF's page: its kind, or else its width


def too_long(name: str) -> CldarknetError:
    limit = megabytes(LARGEST_SENT_PICTURE)
    return CldarknetError(f"{name} sends a picture of more than {limit}, which is the limit.")


class Feed:
    """Bytes that can be read only once, with a look at their start."""

    def __init__(self, read: Read, name: str) -> None:
        self.name, self._read, self._held = name, read, bytearray()

    @property
    def start(self) -> bytes:
        self._has(_LOOK)
        return bytes(self._held[:_LOOK])

    @property
    def has_pictures(self) -> bool:
        return bool(_START.match(self.start))

    def read(self, size: int) -> bytes:
        return self._take(size) if self._held else self._read(size)

    def rest(self) -> bytes:
        while self._more():
            pass
        return self._take(len(self._held))

    def pictures(self) -> Iterator[bytes]:
        """A damaged one is given too, for its decoder to report."""
        while self.start:
            extras: dict[int, int] = {}
            picture = self._take(self._length(extras))
            yield picture
            place = len(picture) + self._skip()
            while place in extras and self.start:
                if abs((length := self._length({})) - extras[place]) > _LOOK:
                    break  # an editor has removed it, and this is the next photo
                place += len(self._take(length)) + self._skip()

    def _length(self, extras: dict[int, int]) -> int:
        start = self.start
        if start.startswith(b"\xff\xd8"):
            return self._jpeg_length(extras)
        if start.startswith(b"\x89PNG"):
            return self._png_length()
        if start.startswith(b"BM"):
            return max(int.from_bytes(start[2:6], "little"), _LOOK)
        if start.startswith(b"RIFF"):
            return 8 + int.from_bytes(start[4:8], "little")
        if start.startswith((b"P5", b"P6")):
            return self._pnm_length()
        if start.startswith((b"II*", b"MM\0*")):
            return self._tiff_length()
        own = re.match(b"(?s)" + _UNMEASURED, start)  # any other format goes on to the end
        return self._find(re.compile(re.escape(own[0]) if own else b"(?!)"), 1)

    def _jpeg_length(self, extras: dict[int, int]) -> int:
        """`extras` gets the place and length of each preview or gain map that follows the photo."""
        place, held = 2, self._held
        while self._has((place := self._find(_MARKER, place)) + 2):
            if (marker := held[place + 1]) in (0xD8, 0xD9):  # the next one's start, or the end
                return place + 2 if marker == 0xD9 else place
            self._has(place + 4)
            end = place + 2 + int.from_bytes(held[place + 2 : place + 4], "big")
            if self._has(end) and held[place + 4 : place + 8] == b"MPF\0":
                extras.update(_listed_extras(bytes(held[place + 8 : end]), place + 8))
            place = end
        return len(held)

    def _png_length(self) -> int:
        place = 8
        while self._has(place + 8) and (kind := self._held[place + 4 : place + 8]).isalpha():
            place += 12 + int.from_bytes(self._held[place : place + 4], "big")
            if kind == b"IEND":
                return place
        return self._find(_SURE_START, 1)  # it is cut off

    def _pnm_length(self) -> int:
        while not (header := _PNM.match(bytes(self._held[:_PIECE]))):
            if len(self._held) >= _PIECE or not self._more():
                return len(self._held)
        kind, width, height, white = map(int, header.groups())
        return header.end() + width * height * (3 if kind == 6 else 1) * (2 if white > 255 else 1)

    def _tiff_length(self) -> int:
        """Up to a signature that comes after the last page's tags, and points to tags itself."""
        order: Literal["little", "big"] = "little" if self._held[0] == ord("I") else "big"

        def number(place: int, size: int) -> int:
            is_there = place < LARGEST_SENT_PICTURE and self._has(place + size)
            return int.from_bytes(self._held[place : place + size], order) if is_there else 0

        pages, tags = {0}, number(4, 4)
        while tags not in pages:
            pages.add(tags)
            tags = number(tags + 2 + 12 * number(tags, 2), 4)
        signature, place = re.compile(rb"(?<!Exif\0\0)" + re.escape(self.start[:4])), max(pages)
        while self._has((place := self._find(signature, place + 1)) + 8):
            if number(place + number(place + 4, 4) + 2, 2) in _FIRST_TAGS:
                return place
        return len(self._held)

    def _skip(self) -> int:
        """Pass over what comes before the next picture, and return its length."""
        if self.has_pictures:
            return 0
        skipped = self._take(self._find(_SURE_START, 0))
        if skipped.strip(b"\0\xff \t\r\n"):
            log.warning(f"{self.name} has {len(skipped):,} bytes that are no picture's.")
        return len(skipped)

    def _find(self, pattern: re.Pattern[bytes], place: int) -> int:
        """The place of the next match, or else the end."""
        while not (found := pattern.search(self._held, place)):
            place = max(place, len(self._held) - _LOOK)
            if not self._more():
                return len(self._held)
        return found.start()

    def _take(self, size: int) -> bytes:
        self._has(size)
        taken = bytes(self._held[:size])
        del self._held[:size]
        return taken

    def _has(self, size: int) -> bool:
        while len(self._held) < size:
            if not self._more():
                return False
        return True

    def _more(self) -> bool:
        if len(self._held) > LARGEST_SENT_PICTURE:
            raise too_long(self.name)
        self._held += (piece := self._read(_PIECE))
        return bool(piece)


def _listed_extras(index: bytes, origin: int) -> dict[int, int]:
    """From a JPEG's multi-picture index, which is laid out like EXIF."""
    with suppress(*DAMAGE, LookupError, TypeError, struct.error):
        (tags := Image.Exif()).load(index)
        entries = struct.iter_unpack(f"{tags.endian}4xII4x", tags[_MP_ENTRIES])
        return {origin + place: length for length, place in entries if place}
    return {}
