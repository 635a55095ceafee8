"""What an object looks like, in a few numbers: the colours of four bands from its top down.

Each band keeps three quantiles of its brightness and of its two colour differences. The distance
between quantiles is the earth mover's, which needs no bins, and their mean is again a look.
"""

import numpy as np

from cldarknet.media.images.reader import Picture
from cldarknet.media.planes import PlanarPicture
from cldarknet.results.overlap import Array

_BANDS, _QUANTILES = 4, 3
_ACROSS = np.linspace(-0.25, 0.25, 6)  # from the centre, in widths; the rest is mostly background
_DOWN = np.linspace(-0.42, 0.42, 4 * _BANDS)
_TO_YUV = np.array([[0.257, -0.148, 0.439], [0.504, -0.291, -0.368], [0.098, 0.439, -0.071]])
_WEIGHTS = np.array([1.0, 3.0, 3.0]) / 255  # light changes more than colour does
LOOK_SIZE = _BANDS * _QUANTILES * 3


def looks(picture: Picture | None, boxes: Array) -> Array:
    """A row for each centre and size, of NaN without a picture. Video needs no conversion."""
    if picture is None:
        return np.full((len(boxes), LOOK_SIZE), np.nan)
    (width, height), (x, y, across, down) = picture.size, boxes.T[:, :, None, None]
    columns = (x + across * _ACROSS).clip(0, width - 1).astype(int)
    rows = (y + down * _DOWN[:, None]).clip(0, height - 1).astype(int)
    if isinstance(picture, PlanarPicture):
        planes, halves = picture.planes, (rows // 2, columns // 2)
        samples = np.stack((planes.y[rows, columns], planes.u[halves], planes.v[halves]), axis=-1)
    else:
        to_yuv = _TO_YUV[::-1] if picture.is_bgr else _TO_YUV
        samples = picture.pixels[rows, columns] @ to_yuv + (16, 128, 128)
    each = _ACROSS.size * _DOWN.size // _BANDS
    bands = np.sort(samples.reshape(len(boxes), _BANDS, each, 3), axis=2)
    quantiles = bands.reshape(len(boxes), _BANDS, _QUANTILES, each // _QUANTILES, 3).mean(axis=3)
    return np.asarray(quantiles * _WEIGHTS).reshape(len(boxes), LOOK_SIZE)


def distance(a: Array, b: Array) -> Array:
    """Of the looks in the same rows."""
    return np.asarray(np.abs(a - b).mean(axis=1))
