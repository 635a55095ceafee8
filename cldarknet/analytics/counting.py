"""Counting tracks on lines and in zones, by the bottom centre of their boxes.

Each track has a settled side of each line or edge, which changes only once the track is a margin
beyond it twice running. So jitter, one bad box, or someone who dithers there, is not counted.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cldarknet.analytics.tracking import Sighting, Track
from cldarknet.formats.regions import Regions, Shape
from cldarknet.results.overlap import Array

Event = dict[str, Any]
Counts = dict[str, dict[str, int]]  # by the name of a line or zone

_MARGIN = 1 / 2  # of a box's side
_WIDEST_MARGIN = 1 / 8  # of the picture's; someone close to the camera has little room to move
_ON_THE_EDGE = 0.01  # pixels; a box that the picture cuts off ends exactly on its edge


def anchors(xyxy: Array) -> Array:
    return np.column_stack(((xyxy[:, 0] + xyxy[:, 2]) / 2, xyxy[:, 3])).astype(np.float64)


def are_within(areas: Sequence[Shape], xyxy: Array) -> Array:
    points = anchors(xyxy)
    return np.asarray(np.any([_depths(np.array(area), points) >= 0 for area in areas], axis=0))


class Counting:
    def __init__(self) -> None:
        self._counters: dict[str, _Line | _Zone] = {}
        self._widest = math.inf

    @property
    def counts(self) -> Counts:
        return {name: counter.counts() for name, counter in self._counters.items()}

    def place(self, regions: Regions, size: tuple[int, int] | None) -> None:
        """In pixels. A name keeps its totals when its shape changes."""
        self._widest = _WIDEST_MARGIN * math.sqrt(size[0] * size[1]) if size else math.inf
        earlier, self._counters = self._counters, {}
        for kind, shapes in ((_Line, regions.lines), (_Zone, regions.zones)):
            for name, shape in shapes.items():
                counter = earlier.get(name)
                self._counters[name] = counter if isinstance(counter, kind) else kind(name)
                self._counters[name].place(np.array(shape))

    def see(self, sightings: Sequence[Sighting]) -> list[Event]:
        if not (sightings and self._counters):
            return []
        xyxy = np.array([sighting.box for sighting in sightings])
        sides = np.sqrt(np.abs((xyxy[:, 2:] - xyxy[:, :2]).prod(axis=1)))
        seen = sightings, anchors(xyxy), np.minimum(_MARGIN * sides, self._widest).tolist()
        return [event for counter in self._counters.values() for event in counter.see(*seen)]

    def end(self, tracks: Sequence[Track], have_gone: bool = True) -> list[Event]:
        """No more will be seen of these. They may not `have_gone`, if it is the video that ends."""
        counters = [one for one in self._counters.values() if have_gone or isinstance(one, _Line)]
        return [event for track in tracks for counter in counters for event in counter.end(track)]


@dataclass
class _Passage:
    """A track and a line. A depth is a distance from the line, and positive on the side of "in"."""

    farthest: float  # the greatest depth on the settled side
    depth: float
    along: float  # 0 at the line's first point, and 1 at its second
    margin: float
    went_through: bool = False  # its latest change of side was not around an end


class _Line:
    def __init__(self, name: str) -> None:
        self._name, self._totals = name, {"in": 0, "out": 0}
        self._points: Array = np.zeros((2, 2))
        self._passages: dict[Track, _Passage] = {}

    def counts(self) -> dict[str, int]:
        return dict(self._totals)

    def place(self, points: Array) -> None:
        if not np.array_equal(points, self._points):
            self._points, self._passages = points, {}

    def see(
        self, sightings: Sequence[Sighting], points: Array, margins: list[float]
    ) -> Iterator[Event]:
        start, (across, down) = self._points[0], self._points[1] - self._points[0]
        length = math.hypot(across, down)
        depths = ((points - start) @ (-down, across) / length).tolist()
        alongs = ((points - start) @ (across, down) / length**2).tolist()
        for seen, depth, along, margin in zip(sightings, depths, alongs, margins, strict=True):
            if depth == 0:
                continue
            last = self._passages.setdefault(seen.track, _Passage(depth, depth, along, margin))
            if depth * last.depth < 0:
                met = last.along + (along - last.along) * last.depth / (last.depth - depth)
                last.went_through = abs(met - 0.5) <= 0.5 + _ON_THE_EDGE / length
            was_beyond = last.depth * last.farthest < 0 and abs(last.depth) > last.margin
            last.depth, last.along, last.margin = depth, along, margin
            if depth * last.farthest > 0:
                last.farthest = max(last.farthest, depth, key=abs)
            elif abs(depth) > margin and was_beyond:
                yield from self._settle(seen.track, last)

    def end(self, track: Track) -> Iterator[Event]:
        """Someone who walks through a door is lost from sight just beyond its line."""
        last = self._passages.pop(track, None)
        has_turned_up = last and last.depth * last.farthest < 0
        if last and has_turned_up and abs(last.depth - last.farthest) > last.margin:
            yield from self._settle(track, last)

    def _settle(self, track: Track, passage: _Passage) -> Iterator[Event]:
        passage.farthest, direction = passage.depth, "in" if passage.depth > 0 else "out"
        if passage.went_through:
            self._totals[direction] += 1
            yield {"event": "cross", "name": self._name, "direction": direction, **_who(track)}


@dataclass
class _Stay:
    began: float
    last_inside: float
    has_entered: bool = False
    was_beyond: bool = False


class _Zone:
    def __init__(self, name: str) -> None:
        self._name, self._entered, self._left = name, 0, 0
        self._stays: dict[Track, _Stay] = {}

    def counts(self) -> dict[str, int]:
        return {"inside": self._entered - self._left, "entered": self._entered, "left": self._left}

    def place(self, corners: Array) -> None:
        self._corners = corners

    def see(
        self, sightings: Sequence[Sighting], points: Array, margins: list[float]
    ) -> Iterator[Event]:
        """Entering needs no margin, which a narrow zone has no room for, but a second sighting."""
        depths = _depths(self._corners, points).tolist()
        for (track, time, _), depth, margin in zip(sightings, depths, margins, strict=True):
            if depth >= 0:
                stay = self._stays.setdefault(track, _Stay(time, time))
                stay.last_inside, stay.was_beyond = time, False
                if not stay.has_entered and (depth > margin or time > stay.began):
                    stay.has_entered, self._entered = True, self._entered + 1
                    yield {"event": "enter", "name": self._name, **_who(track)}
            elif earlier := self._stays.get(track):
                if not earlier.has_entered or (depth < -margin and earlier.was_beyond):
                    yield from self.end(track)
                earlier.was_beyond = depth < -margin

    def end(self, track: Track) -> Iterator[Event]:
        if (stay := self._stays.pop(track, None)) and stay.has_entered:
            self._left += 1
            duration = round(stay.last_inside - stay.began, 3)
            yield {"event": "leave", "name": self._name, "duration": duration, **_who(track)}


def _who(track: Track) -> Event:
    return {"track_id": track.id, "label": track.label}


def _depths(corners: Array, points: Array) -> Array:
    """Each point's distance from a polygon's edge: negative outside, by the even-odd rule."""
    edges, offsets = np.roll(corners, -1, axis=0) - corners, points[:, None] - corners
    along = (offsets * edges).sum(axis=2) / np.maximum(np.square(edges).sum(axis=1), 1e-12)
    distances = np.linalg.norm(offsets - along.clip(0, 1)[..., None] * edges, axis=2).min(axis=1)
    is_above = offsets[..., 1] < 0
    is_level = is_above != np.roll(is_above, -1, axis=1)
    is_left = (offsets[..., 0] * edges[:, 1] < offsets[..., 1] * edges[:, 0]) == (edges[:, 1] > 0)
    is_inside = (is_level & is_left).sum(axis=1) % 2 == 1
    return np.asarray(np.where(is_inside | (distances <= _ON_THE_EDGE), distances, -distances))
