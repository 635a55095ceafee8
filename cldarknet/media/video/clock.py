"""From a file's timestamps to times that only go forward.

A pause is kept. Where the clock goes back, recordings were joined, and the joint is closed by a
shift that picture and sound share. A timestamp that those after it contradict is damaged.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator

from av import AudioFrame

REORDER = 8  # frames by which timestamps may be out of order

_WRAP = 2**33 / 90000  # seconds after which MPEG's clock starts again
_NEAR_WRAP = 3600  # a longer step across that point is a clock that was reset
_PATIENCE = 48  # frames by which decoding and reordering can hold the picture back
_LONGEST_OVERLAP = 3  # seconds by which a recording's sound may begin before its picture


class Clock:
    """One track's time, counted from the timestamp `origin`."""

    def __init__(self, origin: float, wraps: bool) -> None:
        self.origin, self.wraps = origin, wraps
        self.shift = -origin  # from a timestamp to a time
        self.next = 0.0  # when the next frame is due

    def _jump(self, stamp: float, shift: float) -> float:
        jump = stamp + shift - self.next
        if not self.wraps or abs(jump) < _NEAR_WRAP:
            return jump
        ahead = jump % _WRAP
        is_back = ahead > min(max(stamp % _WRAP, _NEAR_WRAP), _WRAP - _NEAR_WRAP)
        return ahead - _WRAP if is_back else ahead

    def _is_stray(self, jump: float, length: float, later: Iterable[float | None]) -> bool:
        """Whether one of the next frames goes on as if there had been no jump."""
        if abs(jump) <= (slack := _slack(length)):
            return False
        for count, stamp in enumerate(later, 1):
            if stamp is not None:
                after = self._jump(stamp, self.shift)
                if -slack <= after < jump - slack or abs(after - count * length) < length / 2:
                    return True
        return False


class PictureClock(Clock):
    def __init__(self, origin: float, wraps: bool) -> None:
        super().__init__(origin, wraps)
        self.joints: list[float] = []  # the shift after each
        self.frames = 0
        self.left_out = 0.0  # seconds, in jumps ahead that were closed
        self._recent = deque[float](maxlen=2 * REORDER)

    def place(
        self, stamp: float | None, length: float, later: Iterable[float | None], longest: float
    ) -> float:
        """`later` are the next frames' timestamps. A jump ahead of over `longest` is closed."""
        jump = 0.0 if stamp is None else self._jump(stamp, self.shift)
        if stamp is None or self._is_stray(jump, length, later):
            jump = 0.0
        else:
            # Shuffled timestamps do not repeat, so this is how a very short recording ends.
            repeats = stamp in self._recent and stamp < self._recent[-1]
            if self.frames and (repeats or not -_slack(length) <= jump <= longest):
                self.left_out += max(jump, 0)
                self.shift, jump = self.next - stamp, 0.0
                self.joints.append(self.shift)
                self._recent.clear()
            self._recent.append(stamp)
        time = self.next + jump
        self.next, self.frames = max(self.next, time + length), self.frames + 1
        return time


class SoundClock(Clock):
    """At a jump, sound waits to see what the picture makes of it."""

    def __init__(self, picture: PictureClock) -> None:
        super().__init__(picture.origin, picture.wraps)
        self._picture, self._joints_passed = picture, 0
        self._waiting = deque[tuple[AudioFrame, int]]()  # with the picture's frames at that point
        self._heard_at = 0  # the same, for the latest piece

    def add(self, pieces: Iterable[AudioFrame]) -> None:
        self._waiting.extend((piece, self._picture.frames) for piece in pieces)

    def settled(self, is_over: bool) -> Iterator[tuple[float, AudioFrame]]:
        while self._waiting:
            piece, frames = self._waiting[0]
            length = piece.samples / piece.rate
            can_wait = not is_over and self._picture.frames < frames + _PATIENCE
            if self.wraps and piece.time is not None:
                self._catch_up(piece.time, length, frames)
            jump = 0.0 if piece.time is None else self._settle(piece.time, length, can_wait)
            if jump is None:
                return
            self._waiting.popleft()
            time = self.next + jump
            self.next = time + length
            yield time, piece

    def _catch_up(self, stamp: float, length: float, frames: int) -> None:
        """After an absence, a timestamp could also fit a recording that is long past."""
        if frames > self._heard_at + _PATIENCE:
            if self.next and abs(self._jump(stamp, self.shift)) <= _slack(length):
                return  # FFmpeg has held back the last piece from before
            self.shift, self._joints_passed = self._picture.shift, len(self._picture.joints)
            self.next = max(self.next, self._picture.next - _LONGEST_OVERLAP)
        self._heard_at = frames

    def _settle(self, stamp: float, length: float, can_wait: bool) -> float | None:
        jump, slack = self._jump(stamp, self.shift), _slack(length)
        if abs(jump) <= slack:
            return jump
        if self._is_stray(jump, length, (piece.time for piece, _ in list(self._waiting)[1:])):
            return 0.0
        options = [(jump, self.shift, self._joints_passed)] if jump > 0 else []
        for index in range(self._joints_passed, len(self._picture.joints)):
            shift = self._picture.joints[index]
            if (shifted := self._jump(stamp, shift)) > -_LONGEST_OVERLAP:
                options.append((shifted, shift, index + 1))
        best = min(options, key=lambda option: abs(option[0]), default=None)
        if can_wait and self.next + (best[0] if best else math.inf) > self._picture.next + slack:
            return None
        jump, self.shift, self._joints_passed = best or (0, self.next - stamp, self._joints_passed)
        return jump


def _slack(length: float) -> float:
    return REORDER * length + 0.1
