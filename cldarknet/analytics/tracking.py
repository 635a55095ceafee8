"""Following objects from frame to frame, by ByteTrack's method (Zhang et al., 2022).

Each track predicts where its box will be. Strong detections are matched to the predictions first.
Weak ones, which are mostly noise but also half-hidden objects, may only continue a track that was
just seen. The libraries that offer this bring SciPy and matplotlib along, so only the assignment
is a library's.
"""

from collections import Counter, deque
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from cldarknet.analytics.assignment import assign
from cldarknet.results.detections import Detections, Trails
from cldarknet.results.overlap import close_pairs

WEAKEST = 0.1  # the lowest score that can continue a track

Doubles = NDArray[np.float64]

_STRONG_IOU, _WEAK_IOU, _NEW_IOU = 0.2, 0.5, 0.3  # the least overlap for each kind of match
_PATIENCE = 30  # a track ends when it has been missing for this many frames, and for a second
_TRAIL = 30  # frames
_TICK = 1 / 30  # seconds
# Standard deviations, as shares of a box's size: of its place, and of its change in speed a tick.
_PLACE_NOISE, _SPEED_NOISE = 1 / 20, 1 / 160


@dataclass(eq=False)
class _Track:
    id: int
    class_id: int
    is_confirmed: bool
    seen_at: float
    missed: int = 0
    trail: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=_TRAIL))


class _Motion:
    """Constant-velocity Kalman filters: one for each of centre x, centre y, width and height."""

    def __init__(self) -> None:
        # [place, speed, variance of place, covariance, variance of speed][track][coordinate]
        self.state: Doubles = np.zeros((5, 0, 4))

    def add(self, boxes: Doubles) -> None:
        zero, place, speed = np.zeros_like(boxes), 2 * _PLACE_NOISE, 10 * _SPEED_NOISE
        new = boxes, zero, _variance(place, boxes), zero, _variance(speed, boxes)
        self.state = np.concatenate((self.state, new), axis=1)

    def predict(self, ticks: float, is_lost: NDArray[np.bool_]) -> None:
        place, speed, place_variance, covariance, speed_variance = self.state
        speed[is_lost, 2:] = 0  # an unseen box keeps its size
        place += ticks * speed
        place_variance += ticks * (2 * covariance + ticks * speed_variance)
        place_variance += ticks * _variance(_PLACE_NOISE, place)
        covariance += ticks * speed_variance
        speed_variance += ticks * _variance(_SPEED_NOISE, place)

    def correct(self, tracks: list[int], boxes: Doubles) -> None:
        place, speed, place_variance, covariance, speed_variance = self.state[:, tracks]
        total = place_variance + _variance(_PLACE_NOISE, boxes)
        place_gain, speed_gain, surprise = place_variance / total, covariance / total, boxes - place
        self.state[:, tracks] = (
            place + place_gain * surprise,
            speed + speed_gain * surprise,
            place_variance * (1 - place_gain),
            covariance * (1 - place_gain),
            speed_variance - speed_gain * covariance,
        )


class Tracker:
    """One source's tracks. Scores above `threshold` are strong."""

    def __init__(self, threshold: float) -> None:
        self.counts: Counter[str] = Counter()  # distinct objects of each label
        self._threshold = threshold
        self._tracks: list[_Track] = []
        self._motion = _Motion()
        self._time: float | None = None
        self._last_id = 0

    @property
    def trails(self) -> Trails:
        return {track.id: tuple(track.trail) for track in self._tracks if not track.missed}

    def update(self, found: Detections, time: float | None) -> Detections:
        """Return the strong detections and the weak ones that continue a track, with their ids."""
        is_first, before = self._time is None, self._time or 0.0
        self._time = now = before + _TICK if time is None else time
        is_lost = np.array([track.missed > 0 for track in self._tracks], bool)
        self._motion.predict((now - before) / _TICK, is_lost)

        low, high = np.split(found.xyxy.astype(np.float64), 2, axis=1)
        boxes = np.hstack(((low + high) / 2, high - low))
        is_strong = found.confidence > self._threshold
        matches = self._match_all(found, boxes, is_strong, is_lost)
        self._motion.correct(list(matches.values()), boxes[list(matches)])

        owners = {row: self._tracks[place] for row, place in matches.items()}
        new_rows = [row for row in np.flatnonzero(is_strong).tolist() if row not in matches]
        self._motion.add(boxes[new_rows])
        for row in new_rows:
            self._last_id += 1
            owners[row] = _Track(self._last_id, int(found.class_id[row]), False, now)
            self._tracks.append(owners[row])

        for track in self._tracks:
            track.missed += 1
        for row, track in owners.items():
            if not track.is_confirmed and (is_first or row in matches):
                track.is_confirmed = True
                self.counts[found.labels[row]] += 1
            track.missed, track.seen_at = 0, now
            track.trail.append(tuple(boxes[row, :2].tolist()))
        self._forget(now)
        rows = np.array(sorted(owners), int)
        return replace(found[rows], tracker_id=np.array([owners[row].id for row in rows], np.int64))

    def _match_all(
        self,
        found: Detections,
        boxes: Doubles,
        is_strong: NDArray[np.bool_],
        is_lost: NDArray[np.bool_],
    ) -> dict[int, int]:
        """From a detection's row to its track's place."""
        is_confirmed = np.array([track.is_confirmed for track in self._tracks], bool)
        classes = np.array([track.class_id for track in self._tracks], int)
        predicted = self._motion.state[0]
        rows, places, overlaps = close_pairs(boxes, predicted, _STRONG_IOU)  # the lowest
        is_same_class = found.class_id[rows] == classes[places]
        is_row_free, is_track_free = np.ones_like(is_strong), np.ones_like(is_lost)
        matches: dict[int, int] = {}
        for row_suits, track_suits, least in (
            (is_strong, is_confirmed, _STRONG_IOU),
            (~is_strong, is_confirmed & ~is_lost, _WEAK_IOU),
            (is_strong, ~is_confirmed, _NEW_IOU),
        ):
            both_suit = (row_suits & is_row_free)[rows] & (track_suits & is_track_free)[places]
            if (allowed := both_suit & is_same_class & (overlaps > least)).any():
                matches |= assign(rows[allowed], places[allowed], overlaps[allowed] - least)
                is_row_free[[*matches]] = is_track_free[[*matches.values()]] = False
        return matches

    def _forget(self, now: float) -> None:
        """A track that was seen only once ends at its first miss."""
        keep = [
            track.missed <= _PATIENCE or now - track.seen_at <= 1
            if track.is_confirmed
            else not track.missed
            for track in self._tracks
        ]
        self._tracks = [track for track, kept in zip(self._tracks, keep, strict=True) if kept]
        self._motion.state = self._motion.state[:, np.array(keep, bool)]


def _variance(share: float, boxes: Doubles) -> Doubles:
    return np.square(share * np.maximum(boxes[:, [2, 3, 2, 3]], 1))
