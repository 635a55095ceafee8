"""From samples of more than 8 bits to 8. A file seldom says how much of its range is in use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[Any]  # [height][width][channels], integers or floats

_MOST_SAMPLED = 512  # rows and columns, for percentiles


def to_eight_bits(samples: Samples, shown: NDArray[np.bool_] | None = None) -> NDArray[np.uint8]:
    """Scale by the bits in use, or stretch a narrow band of values, as a thermal camera gives.

    `shown` marks the pixels that count, where others are transparent.
    """
    counts = np.isfinite(samples) if shown is None else np.isfinite(samples) & shown[:, :, None]
    if not counts.all():
        samples = np.where(counts, samples, samples[counts].min() if counts.any() else 0)
    samples = without_gap(samples)
    black, white = black_and_white(samples)
    with np.errstate(over="ignore"):  # floats may mark what is missing with their largest value
        levels = (samples.astype(np.result_type(samples, "f4")) - black) * (256 / (white - black))
    return np.asarray(levels.clip(0, 255), np.uint8)


def bits_for(value: float) -> int:
    """The depth that holds a value. Sensors stop at 14 bits, so more is the whole of 16."""
    bits = max(int(value).bit_length(), 8)
    return bits if bits <= 14 else 16


def _was_eight_bits(samples: Samples) -> bool:
    """Widened to 16, by either of the usual factors."""
    if samples.dtype.kind == "f" or samples.min(initial=0) < 0 or samples.max(initial=0) >= 2**16:
        return False
    return any(not (samples % np.uint16(factor)).any() for factor in (257, 256))


def without_gap(samples: Samples) -> Samples:
    """A cold sky or a stove may lie so far from the rest of a thermal scene that both look flat."""
    step = max(samples.shape) // _MOST_SAMPLED + 1
    some = samples[::step, ::step].astype(float)
    values = np.percentile(some, range(1, 100), method="nearest")
    place, spread = np.diff(values).argmax(), values[-1] - values[0]
    start, gap = values[place], values[place + 1] - values[place]
    is_thermal = spread / 2 < values[0] and some.shape[1] > 3  # nothing in it is black
    if not (is_thermal and gap > spread / 2) or _was_eight_bits(samples):
        return samples
    if spread - gap <= 10 * np.median(abs(some[:, 3:] - some[:, :-3])):  # there is only noise
        return samples
    # The larger part stays as it is. The other comes close, and gets a range to suit its area.
    is_hot, share = place >= 49, min(place + 1, 99 - place) / 100
    cold, hot = start - values[0], values[-1] - start - gap
    bulk, rest = (cold, hot) if is_hot else (hot, cold)
    beyond = (samples - start if is_hot else start + gap - samples).clip(0)
    squeeze = min(bulk * share / (1 - share) / rest, 1) if bulk and rest else 1
    kept = beyond.clip(0, gap) * (bulk or rest) / (16 * gap)
    shift = beyond - kept - (beyond - gap).clip(0) * squeeze
    return np.asarray(samples - shift if is_hot else samples + shift, samples.dtype)


def black_and_white(samples: Samples) -> tuple[float, float]:
    if _was_eight_bits(samples):
        return 0, 2**16
    low, high = _range_of_scene(samples)
    full = 1 if samples.dtype.kind == "f" and high <= 1 else 2 ** bits_for(high)
    # A photo that uses all 16 bits is left as it is, unless it has next to no contrast.
    is_narrow = high - low < full / (4 if full == 2**16 else 2)
    return (low, high) if low < high and (is_narrow or low < 0 or high > full) else (0, full)


def _range_of_scene(samples: Samples) -> tuple[float, float]:
    """Without dead and hot pixels, and without a border or a flame that would flatten the rest."""
    smooth = _median_of_three(_median_of_three(samples).swapaxes(0, 1)).swapaxes(0, 1)
    low, high = float(smooth.min()), float(smooth.max())
    rows, columns = (side // _MOST_SAMPLED + 1 for side in smooth.shape[:2])
    some = smooth[::rows, ::columns].astype(float)
    inner = (low < some) & (some < high)
    pairs = inner[:, 3:] & inner[:, :-3]  # so far apart that their medians share no pixel
    if pairs.sum() <= some.size / 10:
        return low, high
    first, last = map(float, np.percentile(some[inner], (2, 98)))
    bulk = some.clip(first, last)
    grain = abs(bulk[:, 3:] - bulk[:, :-3])[pairs].mean()
    # Around a small object there may be only noise, and then the object is the scene.
    if not 6 * grain < last - first < min((high - low) / 3, 2**13):
        return low, high
    near = some[inner & (abs(some - (first + last) / 2) < last - first)]
    return float(near.min()), float(near.max())


def _median_of_three(samples: Samples) -> Samples:
    if len(samples) < 3:
        return samples
    above, middle, below = samples[:-2], samples[1:-1], samples[2:]
    return np.asarray(below.clip(np.minimum(above, middle), np.maximum(above, middle)))
