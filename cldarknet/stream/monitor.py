"""The stage after the detector: it ignores areas, gives ids, and counts on lines and in zones."""

from collections.abc import Callable, Container, Iterable, Iterator
from functools import lru_cache

import numpy as np

from cldarknet.analytics.counting import Event, are_within
from cldarknet.analytics.tracker import Tracker
from cldarknet.base.errors import logger
from cldarknet.formats.regions import Regions
from cldarknet.media.source import Source
from cldarknet.results.records import Record
from cldarknet.stream.sinks import Found
from cldarknet.stream.zoning import Zoning

log = logger(__name__)


class Monitor:
    """Scores above `track_above` start a track. With None, nothing is tracked."""

    def __init__(self, track_above: float | None, zoning: Zoning) -> None:
        self.trackers: dict[Source | None, Tracker] = {}  # by `Prediction.sequence`
        self.is_needed = track_above is not None or bool(zoning)
        self.untracked: Container[Source] = ()
        # It hears of each event at once, since a run may end while the frame is held back.
        self.on_events: Callable[[Source | None, list[Event]], None] = lambda *_: None
        self._threshold, self._zoning = track_above, zoning
        self._warn_once = lru_cache(1024)(log.warning)
        self._placed: dict[Source | None, tuple[Regions, tuple[int, int], Regions]] = {}
        self._latest: dict[Source | None, Record] = {}

    def follow(self, found: Found) -> Found:
        """Each sequence's frames must come in order."""
        found.regions, result = self._regions(found), found.result
        if self._threshold is None or found.frame.source in self.untracked:
            if self._threshold is not None:
                found.result = result = result[result.confidence > self._threshold]
            if found.regions.ignore:
                is_ignored = are_within(found.regions.ignore, result.xyxy)
                found.result, found.withheld = result[~is_ignored], result.xyxy[is_ignored]
            return found
        if found.sequence not in self.trackers:
            self.trackers[found.sequence] = Tracker(self._threshold)
        tracker = self.trackers[found.sequence]
        tracker.regions = self._zoning.of(found.frame.source)
        found.result = tracker.update(result, found.picture, found.frame.time)
        found.trails, found.counts = tracker.trails, tracker.counts
        found.withheld = tracker.withheld
        self._latest[found.sequence] = found.place()
        found.events = self._placed_events(found.sequence, tracker.events)
        return found

    def finish(self) -> list[Event]:
        """After the run: what was pending in the sources whose last frame could not be foreseen."""
        trackers = self.trackers.items()
        return [one for key, own in trackers for one in self._placed_events(key, own.finish())]

    def with_endings(self, groups: Iterable[list[Found]]) -> Iterator[list[Found]]:
        """Add to each video's last frame the events that were still pending.

        So a frame on which something is counted waits for the next. Stills may go on after a video.
        """
        held: Found | None = None
        for group in groups:
            ready = []
            for found in group:
                if held:
                    goes_on = held.sequence in (None, found.sequence)
                    ready.append(held if goes_on else self._ended(held))
                held = found if found.counts and not found.frame.is_piped_picture else None
                ready += [] if held else [found]
            yield ready
        if held:
            yield [self._ended(held)]

    def _ended(self, last: Found) -> Found:
        tracker = self.trackers[last.sequence]
        last.events += self._placed_events(last.sequence, tracker.finish())
        last.counts = tracker.counts
        return last

    def _placed_events(self, sequence: Source | None, events: list[Event]) -> list[Event]:
        placed = [event | self._latest[sequence] for event in events]
        self.on_events(sequence, placed)
        return placed

    def _regions(self, found: Found) -> Regions:
        source, size = found.frame.source, found.picture.size
        given, earlier = self._zoning.of(source), self._placed.get(found.sequence)
        if earlier and earlier[:2] == (given, size):
            return earlier[2]
        placed = given.in_pixels(size)
        self._placed[found.sequence] = given, size, placed
        shapes = [(repr(name), shape) for name, shape in {**placed.lines, **placed.zones}.items()]
        for name, shape in shapes + [("an ignored area", shape) for shape in placed.ignore]:
            if (np.min(shape, axis=0) > size).any() or (np.max(shape, axis=0) < 0).any():
                where = found.sequence.name if found.sequence else "the pictures"
                self._warn_once(f"{name} lies outside {where}, of {size[0]}x{size[1]} pixels.")
        return placed
