"""Video whose samples may fill only part of their range, as thermal and machine cameras' do."""

import av
import numpy as np

from cldarknet.media.images.depth import Samples, bits_for, black_and_white, without_gap
from cldarknet.media.images.reader import Pixels

HDR_TRANSFERS = (16, 18)  # PQ and HLG

Levels = tuple[float, float]  # the samples that become black and white


class Exposure:
    """Levels are chosen as for a still, but kept while they fit, so that nothing flickers."""

    def __init__(self) -> None:
        self._levels: Levels | None = None
        self._is_ordinary = False  # it has filled its range, so a dark frame is meant to be dark

    def levels(self, frame: av.VideoFrame) -> Levels | None:
        """For each frame in turn. None leaves a frame as its format says."""
        if self._is_ordinary or not _is_deep(frame):
            return None
        samples, alpha = _samples(frame)
        shape = samples.shape
        counts = np.isfinite(samples) if alpha is None else np.broadcast_to(alpha > 0, shape)
        if not counts.all():
            samples = np.where(counts, samples, samples[counts].min() if counts.any() else 0)
        low, high = float(samples.min()), float(samples.max())
        if low == high:
            return self._levels
        black, white = black_and_white(samples)
        full = 1 if samples.dtype.kind == "f" else 2 ** (_bits(frame) if _is_grey(frame) else 16)
        if (black, white) == (0, full) and low < full / 8:
            self._is_ordinary = high > full / 2
            return None
        if self._levels:
            both = min(black, self._levels[0]), max(white, self._levels[1])
            black, white = both if both[1] - both[0] <= 4 * (white - black) else (black, white)
        self._levels = black, white
        return self._levels


def narrowed(frame: av.VideoFrame, levels: Levels) -> Pixels:
    """RGB, or RGBA if the frame has alpha."""
    (samples, alpha), (black, white) = _samples(frame), levels
    with np.errstate(over="ignore"):
        scaled = np.nan_to_num((samples.astype("f4") - black) * (256 / (white - black)))
    rgb = np.broadcast_to(scaled.clip(0, 255).astype(np.uint8), (frame.height, frame.width, 3))
    if alpha is None:
        return rgb
    opacity = alpha >> bits_for(max(alpha.max(), white - 1)) - 8  # as few bits as the colours
    return np.dstack([rgb, opacity.astype(np.uint8)])


def has_transparency(frame: av.VideoFrame) -> bool:
    return frame.format.has_palette or any(part.is_alpha for part in frame.format.components)


def _is_deep(frame: av.VideoFrame) -> bool:
    """Colour of 10 or 12 bits is what it says. Sixteen are also a box for fewer."""
    bits = _bits(frame)
    return (bits > 8 if _is_grey(frame) else bits == 16) and frame.color_trc not in HDR_TRANSFERS


def _samples(frame: av.VideoFrame) -> tuple[Samples, Samples | None]:
    """[height][width][channels] of the colours, and of any alpha."""
    if _is_grey(frame):
        plane, name = frame.planes[0], frame.format.name
        order = ">" if frame.format.is_big_endian else "<"
        kind = np.dtype(order + (f"f{_bits(frame) // 8}" if "grayf" in name else "u2"))
        shape, steps = (frame.height, frame.width, 1), (plane.line_size, kind.itemsize, 0)
        return without_gap(np.ndarray(shape, kind, memoryview(plane), 0, steps)), None
    layout = "rgba64le" if has_transparency(frame) else "rgb48le"
    samples = frame.reformat(format=layout, threads=1).to_ndarray()
    return samples[:, :, :3], samples[:, :, 3:] if has_transparency(frame) else None


def _is_grey(frame: av.VideoFrame) -> bool:
    return frame.format.name.startswith(("gray1", "gray9", "grayf"))


def _bits(frame: av.VideoFrame) -> int:
    return frame.format.components[0].bits
