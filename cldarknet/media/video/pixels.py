"""From a decoded frame to the picture that a player shows, and from a picture to an encoder's."""

import struct
import threading

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from cldarknet.base.errors import CldarknetError
from cldarknet.media.canvas import Canvas
from cldarknet.media.images.alpha import flattened, on_white_unless_padded
from cldarknet.media.images.reader import Pixels
from cldarknet.media.video.levels import HDR_TRANSFERS, Levels, has_transparency, narrowed

BT709 = 1  # FFmpeg's number for the matrix, the primaries and the transfer function alike
_UNSPECIFIED = 2


class FrameConverter(threading.local):
    """Each thread gets its own converter, which keeps its tables from frame to frame.

    A converter starts no threads: a forked child frees it, and would wait for them for ever.
    """

    def __init__(self, may_be_padded: bool = False) -> None:
        """With `may_be_padded`, alpha that is zero everywhere is only an unused byte."""
        self._may_be_padded = may_be_padded
        self._converter, self._stretcher = VideoReformatter(), VideoReformatter()

    def pixels(self, frame: av.VideoFrame, aspect: float, levels: Levels | None) -> Pixels:
        """`aspect` is the shape of the frame's pixels, and `levels` are those of deep samples."""
        width, has_alpha = max(round(frame.width * aspect), 1), has_transparency(frame)
        try:
            if levels is None and not has_alpha:
                return _upright(self._converted(frame, width, "rgb24"), frame)
            if levels is None:
                pixels = self._converted(frame, frame.width, "rgba")
            else:
                pixels = narrowed(frame, levels)
        except av.FFmpegError as error:
            raise CldarknetError(f"cannot convert a frame from {frame.format.name}.") from error
        if has_alpha and self._may_be_padded:
            pixels = on_white_unless_padded(pixels)
        elif has_alpha:
            pixels = flattened(Image.fromarray(pixels))
        pixels = np.ascontiguousarray(pixels)
        if width != frame.width:  # only now, or erased colours would run into their neighbours
            flat = av.VideoFrame.from_ndarray(pixels, "rgb24")
            pixels = np.asarray(self._stretcher.reformat(flat, width, threads=1).to_ndarray(), "u1")
        return _upright(pixels, frame)

    def _converted(self, frame: av.VideoFrame, width: int, layout: str) -> Pixels:
        to_sdr = BT709 if frame.color_trc in HDR_TRANSFERS else None
        converted = self._converter.reformat(
            frame,
            width=width,
            format=layout,
            src_colorspace=Colorspace.ITU709 if _is_bt709(frame) else None,
            src_color_range=frame.color_range,
            dst_color_trc=to_sdr,
            dst_color_primaries=to_sdr,
            threads=1,
        )
        return np.asarray(converted.to_ndarray(), np.uint8)

    def as_encoded(self, frame: av.VideoFrame, aspect: float) -> av.VideoFrame | None:
        """The frame itself, if it is already what a player shows and what the encoder takes."""
        is_plain = aspect == 1 and _display_matrix(frame) is None
        is_sdr_709 = _is_bt709(frame) and frame.color_trc not in HDR_TRANSFERS
        is_420 = frame.format.name == "yuv420p" and frame.width % 2 == frame.height % 2 == 0
        is_limited = frame.color_range != ColorRange.JPEG
        return frame if is_plain and is_sdr_709 and is_420 and is_limited else None

    def encoder_frame(
        self, pixels: Pixels, original: av.VideoFrame | None
    ) -> tuple[av.VideoFrame, Canvas]:
        """A new 4:2:0 frame, as browsers play, and the way to draw on it.

        Converting 1080p back from RGB takes about 6 ms, so an `original` is copied instead.
        """
        if original is None:
            height, width = (max(side - side % 2, 2) for side in pixels.shape[:2])
            frame = self._converter.reformat(
                av.VideoFrame.from_numpy_buffer(pixels, "rgb24"),
                width,
                height,
                "yuv420p",
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
                threads=1,
            )
        else:
            frame = av.VideoFrame(original.width, original.height, "yuv420p")
            for copy, plane in zip(_planes(frame), _planes(original), strict=True):
                copy[...] = plane
        return frame, Canvas(_planes(frame), is_yuv=True)


def letterboxed(frame: av.VideoFrame, width: int, height: int) -> av.VideoFrame:
    """An encoder's frame at another size, with its proportions kept, between black bars."""
    scale = min(width / frame.width, height / frame.height)
    across, down = (max(2 * round(side * scale / 2), 2) for side in (frame.width, frame.height))
    inner = frame.reformat(across, down, interpolation="BICUBIC", threads=1)
    outer = av.VideoFrame(width, height, "yuv420p")
    left, top = (width - across) // 4 * 2, (height - down) // 4 * 2
    planes = zip(_planes(outer), _planes(inner), (1, 2, 2), (16, 128, 128), strict=True)
    for plane, part, step, black in planes:
        plane[...] = black
        plane[top // step :, left // step :][: down // step, : across // step] = part
    return outer


def _is_bt709(frame: av.VideoFrame) -> bool:
    """Players take HD video for BT.709 unless it says otherwise."""
    is_hd = (frame.width >= 1280 or frame.height > 576) and frame.color_range != ColorRange.JPEG
    return frame.colorspace == BT709 or (frame.colorspace == _UNSPECIFIED and is_hd)


def _planes(frame: av.VideoFrame) -> list[NDArray[np.uint8]]:
    return [
        np.ndarray(
            (plane.height, plane.width), np.uint8, memoryview(plane), 0, (plane.line_size, 1)
        )
        for plane in frame.planes
    ]


def _display_matrix(frame: av.VideoFrame) -> bytes | None:
    # A container of our own, since the frame's cached one would hold it in a reference cycle.
    matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    return None if matrix is None else bytes(matrix)


def _upright(pixels: Pixels, frame: av.VideoFrame) -> Pixels:
    """Apply the display matrix: phones store a turn, and sometimes a mirror."""
    if (matrix := _display_matrix(frame)) is None:
        return pixels
    a, b, _, c, d = struct.unpack_from("5i", matrix)
    turned = pixels.view("V3")  # whole pixels move several times faster than single bytes
    if abs(b) > abs(a):
        turned, a, d = turned.swapaxes(0, 1), c, b
    return np.ascontiguousarray(turned[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]).view(np.uint8)
