"""From an 8-bit picture on the host to the windows that pass a cascade."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cldarknet.base.errors import TooManyBoxesError, megabytes
from cldarknet.kernels.cascade.program import CascadeProgram
from cldarknet.kernels.cascade.pyramid import Pyramid, Scales, pyramid_of
from cldarknet.kernels.detect.copying import copy_all
from cldarknet.media.images.reader import Picture
from cldarknet.runtime.queue import Buffer, BufferLimitError, Launch, Plan, Queue
from cldarknet.runtime.transfers import Upload

_WHOLES = "parent", "line", "column", "sum"
HIT = np.dtype([("xywh", "i4", 4), *((name, "i4") for name in _WHOLES), ("scale", "f4")])

_GROUPS_PER_UNIT = 16  # for kernels that walk the hits, whose count only the device knows
_STRIP_BYTES = 2**20  # threads share the copy of a large picture


@dataclass(frozen=True)
class _Request:
    width: int
    height: int
    is_bgr: bool
    scales: Scales
    links: bool


class Scanner:
    """One picture at a time, on a queue and in buffers of its own, so that several overlap."""

    def __init__(self, code: CascadeProgram, profiling: bool = False) -> None:
        self._code, self._queue = code, Queue(code.device, profiling)
        self._upload = Upload(self._queue)
        self._grey, self._levels, self._taps, self._scratch, self._misses, self._found = (
            Buffer(self._queue) for _ in range(6)
        )
        self._capacity = code.profile.first_hits
        self._request: _Request | None = None
        self._is_too_large = False
        self.plan: Plan | None = None  # none for a picture smaller than the window

    def start(self, picture: Picture, scales: Scales, links: bool) -> None:
        """Queue all the work. `links` asks for each hit's cluster too."""
        pixels = picture.pixels
        try:
            self._is_too_large = False
            self._bind(_Request(pixels.shape[1], pixels.shape[0], picture.is_bgr, scales, links))
            if self.plan is None:
                return
            staged = self._upload.stage(pixels.size).reshape(pixels.shape)
        except BufferLimitError:  # `hits` says so, where one picture may fail without the others
            self._is_too_large = True
            return
        rows = max(_STRIP_BYTES // pixels[0].size, 1)
        strips = (slice(top, top + rows) for top in range(0, len(pixels), rows))
        copy_all([(staged[strip], pixels[strip]) for strip in strips], pixels.size)
        self._upload.send()
        self.plan.run()
        self._queue.flush()

    def hits(self) -> NDArray[Any]:
        """Wait for them. If they did not fit, make room and search again."""
        if self._is_too_large:
            raise TooManyBoxesError(
                f"this picture needs more than the {megabytes(self._queue.max_buffer)} that "
                f"{self._queue.device} allows in one buffer. Shrink it, or use another device."
            )
        if self.plan is None or self._request is None:
            return np.zeros(0, HIT)
        records = self._found.read(np.empty(1 + self._code.profile.first_hits, HIT))
        count = int(records["xywh"][0, 0])
        if 0 <= count <= self._capacity:
            if count >= records.size:
                records = self._found.read(np.empty(1 + count, HIT))
            return records[1 : 1 + count]
        if not 0 <= count <= (most := self._code.profile.most_hits):
            raise TooManyBoxesError(
                f"the cascade accepts over {most:,} windows of this picture. Raise the "
                "smallest size or the scale factor."
            )
        request, self._request = self._request, None
        self._capacity = 1 << count.bit_length()
        self._bind(request)
        self.plan.run()
        return self.hits()

    def _bind(self, request: _Request) -> None:
        if request == self._request:
            return
        cascade, planes = self._code.cascade, self._code.planes
        size, window = (request.width, request.height), (cascade.width, cascade.height)
        pyramid = pyramid_of(size, window, request.scales, (planes.columns, planes.rows))
        self._request = None  # if this fails, the buffers no longer suit the last one
        self.plan = Plan(self._queue, self._launches(request, pyramid)) if pyramid else None
        self._request = request

    def _launches(self, request: _Request, pyramid: Pyramid) -> list[Launch]:
        code, pixels = self._code, request.width * request.height
        for buffer, values in ((self._levels, pyramid.levels), (self._taps, pyramid.taps)):
            buffer.reserve(values.nbytes).write(values)
        self._grey.reserve(pixels + request.width + 1)
        self._misses.reserve(4 * pyramid.tiles * code.planes.rows)
        self._found.reserve(HIT.itemsize * (1 + self._capacity))
        found = self._found, self._capacity, self._misses
        source = self._grey, request.width, self._levels, pyramid.levels.size, self._taps
        grey = self._upload.buffer, pixels, request.is_bgr, self._grey, self._found
        sharers = code.profile.nms_group
        items = (_GROUPS_PER_UNIT * code.device.compute_units * sharers,)
        share = max(code.profile.launch_pairs * code.device.compute_units // self._capacity, 1)
        firsts = range(0, self._capacity, share) if request.links else ()
        runs = [(*found, first, share) for first in firsts]
        return [
            Launch(code.program, "make_grey", (pixels,), code.profile.group, grey),
            *code.launches(pyramid, source, found, self._scratch),
            Launch(code.program, "drop_skipped", items, sharers, found),
            *(Launch(code.program, "link_hits", items, sharers, run) for run in runs),
        ]
