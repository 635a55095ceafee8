"""A copy of a picture in which some boxes cannot be made out."""

import math
from collections.abc import Sequence

from cldarknet.media.canvas import Canvas, Rectangle
from cldarknet.media.images.reader import Picture, Pixels
from cldarknet.media.planes import PlanarPicture

_MARGIN = 0.1


def blurred(picture: Picture, boxes: Sequence[Rectangle]) -> Picture:
    """Video stays in planes, which an encoder takes as they are."""

    def rgb() -> Pixels:
        _hide(Canvas.of_rgb(pixels := picture.pixels.copy()), boxes)
        return pixels

    if not isinstance(picture, PlanarPicture):
        return Picture(rgb(), picture.is_bgr)
    y, u, v = (plane.copy() for plane in picture.parts)
    _hide(Canvas((y, u, v), is_yuv=True), boxes)
    return PlanarPicture(picture.planes._replace(y=y, u=u, v=v), rgb)


def _hide(canvas: Canvas, boxes: Sequence[Rectangle]) -> None:
    """Each box is widened first, since one drawn tightly leaves a hairline and a chin in view."""
    for left, top, right, bottom in boxes:
        across, down = (math.ceil(_MARGIN * side) for side in (right - left, bottom - top))
        canvas.blur((max(left - across, 0), max(top - down, 0), right + across, bottom + down))
