"""From a decoded frame to the picture that a player shows, and from a picture to an encoder's."""

import struct
import threading

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from cldarknet.errors import CldarknetError
from cldarknet.media.images import Pixels

BT709 = 1  # FFmpeg's number for the matrix, the primaries and the transfer function alike
_UNSPECIFIED = 2
_HDR_TRANSFERS = (16, 18)  # PQ and HLG


class Developer(threading.local):
    """Each thread gets its own converter, which keeps its tables from frame to frame."""

    def __init__(self, pixel_aspect: float = 1.0) -> None:
        self._pixel_aspect = pixel_aspect if 0.1 < pixel_aspect < 10 else 1.0
        self._converter = VideoReformatter()

    def pixels(self, frame: av.VideoFrame) -> Pixels:
        untagged_hd = frame.colorspace == _UNSPECIFIED and (
            frame.width >= 1280 or frame.height > 576
        )
        is_jpeg = frame.color_range == ColorRange.JPEG
        to_sdr = BT709 if frame.color_trc in _HDR_TRANSFERS else None
        try:
            rgb = self._converter.reformat(
                frame,
                width=max(round(frame.width * self._pixel_aspect), 1),
                format="rgb24",
                src_colorspace=Colorspace.ITU709 if untagged_hd and not is_jpeg else None,
                src_color_range=frame.color_range,
                dst_color_trc=to_sdr,
                dst_color_primaries=to_sdr,
                threads=1,
            )
        except av.FFmpegError as error:
            raise CldarknetError(f"cannot convert a frame from {frame.format.name}.") from error
        return _upright(np.asarray(rgb.to_ndarray(), np.uint8), frame)

    def encoder_frame(self, pixels: Pixels) -> av.VideoFrame:
        """Browsers play 4:2:0, which needs even sides."""
        height, width = (max(side - side % 2, 2) for side in pixels.shape[:2])
        return self._converter.reformat(
            av.VideoFrame.from_numpy_buffer(pixels, "rgb24"),
            width,
            height,
            "yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )


def _upright(pixels: Pixels, frame: av.VideoFrame) -> Pixels:
    """Apply the display matrix: phones store a turn, and sometimes a mirror."""
    # A container of our own, since the frame's cached one would hold it in a reference cycle.
    matrix = SideDataContainer(frame).get("DISPLAYMATRIX")
    if matrix is None:
        return pixels
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    turned = pixels.view("V3")  # whole pixels move several times faster than single bytes
    if abs(b) > abs(a):
        turned, a, d = turned.swapaxes(0, 1), c, b
    return np.ascontiguousarray(turned[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]).view(np.uint8)
