"""Telling lost packets from a joint. In MPEG-TS, both break the count of packets."""

from collections import deque
from itertools import pairwise
from typing import Any

_BEFORE, _AFTER = 3, 30  # pictures around a joint within which a track's count can break
_LONGEST_STEP = 1  # seconds from one picture to the next


class Losses:
    def __init__(self, video_index: int, rate: float) -> None:
        self._video_index, self._rate = video_index, rate
        self._pictures, self._excused_until = 0, 0
        self._stamps = deque[float](maxlen=_BEFORE + 2)
        self._breaks: list[tuple[int, float]] = []  # the count of pictures at each, and its time

    @property
    def suspected(self) -> list[float]:
        return [time for _, time in self._breaks]

    def confirmed(self, packet: Any, time: float) -> list[float]:
        """The times of the breaks that this packet, read at `time`, shows to be no joint."""
        is_picture = packet.stream.index == self._video_index
        if packet.is_corrupt and (is_picture or self._pictures >= self._excused_until):
            self._breaks.append((self._pictures, time))
        if is_picture and packet.dts is not None:
            self._stamps.append(float(packet.dts * packet.time_base))
            self._pictures += 1
            if packet.is_keyframe and self._is_at_joint():
                self._breaks, self._excused_until = [], self._pictures + _AFTER
        count = sum(pictures + _BEFORE < self._pictures for pictures, _ in self._breaks)
        confirmed, self._breaks = self.suspected[:count], self._breaks[count:]
        return confirmed

    def _is_at_joint(self) -> bool:
        """The clock jumps, or no picture is missing. The decoder reports one that is not whole."""
        steps = [later - earlier for earlier, later in pairwise(self._stamps)]
        if steps and not 0 < steps[-1] < _LONGEST_STEP:
            return True
        return bool(self._breaks) and all(step < 1.5 / self._rate for step in steps)
