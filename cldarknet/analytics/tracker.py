"""The tracker that users call: ids, and what the objects do on lines and in zones."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from cldarknet.analytics.counting import Counting, Counts, Event, are_within
from cldarknet.analytics.tracking import Tracks
from cldarknet.base.arguments import as_floats, check_number
from cldarknet.base.errors import CldarknetError
from cldarknet.formats.regions import Regions
from cldarknet.media.images.reader import AnyImage, Picture, as_pixels
from cldarknet.results.detections import Detections, Trails
from cldarknet.results.overlap import Array

Shapes = Mapping[str, ArrayLike] | None
Areas = Iterable[ArrayLike] | None

USUAL_RATE = 30.0  # frames a second, of pictures that have no times
_GONE_AFTER = 0.5  # seconds; at a video's end, an object that was missed for less is still there


class Tracker:
    """Follows the objects of one video or camera, whichever detector found them.

    Scores above `thresh` can start a track, and lower ones only continue one. Frames that come
    without a time are 1 / `fps` seconds apart. `lines`, `zones` and `ignore` are as for `stream`.
    """

    def __init__(
        self,
        thresh: float = 0.25,
        *,
        fps: float = USUAL_RATE,
        lines: Shapes = None,
        zones: Shapes = None,
        ignore: Areas = None,
    ) -> None:
        check_number("thresh", thresh, 0, 1)
        check_number("fps", fps, 1e-6, 1e6)
        self.events: list[Event] = []  # of the latest frame
        self.regions = Regions.of(lines, zones, ignore)
        self._tracks, self._counting, self._step = Tracks(thresh), Counting(), 1 / fps
        self._time: float | None = None
        self._placed: tuple[Regions, tuple[int, int] | None] | None = None
        self._ignored = self.regions.ignore
        self._counting.place(self.regions, None)  # so that there are counts before a frame
        self.withheld: Array = np.zeros((0, 4))  # boxes left out, which a blur must hide too

    @property
    def counts(self) -> Counts:
        """For each line "in" and "out", and for each zone "inside", "entered" and "left"."""
        return self._counting.counts

    @property
    def objects(self) -> Counter[str]:
        """How many distinct objects there have been, of each label."""
        return self._tracks.ended_labels + Counter(track.label for track in self._tracks.confirmed)

    @property
    def trails(self) -> Trails:
        """For each id that is still in use. That of an object out of sight is empty."""
        return {one.id: () if one.missed else tuple(one.trail) for one in self._tracks.confirmed}

    def update(
        self,
        detections: Detections | ArrayLike,
        image: AnyImage | Picture | None = None,
        time: float | None = None,
        *,
        bgr: bool = False,
    ) -> Detections:
        """Take the next frame, and return its objects with their `tracker_id`: -1 until confirmed.

        `detections` may also be rows of left, top, right, bottom, score and class. The `image` lets
        colours keep objects apart. `time` is in seconds.
        """
        found, now = _checked(detections), self._next_time(time)
        if not (image is None or isinstance(image, Picture)):
            image = Picture(as_pixels(image), bgr and isinstance(image, np.ndarray))
        if (placed := (self.regions, image.size if image else None)) != self._placed:
            in_pixels = self.regions.in_pixels(placed[1])
            self._counting.place(in_pixels, placed[1])
            self._placed, self._ignored = placed, in_pixels.ignore
        ignored = found.xyxy[:0]
        if self._ignored:
            is_ignored = are_within(self._ignored, found.xyxy)
            found, ignored = found[~is_ignored], found.xyxy[is_ignored]
        self._time, step = now, self._tracks.update(found, image, now)
        self.events = self._counting.see(step.sightings) + self._counting.end(step.ended)
        self.withheld = np.concatenate((ignored, found.xyxy[step.withheld]))
        return replace(found[step.rows], tracker_id=step.ids)

    def finish(self) -> list[Event]:
        """After the last frame: the events that were waiting for more of an object to be seen."""
        gone_before = (self._time or 0) - _GONE_AFTER
        return [
            event
            for track in self._tracks.confirmed
            for event in self._counting.end([track], have_gone=track.seen_at < gone_before)
        ]

    def _next_time(self, time: float | None) -> float:
        if time is None:
            return 0.0 if self._time is None else self._time + self._step
        check_number("time", time, -1e15, 1e15)
        if time < (-math.inf if self._time is None else self._time):
            raise CldarknetError(
                f"time went back from {self._time:g} to {time:g}. Each video needs its own Tracker."
            )
        return float(time)


def _checked(given: Detections | ArrayLike) -> Detections:
    """One that a user has made may hold lists, and arrays of any type."""
    if isinstance(given, Detections):
        xyxy = as_floats(given.xyxy, "xyxy").reshape(-1, 4)
        scores = as_floats(given.confidence, "confidence")
        classes = np.asarray(given.class_id, np.int32)
        if not (len(xyxy),) == scores.shape == classes.shape == (len(given),):
            raise CldarknetError("each detection needs a box, a score, a class and a label.")
        return replace(given, xyxy=xyxy, confidence=scores, class_id=classes)
    rows = as_floats(given, "detections")
    if rows.size and (rows.ndim != 2 or rows.shape[1] != 6):
        raise CldarknetError(
            "detections are a Detections, or rows of left, top, right, bottom, score and class; "
            f"not an array of shape {rows.shape}. The picture comes second."
        )
    rows = rows.reshape(-1, 6)
    classes = np.nan_to_num(rows[:, 5]).clip(-1, 2**30).astype(np.int32)
    return Detections(rows[:, :4], rows[:, 4], classes, list(map(str, classes.tolist())))
