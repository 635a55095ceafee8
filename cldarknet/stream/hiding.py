"""Where to blur in video: on each object from a second before it is found to a second after.

Frames wait until enough of what follows them is known. The tracker is of no use here: it drops
what it doubts, and one wrong match would leave a face bare. Here every doubt hides more.
"""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Container, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, takewhile

import numpy as np

from cldarknet.analytics.assignment import assign
from cldarknet.analytics.following import Thumbnail
from cldarknet.analytics.tracker import USUAL_RATE
from cldarknet.media.blurring import blurred
from cldarknet.media.canvas import Rectangle
from cldarknet.media.images.reader import Picture
from cldarknet.media.source import Source, VideoSource
from cldarknet.media.video.live import Live
from cldarknet.results.detections import Detections
from cldarknet.results.overlap import Array, close_pairs
from cldarknet.stream.sinks import Found, Sink
from cldarknet.stream.stages import WORKERS, Stages

_REACH = 1.001  # seconds before and after; a frame's time is rounded
_PATIENCE = 10.0  # seconds for which an object may be missed
_SHORTEST_WAIT = 1.5  # the rest of it shows which way a new object moves
_WAITING_BYTES = 2**29  # within them, a file's frames wait for as long as an object may be missed
_RECENT = 0.3  # seconds over which a speed is measured
_MARGIN, _DRIFT = 0.1, 0.4  # shares of a box's side: always, and for each second that it is unseen
_FOLLOWED_MARGIN = 0.25
_SURE_IOU = 0.3
_NEAR, _NEAR_IOU = 4, 0.2  # boxes this many times as large overlap so, up to 2.7 sides apart
_SET_ASIDE = Picture(np.zeros((0, 0, 3), np.uint8))


class Blur(Sink[Detections]):
    """It goes before every sink that reads pictures, so that none gets one of `sources` bare."""

    needs_rgb = True

    def __init__(self, sources: Container[Source]) -> None:
        self._sources = sources

    def start(self, predictions: Iterator[Found], stages: Stages) -> Iterator[Found]:
        return stages.map("blurring", self._blur, _delayed(predictions, self._sources), WORKERS)

    def _blur(self, found: Found) -> Found:
        if found.frame.source in self._sources:
            picture = found.frame.image.picture() if found.picture is _SET_ASIDE else found.picture
            own = _boxes_to_hide(found).clip(0, picture.size * 2)
            found.picture = blurred(picture, found.hidden or list(map(_rectangle, own)))
        return found


def _boxes_to_hide(found: Found) -> Array:
    """What is in an ignored area is hidden too."""
    boxes = found.result.xyxy
    if found.withheld is not None:
        boxes = np.concatenate((boxes, found.withheld))
    return np.nan_to_num(boxes.astype(np.float64))


def _delayed(predictions: Iterable[Found], sources: Container[Source]) -> Generator[Found]:
    """Each frame of `sources` comes later, with the regions to hide. Others pass at once."""
    sequences: dict[Source | None, _Sequence] = {}
    for found in predictions:
        source, key = found.frame.source, found.sequence
        if not isinstance(source, Live) and key not in sequences:  # files come one after another
            while sequences:
                yield from sequences.popitem()[1].finish()
        is_sequence = isinstance(source, VideoSource) or found.result.tracker_id is not None
        if is_sequence and source in sources:
            yield from sequences.setdefault(key, _Sequence(isinstance(source, Live))).add(found)
        else:
            yield found
    for sequence in sequences.values():
        yield from sequence.finish()


@dataclass(eq=False)
class _Trail:
    """The times at which one object was found, and its corners then."""

    times: list[float]
    boxes: list[Array]
    is_guess: bool = False  # two boxes that are merely near; a third would confirm it
    followed: Array | None = None  # where its pixels have gone since it was last found

    def expected(self, time: float) -> Array:
        return self._moved(len(self.times) - 1, time - self.times[-1])

    def region(self, time: float, known_until: float | None) -> Array | None:
        """`known_until` is the time of the last frame that was searched, unless no more come."""
        after = bisect_left(self.times, time)
        if after < len(self.times) and self.times[after] == time:
            ends, unseen = [after], 0.0
        elif 0 < after < len(self.times):
            ends = [after - 1, after]
            unseen = min(time - self.times[after - 1], self.times[after] - time)
        else:
            ends = [max(after - 1, 0)]
            unseen = abs(time - self.times[ends[0]])
            may_return = after and known_until and known_until - self.times[-1] < _PATIENCE
            if self.is_guess or (unseen > _REACH and not may_return):
                return None
        # It may have gone on as it was going, or stopped, or turned back.
        unseen, boxes = min(unseen, _REACH), np.array([self.boxes[end] for end in ends])
        moved = [self._moved(end, math.copysign(unseen, time - self.times[end])) for end in ends]
        corners = np.concatenate((boxes, moved)).reshape(-1, 2)
        margin = (boxes[:, 2:] - boxes[:, :2]).max(axis=0) * (_MARGIN + _DRIFT * unseen)
        return np.concatenate((corners.min(axis=0) - margin, corners.max(axis=0) + margin))

    def forget_before(self, time: float) -> None:
        count = max(bisect_left(self.times, time - _RECENT - _REACH) - 2, 0)
        del self.times[:count], self.boxes[:count]

    def _moved(self, end: int, seconds: float) -> Array:
        """Box `end` that much later or earlier, at the speed of the boxes on its other side."""
        since = self.times[end]
        if seconds > 0:
            other = min(bisect_left(self.times, since - _RECENT), end - 1)
        else:
            other = max(bisect_left(self.times, since + _RECENT) - 1, end + 1)
        if not 0 <= other < len(self.times):
            return self.boxes[end]
        speed = (self.boxes[end] - self.boxes[other]) / (since - self.times[other])
        return np.asarray(self.boxes[end] + speed * seconds)


@dataclass
class _Waiting:
    found: Found
    size: int  # in bytes
    thumbnail: Thumbnail
    followed: list[Array] = field(default_factory=list)  # where missed objects' pixels are


class _Sequence:
    """One source's objects, and its frames that wait."""

    def __init__(self, is_live: bool) -> None:
        self._is_live = is_live
        self._trails: list[_Trail] = []
        self._waiting: deque[_Waiting] = deque()
        self._bytes, self._now = 0, -math.inf

    def add(self, found: Found) -> Iterator[Found]:
        """Take a frame, and yield those that have waited long enough."""
        frame, size = found.frame, found.image.size
        time = max(self._now + 1 / USUAL_RATE, 0) if frame.time is None else frame.time
        self._now = now = max(time, self._now + 1e-3)
        thumbnail = Thumbnail(found.image, now)
        if isinstance(frame.source, VideoSource):  # the decoder's frame is half the size
            found.picture, size = _SET_ASIDE, size // 2
        self._waiting.append(_Waiting(found, size, thumbnail))
        self._link(_boxes_to_hide(found), now)
        self._follow_pixels(now)
        self._bytes += size
        while (waited := now - self._waiting[0].thumbnail.time) >= _SHORTEST_WAIT and (
            self._is_live or waited >= _PATIENCE or self._bytes > _WAITING_BYTES
        ):
            yield self._release(now)

    def finish(self) -> Iterator[Found]:
        while self._waiting:
            yield self._release(None)

    def _link(self, boxes: Array, now: float) -> None:
        recent = [trail for trail in self._trails if now - trail.times[-1] <= _REACH]
        sure = _match(boxes, [trail.expected(now) for trail in recent], 1, _SURE_IOU)
        for row, place in sure.items():
            recent[place].times.append(now)
            recent[place].boxes.append(boxes[row])
            recent[place].is_guess = False
        # Each other box is a new object, and may also be one that has been missed.
        others = np.delete(boxes, list(sure), axis=0)
        missed = [t for t in self._trails if 0 < now - t.times[-1] <= _PATIENCE and not t.is_guess]
        weights = np.array([1 - (now - trail.times[-1]) / (2 * _PATIENCE) for trail in missed])
        stayed = _match(others, [t.boxes[-1] for t in missed], _NEAR, _NEAR_IOU, weights)
        went_on = _match(others, [t.expected(now) for t in missed], _NEAR, _NEAR_IOU, weights)
        self._trails += [_Trail([now], [box]) for box in others]
        self._trails += [
            _Trail([missed[place].times[-1], now], [missed[place].boxes[-1], others[row]], True)
            for row, place in sorted(stayed.items() | went_on.items())
        ]

    def _follow_pixels(self, now: float) -> None:
        """On from where an object was last found, and back from where it is found again."""
        newest_first = reversed(self._waiting)
        frames = list(takewhile(lambda one: now - one.thumbnail.time <= _REACH, newest_first))
        for trail in (trail for trail in self._trails if not trail.is_guess and len(frames) > 1):
            box, seen = trail.boxes[-1], trail.times[-1]
            if seen == now:
                trail.followed = None
                before = trail.times[-2] if len(trail.times) > 1 else -math.inf
                for later, earlier in pairwise(frames):
                    if earlier.thumbnail.time > before:
                        box = _follow(box, later, earlier)
            elif now - seen <= _REACH:
                box = box if trail.followed is None else trail.followed
                trail.followed = _follow(box, frames[1], frames[0])

    def _release(self, known_until: float | None) -> Found:
        first = self._waiting.popleft()
        found, time = first.found, first.thumbnail.time
        self._bytes -= first.size
        regions = [*(trail.region(time, known_until) for trail in self._trails), *first.followed]
        found.hidden = [_rectangle(region) for region in regions if region is not None]
        self._trails = [trail for trail in self._trails if trail.times[-1] >= time - _PATIENCE]
        for trail in self._trails:
            trail.forget_before(time)
        return found


def _follow(box: Array, known: _Waiting, missed: _Waiting) -> Array:
    box = missed.thumbnail.find(box, known.thumbnail)
    missed.followed.append(box + _FOLLOWED_MARGIN * np.tile(box[2:] - box[:2], 2) * (-1, -1, 1, 1))
    return box


def _match(
    boxes: Array, places: Sequence[Array], scale: float, least: float, weights: Array | None = None
) -> dict[int, int]:
    """From a box's row to its place's, by their overlap when both are `scale` times as large."""
    if not (len(boxes) and places):
        return {}
    own, theirs = (
        np.hstack(((one[:, :2] + one[:, 2:]) / 2, scale * np.abs(one[:, 2:] - one[:, :2])))
        for one in (boxes, np.array(places))
    )
    rows, columns, overlaps = close_pairs(own, theirs, least)
    return assign(rows, columns, overlaps if weights is None else overlaps * weights[columns])


def _rectangle(region: Array) -> Rectangle:
    left, top, right, bottom = region.clip(0).tolist()
    return int(left), int(top), math.ceil(right), math.ceil(bottom)
