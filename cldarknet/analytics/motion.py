"""Where each track's box will be: constant-velocity Kalman filters that work in seconds.

Boxes are centres and sizes, and each of those four values has a filter of its own. All noise is
measured in sides of the box, so that it suits any picture's size and any object's distance.
"""

import numpy as np

from cldarknet.results.overlap import Array, pairs_within

# Standard deviations, in sides, for x, y, width and height.
_JITTER = np.array([0.085, 0.085, 0.14, 0.14])  # of a detected box
_WANDER = 0.1  # of the true one within a second, apart from its speed
_TURNING = np.array([0.3, 0.3, 0.1, 0.1])  # of its speed within a second
_FIRST_SPEED = np.array([3.0, 3.0, 0.3, 0.3])  # a second
_FIRST_STEP = 0.4  # of a new track's place in the next frame, at least
_AGILITY = 0.3  # within a second, a fast object's speed also changes by this share
# A track that is often off by more than this many variances gets more noise, as a bird needs.
_CALM, _ADAPTING, _MOST_UNREST = 0.5, 0.5, 1000.0
_TAILS = 2.0  # Student's degrees of freedom: detectors cut boxes short and merge them
_REACH = 3.0  # standard deviations, and half the box, beyond which a pair is not looked at
_LONGEST_STEP = 2.0  # seconds; in a time-lapse, what has not moved can still be followed


class Motion:
    def __init__(self) -> None:
        # Place, speed, variance of place, covariance, variance of speed, and unrest;
        # then the track; then x, y, width and height.
        self._state: Array = np.zeros((6, 0, 4))

    @property
    def boxes(self) -> Array:
        return np.asarray(self._state[0])

    def add(self, boxes: Array) -> None:
        if len(boxes):
            zero, area = np.zeros_like(boxes), _area(boxes)
            usual = np.median(self._state[5], axis=0) if len(self.boxes) else 1
            new = boxes, zero, area * _JITTER**2, zero, area * _FIRST_SPEED**2, zero + usual
            self._state = np.concatenate((self._state, new), axis=1)

    def park(self, track: int, box: list[float]) -> None:
        """It is expected exactly here, however long it has been unseen."""
        self._state[0, track], self._state[1:5, track] = box, 0

    def shift(self, pixels: Array) -> None:
        self._state[0, :, :2] += pixels

    def scale(self, ratios: Array) -> None:
        """The picture has changed its width and height by these."""
        self._state *= np.tile(ratios, 2) ** np.array([1, 1, 2, 2, 2, 0])[:, None, None]

    def keep(self, tracks: Array) -> None:
        self._state = self._state[:, tracks]

    def predict(self, seconds: float, is_lost: Array, is_first: Array) -> None:
        """`is_first` marks the tracks that were born in the last frame."""
        place, speed, place_variance, covariance, speed_variance, unrest = self._state
        seconds, area = min(max(seconds, 1e-3), _LONGEST_STEP), _area(place)
        speed[is_lost, 2:] = 0  # an unseen box keeps its size
        least = area[is_first] * (_FIRST_STEP / seconds) ** 2
        speed_variance[is_first, :2] = np.maximum(speed_variance[is_first, :2], least)
        turning = seconds * (unrest * area * _TURNING**2 + np.square(_AGILITY * speed))
        place += seconds * speed
        np.maximum(place[:, 2:], 1e-3, out=place[:, 2:])
        place_variance += seconds * (2 * covariance + seconds * (speed_variance + turning / 3))
        place_variance += seconds * area * _WANDER**2
        covariance += seconds * (speed_variance + turning / 2)
        speed_variance += turning

    def candidates(self, boxes: Array) -> tuple[Array, Array, Array]:
        """The track, the box and the surprise of each pair that is near enough to be one.

        The surprise is minus the log of the pair's likelihood, and about 0 for a perfect one.
        """
        place, least = self._state[0], _area(self._state[0]) * _JITTER**2
        variance = self._state[2] + least
        reach = _REACH * np.sqrt(variance[:, :2]) + place[:, 2:] / 2
        tracks, rows = pairs_within(place, boxes, reach)
        errors = np.square(boxes[rows] - place[tracks]) / variance[tracks]
        vagueness = np.log(variance / least).sum(axis=1) / 2
        surprise = (_TAILS + 1) / 2 * np.log1p(errors / _TAILS).sum(axis=1)
        return tracks, rows, surprise + vagueness[tracks]

    def correct(self, tracks: Array, boxes: Array, doubt: Array) -> None:
        """`doubt` multiplies the variance of each box."""
        place, speed, place_variance, covariance, speed_variance, unrest = self._state[:, tracks]
        error, noise = boxes - place, doubt[:, None] * _area(boxes) * _JITTER**2
        # A box of the wrong width or height is cut short or merged, which moves its centre too.
        oddness = np.tile((error**2 / (place_variance + noise))[:, 2:], 2)
        noise *= np.maximum((_TAILS + oddness) / (_TAILS + 1), 1)
        total = place_variance + noise
        excess = np.minimum(error**2 / total, 4)[:, :2] - _CALM
        unrest[:, :2] = (unrest[:, :2] * np.exp(_ADAPTING * excess)).clip(1, _MOST_UNREST)
        place_gain, speed_gain = place_variance / total, covariance / total
        self._state[:, tracks] = (
            place + place_gain * error,
            speed + speed_gain * error,
            place_variance * (1 - place_gain),
            covariance * (1 - place_gain),
            speed_variance - speed_gain * covariance,
            unrest,
        )


def _area(boxes: Array) -> Array:
    return np.asarray(boxes[:, 2:3] * boxes[:, 3:])
