"""Following objects from frame to frame.

Each pair of a track and a box gets one cost: minus the log of how likely the box's place, size,
colours, class and score are for that track. The cheapest one-to-one choice continues the tracks.
As in ByteTrack (Zhang et al., 2022), a weak box may continue a track, but starts none.
"""

import math
import statistics
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cldarknet.analytics.appearance import LOOK_SIZE, distance, looks
from cldarknet.analytics.assignment import assign
from cldarknet.analytics.camera import Camera
from cldarknet.analytics.motion import Motion
from cldarknet.media.images.reader import Picture
from cldarknet.results.detections import Detections
from cldarknet.results.overlap import Array, close_pairs


class _Wait(NamedTuple):
    seconds: float
    frames: int


WEAKEST = 0.1  # the lowest score that can continue a track

# Costs. That of the colours is 0 at their usual distance.
_DEAREST = 13.0  # of a pair; beyond it, the box is another object
_OTHER_CLASS, _WEAK_BOX, _NEW_TRACK, _LOST_TRACK = 3.0, 4.0, 2.0, 0.4
_LOOK, _USUAL_DISTANCE = 4.0, 0.04
# How boxes overlap: as IoU, but a part lies within another box by this share of its own area.
_TWINS, _CROWDED, _PART = 0.75, 0.1, 0.6
_CROWDED_DOUBT, _WEAK_DOUBT = 4.0, 2.0  # such a box moves its track less
# A track is confirmed by this many sightings, whose squared scores have this sum.
_SIGHTINGS, _EVIDENCE = 3, 1.4
_SURE = 0.5  # a score, after which a track's weak boxes are reported
_PART_EVIDENCE = 0.2  # a part of an object that has an id is mostly a second box on it
# For how long a new track and a confirmed one may be missed: the longer of the two.
_TRIAL, _PATIENCE = _Wait(0.1, 2), _Wait(3.0, 3)
# Seconds.
_LONGEST_REST = 60.0  # one that stood still may be missed for as long as it did, up to this
_LOOK_MEMORY = 2.0
_FRESH = 0.1  # a sighting that comes later than this repeats less, and is more evidence
_PACE = 5  # frames, whose intervals give the source's usual one
_STILL, _LEAVING = 0.3, 0.2  # shares of a box's side: how far it moves, and how near the edge it is
_TRAIL = 30  # frames


class Sighting(NamedTuple):
    track: "Track"
    time: float
    box: list[float]  # left, top, right, bottom


@dataclass(eq=False)
class Track:
    id: int = -1  # until it is confirmed
    class_id: int = 0  # that which it has been given most, by score
    label: str = ""
    seen_at: float = 0.0
    sightings: int = 0
    missed: int = 0  # frames since
    evidence: float = 0.0
    is_sure: bool = False  # it has scored well, or moved, as a stone taken for a person has not
    votes: dict[int, float] = field(default_factory=dict)
    rest: tuple[float, list[float]] | None = None  # since when it has been at which centre and size
    early: deque[tuple[float, list[float]]] = field(default_factory=lambda: deque(maxlen=100))
    trail: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=_TRAIL))

    def see(self, now: float, box: list[float], class_id: int, label: str, score: float) -> None:
        self.seen_at, self.missed, self.sightings = now, 0, self.sightings + 1
        self.votes[class_id] = votes = self.votes.get(class_id, 0) + score
        if votes >= self.votes.get(self.class_id, 0):
            self.class_id, self.label = class_id, label
        x, y, width, height = box
        self.trail.append((x, y))
        self.is_sure |= score > _SURE
        if not self.rest or math.dist((x, y), self.rest[1][:2]) > _STILL * (width * height) ** 0.5:
            self.is_sure |= self.rest is not None
            self.rest = now, box

    @property
    def rested(self) -> float:
        """For how long it had stood still when it was last seen."""
        return self.seen_at - self.rest[0] if self.rest else 0.0


class Step(NamedTuple):
    rows: Array  # the detections that are objects
    ids: Array
    withheld: Array  # the rows of those that are left out, but may be objects too
    sightings: list[Sighting]  # of confirmed tracks; one that is new brings its earlier ones
    ended: list[Track]  # confirmed ones


class _Boxes:
    """One frame's detections, and how they lie to each other."""

    def __init__(self, found: Detections, picture: Picture | None, threshold: float) -> None:
        is_usable: Array = np.abs(found.xyxy).max(axis=1) < 1e7  # an untrained network's is not
        xyxy = np.where(is_usable[:, None], found.xyxy, 0).astype(np.float64)
        sizes, scores = np.maximum(xyxy[:, 2:] - xyxy[:, :2], 1e-3), found.confidence
        self.xywh = np.hstack((xyxy[:, :2] + sizes / 2, sizes))
        self.class_id, self.is_strong = found.class_id, scores > threshold
        self.looks = looks(picture, self.xywh)

        one, other, overlaps = close_pairs(self.xywh, self.xywh, _CROWDED)
        one, other, overlaps = (each[one != other] for each in (one, other, overlaps))
        is_alike = self.class_id[one] == self.class_id[other]
        # NMS works within a class, so a van may have a box as a car and another as a truck.
        is_worse = (scores[one] < scores[other]) | ((scores[one] == scores[other]) & (one > other))
        is_usable[one[(overlaps > _TWINS) & ~is_alike & is_worse]] = False
        self.is_usable, self.doubt = is_usable, np.where(self.is_strong, 1, _WEAK_DOUBT)
        self.doubt[one[(self.is_strong & is_usable)[other]]] *= _CROWDED_DOUBT
        areas = sizes.prod(axis=1)
        shared = overlaps * (areas[one] + areas[other]) / (1 + overlaps)
        is_part = is_alike & (shared > _PART * np.minimum(areas[one], areas[other]))
        self.parts = one[is_part], other[is_part]


class Tracks:
    """One source's. Scores above `threshold` are strong."""

    def __init__(self, threshold: float) -> None:
        self.ended_labels: Counter[str] = Counter()
        self._threshold = threshold
        self._tracks: list[Track] = []
        self._camera, self._motion, self._looks = Camera(), Motion(), np.zeros((0, LOOK_SIZE))
        self._time, self._last_id = -math.inf, 0
        self._intervals: deque[float] = deque(maxlen=_PACE)
        self._size: tuple[int, int] | None = None

    @property
    def confirmed(self) -> list[Track]:
        return [track for track in self._tracks if track.id > 0]

    def update(self, found: Detections, picture: Picture | None, now: float) -> Step:
        elapsed, self._time = now - self._time, now
        ended = self._end_if_away(elapsed)
        if picture:
            self._resize(picture.size)
        boxes, tracks = _Boxes(found, picture, self._threshold), self._tracks
        is_lost = np.array([track.missed > 0 for track in tracks], bool)
        is_new = np.array([track.id < 0 for track in tracks], bool)
        is_first = np.array([track.sightings == 1 for track in tracks], bool) & ~is_lost
        self._motion.predict(elapsed, is_lost, is_first)
        self._motion.shift(self._camera.shift(picture, boxes.xywh))
        rows, places = self._match(boxes, is_lost, is_new)
        self._learn(boxes, rows, places, elapsed)

        owners = np.full(len(found), -1)
        owners[rows] = places
        starting = np.flatnonzero((owners < 0) & boxes.is_strong & boxes.is_usable)
        owners[starting] = len(tracks) + np.arange(len(starting))
        tracks += [Track() for _ in starting]
        self._motion.add(boxes.xywh[starting])
        self._looks = np.concatenate((self._looks, boxes.looks[starting]))

        novelty = min(max(math.sqrt(elapsed / _FRESH), 1), 2) if self._intervals else 1
        evidence, (part, whole) = novelty * np.square(found.confidence), boxes.parts
        evidence[part[np.isin(whole, rows[~is_new[places]])]] *= _PART_EVIDENCE
        for track in tracks:
            track.missed += 1
        rows, sightings = np.flatnonzero(owners >= 0), []
        seen = [tracks[place] for place in owners[rows].tolist()]
        columns = rows, found.xyxy[rows], boxes.xywh[rows], found.class_id[rows]
        values = (column.tolist() for column in columns)
        for track, row, xyxy, xywh, class_id in zip(seen, *values, strict=True):
            track.see(now, xywh, class_id, found.labels[row], float(found.confidence[row]))
            if track.id < 0:
                sightings += self._try(track, xyxy, float(evidence[row]))
            else:
                sightings.append(Sighting(track, now, xyxy))
        ids = np.array([track.id for track in seen], np.int64)
        shown = boxes.is_strong[rows] | np.array([track.is_sure for track in seen], bool)
        withheld = np.setdiff1d(np.union1d(rows, np.flatnonzero(boxes.is_strong)), rows[shown])
        return Step(rows[shown], ids[shown], withheld, sightings, ended + self._forget())

    def _end_if_away(self, elapsed: float) -> list[Track]:
        """While a camera was away, its objects were missed in every frame that it did not send."""
        usual = statistics.median_low(self._intervals or [math.inf])
        if 0 < elapsed < math.inf:
            self._intervals.append(elapsed)
        if elapsed <= max(_PATIENCE.seconds, (_PATIENCE.frames + 1) * usual):
            return []
        for track in self._tracks:
            track.missed += _PATIENCE.frames + 1
        return self._forget()

    def _resize(self, size: tuple[int, int]) -> None:
        if self._size not in (None, size):
            self._motion.scale(np.divide(size, self._size))
        self._size = size

    def _match(self, boxes: _Boxes, is_lost: Array, is_new: Array) -> tuple[Array, Array]:
        """The rows of the boxes that continue a track, and those tracks' places."""
        places, rows, costs = self._motion.candidates(boxes.xywh)
        classes = np.array([track.class_id for track in self._tracks], int)
        unlikeness = np.square(distance(self._looks[places], boxes.looks[rows]) / _USUAL_DISTANCE)
        costs += _LOOK * np.log((1 + np.where(np.isnan(unlikeness), 1, unlikeness)) / 2)
        costs += _OTHER_CLASS * (classes[places] != boxes.class_id[rows])
        costs += _WEAK_BOX * ~boxes.is_strong[rows]
        costs += (_NEW_TRACK * is_new + _LOST_TRACK * is_lost)[places]
        may = (costs < _DEAREST) & boxes.is_usable[rows] & (boxes.is_strong[rows] | ~is_new[places])
        matches = assign(rows[may], places[may], (_DEAREST - costs[may]) / (_DEAREST + _LOOK))
        return np.array(list(matches), int), np.array(list(matches.values()), int)

    def _learn(self, boxes: _Boxes, rows: Array, places: Array, elapsed: float) -> None:
        self._motion.correct(places, boxes.xywh[rows], boxes.doubt[rows])
        sightings = np.array([self._tracks[place].sightings for place in places.tolist()])
        shares = np.maximum(-math.expm1(-elapsed / _LOOK_MEMORY), 1 / (sightings + 1))
        old, new = self._looks[places], boxes.looks[rows]
        mixed = old + (shares / boxes.doubt[rows])[:, None] * (new - old)
        self._looks[places] = np.where(np.isnan(mixed), np.fmax(old, new), mixed)

    def _try(self, track: Track, box: list[float], evidence: float) -> list[Sighting]:
        """Confirm a new track once there is enough of it."""
        track.early.append((track.seen_at, box))
        track.evidence += evidence
        if track.sightings < _SIGHTINGS or track.evidence < _EVIDENCE:
            return []
        track.id = self._last_id = self._last_id + 1
        return [Sighting(track, *track.early.popleft()) for _ in range(len(track.early))]

    def _forget(self) -> list[Track]:
        """One that has walked out of the picture ends at once, or the next to come would be it."""
        (centres, sizes), size = np.split(self._motion.boxes, 2, axis=1), self._size
        room = np.minimum(centres, size - centres) if size else np.full_like(centres, np.inf)
        has_left, stays = (room < _LEAVING * sizes).any(axis=1).tolist(), []
        for place, track in enumerate(self._tracks):
            unseen = self._time - track.seen_at
            is_parked = track.id > 0 and min(track.rested, unseen) > _PATIENCE.seconds
            if track.missed and track.rest and is_parked:
                self._motion.park(place, track.rest[1])
                stays.append(unseen <= min(track.rested, _LONGEST_REST))
            else:
                seconds, frames = _TRIAL if track.id < 0 else _PATIENCE
                is_due = unseen <= seconds or track.missed <= frames
                stays.append(not track.missed or (is_due and not has_left[place]))
        if all(stays):
            return []
        pairs = list(zip(self._tracks, stays, strict=True))
        ended = [track for track, kept in pairs if not kept and track.id > 0]
        self.ended_labels.update(track.label for track in ended)
        self._tracks = [track for track, kept in pairs if kept]
        self._motion.keep(np.array(stays))
        self._looks = self._looks[np.array(stays)]
        return ended
