"""From a decoded frame to the picture that a player shows, and from a picture to an encoder's."""

import struct
import threading
from functools import partial

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from cldarknet.base.errors import CldarknetError
from cldarknet.media.canvas import Canvas
from cldarknet.media.images.alpha import flattened, on_white_unless_padded
from cldarknet.media.images.reader import Picture, Pixels
from cldarknet.media.planes import PlanarPicture, Planes
from cldarknet.media.source import LazyImage
from cldarknet.media.video.levels import HDR_TRANSFERS, Levels, has_transparency, narrowed

BT709 = 1  # FFmpeg's number for the matrix, the primaries and the transfer function alike
_UNSPECIFIED = 2
_USUAL_MATRICES = BT709, _UNSPECIFIED, 5, 6  # the last two are both BT.601's


class FrameConverter(threading.local):
    """Each thread gets its own converter, which keeps its tables from frame to frame.

    A converter starts no threads: a forked child frees it, and would wait for them for ever.
    """

    def __init__(self, may_be_padded: bool = False) -> None:
        """With `may_be_padded`, alpha that is zero everywhere is only an unused byte."""
        self._may_be_padded = may_be_padded
        self._converter, self._stretcher = VideoReformatter(), VideoReformatter()

    def image(self, frame: av.VideoFrame, aspect: float, levels: Levels | None) -> LazyImage:
        """`aspect` is the shape of the frame's pixels, and `levels` are those of deep samples."""
        layout = frame.format.name
        is_plain = layout in ("yuv420p", "yuvj420p", "nv12") and aspect == 1 and _is_plain(frame)
        if is_plain and layout == "nv12":  # the same samples, with u and v apart
            frame = self._converter.reformat(
                frame,
                format="yuv420p",
                src_color_range=frame.color_range,
                dst_color_range=frame.color_range,
                threads=1,
            )
        to_rgb = partial(self._pixels, frame, aspect, levels)
        if not is_plain:
            return LazyImage(to_rgb)
        y, u, v = _planes(frame)
        is_full_range = frame.color_range == ColorRange.JPEG or layout == "yuvj420p"
        return LazyImage(to_rgb, Planes(y, u, v, _is_bt709(frame), is_full_range))

    def _pixels(self, frame: av.VideoFrame, aspect: float, levels: Levels | None) -> Pixels:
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

    def encoder_frame(self, picture: Picture) -> tuple[av.VideoFrame, Canvas]:
        """A new 4:2:0 frame, as browsers play, and the way to draw on it.

        Converting 1080p back from RGB takes about 6 ms, so planes that suit it are copied instead.
        """
        planes = picture.planes if isinstance(picture, PlanarPicture) else None
        if planes and planes.is_bt709 and not planes.is_full_range:
            frame = av.VideoFrame(*picture.size, "yuv420p")
            for copy, plane in zip(_planes(frame), picture.parts, strict=True):
                copy[...] = plane
        else:
            width, height = (max(side - side % 2, 2) for side in picture.size)
            frame = self._converter.reformat(
                av.VideoFrame.from_numpy_buffer(picture.pixels, "rgb24"),
                width,
                height,
                "yuv420p",
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
                threads=1,
            )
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


def _is_plain(frame: av.VideoFrame) -> bool:
    """Whether a matrix alone, on each pixel's nearest samples, gives what a player shows."""
    return (
        frame.width % 2 == frame.height % 2 == 0
        and frame.colorspace in _USUAL_MATRICES
        and frame.color_trc not in HDR_TRANSFERS
        and not frame.interlaced_frame
        and _display_matrix(frame) is None
    )


def _is_bt709(frame: av.VideoFrame) -> bool:
    """Players take HD video for BT.709 unless it says otherwise."""
    is_hd = (frame.width >= 1280 or frame.height > 576) and frame.color_range != ColorRange.JPEG
    return frame.colorspace == BT709 or (frame.colorspace == _UNSPECIFIED and is_hd)


def _planes(frame: av.VideoFrame) -> list[NDArray[np.uint8]]:
    planes = []
    for plane in frame.planes:
        shape, step = (plane.height, plane.width), plane.line_size
        top = max(-step, 0) * (plane.height - 1)  # rows may be stored from the bottom up
        planes.append(np.ndarray(shape, np.uint8, memoryview(plane), top, (step, 1)))
    return planes


def _display_matrix(frame: av.VideoFrame) -> bytes | None:
    # A container of our own, since the frame's cached one would hold it in a reference cycle.
    side_data = SideDataContainer(frame)  # type: ignore[call-arg]
    matrix = side_data.get("DISPLAYMATRIX") if side_data else None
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
